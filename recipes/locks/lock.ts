import { performance } from 'node:perf_hooks';
import { runLoop } from '../../lib/for-recipes.js';
import type { ClusterState, Hold } from '../../lib/index.js';
import {
  type Cancellation,
  checkFlag,
  checkFunction,
  checkInteger,
  checkOptions,
  checkString,
  DRAIN_MS,
  either,
  Lifetime,
  type WaitOptions,
} from '../../lib/support/index.js';
import { checkPlainState } from '../support/client.js';
import { endInOutage } from '../support/outages.js';
import { hostAndPid } from '../wait-queue/defaults.js';
import { LockTimeoutError } from '../wait-queue/errors.js';
import { type LockNode, withLockNode } from '../wait-queue/lock-node.js';
import { type Participant, readWaitQueue } from '../wait-queue/participants.js';
import { curatorWaitQueue, type WaitQueue } from '../wait-queue/wait-queue.js';
import { countDirectory } from './directory-count.js';

/**
 * The options that the locks share.
 *
 * @category Locks
 */
export interface LockOptions {
  /**
   * The text that is stored in this client's lock nodes, and that `participants` shows. Default
   * `<hostname>:<pid>`.
   */
  id?: string;
  /**
   * How long `close` waits for a `run` to finish, and how long a holder keeps its node after it is
   * asked to resign, in milliseconds. Default 20,000.
   */
  drainMs?: number;
  /**
   * Makes the lock's directory a container, which the server removes when it is empty. On ZooKeeper
   * 3.8.5, 3.9.4 and later, a lock that is used again after that can get two holders. Prefer a
   * {@link KeyedMutex}. Default false.
   */
  removeWhenEmpty?: boolean;
}

export const LOCK_OPTIONS = ['id', 'drainMs', 'removeWhenEmpty'] as const;

/**
 * The options of {@link Lock.acquire}.
 *
 * @category Locks
 */
export interface AcquireOptions extends WaitOptions {
  /**
   * How long to wait for others to release the lock before throwing {@link LockTimeoutError}, in
   * milliseconds. It does not limit the wait for a slow server: for a hard deadline, pass a
   * `signal`. By default there is no limit.
   */
  timeoutMs?: number;
}

/**
 * The options of {@link Lock.run}. `timeoutMs` and `signal` apply only to the wait for the lock.
 *
 * @category Locks
 */
export interface LockRunOptions extends AcquireOptions {
  /**
   * How long the work may take, in milliseconds. After that its signal aborts, and `run` throws
   * {@link HandlerTimeoutError}. By default there is no limit.
   */
  runTimeoutMs?: number;
}

/**
 * The options of {@link Lock.tryAcquire}.
 *
 * @category Locks
 */
export interface TryOptions extends WaitOptions {
  /** How long to wait for others to release the lock, in milliseconds. Default 0. */
  timeoutMs?: number;
}

/** A lock's wait queue, with the settings that each acquisition (a `Hold`) needs. */
export interface LockQueue extends WaitQueue {
  readonly kind: LockKind;
  /** The path that the lock was given. A semaphore or a keyed mutex has its wait queues below this path. */
  readonly lockPath: string;
  /** A `KeyedMutex`'s key, as it was given. */
  readonly givenKey?: string;
  readonly drainMs: number;
}

/** The text that precedes the sequence number in a lock node's name, as Curator writes it. */
const MARKERS = { mutex: 'lock-', read: '__READ__', write: '__WRIT__', permit: 'lease-' };

export type LockKind = keyof typeof MARKERS;

/** Validates a lock's options, and describes its wait queue. */
export function lockQueue(path: string, kind: LockKind, options: LockOptions): LockQueue {
  const { id = hostAndPid(), drainMs = DRAIN_MS } = options;
  return {
    ...curatorWaitQueue(path, MARKERS[kind], Buffer.from(checkString('id', id))),
    containerParents: Number(checkFlag('removeWhenEmpty', options.removeWhenEmpty)),
    resignsOn: 'revoke-data',
    kind,
    lockPath: path,
    drainMs: checkInteger('drainMs', drainMs, 0),
  };
}

/**
 * A distributed lock. Callers get it in the order in which they asked. It is not reentrant: a
 * holder that acquires it again waits like any other caller, even on the same object.
 *
 * {@link Mutex} and {@link Semaphore} are locks, and {@link ReadWriteLock} and {@link KeyedMutex}
 * give you locks.
 *
 * @category Locks
 */
export abstract class Lock {
  readonly #state: ClusterState;
  readonly #path: string;

  /** @internal */
  constructor(state: ClusterState, path: string) {
    this.#state = checkPlainState(state);
    this.#path = path;
  }

  /**
   * Waits for the lock, and takes it. Without `timeoutMs`, it goes on waiting through outages and
   * expired sessions.
   *
   * @returns The hold. Release it when you are done, or declare it with `await using`.
   * @throws {@link LockTimeoutError} if others still hold the lock, or are ahead in its wait queue,
   *   after `timeoutMs`.
   * @throws {@link ConnectionError} if `timeoutMs` runs out during an outage.
   * @throws {@link SequenceOverflowError} if the directory has used up its sequence numbers.
   * @throws The errors of any write: see {@link ClusterState}.
   *
   * @example
   * ```ts
   * await using hold = await lock.acquire({ timeoutMs: 5000 });
   * await state.setData('/report', 'done', { fence: hold });
   * ```
   */
  async acquire(options: AcquireOptions = {}): Promise<Hold> {
    const { signal, timeoutMs } = checkOptions(options, ['timeoutMs', 'signal']);
    const hold = await (timeoutMs === undefined
      ? this.take(this.#until(signal))
      : this.tryAcquire(options));
    if (hold) return hold;
    const path = this.#path;
    throw new LockTimeoutError(`The lock ${path} was still taken after ${timeoutMs} ms`, { path });
  }

  /**
   * Takes the lock if it is free, or becomes free within `timeoutMs`.
   *
   * @returns The hold, or `undefined` if the server has shown that others hold the lock or are
   *   ahead in its wait queue. An outage never gives `undefined`.
   * @throws {@link ConnectionError} if the time runs out during an outage. With a `timeoutMs` of 0,
   *   that is after the client's `operationTimeoutMs`.
   * @throws {@link SequenceOverflowError} if the directory has used up its sequence numbers.
   * @throws The errors of any write: see {@link ClusterState}.
   */
  async tryAcquire(options: TryOptions = {}): Promise<Hold | undefined> {
    const { signal, timeoutMs = 0 } = checkOptions(options, ['timeoutMs', 'signal']);
    const [attempt, timeUp] = [new Lifetime([this.#until(signal)]), new Lifetime()];
    if (checkInteger('timeoutMs', timeoutMs, 0) === 0) timeUp.end(null);
    const limitMs = timeoutMs || this.#state.defaults.timeoutMs;
    const path = this.#path;
    const cancel = endInOutage(this.#state, attempt, path, limitMs, () => timeUp.end(null));
    return this.take(attempt, timeUp).finally(cancel);
  }

  /**
   * Acquires the lock, runs `work`, and releases the lock. The client's `close` waits up to
   * `drainMs` for the work.
   *
   * If the hold ends before the work does, the call rejects even if the work returns, because the
   * work was cut short or may have overlapped with another holder's.
   *
   * @param work The work to do under the lock. It must stop when the hold's signal aborts.
   * @returns The result of `work`.
   * @throws Whatever `work` throws.
   * @throws {@link LockTimeoutError} if the lock is still taken after `timeoutMs`.
   * @throws {@link HandlerTimeoutError} if the work is still running after `runTimeoutMs`.
   * @throws {@link FencedError} if somebody deletes the lock node during the work.
   * @throws {@link LeaseLapsedError} if, during the work, the session goes unconfirmed for so long
   *   that it could expire.
   * @throws {@link SessionLostError} if the session ends during the work.
   * @throws {@link ResignationRequestedError} if the holder is asked to resign during the work.
   * @throws {@link SequenceOverflowError} if the directory has used up its sequence numbers.
   * @throws The errors of any write: see {@link ClusterState}.
   *
   * @example
   * ```ts
   * const response = await lock.run(({ signal }) => fetch(url, { signal }));
   * ```
   */
  async run<T>(work: (hold: Hold) => T | Promise<T>, options: LockRunOptions = {}): Promise<T> {
    checkFunction('work', work);
    const { runTimeoutMs, ...waiting } = checkOptions(options, [
      'timeoutMs',
      'runTimeoutMs',
      'signal',
    ]);
    if (runTimeoutMs !== undefined) checkInteger('runTimeoutMs', runTimeoutMs, 1);
    const acquire = async (): Promise<{ hold: Hold; work: typeof work }> => ({
      hold: await this.acquire(waiting),
      work,
    });
    return runLoop({ acquire, timeoutMs: runTimeoutMs }) as Promise<T>;
  }

  /**
   * Reads who holds the lock and who waits for it, in any process. The list is for display: it is
   * read node by node, and the queue may move meanwhile.
   *
   * @returns The participants, in order of arrival.
   * @throws The errors of any read: see {@link ClusterState}.
   */
  abstract participants(options?: WaitOptions): Promise<Participant[]>;

  /** @internal Acquires the lock. Resolves `undefined` if others still have it once `timeUp` has ended. */
  protected abstract take(until: Cancellation, timeUp?: Lifetime): Promise<Hold | undefined>;

  /**
   * Returns what cancels a wait. Closing the client ends a wait anyway, by ending the session. Closing
   * a `StormClusterState` can leave its client open, so under such an owner the wait is tied to its
   * lifetime too.
   */
  #until(signal: AbortSignal | undefined): Cancellation {
    const { scope, lifetime } = this.#state;
    return scope === scope.root ? signal : either(signal, lifetime);
  }
}

/** A lock that is one node in one wait queue. */
export class QueuedLock extends Lock {
  readonly #state: ClusterState;
  readonly #queue: LockQueue;

  /** @internal */
  constructor(state: ClusterState, queue: LockQueue) {
    super(state, queue.lockPath);
    this.#state = state;
    this.#queue = queue;
  }

  async participants(options: WaitOptions = {}): Promise<Participant[]> {
    const { path, key } = this.#queue;
    return readWaitQueue(this.#state, path, checkOptions(options, ['signal']), key);
  }

  /** @internal */
  protected take(until: Cancellation, timeUp?: Lifetime): Promise<Hold | undefined> {
    return holdLockNode(this.#state, this.#queue, until, timeUp);
  }
}

/**
 * Joins the wait queue, waits for the new node's turn, and returns the hold. Resolves `undefined` if
 * others are still ahead once `timeUp` has ended.
 */
export function holdLockNode(
  state: ClusterState,
  queue: LockQueue,
  until: Cancellation,
  timeUp: Lifetime | undefined,
  askedAt = performance.now(),
): Promise<Hold | undefined> {
  const { kind, lockPath: path, givenKey: key, drainMs } = queue;
  const announcement = { as: 'lock', askedAt, details: { kind } } as const;
  const hold = async (node: LockNode): Promise<Hold | undefined> => {
    countDirectory(state, queue, node.path);
    if (!(await node.tryForTurn(timeUp, until))) return void (await node.release());
    return node.nextHold({ owner: state, kind: 'lock', path, key, drainMs, announcement }, until);
  };
  return withLockNode(state, queue, until, hold, { outlastsOutages: true });
}
