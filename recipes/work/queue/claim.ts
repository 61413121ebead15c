import {
  ClosedError,
  FencedError,
  type FencedNode,
  HeldNode,
  NoNodeError,
  OutcomeUnknownError,
  type Session,
  SessionLostError,
  type Term,
  type TransactionOperation,
} from '../../../lib/index.js';
import {
  baseName,
  type Cancellation,
  checkOptions,
  Lifetime,
  refuseOptions,
  sleep,
} from '../../../lib/support/index.js';
import { throughOutages } from '../../support/outages.js';
import { describeFailure } from '../outcomes.js';
import { closeClaim, NO_CLAIMS, readClaims } from './crashes.js';
import { bury, type Verdict } from './dead-letters.js';
import { delayedNode } from './delays.js';
import {
  type Entry,
  isRace,
  LOCK_VERSION,
  partOf,
  type Past,
  pastOf,
  type QueueContext,
} from './layout.js';
import { checkDelay } from './new-items.js';
import type { NackOptions, WorkItem } from './work-item.js';

/** The property by which an item leads to its claim. */
export const CLAIM = Symbol('claim');

/** @internal The lock on one item. It ends when it is settled or lost, and then removes its node. */
export class Claim extends HeldNode {
  /** Resolves once the lock has gone, with the name of the node that is left to be taken, if any. */
  readonly unlocked: Promise<string | undefined>;
  /** Whether the holder has said what is to become of the item, even in vain. */
  wasSettledByHolder = false;
  /** The item's past, this attempt included. */
  readonly #past: Past;
  /** Ends a delay that could not be stored. */
  readonly #keepingLock = new Lifetime([this.session]);
  #resolveUnlocked!: (name: string | undefined) => void;
  #settling: Promise<void> | undefined;
  #storing: Promise<unknown> | undefined;
  #acking: Promise<void> | undefined;

  /** `crashes` counts those on this node too. */
  constructor(
    readonly queue: QueueContext,
    session: Session,
    private readonly entry: Entry,
    token: bigint,
    private readonly crashes: number,
  ) {
    super(session, entry.lockPath, token);
    const past = pastOf(entry);
    this.#past = { ...past, attempts: past.attempts + 1 };
    this.unlocked = new Promise((resolve) => (this.#resolveUnlocked = resolve));
    // Not at once, so that an `ack` from a listener of the signal still reaches the server.
    this.watch(false).onEnd(() => void Promise.resolve().then(() => this.#settle()));
  }

  /** Resolves once the holder's word has been stored, or has failed. It never rejects. */
  get stored(): Promise<unknown> {
    return Promise.allSettled([this.#storing]);
  }

  /** The lock has the same name for every consumer, so the versions tell ours from the next. */
  override get fencedNodes(): readonly FencedNode[] {
    return [
      { path: this.path, version: LOCK_VERSION },
      { path: this.entry.path, version: this.entry.stat.version + 1 },
    ];
  }

  /** What removes the item. It fails unless this claim holds. */
  get deletions(): TransactionOperation[] {
    const nodes = [...this.fencedNodes, { path: this.entry.claimsPath }];
    return nodes.map((node) => ({ type: 'delete', ...node }));
  }

  /** Waits until the lease is good. A claim has only one term. */
  async deliver<T>(
    data: Buffer,
    value: T,
    until: Cancellation,
  ): Promise<{ item: WorkItem<T>; term: Term }> {
    const term = await this.nextTerm(until);
    term.onEnd(() => this.isOver || this.presence.end(term.reason));
    const item = term.grant({
      id: this.#past.id,
      value,
      data,
      attempt: this.#past.attempts,
      ack: (...extra: []) => withoutOptions('ack', extra, () => this.ack()),
      nack: async (options: NackOptions = {}) => {
        await this.giveBack(checkDelay(checkOptions(options, ['delayMs']).delayMs));
      },
      reject: (error?: unknown, ...extra: []) =>
        withoutOptions('reject', extra, () => this.reject('rejected', error)),
      [Symbol.asyncDispose]: () => this.giveBack(0),
      [CLAIM]: this,
    });
    return { item, term };
  }

  ack(): Promise<void> {
    this.wasSettledByHolder = true;
    if (this.#acking) return this.#acking;
    if (this.#settling) return Promise.reject(this.fenced(this.reason));
    this.#storing = this.#acking = this.#deleteItem();
    this.#settling = this.#acking.then(
      () => this.#resolveUnlocked(undefined),
      () => this.#unlock(),
    );
    this.#end('Acknowledged');
    return this.#acking;
  }

  /** For a transaction that holds the `deletions`. If that fails, the item is still held. */
  ackWith(committing: Promise<void>): void {
    const acknowledge = (): void => {
      this.wasSettledByHolder = true;
      this.#settling ??= this.#acking = Promise.resolve();
      this.#resolveUnlocked(undefined);
      this.#end('Acknowledged');
    };
    this.#storing = committing.then(acknowledge, () => {});
  }

  /** A handler's failure: the item comes again after the backoff. */
  fail(error: unknown): Promise<void> {
    return this.giveBack(this.queue.backoffMs(this.#past.attempts), error);
  }

  giveBack(delayMs: number, error?: unknown): Promise<void> {
    if (this.#past.attempts >= this.queue.maxAttempts) return this.reject('attempts', error);
    return this.#conclude(delayMs > 0 ? () => this.#delay(delayMs) : undefined, delayMs);
  }

  reject(reason: Verdict['reason'], thrown: unknown): Promise<void> {
    const error = thrown === undefined ? undefined : describeFailure(thrown);
    const verdict = { reason, attempts: this.#past.attempts, error };
    return this.#conclude(() =>
      bury(this.queue, this.entry, verdict, (creations) => this.#replace(creations)),
    );
  }

  /** For an item that nobody was given. A node's first attempt is taken back, by renaming it. */
  refund(): Promise<void> {
    const part = partOf(this.entry, 0, this.entry.data);
    const rename = (): Promise<void> => this.#replace([part], baseName(part.path));
    return this.#conclude(this.entry.stat.version === 0 ? rename : undefined);
  }

  fenced(cause: unknown): FencedError {
    const { path } = this.entry;
    return new FencedError(`Refused to ack ${path}: this delivery has ended`, { path, cause });
  }

  /** The event of a transaction's delete comes before its reply, which tells whose delete it was. */
  protected override markDeleted(): void {
    void this.stored.then(() => super.markDeleted());
  }

  protected override remove(): Promise<void> {
    this.#keepingLock.end(null);
    return this.#settle();
  }

  #settle(): Promise<void> {
    this.#end('Released');
    return (this.#settling ??= this.#unlock());
  }

  #end(verb: string): void {
    const { path } = this.entry;
    this.presence.endLazily(() => new ClosedError(`${verb} ${path}`, { path }));
  }

  /**
   * Ends the claim, and has `move` replace the item. If that is refused, the item stays where it is,
   * and the lock keeps it from others for `delayMs`, as far as this process lasts.
   */
  async #conclude(move: (() => Promise<void>) | undefined, delayMs = 0): Promise<void> {
    const { internals, report } = this.queue;
    this.wasSettledByHolder = true;
    if (this.#settling) return;
    const stay = async (error: unknown): Promise<void> => {
      if (!isRace(error) && !this.session.isOver) {
        if (!internals.lifetime.isOver) report(error);
        await sleep(delayMs, this.#keepingLock).catch(() => {});
      }
      await this.#unlock();
    };
    // After a lost reply, a move that was applied fails its second try as a race.
    this.#storing = move ? throughOutages(move, this.session) : this.#unlock();
    this.#settling = this.#storing.then(() => {}, stay);
    this.#end('Gave back');
    await this.session.waitUnlessOffline(this.stored);
  }

  async #delay(delayMs: number): Promise<void> {
    const { queue, entry } = this;
    // The crashes are counted anew, as an earlier holder may since have said that it is alive.
    const { open } =
      this.crashes > this.#past.crashes ? await readClaims(queue, entry, this.session) : NO_CLAIMS;
    const past = { ...this.#past, crashes: this.#past.crashes + Math.max(open.length - 1, 0) };
    await this.#replace([await delayedNode(queue, past, entry.data, delayMs)]);
  }

  async #replace(creations: TransactionOperation[], name?: string): Promise<void> {
    await this.queue.state.transaction([...this.deletions, ...creations]);
    this.#resolveUnlocked(name);
  }

  async #deleteItem(): Promise<void> {
    const { queue, entry } = this;
    try {
      await queue.state.transaction(this.deletions);
    } catch (error) {
      if (!(error instanceof OutcomeUnknownError)) throw isRace(error) ? this.fenced(error) : error;
      const isThere = await queue.state.exists(entry.path).catch(() => Promise.reject(error));
      // Its absence proves nothing: if our lock was deleted, another consumer may have removed it.
      if (!isThere) throw error;
      await this.#deleteItem();
    }
  }

  /** The lock's name is the same for all consumers, so it may be a successor's by now. */
  async #deleteLock(): Promise<void> {
    const { session, path, entry, queue } = this;
    const [item, lock] = await Promise.all([session.exists(entry.path), session.exists(path)]);
    if (!lock || lock.czxid !== this.token) return;
    // A successor that comes even later raises the item's version.
    const checks = item
      ? [{ type: 'check', path: entry.path, version: item.version } as const]
      : [];
    await queue.internals.writes
      .transaction(
        [...checks, { type: 'delete', path, version: lock.version }],
        {},
        { until: session },
      )
      .catch((error: unknown) => {
        if (!isRace(error)) throw error;
        return this.#deleteLock();
      });
  }

  /** Never rejects. */
  async #unlock(): Promise<void> {
    const { queue } = this;
    const unlock = (): Promise<void> => this.#deleteLock();
    // In this order, or the next consumer would count a crash.
    for (const step of [() => closeClaim(queue, this.entry), () => throughOutages(unlock)]) {
      await step().catch((error: unknown) => {
        const isMoot = error instanceof NoNodeError || error instanceof SessionLostError;
        if (!isMoot && !queue.internals.lifetime.isOver) queue.report(error);
      });
    }
    this.#resolveUnlocked(this.entry.name);
  }
}

/** It is not `async`: the claim handles the promise of `settle`, so a holder need not await that. */
function withoutOptions(method: string, extra: [], settle: () => Promise<void>): Promise<void> {
  try {
    refuseOptions(method, extra);
  } catch (error) {
    return Promise.reject(error);
  }
  return settle();
}
