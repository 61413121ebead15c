import type { EventQueue } from './event-queue.js';

/** What the true wall clock says when a run begins. */
export const START_TIME = Date.UTC(2027, 0, 1);
/** Reading a clock takes time, or code that waits for the next millisecond would spin for ever. */
const READING_MS = 0.001;

/** One machine's monotonic and wall clocks. Both run at `rate` times the true speed. */
export class Clock {
  /** How wrong the wall clock is, apart from its drift. */
  offsetMs = 0;
  readonly #startedAt: number;
  #suspendedMs = 0;

  constructor(
    private readonly events: EventQueue,
    private readonly rate = 1,
  ) {
    this.#startedAt = events.now;
  }

  /** True time, which only the history knows. */
  exact(): number {
    return (this.events.now += READING_MS);
  }

  monotonic(): number {
    return (this.exact() - this.#startedAt - this.#suspendedMs) * this.rate;
  }

  wall(): number {
    const driftMs = (this.exact() - this.#startedAt) * (this.rate - 1);
    return Math.floor(START_TIME + this.events.now + driftMs + this.offsetMs);
  }

  /** The true time at which the monotonic clock will show this. */
  whenItShows(monotonic: number): number {
    return this.#startedAt + this.#suspendedMs + monotonic / this.rate;
  }

  /** The monotonic clock does not count the time for which a machine is suspended. */
  skip(durationMs: number): void {
    this.#suspendedMs += durationMs;
  }
}
