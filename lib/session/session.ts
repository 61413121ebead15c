import type { Connection } from '../driver/connection.js';
import type { SessionKey } from '../driver/handle.js';
import type { Instant } from '../driver/pipeline.js';
import { onAbort } from '../waiting.js';
import { Lease } from './lease.js';

/** One ZooKeeper session, which outlives its connections. */
export class Session {
  readonly id: bigint;
  readonly key: SessionKey;
  readonly lease: Lease;
  /** As negotiated with the current server. */
  timeoutMs: number;
  #lastAnswerAt = performance.now();
  readonly #ended = new AbortController();

  constructor(first: Connection, opened: Instant, probe: () => void) {
    const { timeoutMs, ...key } = first.session;
    this.id = first.sessionId;
    this.key = key;
    this.timeoutMs = timeoutMs;
    this.lease = new Lease(timeoutMs, opened, probe);
    // Keeps the shared listener in place, which each lock cycle would otherwise add and remove.
    onAbort([this.signal], () => {});
  }

  /** Aborts with `SessionLostError` or `ClosedError`. */
  get signal(): AbortSignal {
    return this.#ended.signal;
  }

  get silenceMs(): number {
    return performance.now() - this.#lastAnswerAt;
  }

  resumeOn(connection: Connection): void {
    this.timeoutMs = connection.session.timeoutMs;
    this.lease.shortenTo(this.timeoutMs);
  }

  recordAnswer(sent: Instant, byQuorum: boolean): void {
    this.#lastAnswerAt = performance.now();
    this.lease.recordAnswer(sent, byQuorum);
  }

  end(reason: Error): void {
    this.#ended.abort(reason);
  }
}
