import { performance } from 'node:perf_hooks';
import type { Instant } from '../driver/connection.js';
import type { Grant, SessionKey } from '../driver/transport.js';
import { lapseChannel } from '../support/diagnostics.js';
import { Lifetime } from '../support/lifetime.js';
import { Lease } from './lease.js';

/** One ZooKeeper session, which outlives its connections. It ends with `SessionLostError` or `ClosedError`. */
export class SessionState extends Lifetime {
  readonly id: bigint;
  readonly lease: Lease;
  /** As negotiated with the current server. */
  timeoutMs: number;
  readonly #key: SessionKey;
  #lastAnswerAt = performance.now();

  constructor(grant: Grant, dialledAt: Instant, beat: () => void) {
    super();
    this.id = grant.id;
    this.#key = grant;
    this.timeoutMs = grant.timeoutMs;
    this.lease = new Lease(grant.timeoutMs, dialledAt, beat, (holders) => {
      if (lapseChannel.hasSubscribers) lapseChannel.publish({ sessionId: grant.id, holders });
    });
  }

  get key(): SessionKey {
    return this.#key;
  }

  get silenceMs(): number {
    return performance.now() - this.#lastAnswerAt;
  }

  resume({ timeoutMs }: Grant, dialledAt: Instant): void {
    this.timeoutMs = timeoutMs;
    this.lease.resume(dialledAt, timeoutMs);
  }

  recordAnswer(sent: Instant, byQuorum: boolean): void {
    this.#lastAnswerAt = performance.now();
    this.lease.recordAnswer(sent, byQuorum);
  }
}
