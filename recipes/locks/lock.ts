import { performance } from 'node:perf_hooks';
import { filter, switchMap } from 'rxjs';
import {
  checkFlag,
  checkFunction,
  checkInteger,
  checkOptions,
  checkString,
  type ClusterState,
  ConnectionError,
  type Ender,
  type Internals,
  internalsOf,
  Lifetime,
  timer,
  type WaitOptions,
} from '../../lib/index.js';
import { DRAIN_MS, processId } from '../tickets/defaults.js';
import { LockTimeoutError } from '../tickets/errors.js';
import { exclusiveLine, type Line } from '../tickets/line.js';
import { type HoldKind, type Participant, readLine } from '../tickets/participants.js';
import { publishHold } from '../tickets/telemetry.js';
import { withTicket } from '../tickets/ticket.js';
import { countDirectory } from './directory-count.js';
import { Hold } from './hold.js';

export interface LockOptions {
  /** The text in this client's nodes, for operators. Default `<hostname>:<pid>`. */
  id?: string;
  /** After a `requestResignation`, how long a hold that is not released keeps its node. Default 20 s. */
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
  readonly kind: HoldKind;
  /** The lock's own path. A semaphore or a keyed mutex has its lines below that. */
  readonly lockPath: string;
  readonly drainMs: number;
}

const MARKERS = { mutex: 'lock-', read: '__READ__', write: '__WRIT__', permit: 'lease-' };

export function lockLine(path: string, kind: HoldKind, options: LockOptions): LockLine {
  const { id = processId(), drainMs = DRAIN_MS } = options;
  return {
    containerParents: Number(checkFlag('removeWhenEmpty', options.removeWhenEmpty)),
    isRevocable: true,
    kind,
    lockPath: path,
    drainMs: checkInteger('drainMs', drainMs, 0),
    // Last, because keys that follow a spread give each line a shape of its own, which is slow in V8.
    ...exclusiveLine(path, MARKERS[kind], Buffer.from(checkString('id', id))),
  };
}

/** Fair, and not reentrant: each call queues, also behind another call on the same object. */
export abstract class Lock {
  /** @internal */
  protected readonly internals: Internals;
  readonly #state: ClusterState;
  readonly #path: string;

  /** @internal */
  constructor(state: ClusterState, path: string) {
    this.internals = internalsOf(state);
    this.#state = state;
    this.#path = path;
  }

  /** Waits for the lock. Without `timeoutMs`, it does so through outages and expired sessions. */
  async acquire(options: AcquireOptions = {}): Promise<Hold> {
    const { signal, timeoutMs } = checkOptions(options, ['timeoutMs', 'signal']);
    const hold = await (timeoutMs === undefined ? this.take(signal) : this.tryAcquire(options));
    if (hold) return hold;
    const path = this.#path;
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
    const limitMs = timeoutMs || this.internals.operationTimeoutMs;
    const outage$ = timer(limitMs).pipe(
      switchMap(() => {
        timeUp.end(null);
        return this.#state.connection$;
      }),
      filter((connection) => connection === 'suspended' || connection === 'lost'),
    );
    const watching = outage$.subscribe(() => {
      const path = this.#path;
      const message = `No server answered within ${limitMs} ms whether the lock ${path} is free`;
      attempt.end(new ConnectionError(message, { path }));
    });
    return this.take(attempt, timeUp).finally(() => watching.unsubscribe());
  }

  /**
   * Runs `work` under the lock, and releases it. If the lock was lost before `work` ended, this
   * rejects with the reason, as the work may not have been alone.
   */
  async run<T>(work: (hold: Hold) => T | Promise<T>, options?: AcquireOptions): Promise<T> {
    checkFunction('work', work);
    const hold = await this.acquire(options);
    try {
      const result = await work(hold);
      if (!hold.isClosed && !hold.isHeld) throw hold.signal.reason;
      return result;
    } finally {
      await hold.release();
    }
  }

  /** Who holds the lock and who waits, in order of arrival. It includes other clients' nodes. */
  abstract participants(options?: WaitOptions): Promise<Participant[]>;

  /** @internal Resolves `undefined` if the lock is taken when `timeUp` has ended. */
  protected abstract take(until: Ender, timeUp?: Lifetime): Promise<Hold | undefined>;
}

/** A lock that is one ticket in one line. */
export class QueuedLock extends Lock {
  readonly #state: ClusterState;
  readonly #line: LockLine;

  /** @internal */
  constructor(state: ClusterState, line: LockLine) {
    super(state, line.lockPath);
    this.#state = state;
    this.#line = line;
  }

  async participants(options: WaitOptions = {}): Promise<Participant[]> {
    const { path, key } = this.#line;
    return readLine(this.#state, path, checkOptions(options, ['signal']), key);
  }

  /** @internal */
  protected take(until: Ender, timeUp?: Lifetime): Promise<Hold | undefined> {
    return holdTicket(this.internals, this.#line, until, timeUp);
  }
}

export function holdTicket(
  internals: Internals,
  line: LockLine,
  until: Ender,
  timeUp: Lifetime | undefined,
  askedAt = performance.now(),
): Promise<Hold | undefined> {
  return withTicket(
    internals,
    line,
    until,
    async (ticket) => {
      countDirectory(internals, line, ticket.path);
      if (!(await ticket.tryForTurn(timeUp, until))) return void (await ticket.leave());
      const term = await ticket.nextTerm(until);
      const hold = new Hold(internals, ticket, term, line.drainMs);
      publishHold(internals, term, hold, line.lockPath, askedAt, { kind: line.kind });
      return hold;
    },
    true,
  );
}
