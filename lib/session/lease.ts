import { performance } from 'node:perf_hooks';
import { clearTimeout } from 'node:timers';
import { type Instant, now } from '../driver/connection.js';
import { startTimer } from '../support/clock.js';
import type { Cancellation } from '../support/lifetime.js';
import { Notifier } from '../support/waiting.js';

/**
 * Each of these constants is a share of the session timeout. docs/internals/proofs.md derives them. See
 * `Lease` for what a lease is.
 */
export const HEARTBEAT_SHARE = 1 / 6;
const LEASE_SHARE = 0.8;
const REPORTING_DELAY_SHARE = 1 / 4;
/**
 * The share that a lease must have left for a hold to start: enough until the next heartbeat is
 * answered.
 */
const MARGIN_SHARE = 1 / 4;
/** The share that a regularly renewed lease has left when its next heartbeat is sent. */
const STEADY_SHARE = LEASE_SHARE - 3 * HEARTBEAT_SHARE;
/** The smallest extension of the lease that is worth an extra write. */
const USEFUL_SHARE = 1 / 10;
/** The shortest interval between two answers that are recorded as samples. */
const SAMPLING_SHARE = 1 / 200;

interface Answer {
  readonly sent: Instant;
  readonly answeredAt: number;
}

/**
 * The time for which the ensemble certainly cannot expire a session. Below, T is the session timeout.
 *
 * An answer alone proves nothing: a follower may be cut off, and it reports a session's activity to the
 * quorum leader up to T/4 late. But if a quorum commits a write that was sent T/4 after some answer,
 * then the request of that answer has been reported. The lease runs for 0.8 T from when that request
 * was sent.
 */
export class Lease {
  #timeoutMs: number;
  readonly #probe: () => void;
  readonly #onLapse: (holders: number) => void;
  /**
   * The start of the lease: the send time of the latest request that the quorum leader has certainly
   * heard of.
   */
  #confirmed: Instant;
  /** Samples of later answers, which the leader may not have heard of yet. Oldest first. */
  #unconfirmed: Answer[] = [];
  #lapsedAt = -Infinity;
  /** When the latest answered request, and the latest answered write, were sent. */
  #lastSentAt = -Infinity;
  #lastWriteSentAt = -Infinity;
  #timer: NodeJS.Timeout | undefined;
  readonly #holders = new Set<() => void>();
  readonly #users = new Set<object>();
  readonly #acknowledged = new Notifier();

  /** `probe` sends a write through the quorum. */
  constructor(
    timeoutMs: number,
    opened: Instant,
    probe: () => void,
    onLapse: (holders: number) => void,
  ) {
    this.#timeoutMs = timeoutMs;
    this.#confirmed = opened;
    this.#probe = probe;
    this.#onLapse = onLapse;
  }

  get remainingMs(): number {
    const { monotonic, wall } = now();
    const elapsed = Math.max(monotonic - this.#confirmed.monotonic, wall - this.#confirmed.wall);
    return Math.max(0, LEASE_SHARE * this.#timeoutMs - elapsed);
  }

  /** Whether anything needs the lease renewed. Heartbeats are then writes. */
  get isRetained(): boolean {
    return this.#users.size > 0;
  }

  /** Whether a term or hold that starts now would last until the next heartbeat is answered. */
  get hasMargin(): boolean {
    return this.#hasRecovered && this.remainingMs > MARGIN_SHARE * this.#timeoutMs;
  }

  /**
   * The earliest time, by `performance.now()`, at which a write would extend the lease by a useful
   * amount. It is `Infinity` until a request that was sent late enough has been answered.
   */
  get renewableFrom(): number {
    const minSentAt = this.#confirmed.monotonic + USEFUL_SHARE * this.#timeoutMs;
    const answer = this.#unconfirmed.find(({ sent }) => sent.monotonic >= minSentAt);
    return (answer?.answeredAt ?? Infinity) + REPORTING_DELAY_SHARE * this.#timeoutMs;
  }

  /**
   * When the next heartbeat is needed, by `performance.now()`. The application's requests postpone the
   * heartbeat. If the lease is not retained, any request does. Otherwise only a write does, and only
   * while the lease is not getting short.
   */
  get heartbeatDueAt(): number {
    const intervalMs = HEARTBEAT_SHARE * this.#timeoutMs;
    if (!this.isRetained) return this.#lastSentAt + intervalMs;
    const lowAt = performance.now() + this.remainingMs - STEADY_SHARE * this.#timeoutMs;
    return Math.min(this.#lastWriteSentAt + intervalMs, Math.max(lowAt, this.renewableFrom));
  }

  /**
   * Whether the lease ran out while something was held, and no request sent since then has been
   * answered.
   */
  get hasLapsed(): boolean {
    return this.#lapsedAt > this.#lastSentAt;
  }

  /**
   * Whether the lease runs from a request that was sent after the last lapse. An older request would
   * give a lease that soon lapses again.
   */
  get #hasRecovered(): boolean {
    return this.#confirmed.monotonic > this.#lapsedAt;
  }

  /**
   * Restarts the lease on a new connection. Resuming a session touches it at the quorum leader, with no
   * reporting delay. So once the new connection's opening write has been committed, the lease runs from
   * the time of dialling. The new server may have granted a shorter timeout.
   */
  resume(dialled: Instant, timeoutMs: number): void {
    this.#timeoutMs = Math.min(this.#timeoutMs, timeoutMs);
    this.check();
    this.#confirmed = dialled;
    this.#unconfirmed = this.#unconfirmed.filter(({ sent }) => sent.monotonic >= dialled.monotonic);
    this.#schedule();
  }

  /**
   * Records an answer. `byQuorum` means that a quorum committed the request, which can extend the
   * lease.
   */
  recordAnswer(sent: Instant, byQuorum: boolean): void {
    const answeredAt = performance.now();
    const sinceSample = answeredAt - (this.#unconfirmed.at(-1)?.answeredAt ?? -Infinity);
    if (sinceSample >= SAMPLING_SHARE * this.#timeoutMs) {
      this.#unconfirmed.push({ sent, answeredAt });
      // Only the last quarter of a timeout can matter, and this many samples span a whole timeout.
      if (this.#unconfirmed.length > 1 / SAMPLING_SHARE) this.#unconfirmed.shift();
    }
    this.#lastSentAt = sent.monotonic;
    if (!byQuorum) return;
    this.#lastWriteSentAt = sent.monotonic;
    // Check before renewing: holders must hear of a lapse that happened during a stall.
    this.check();
    const reportedBy = sent.monotonic - REPORTING_DELAY_SHARE * this.#timeoutMs;
    while (this.#unconfirmed[0] && this.#unconfirmed[0].answeredAt <= reportedBy) {
      this.#confirmed = this.#unconfirmed[0].sent;
      this.#unconfirmed.shift();
    }
    this.#acknowledged.notify();
  }

  /** Keeps the lease renewed until `release`. */
  retain(user: object): void {
    if (this.#users.has(user)) return;
    this.#users.add(user);
    if (!this.hasMargin) this.#probe();
  }

  release(user: object): void {
    this.#users.delete(user);
  }

  /**
   * Waits for the next write to be acknowledged, and resolves with whether the lease then has time
   * left.
   */
  async nextRenewal(...cancellations: Cancellation[]): Promise<boolean> {
    await this.#acknowledged.wait(...cancellations);
    return this.#hasRecovered && this.remainingMs > 0;
  }

  /** Calls `onLapse` once when the lease runs out, unless the returned function is called first. */
  hold(onLapse: () => void): () => void {
    this.#holders.add(onLapse);
    // A running timer is early enough, because the lease's end has only moved later since.
    if (!this.#timer) this.#schedule();
    return () => void this.#holders.delete(onLapse);
  }

  /**
   * Tells the holders at once if the lease has run out. After a pause of the process, the timer may not
   * have fired yet.
   */
  check(): void {
    if (this.#holders.size === 0 || this.remainingMs > 0) return;
    this.#lapsedAt = performance.now();
    this.#onLapse(this.#holders.size);
    for (const onLapse of this.#holders) {
      this.#holders.delete(onLapse);
      onLapse();
    }
  }

  #schedule(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    if (this.#holders.size === 0) return;
    this.#timer = startTimer(() => {
      this.check();
      this.#schedule();
    }, this.remainingMs).unref();
  }
}
