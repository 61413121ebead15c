import {
  ClosedError,
  ClusterStateError,
  InvalidDataError,
  NoAuthError,
  NodeExistsError,
  OutcomeUnknownError,
  SessionLostError,
  type Stat,
  type Term,
  type TransactionOperation,
} from '../../../lib/index.js';
import {
  abortable,
  baseName,
  copyBytes,
  isPromiseLike,
  type Lifetime,
  sleep,
} from '../../../lib/support/index.js';
import type { Eventual } from '../../collections/record-codec.js';
import { isOutage, OUTAGE_PAUSE_MS } from '../../support/outages.js';
import { Backlog, UNFIT_PAUSE_MS } from './backlog.js';
import { Claim } from './claim.js';
import {
  type Claims,
  FATAL_CRASHES,
  NO_CLAIMS,
  openClaim,
  readClaims,
  SUSPECT_CRASHES,
} from './crashes.js';
import { bury, type Verdict } from './dead-letters.js';
import { decodeItems, encodeItems } from './frame.js';
import { Isolation } from './isolation.js';
import { type Entry, isRace, partOf, pastOf, type QueueContext } from './layout.js';
import type { WorkItem } from './work-item.js';

/** A node with more items is split in several rounds, so that each fits one transaction. */
const MOST_PARTS = 32;

/**
 * The locks that one client holds or is creating. After a lost reply a lock is known by its
 * session, so one session must never try the same lock twice at a time.
 */
class LocksInUse extends Set<string> {}

export interface Delivery<T> {
  readonly claim: Claim;
  readonly item: WorkItem<T>;
  readonly term: Term;
}

/** Claims a queue's items in order, and on the way clears those that cannot be delivered. */
export class Taker<T> {
  readonly #backlog: Backlog;
  readonly #locksInUse: Set<string>;
  readonly #isolation: Isolation;
  #lastDelivery = Promise.resolve();

  constructor(
    private readonly queue: QueueContext,
    private readonly decode: (data: Buffer, path: string) => Eventual<T>,
  ) {
    this.#backlog = new Backlog(queue);
    this.#locksInUse = queue.internals.singleton(LocksInUse);
    this.#isolation = queue.internals.singleton(Isolation);
  }

  /** Only a consumer `isolates`. A caller of `take` may need several items at once, and would never get them. */
  async take(until: Lifetime, isolates: boolean): Promise<Delivery<T>> {
    for (;;) {
      const entry = await this.#backlog.next(until);
      const items = decodeItems(entry.data);
      const admission = await this.#admit(entry, until, isolates).catch((error: unknown) => {
        this.#backlog.offer(entry.name);
        throw error;
      });
      if (!admission) continue;
      // It runs to its end even after an abort, or a lock could be left behind.
      const claiming = this.#claimOrClear(entry, items, admission.claims);
      claiming.then((claim) => claim?.unlocked).then(admission.leave, admission.leave);
      const { earlier, done } = this.#getInOrder();
      let claim: Claim | undefined;
      try {
        claim = await abortable(claiming, until);
        if (!claim) continue;
        await abortable(earlier, until);
        const delivery = await this.#deliver(claim, entry, copyBytes(items?.[0] as Buffer), until);
        if (delivery) return delivery;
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

  /** Waits until the entry may be in hand beside this client's other items. `undefined` if that is not soon. */
  async #admit(
    entry: Entry,
    until: Lifetime,
    isolates: boolean,
  ): Promise<{ claims: Claims; leave: () => void } | undefined> {
    const isolation = this.#isolation;
    const claims = entry.stat.version > 0 ? await readClaims(this.queue, entry, until) : NO_CLAIMS;
    const crashes = crashesOf(entry, claims);
    if (!isolates || crashes < SUSPECT_CRASHES || crashes >= FATAL_CRASHES) {
      while (isolates && isolation.isReserved) await isolation.nextChange(until);
      return { claims, leave: isolation.enter() };
    }
    const leave = await isolation.enterAlone(until);
    if (!leave) this.#backlog.postpone(entry.name, isolation.waitMs);
    return leave && { claims, leave };
  }

  /** Concurrent claims may be answered out of order, but are delivered in order. */
  #getInOrder(): { earlier: Promise<void>; done: () => void } {
    const earlier = this.#lastDelivery;
    let done!: () => void;
    this.#lastDelivery = new Promise((resolve) => (done = () => resolve(earlier)));
    return { earlier, done };
  }

  /** The value is decoded under the claim, so that one which crashes its decoder is counted. */
  async #deliver(
    claim: Claim,
    entry: Entry,
    data: Buffer,
    until: Lifetime,
  ): Promise<Delivery<T> | undefined> {
    let value;
    try {
      const decoding = this.decode(data, entry.path);
      value = isPromiseLike(decoding) ? await abortable(decoding, until) : decoding;
    } catch (error) {
      until.throwIfOver();
      this.queue.report(error);
      // A schema that itself fails, as on a look-up, says nothing about the item.
      await (error instanceof InvalidDataError
        ? claim.reject('invalid', error)
        : claim.fail(error));
      return undefined;
    }
    return { claim, ...(await claim.deliver(data, value, until)) };
  }

  /** Resolves `undefined` if the entry gave nothing to deliver. */
  async #claimOrClear(
    entry: Entry,
    items: Buffer[] | undefined,
    claims: Claims,
  ): Promise<Claim | undefined> {
    const { queue } = this;
    const backlog = this.#backlog;
    if (this.#locksInUse.has(entry.lockPath)) return this.#yieldToSibling(entry);
    this.#locksInUse.add(entry.lockPath);
    const reason = reasonToBury(queue, entry, items, claims);
    const isClaiming = !reason && items?.length === 1;
    let claim: Claim | undefined;
    try {
      if (isClaiming) claim = await this.#claim(entry, claims);
      else if (reason) {
        const verdict = { reason, attempts: pastOf(entry).attempts };
        await bury(queue, entry, verdict, (creations) => this.#replace(entry, claims, creations));
      } else await this.#split(entry, claims, items ?? []);
      backlog.noteWin();
    } catch (error) {
      const path = error instanceof ClusterStateError ? error.path : undefined;
      if (error instanceof NodeExistsError && path === entry.lockPath)
        await backlog.lose(entry.name);
      else if (isRace(error) || isOutage(error) || error instanceof SessionLostError) {
        backlog.offer(entry.name);
      } else if (error instanceof NodeExistsError && path === entry.claimsPath) {
        // It is left from an item of this name, before the sequence numbers started again.
        await queue.state.deleteNode(path).finally(() => backlog.offer(entry.name));
      } else if (
        error instanceof ClosedError ||
        (isClaiming && error instanceof NoAuthError && path !== entry.path)
      ) {
        // No other item would fare better.
        backlog.offer(entry.name);
        throw error;
      } else {
        backlog.postpone(entry.name, UNFIT_PAUSE_MS);
        queue.report(error);
      }
    } finally {
      if (!claim) this.#locksInUse.delete(entry.lockPath);
    }
    return claim;
  }

  /** Another queue of this client is at the item, and may not have sent its claim yet. */
  async #yieldToSibling({ name }: Entry): Promise<undefined> {
    await this.#backlog.lose(name);
    await sleep(OUTAGE_PAUSE_MS / 10);
  }

  async #claim(entry: Entry, claims: Claims): Promise<Claim> {
    const { path, lockPath, name, data, stat } = entry;
    const { internals, owner, id } = this.queue;
    const { session, writes } = internals;
    const operations = [
      { type: 'create', path: lockPath, mode: 'ephemeral' },
      { type: 'setData', path: lockPath, data: id },
      { type: 'setData', path, data, version: stat.version },
      openClaim(entry, claims),
    ] as const;
    const token = await writes.transaction(operations, {}, { until: session }).then(
      (results) => (results[2] as { stat: Stat }).stat.mzxid,
      async (error: unknown) => {
        const lock = error instanceof OutcomeUnknownError && (await session.exists(lockPath));
        if (lock && lock.ephemeralOwner === session.id) return lock.czxid;
        throw error;
      },
    );
    const claim = new Claim(this.queue, session, entry, token, crashesOf(entry, claims));
    const stopListening = owner.lifetime.onEnd(() => void owner.scope.track(claim.release()));
    void claim.unlocked.then((left) => {
      stopListening();
      this.#locksInUse.delete(lockPath);
      this.#backlog.forget(name);
      if (left !== undefined) this.#backlog.insert([left]);
    });
    return claim;
  }

  /** Gives each of the items that Curator has put in one node a node, and attempts, of its own. */
  async #split(entry: Entry, claims: Claims, items: Buffer[]): Promise<void> {
    const each = Math.ceil(items.length / MOST_PARTS) || 1;
    const parts = Array.from({ length: Math.ceil(items.length / each) }, (_, index) =>
      partOf(entry, index, encodeItems(items.slice(index * each, (index + 1) * each))),
    );
    // Also after a failure, as a lost reply or another consumer may have made the same parts.
    await this.#replace(entry, claims, parts).finally(() =>
      this.#backlog.insert(parts.map(({ path }) => baseName(path))),
    );
  }

  /** Creating the lock shows that no consumer holds the item. */
  async #replace(
    entry: Entry,
    { version }: Claims,
    creations: TransactionOperation[],
  ): Promise<void> {
    await this.queue.state.transaction([
      { type: 'create', path: entry.lockPath },
      { type: 'delete', path: entry.lockPath },
      { type: 'delete', path: entry.path, version: entry.stat.version },
      ...(version === undefined
        ? []
        : [{ type: 'delete', path: entry.claimsPath, version } as const]),
      ...creations,
    ]);
    this.#backlog.forget(entry.name);
  }
}

function crashesOf(entry: Entry, { open }: Claims): number {
  return pastOf(entry).crashes + open.length;
}

function reasonToBury(
  { maxAttempts }: QueueContext,
  entry: Entry,
  items: Buffer[] | undefined,
  claims: Claims,
): Verdict['reason'] | undefined {
  if (!items) return 'undecodable';
  if (items.length !== 1) return undefined;
  if (crashesOf(entry, claims) >= FATAL_CRASHES) return 'crashed';
  return pastOf(entry).attempts >= maxAttempts ? 'attempts' : undefined;
}
