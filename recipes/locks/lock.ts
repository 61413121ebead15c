import { performance } from 'node:perf_hooks';
import { announce, type ClusterState, Hold, type Internals, internalsOf } from '../../lib/index.js';
import {
  type Cancellation,
  checkFlag,
  checkFunction,
  checkInteger,
  checkOptions,
  checkString,
  DRAIN_MS,
  Lifetime,
  type WaitOptions,
} from '../../lib/support/index.js';
import { endInOutage } from '../support/outages.js';
import { type RunSettings, runUnder } from '../support/run.js';
import { processId } from '../tickets/defaults.js';
import { LockTimeoutError } from '../tickets/errors.js';
import { exclusiveLine, type Line } from '../tickets/line.js';
import { type Participant, readLine } from '../tickets/participants.js';
import { withTicket } from '../tickets/ticket.js';
import { countDirectory } from './directory-count.js';

export interface LockOptions {
  /** The text in this client's nodes, for operators. Default `<hostname>:<pid>`. */
  id?: string;
  /** How long `close` waits for a `run`, and a hold that is asked to resign keeps its node. Default 20 s. */
  drainMs?: number;
  /**
   * Has the server remove the lock's directory when it is empty. On ZooKeeper 3.8.5, 3.9.4 and later,
   * a lock that is used again can then get two holders. Prefer a `KeyedMutex`.
   */
  removeWhenEmpty?: boolean;
}

export const LOCK_OPTIONS = ['id', 'drainMs', 'removeWhenEmpty'] as const;

export interface AcquireOptions extends WaitOptions {
  /** How long to wait for others to release, before `LockTimeoutError`. By default, for ever. */
  timeoutMs?: number;
}

export interface TryOptions extends WaitOptions {
  /** How long to wait for others to release. Default 0. */
  timeoutMs?: number;
}

export interface LockLine extends Line {
  readonly kind: LockKind;
  /** The lock's own path. A semaphore or a keyed mutex has its lines below that. */
  readonly lockPath: string;
  readonly drainMs: number;
}

const MARKERS = { mutex: 'lock-', read: '__READ__', write: '__WRIT__', permit: 'lease-' };

export type LockKind = keyof typeof MARKERS;

export function lockLine(path: string, kind: LockKind, options: LockOptions): LockLine {
  const { id = processId(), drainMs = DRAIN_MS } = options;
  return {
    ...exclusiveLine(path, MARKERS[kind], Buffer.from(checkString('id', id))),
    containerParents: Number(checkFlag('removeWhenEmpty', options.removeWhenEmpty)),
    resignsOn: 'revoke',
    kind,
    lockPath: path,
    drainMs: checkInteger('drainMs', drainMs, 0),
  };
}

/** Fair, and not reentrant: each call queues, also behind another call on the same object. */
export abstract class Lock {
  /** @internal */
  protected readonly internals: Internals;
  readonly #state: ClusterState;
  readonly #settings: RunSettings;

  /** @internal */
  constructor(state: ClusterState, { lockPath: path, drainMs }: LockLine) {
    this.internals = internalsOf(state);
    this.#state = state;
    this.#settings = { path, drainMs };
  }

  /** Waits for the lock. Without `timeoutMs`, it does so through outages and expired sessions. */
  async acquire(options: AcquireOptions = {}): Promise<Hold> {
    const { signal, timeoutMs } = checkOptions(options, ['timeoutMs', 'signal']);
    const hold = await (timeoutMs === undefined ? this.take(signal) : this.tryAcquire(options));
    if (hold) return hold;
    const { path } = this.#settings;
    throw new LockTimeoutError(`The lock ${path} was still taken after ${timeoutMs} ms`, { path });
  }

  /**
   * Resolves `undefined` only if the server has shown that others hold the lock or wait for it. If
   * the time runs out during an outage, it throws `ConnectionError`.
   */
  async tryAcquire(options: TryOptions = {}): Promise<Hold | undefined> {
    const { signal, timeoutMs = 0 } = checkOptions(options, ['timeoutMs', 'signal']);
    const [attempt, timeUp] = [new Lifetime([signal]), new Lifetime()];
    if (checkInteger('timeoutMs', timeoutMs, 0) === 0) timeUp.end(null);
    const limitMs = timeoutMs || this.internals.settings.operationTimeoutMs;
    const { path } = this.#settings;
    const cancel = endInOutage(this.#state, attempt, path, limitMs, () => timeUp.end(null));
    return this.take(attempt, timeUp).finally(cancel);
  }

  /**
   * Runs `work` under the lock, and releases it. `close` waits for the work. If its signal aborted
   * before it ended, this rejects with the reason, as the work was cut short or may not have been alone.
   */
  async run<T>(work: (hold: Hold) => T | Promise<T>, options: AcquireOptions = {}): Promise<T> {
    checkFunction('work', work);
    options = { ...checkOptions(options, ['timeoutMs', 'signal']) };
    for (;;) {
      const hold = await this.acquire(options);
      if (hold.isHeld) return runUnder(this.internals, hold, this.#settings, work);
      await hold.release();
    }
  }

  /** Who holds the lock and who waits, in order of arrival. It includes other clients' nodes. */
  abstract participants(options?: WaitOptions): Promise<Participant[]>;

  /** @internal Resolves `undefined` if the lock is taken when `timeUp` has ended. */
  protected abstract take(until: Cancellation, timeUp?: Lifetime): Promise<Hold | undefined>;
}

/** A lock that is one ticket in one line. */
export class QueuedLock extends Lock {
  readonly #state: ClusterState;
  readonly #line: LockLine;

  /** @internal */
  constructor(state: ClusterState, line: LockLine) {
    super(state, line);
    this.#state = state;
    this.#line = line;
  }

  async participants(options: WaitOptions = {}): Promise<Participant[]> {
    const { path, key } = this.#line;
    return readLine(this.#state, path, checkOptions(options, ['signal']), key);
  }

  /** @internal */
  protected take(until: Cancellation, timeUp?: Lifetime): Promise<Hold | undefined> {
    return holdTicket(this.internals, this.#line, until, timeUp);
  }
}

export function holdTicket(
  internals: Internals,
  line: LockLine,
  until: Cancellation,
  timeUp: Lifetime | undefined,
  askedAt = performance.now(),
): Promise<Hold | undefined> {
  return withTicket(
    internals,
    line,
    until,
    async (ticket) => {
      countDirectory(internals, line, ticket.path);
      if (!(await ticket.tryForTurn(timeUp, until))) return void (await ticket.release());
      const term = await ticket.nextTerm(until);
      const hold = new Hold(internals, term, line.drainMs);
      announce(term, 'lock', hold, line.lockPath, askedAt, { kind: line.kind });
      return hold;
    },
    true,
  );
}
