import {
  BadVersionError,
  baseName,
  checkInteger,
  checkOptions,
  ClosedError,
  type Ender,
  FencedError,
  ignoring,
  Lifetime,
  NoNodeError,
  OutcomeUnknownError,
  type Session,
  SessionLostError,
  sleep,
  type TransactionOperation,
} from '../../../lib/index.js';
import { NodeGuard } from '../../tickets/node-guard.js';
import { Term } from '../../tickets/term.js';
import { isOutage, throughOutages } from '../support.js';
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
export class Claim extends Lifetime {
  /** Of the lock. */
  readonly path: string;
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
    private readonly session: Session,
    private readonly entry: Entry,
    private readonly token: bigint,
  ) {
    super([session.lifetime]);
    this.path = entry.lockPath;
    this.#attempt = entry.stat.version + 1;
    this.unlocked = new Promise((resolve) => (this.#resolveUnlocked = resolve));
    const guard = new NodeGuard(queue.internals, session, this.path, {
      seen: () => {},
      gone: () => this.end(new NoNodeError(`Somebody deleted ${this.path}`, { path: this.path })),
      failed: (error) => this.end(error),
    });
    session.lease.want(this);
    this.onEnd(() => {
      guard.stop();
      session.lease.unwant(this);
      void Promise.resolve().then(() => void (this.#settling ??= this.#unlock()));
    });
  }

  /** Waits until the lease is good. */
  async deliver(data: Buffer, until: Ender): Promise<WorkItem> {
    const { session, entry, token } = this;
    const { lease } = session;
    for (let isRenewed = false; !lease.isComfortable && !(isRenewed && lease.remainingMs > 0);) {
      isRenewed = await lease.nextRenewal(this, until);
    }
    this.throwIfOver();
    const term = new Term(session, this, token);
    term.onEnd(() => this.isOver || this.end(term.reason));
    return {
      data: Buffer.from(data),
      attempt: this.#attempt,
      token,
      get signal() {
        return term.signal;
      },
      ack: () => this.ack(),
      nack: (options = {}) => this.#nack(options),
      [Symbol.asyncDispose]: () => this.#nack({}),
      ...session.fenceOn(
        { path: this.path, version: LOCK_VERSION },
        { path: entry.path, version: this.#attempt },
      ),
    };
  }

  /** Gives the item back now, even if a `nack` has asked for a delay. */
  release(): Promise<unknown> {
    this.#delay.end(null);
    this.#end('Released');
    return this.unlocked;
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
    this.endLazily(() => new ClosedError(`${verb} ${path}`, { path }));
  }

  /** `send` makes the first try, if that is not to be a transaction of its own. */
  ack(send?: AckPool['send']): Promise<void> {
    this.wasSettledByHolder = true;
    if (this.#acking) return this.#acking;
    if (this.isOver) return Promise.reject(this.#fenced(this.reason));
    this.#acking = this.#remove(send);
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
    else this.#settling = sleep(delayMs, this.#delay, session.lifetime).then(unlock, unlock);
    this.#end('Gave back');
    if (!isDelayed) await queue.internals.linger(this.#settling);
  }

  /** The versions are the fence. */
  #deletions(): TransactionOperation[] {
    return [
      { type: 'delete', path: this.path, version: LOCK_VERSION },
      { type: 'delete', path: this.entry.path, version: this.#attempt },
    ];
  }

  async #remove(send?: AckPool['send']): Promise<void> {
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
      await this.#remove();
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
      if (lock?.czxid === this.token) await session.deleteNode(path, lock.version);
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
