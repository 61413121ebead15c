import { type Instant, now } from '../driver/pipeline.js';
import { Notifier, type Signals } from '../waiting.js';

/** Each of these is a share of the session timeout. docs/leadership.md derives them. */
export const HEARTBEAT_SHARE = 1 / 6;
const LEASE_SHARE = 0.8;
const REPORTING_DELAY_SHARE = 1 / 4;
/** Enough to last until the next heartbeat has been answered. */
const COMFORTABLE_SHARE = 1 / 4;
const SAMPLING_SHARE = 1 / 200;

interface Answer {
  readonly sent: Instant;
  readonly answeredAt: number;
}

/**
 * How long the ensemble certainly cannot expire a session.
 *
 * An answer alone proves nothing: a follower may be cut off, and reports activity to its leader up
 * to T/4 late. But a write that a quorum commits, sent T/4 after some answer, shows that the
 * answered request was reported. The lease runs for 0.8 T from when that request was sent.
 */
export class Lease {
  #timeoutMs: number;
  readonly #probe: () => void;
  #vouched: Instant;
  #unvouched: Answer[] = [];
  #lapsedAt = -Infinity;
  #timer: NodeJS.Timeout | undefined;
  readonly #holders = new Set<() => void>();
  readonly #users = new Set<object>();
  readonly #acknowledged = new Notifier();

  /** `probe` sends a write through the quorum. */
  constructor(timeoutMs: number, opened: Instant, probe: () => void) {
    this.#timeoutMs = timeoutMs;
    this.#vouched = opened;
    this.#probe = probe;
  }

  get remainingMs(): number {
    const { monotonic, wall } = now();
    const elapsed = Math.max(monotonic - this.#vouched.monotonic, wall - this.#vouched.wall);
    return Math.max(0, LEASE_SHARE * this.#timeoutMs - elapsed);
  }

  /** Whether heartbeats must be writes. */
  get isWanted(): boolean {
    return this.#users.size > 0;
  }

  /** Whether something can be granted now without lapsing before the next heartbeat. */
  get isComfortable(): boolean {
    return this.#hasRecovered && this.remainingMs > COMFORTABLE_SHARE * this.#timeoutMs;
  }

  /** After a lapse, only a later request counts. Else one stall could cost two terms. */
  get #hasRecovered(): boolean {
    return this.#vouched.monotonic > this.#lapsedAt;
  }

  /** Another server may grant a shorter timeout when the session moves to it. */
  shortenTo(timeoutMs: number): void {
    this.#timeoutMs = Math.min(this.#timeoutMs, timeoutMs);
    this.#schedule();
  }

  recordAnswer(sent: Instant, byQuorum: boolean): void {
    const answeredAt = performance.now();
    const sinceSample = answeredAt - (this.#unvouched.at(-1)?.answeredAt ?? -Infinity);
    if (sinceSample >= SAMPLING_SHARE * this.#timeoutMs) {
      this.#unvouched.push({ sent, answeredAt });
      // Only the last quarter of a timeout can matter, and this many samples span a whole one.
      if (this.#unvouched.length > 1 / SAMPLING_SHARE) this.#unvouched.shift();
    }
    if (!byQuorum) return;
    // First, so that a lapse which a blocked event loop hid is not papered over.
    this.check();
    const reportedBy = sent.monotonic - REPORTING_DELAY_SHARE * this.#timeoutMs;
    while (this.#unvouched[0] && this.#unvouched[0].answeredAt <= reportedBy) {
      this.#vouched = this.#unvouched[0].sent;
      this.#unvouched.shift();
    }
    this.#acknowledged.notify();
  }

  /** Keeps the lease renewed until `unwant`. */
  want(user: object): void {
    if (this.#users.has(user)) return;
    this.#users.add(user);
    if (!this.isComfortable) this.#probe();
  }

  unwant(user: object): void {
    this.#users.delete(user);
  }

  /** Waits for a write to be acknowledged, and tells whether that left time on the lease. */
  async nextRenewal(...signals: Signals): Promise<boolean> {
    await this.#acknowledged.wait(...signals);
    return this.#hasRecovered && this.remainingMs > 0;
  }

  /** Calls `onLapse` once when the lease runs out, unless the returned function is called first. */
  hold(onLapse: () => void): () => void {
    this.#holders.add(onLapse);
    if (this.#holders.size === 1) this.#schedule();
    return () => {
      this.#holders.delete(onLapse);
      if (this.#holders.size === 0) clearTimeout(this.#timer);
    };
  }

  /** Tells the holders now if the lease has run out. Timers are late after a pause; this is not. */
  check(): void {
    if (this.#holders.size === 0 || this.remainingMs > 0) return;
    this.#lapsedAt = performance.now();
    for (const onLapse of this.#holders) {
      this.#holders.delete(onLapse);
      onLapse();
    }
  }

  #schedule(): void {
    clearTimeout(this.#timer);
    if (this.#holders.size === 0) return;
    this.#timer = setTimeout(() => {
      this.check();
      this.#schedule();
    }, this.remainingMs);
  }
}
