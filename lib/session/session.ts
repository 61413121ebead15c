import { performance } from 'node:perf_hooks';
import { type Instant, now } from '../driver/connection.js';
import type { NegotiatedSession, SessionKey } from '../driver/transport.js';
import { SessionLostError } from '../errors.js';
import { NO_DATA } from '../protocol/node.js';
import { lapseChannel } from '../support/diagnostics.js';
import { Lifetime } from '../support/lifetime.js';
import { Lease } from './lease.js';

/**
 * One ZooKeeper session of a client, as {@link ClusterState.session} gives it.
 *
 * @category Clients
 */
export interface SessionInfo {
  /** The session's id, as in a `Stat`'s `ephemeralOwner`. It is `0n` before the first session. */
  readonly id: bigint;
  /** The session timeout in milliseconds, as negotiated with the server. */
  readonly timeoutMs: number;
  /**
   * Aborts when the session ends, with `SessionLostError` or `ClosedError`. That is before any call
   * is sent on the next session.
   */
  readonly signal: AbortSignal;
}

/**
 * One ZooKeeper session, which outlives its connections. As a `Lifetime`, it ends with
 * `SessionLostError` or `ClosedError`.
 */
export class Session extends Lifetime {
  readonly id: bigint;
  readonly lease: Lease;
  /** The session timeout, as negotiated with the current server. */
  timeoutMs: number;
  readonly #key: SessionKey;
  #info: SessionInfo | undefined;
  #lastAnswerAt = performance.now();
  /** When the latest request that a server has answered was sent. */
  #lastAnswered: Instant;

  constructor(negotiated: NegotiatedSession, dialledAt: Instant, beat: () => void) {
    super();
    this.id = negotiated.id;
    this.#key = negotiated;
    this.#lastAnswered = dialledAt;
    this.timeoutMs = negotiated.timeoutMs;
    this.lease = new Lease(negotiated.timeoutMs, dialledAt, beat, (holders) => {
      if (lapseChannel.hasSubscribers) lapseChannel.publish({ sessionId: negotiated.id, holders });
    });
  }

  /** What stands for the session before the first has opened: it has the id 0, and is already lost. */
  static none(timeoutMs: number): Session {
    const session = new Session({ id: 0n, password: NO_DATA, timeoutMs }, now(), () => {});
    session.endLazily(() => new SessionLostError('No session has opened yet'));
    return session;
  }

  get key(): SessionKey {
    return this.#key;
  }

  get info(): SessionInfo {
    const timeoutMs = (): number => this.timeoutMs;
    return (this.#info ??= Object.freeze({
      id: this.id,
      signal: this.signal,
      get timeoutMs() {
        return timeoutMs();
      },
    }));
  }

  get silenceMs(): number {
    return performance.now() - this.#lastAnswerAt;
  }

  /**
   * Whether a server has answered a request that was sent within the session timeout. The send time
   * counts, and not the time of the answer, which may have waited in the socket while the process was
   * stopped.
   */
  get isRecentlyAnswered(): boolean {
    const [then, { monotonic, wall }] = [this.#lastAnswered, now()];
    return Math.max(monotonic - then.monotonic, wall - then.wall) < this.timeoutMs;
  }

  resume({ timeoutMs }: NegotiatedSession, dialledAt: Instant): void {
    this.timeoutMs = timeoutMs;
    this.lease.resume(dialledAt, timeoutMs);
  }

  recordAnswer(sent: Instant, byQuorum: boolean): void {
    this.#lastAnswerAt = performance.now();
    if (sent.monotonic > this.#lastAnswered.monotonic) this.#lastAnswered = sent;
    this.lease.recordAnswer(sent, byQuorum);
  }
}
