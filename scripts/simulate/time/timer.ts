import type { Process } from './process.js';

const MAX_DELAY_MS = 2 ** 31 - 1;

/** What `setTimeout`, `setInterval` and `setImmediate` return in a simulated process. */
export class Timer {
  readonly #process: Process;
  readonly #callback: () => void;
  readonly #kind: 'timeout' | 'interval' | 'immediate';
  readonly #delayMs: number;
  /** Each start has a number, so that a refresh voids the last. */
  #starts = 0;
  #hasRef = true;
  #isCleared = false;

  constructor(
    process: Process,
    kind: 'timeout' | 'interval' | 'immediate',
    callback: () => void,
    delayMs = 1,
  ) {
    this.#process = process;
    this.#kind = kind;
    this.#callback = callback;
    this.#delayMs = delayMs >= 1 && delayMs <= MAX_DELAY_MS ? Math.trunc(delayMs) : 1;
    this.refresh();
  }

  refresh(): this {
    if (this.#isCleared) return this;
    const process = this.#process;
    const start = ++this.#starts;
    const isCurrent = (): boolean => start === this.#starts;
    const fire = (): void => {
      if (!isCurrent()) return;
      if (this.#kind === 'interval') this.refresh();
      else process.handles.delete(this);
      this.#callback();
    };
    if (this.#kind === 'immediate') {
      process.enqueue('immediates', fire);
      return this;
    }
    process.handles.add(this);
    // Node counts whole milliseconds, so a timer can fire up to one early.
    process.atMonotonic(Math.floor(process.clock.monotonic()) + this.#delayMs, isCurrent, fire);
    return this;
  }

  close(): this {
    this.#isCleared = true;
    this.#starts++;
    this.#process.handles.delete(this);
    return this;
  }

  hasRef(): boolean {
    return this.#hasRef;
  }

  ref(): this {
    this.#hasRef = true;
    return this;
  }

  unref(): this {
    this.#hasRef = false;
    return this;
  }
}
