import {
  BadVersionError,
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
  checkInteger,
  checkOptions,
  ignoring,
  Lifetime,
  sleep,
} from '../../../lib/support/index.js';
import { isOutage, throughOutages } from '../../support/outages.js';
import type { AckPool } from './ack-pool.js';
import { deadLetterOf, type Entry, LOCK_VERSION, partOf, type QueueContext } from './layout.js';

export interface NackOptions {
  /** Keeps the item from all consumers for this long, or until this queue or its session ends. */
  delayMs?: number;
}

/** One delivery of an item. Pass it whole as the `fence` of a write. Disposing of it nacks. */
export interface WorkItem extends AsyncDisposable {
  readonly data: Buffer;
  /** 1 for the first delivery. */
  readonly attempt: number;
  /** Greater than that of every earlier delivery of this item. */
  readonly token: bigint;
  /** Aborts on `ack` and `nack`, and on loss before anybody else can hold the item. */
  readonly signal: AbortSignal;
  /** Removes the item. Throws `FencedError` if this delivery no longer holds it. */
  ack(): Promise<void>;
  /** Gives the item to the next consumer, or after the last attempt to the dead letters. */
  nack(options?: NackOptions): Promise<void>;
}

/** @internal The lock on one item. It ends when it is settled or lost, and then removes its node. */
export class Claim extends HeldNode {
  /** Resolves once the lock has gone, with the name of the node that is left to be taken, if any. */
  readonly unlocked: Promise<string | undefined>;
  /** Whether `ack` or `nack` has been called, even in vain. */
  wasSettledByHolder = false;
  readonly #attempt: number;
  readonly #delay = new Lifetime();
  #resolveUnlocked!: (name: string | undefined) => void;
  #settling: Promise<void> | undefined;
  #acking: Promise<void> | undefined;

  constructor(
    private readonly queue: QueueContext,
    session: Session,
    private readonly entry: Entry,
    token: bigint,
  ) {
    super(session, entry.lockPath, token);
    this.#attempt = entry.stat.version + 1;
    this.unlocked = new Promise((resolve) => (this.#resolveUnlocked = resolve));
    // Not at once, so that an `ack` from a listener of the signal still reaches the server.
    this.watch(false).onEnd(() => void Promise.resolve().then(() => this.#settle()));
  }

  /** Resolves once an `ack` has been answered, if there is one. It never rejects. */
  get settled(): Promise<unknown> {
    return Promise.allSettled([this.#acking]);
  }

  /** The lock has the same name for every consumer, so the versions tell ours from the next. */
  override get fencedNodes(): readonly FencedNode[] {
    return [
      { path: this.path, version: LOCK_VERSION },
      { path: this.entry.path, version: this.#attempt },
    ];
  }

  /** Waits until the lease is good. A claim has only one term. */
  async deliver(data: Buffer, until: Cancellation): Promise<{ item: WorkItem; term: Term }> {
    const term = await this.nextTerm(until);
    term.onEnd(() => this.isOver || this.presence.end(term.reason));
    const item = term.grant({
      data: Buffer.from(data),
      attempt: this.#attempt,
      ack: () => this.ack(),
      nack: (options: NackOptions = {}) => this.#nack(options),
      [Symbol.asyncDispose]: () => this.#nack({}),
    });
    return { item, term };
  }

  /** Gives the item back now, even if a `nack` has asked for a delay. */
  protected override remove(): Promise<void> {
    this.#delay.end(null);
    return this.#settle();
  }

  #settle(): Promise<void> {
    this.#end('Released');
    return (this.#settling ??= this.#unlock());
  }

  /** For an item that nobody was given. A first attempt is taken back, by renaming the node. */
  refund(): Promise<unknown> {
    if (this.#attempt > 1 || this.isOver) return this.release();
    const part = partOf(this.entry, 0, this.entry.data);
    this.#end('Released');
    this.#settling = this.#replaceWith(part, baseName(part.path));
    return this.unlocked;
  }

  #end(verb: string): void {
    const { path } = this.entry;
    this.presence.endLazily(() => new ClosedError(`${verb} ${path}`, { path }));
  }

  /** `send` makes the first try, if that is not to be a transaction of its own. */
  ack(send?: AckPool['send']): Promise<void> {
    this.wasSettledByHolder = true;
    if (this.#acking) return this.#acking;
    if (this.#settling) return Promise.reject(this.#fenced(this.reason));
    this.#acking = this.#deleteItem(send);
    this.#settling = this.#acking.then(
      () => this.#resolveUnlocked(undefined),
      () => this.#unlock(),
    );
    this.#end('Acknowledged');
    return this.#acking;
  }

  async #nack(options: NackOptions): Promise<void> {
    const { delayMs = 0 } = checkOptions(options, ['delayMs']);
    checkInteger('delayMs', delayMs, 0);
    this.wasSettledByHolder = true;
    if (this.isOver) return;
    const { queue, session } = this;
    const isLast = this.#attempt >= queue.maxAttempts;
    const isDelayed = delayMs > 0 && !isLast;
    const unlock = (): Promise<void> => this.#unlock();
    if (isLast) this.#settling = this.#replaceWith(deadLetterOf(queue, this.entry));
    else if (!isDelayed) this.#settling = unlock();
    else this.#settling = sleep(delayMs, this.#delay, session).then(unlock, unlock);
    this.#end('Gave back');
    if (!isDelayed) await queue.internals.link.waitUnlessOffline(this.#settling);
  }

  #deletions(): TransactionOperation[] {
    return this.fencedNodes.map((node) => ({ type: 'delete', ...node }));
  }

  async #deleteItem(send?: AckPool['send']): Promise<void> {
    const { queue, entry } = this;
    try {
      await (send ? send(this.#deletions()) : queue.state.transaction(this.#deletions()));
    } catch (error) {
      if (!(error instanceof OutcomeUnknownError)) {
        throw isRace(error) ? this.#fenced(error) : error;
      }
      const isThere = await queue.state.exists(entry.path).catch(() => Promise.reject(error));
      // Its absence proves nothing: if our lock was deleted, another consumer may have removed it.
      if (!isThere) throw error;
      await this.#deleteItem();
    }
  }

  /** If this fails, the item stays, and its next consumer does what is due. */
  async #replaceWith(creation: TransactionOperation, name?: string): Promise<void> {
    const { state, internals, report } = this.queue;
    try {
      await state.transaction([...this.#deletions(), creation]);
      this.#resolveUnlocked(name);
    } catch (error) {
      if (!internals.lifetime.isOver && !isOutage(error) && !isRace(error)) report(error);
      await this.#unlock();
    }
  }

  /** Never rejects. */
  async #unlock(): Promise<void> {
    const { session, path } = this;
    const unlock = async (): Promise<void> => {
      // The lock's name is the same for all consumers, so it may be a successor's by now.
      const lock = await session.exists(path);
      if (lock && lock.czxid === this.token) await session.deleteNode(path, lock.version);
    };
    await throughOutages(unlock)
      .catch(ignoring(NoNodeError, SessionLostError, ClosedError))
      .catch(this.queue.report);
    this.#resolveUnlocked(this.entry.name);
  }

  #fenced(cause: unknown): FencedError {
    const { path } = this.entry;
    return new FencedError(`Refused to ack ${path}: this delivery has ended`, { path, cause });
  }
}

/** Whether a node was no longer as it had been read. */
export function isRace(error: unknown): boolean {
  return error instanceof NoNodeError || error instanceof BadVersionError;
}
