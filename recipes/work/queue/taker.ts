import {
  DataTooLargeError,
  NoAuthError,
  NodeExistsError,
  OutcomeUnknownError,
  type Session,
  SessionLostError,
  type Stat,
  type Term,
  type TransactionOperation,
} from '../../../lib/index.js';
import { abortable, baseName, type Lifetime, NO_DATA } from '../../../lib/support/index.js';
import { isOutage } from '../../support/outages.js';
import { AckPool } from './ack-pool.js';
import { Backlog } from './backlog.js';
import { Claim, isRace, type WorkItem } from './claim.js';
import { decodeItems, encodeItems } from './frame.js';
import { deadLetterOf, type Entry, partOf, type QueueContext } from './layout.js';

/** A node with more items is split in several rounds, so that each fits one transaction. */
const MOST_PARTS = 32;

const MOST_CARRIER_BYTES = 64 * 1024;

/**
 * The locks that one client holds or is creating. After a lost reply a lock is known by its
 * session, so one session must never try the same lock twice at a time.
 */
class LocksInUse extends Set<string> {}

export interface Delivery {
  readonly claim: Claim;
  readonly item: WorkItem;
  readonly term: Term;
}

/** Claims a queue's items in order, and on the way clears those that cannot be delivered. */
export class Taker {
  readonly acks: AckPool;
  readonly #backlog: Backlog;
  readonly #locksInUse: Set<string>;
  #lastDelivery = Promise.resolve();

  constructor(private readonly queue: QueueContext) {
    this.acks = new AckPool(queue.state);
    this.#backlog = new Backlog(queue, queue.owner.lifetime);
    this.#locksInUse = queue.internals.singleton(LocksInUse);
  }

  async take(until: Lifetime): Promise<Delivery> {
    for (;;) {
      const entry = await this.#backlog.next(until);
      const items = decodeItems(entry.data);
      // It runs to its end even after an abort, or a lock could be left behind.
      const claiming = this.#handle(entry, items);
      const { earlier, done } = this.#getInOrder();
      let claim: Claim | undefined;
      try {
        claim = await abortable(claiming, until);
        if (!claim) continue;
        await abortable(earlier, until);
        return { claim, ...(await claim.deliver(items?.[0] as Buffer, until)) };
      } catch (error) {
        if (claim?.isOver && !until.isOver) continue;
        await this.queue.internals.link.waitUnlessOffline(
          claiming.then((late) => late?.refund()).catch(() => {}),
        );
        throw error;
      } finally {
        done();
      }
    }
  }

  /** Concurrent claims may be answered out of order, but are delivered in order. */
  #getInOrder(): { earlier: Promise<void>; done: () => void } {
    const earlier = this.#lastDelivery;
    let done!: () => void;
    this.#lastDelivery = new Promise((resolve) => (done = () => resolve(earlier)));
    return { earlier, done };
  }

  /** Resolves `undefined` if the entry gave nothing to deliver. */
  async #handle(entry: Entry, items: Buffer[] | undefined): Promise<Claim | undefined> {
    const { queue } = this;
    const { session } = queue.internals;
    const backlog = this.#backlog;
    if (this.#locksInUse.has(entry.lockPath)) return void backlog.offerWhenUnlocked(entry, session);
    this.#locksInUse.add(entry.lockPath);
    let claim: Claim | undefined;
    try {
      if (items && items.length !== 1) await this.#split(entry, items);
      else if (items && entry.stat.version < queue.maxAttempts) {
        claim = await this.#claim(entry, session);
      } else await this.#replace(entry, [deadLetterOf(queue, entry)]);
    } catch (error) {
      const isLocked = error instanceof NodeExistsError && error.path === entry.lockPath;
      const isBeyondUs =
        error instanceof DataTooLargeError ||
        (error instanceof NodeExistsError && !isLocked) ||
        (error instanceof NoAuthError && error.path === entry.path);
      if (isLocked) backlog.offerWhenUnlocked(entry, session);
      else if (isBeyondUs) backlog.skip(entry.name, error);
      else {
        backlog.offer(entry.name);
        if (!isRace(error) && !isOutage(error) && !(error instanceof SessionLostError)) throw error;
      }
    } finally {
      if (!claim) this.#locksInUse.delete(entry.lockPath);
    }
    return claim;
  }

  async #claim(entry: Entry, session: Session): Promise<Claim> {
    const { path, lockPath, name, data, stat } = entry;
    const operations = [
      { type: 'create', path: lockPath, mode: 'ephemeral' },
      { type: 'setData', path: lockPath, data: NO_DATA },
      { type: 'setData', path, data, version: stat.version },
    ] as const;
    const { writes } = this.queue.internals;
    const commit = (all: readonly TransactionOperation[]): Promise<object[]> =>
      writes.transaction(all, {}, { until: session });
    // Don't piggyback an ack on a large claim: the request could exceed the limit.
    const committing =
      data.length > MOST_CARRIER_BYTES ? commit(operations) : this.acks.carry(operations, commit);
    const token = await committing.then(
      (results) => (results[2] as { stat: Stat }).stat.mzxid,
      async (error: unknown) => {
        const lock = error instanceof OutcomeUnknownError && (await session.exists(lockPath));
        if (lock && lock.ephemeralOwner === session.id) return lock.czxid;
        throw error;
      },
    );
    const claim = new Claim(this.queue, session, entry, token);
    const { lifetime, scope } = this.queue.owner;
    const stopListening = lifetime.onEnd(() => void scope.track(claim.release()));
    void claim.unlocked.then((left) => {
      stopListening();
      this.#locksInUse.delete(lockPath);
      this.#backlog.forget(name);
      if (left !== undefined) this.#backlog.insert([left]);
    });
    return claim;
  }

  /** Gives each of the items that Curator has put in one node a node, and attempts, of its own. */
  async #split(entry: Entry, items: Buffer[]): Promise<void> {
    const each = Math.ceil(items.length / MOST_PARTS) || 1;
    const parts = Array.from({ length: Math.ceil(items.length / each) }, (_, index) =>
      partOf(entry, index, encodeItems(items.slice(index * each, (index + 1) * each))),
    );
    // Also after a failure, as a lost reply or another consumer may have made the same parts.
    await this.#replace(entry, parts).finally(() =>
      this.#backlog.insert(parts.map(({ path }) => baseName(path))),
    );
  }

  /** Creating the lock shows that no consumer holds the item. */
  async #replace(entry: Entry, creations: TransactionOperation[]): Promise<void> {
    await this.queue.state.transaction([
      { type: 'create', path: entry.lockPath },
      { type: 'delete', path: entry.lockPath },
      { type: 'delete', path: entry.path, version: entry.stat.version },
      ...creations,
    ]);
    this.#backlog.forget(entry.name);
  }
}
