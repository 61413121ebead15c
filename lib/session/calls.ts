import { performance } from 'node:perf_hooks';
import { clearTimeout } from 'node:timers';
import { shouldYield } from '../support/bulk.js';
import { startTimer } from '../support/clock.js';
import type { Call } from './call.js';

/**
 * The calls under way. They all have the same time limit, or none, so they expire in order on one
 * timer. A timer for each would add a quarter to the CPU time of a read.
 */
export class Calls {
  readonly #timed = new Set<Call>();
  readonly #untimed = new Set<Call>();
  #timer: NodeJS.Timeout | undefined;

  get all(): Call[] {
    return [...this.#timed, ...this.#untimed];
  }

  add(call: Call): void {
    const { timeoutMs } = call.plan;
    if (timeoutMs === Infinity) return void this.#untimed.add(call);
    call.deadline = performance.now() + timeoutMs;
    this.#timed.add(call);
    this.#timer ??= this.#checkAfter(timeoutMs);
  }

  /** Bulk work calls this after each step, so that it times out only if it makes no progress. */
  restartClock(call: Call): void {
    if (this.#timed.delete(call)) this.add(call);
  }

  delete(call: Call): void {
    if (!this.#timed.delete(call)) this.#untimed.delete(call);
  }

  stop(): void {
    clearTimeout(this.#timer);
  }

  /** The timer need not keep the process alive: an open client's socket does. */
  #checkAfter(delayMs: number): NodeJS.Timeout {
    return startTimer(() => this.#timeOutOverdue(), Math.ceil(delayMs)).unref();
  }

  #timeOutOverdue(): void {
    const now = performance.now();
    for (const call of this.#timed) {
      if (call.deadline > now) return void (this.#timer = this.#checkAfter(call.deadline - now));
      if (shouldYield()) return void (this.#timer = this.#checkAfter(0));
      this.#timed.delete(call);
      call.timeOut();
    }
    this.#timer = undefined;
  }
}
