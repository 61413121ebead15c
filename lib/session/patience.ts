import { performance } from 'node:perf_hooks';
import { setImmediate, setTimeout } from 'node:timers';

/** Waits while the server answers. The waits share one timer, as each release of a lock is one. */
export class Patience {
  readonly #limitMs: number;
  readonly #silenceMs: () => number;
  /** How to end each wait, and when it began. Oldest first. */
  readonly #waits = new Map<() => void, number>();
  #timer: NodeJS.Timeout | undefined;

  constructor(limitMs: number, silenceMs: () => number) {
    this.#limitMs = limitMs;
    this.#silenceMs = silenceMs;
  }

  /** Settles as `work` does, or resolves once the server has been silent for the limit. */
  waitFor(work: Promise<unknown>): Promise<void> {
    return new Promise((resolve, reject) => {
      const finish = (): void => resolve(this.#forget(finish));
      this.#waits.set(finish, performance.now());
      (this.#timer ??= this.#checkIn(this.#limitMs)).ref();
      work.then(finish, (error: unknown) => {
        this.#forget(finish);
        reject(error);
      });
    });
  }

  #forget(finish: () => void): void {
    this.#waits.delete(finish);
    if (this.#waits.size === 0) this.#timer?.unref();
  }

  /** Two immediates let a reply in that arrived while the event loop was blocked. */
  #checkIn(delayMs: number): NodeJS.Timeout {
    return setTimeout(() => setImmediate(() => setImmediate(() => this.#check())), delayMs);
  }

  #check(): void {
    this.#timer = undefined;
    for (const [finish, startedAt] of this.#waits) {
      const leftMs = this.#limitMs - Math.min(this.#silenceMs(), performance.now() - startedAt);
      if (leftMs > 0) return void (this.#timer = this.#checkIn(Math.ceil(leftMs)));
      finish();
    }
  }
}
