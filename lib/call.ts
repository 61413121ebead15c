import pRetry from 'p-retry';
import { logger, retryChannel } from './diagnostics.js';
import type { Connection } from './driver/connection.js';
import { ConnectionLoss } from './driver/result-codes.js';
import { ClosedError, ConnectionError, OutcomeUnknownError } from './errors.js';
import { GRACE_MS, type Link } from './session/link.js';
import type { Session } from './session/session.js';
import type { RetryOptions } from './settings.js';
import { onAbort, type WaitOptions } from './waiting.js';

const log = logger('retry');

export interface CallOptions extends WaitOptions {
  /** Pins the call: it fails when this session ends, and is never sent on another. */
  session?: Session;
}

export interface CallPlan extends CallOptions {
  operation: string;
  path: string;
  timeoutMs: number;
  retry: Required<RetryOptions>;
}

/** What is known of a write whose reply was lost. */
export interface LostWrite {
  readonly sessionId: bigint;
  /** A transaction at or below this zxid is not that write. */
  readonly newestZxid: number;
}

/** One try at a write. Given `lost`, it must first find out whether it may be sent again. */
export type WriteAttempt<T> = (connection: Connection, lost: LostWrite | undefined) => Promise<T>;

/**
 * One operation of any number of requests, under one deadline and signal.
 *
 * The caller is answered on time, whatever the link does. The body runs on until its next request,
 * which throws, so it always learns what became of its last one and can tidy up.
 */
export class Call {
  readonly path: string;
  readonly #link: Link;
  readonly #plan: CallPlan;
  #stopped: { reason: unknown } | undefined;
  #waits: AbortController | undefined;
  #timer: NodeJS.Timeout | undefined;
  #stopListening: (() => void) | undefined;
  #reject: ((reason: unknown) => void) | undefined;
  #writing = false;
  #writesPerhapsApplied = 0;
  /** What to report at the deadline, if the call is waiting for something other than a server. */
  overdue: (() => Error) | undefined;

  constructor(link: Link, plan: CallPlan) {
    this.#link = link;
    this.#plan = plan;
    this.path = plan.path;
  }

  /** Aborts when the call should do no more. Made on demand, as most calls never wait. */
  get signal(): AbortSignal {
    this.#waits ??= new AbortController();
    if (this.#stopped) this.#waits.abort(this.#stopped.reason);
    return this.#waits.signal;
  }

  /** Whether the caller has been told of a failure, and so will never see the body's result. */
  get isAbandoned(): boolean {
    return this.#reject === undefined;
  }

  run<T>(body: (call: Call) => Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      const { signal, session, timeoutMs } = this.#plan;
      this.#reject = reject;
      if (timeoutMs < Infinity) this.#timer = setTimeout(() => this.#timeOut(), timeoutMs);
      if (signal ?? session) {
        this.#stopListening = onAbort([signal, session?.signal], (reason) => this.#abort(reason));
      }
      body(this).then(
        (value) => {
          this.#settle();
          resolve(value);
        },
        (error: unknown) => this.abandon(error),
      );
    });
  }

  /** Repeated until answered. */
  read<T>(request: (connection: Connection) => Promise<T>): Promise<T> {
    return this.#repeat(request);
  }

  write<T>(attempt: WriteAttempt<T>): Promise<T> {
    let lost: LostWrite | undefined;
    return this.#repeat((connection) => {
      const { sessionId, newestZxid } = connection;
      return this.writeOnce(attempt(connection, lost)).catch((error: unknown) => {
        if (error instanceof ConnectionLoss && error.perhapsApplied) {
          lost = { sessionId, newestZxid: lost?.newestZxid ?? newestZxid };
        }
        throw error;
      });
    });
  }

  /** Accounts for a write that has just been sent, and is not to be repeated here. */
  async writeOnce<T>(sent: Promise<T>): Promise<T> {
    this.#writesPerhapsApplied++;
    this.#writing = true;
    try {
      return await sent;
    } catch (error) {
      if (!(error instanceof ConnectionLoss && error.perhapsApplied)) this.#writesPerhapsApplied--;
      throw error;
    } finally {
      this.#writing = false;
    }
  }

  /** Lets a request in flight finish, and refuses any further one. */
  stop(reason: unknown): void {
    this.#stopped ??= { reason };
    this.#waits?.abort(reason);
  }

  abandon(reason: unknown): void {
    const reject = this.#reject;
    this.stop(reason);
    this.#settle();
    reject?.(this.#explain(reason));
  }

  #settle(): void {
    this.#reject = undefined;
    clearTimeout(this.#timer);
    this.#stopListening?.();
  }

  /** A write already sent gets a moment to be answered, and its outcome then stands. */
  #abort(reason: unknown): void {
    if (!this.#writing) return this.abandon(reason);
    this.stop(reason);
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.abandon(reason), GRACE_MS);
  }

  #timeOut(): void {
    const error = this.#link.connection && this.overdue?.();
    this.abandon(error ?? this.#unreachable(`did not finish within ${this.#plan.timeoutMs} ms`));
  }

  #unreachable(problem: string): ConnectionError {
    const { operation, path } = this.#plan;
    const servers = this.#link.connection?.server ?? this.#link.describeFailures();
    return new ConnectionError(`${operation} ${path} ${problem}, on ${servers}`, { path });
  }

  #explain(reason: unknown): unknown {
    const { operation, path, signal, session } = this.#plan;
    if (reason === signal?.reason || reason === session?.signal.reason) return reason;
    let cause = reason;
    if (reason instanceof ConnectionLoss) {
      cause = this.#link.closed.reason ?? this.#unreachable('kept losing its connection');
    }
    const cutShort = cause instanceof ConnectionError || cause instanceof ClosedError;
    if (!cutShort || this.#writesPerhapsApplied === 0) return cause;
    const message = `${operation} ${path} may have been applied: ${(cause as Error).message}`;
    return new OutcomeUnknownError(message, { path, cause });
  }

  /** The first try bypasses p-retry, whose set-up costs a good part of a request. */
  #repeat<T>(attempt: (connection: Connection) => Promise<T>): Promise<T> {
    return this.#once(attempt).catch((error: unknown) => {
      if (!(error instanceof ConnectionLoss) || this.#plan.retry.retries === 0) throw error;
      return this.#retry(attempt);
    });
  }

  #once<T>(attempt: (connection: Connection) => Promise<T>): Promise<T> {
    if (this.#stopped) return Promise.reject(this.#stopped.reason);
    const { connection } = this.#link;
    if (connection) return attempt(connection);
    return this.#link.changed(this.signal).then(() => this.#once(attempt));
  }

  async #retry<T>(attempt: (connection: Connection) => Promise<T>): Promise<T> {
    const { operation, path, retry: policy } = this.#plan;
    let success: { value: T } | undefined;
    const again = async (retry: number): Promise<T> => {
      log('%s %s, retry %d', operation, path, retry);
      if (retryChannel.hasSubscribers) retryChannel.publish({ operation, path, retry });
      success = { value: await this.#once(attempt) };
      return success.value;
    };
    try {
      return await pRetry(again, {
        retries: policy.retries - 1,
        minTimeout: policy.minTimeoutMs,
        maxTimeout: policy.maxTimeoutMs,
        factor: policy.factor,
        randomize: true,
        signal: this.signal,
        shouldRetry: ({ error }) => error instanceof ConnectionLoss,
      });
    } catch (error) {
      // p-retry drops a result that arrives after the abort, and wraps a reason that is no Error.
      if (success) return success.value;
      throw this.#stopped ? this.#stopped.reason : error;
    }
  }
}
