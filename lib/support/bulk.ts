import { performance } from 'node:perf_hooks';
import { setImmediate } from 'node:timers';
import { Fifo } from './fifo.js';

/** How long our own work may hold the event loop before timers and sockets get a turn. */
export const TIME_SLICE_MS = 10;

/** Half of what a connection keeps in flight, which leaves room for other calls. */
const CALLS_AT_ONCE = 128;

let sliceEndsAt: number | undefined;

/** For loops over large results: `if (shouldYield()) await yieldToEventLoop()`. */
export function shouldYield(): boolean {
  if (sliceEndsAt !== undefined) return performance.now() > sliceEndsAt;
  sliceEndsAt = performance.now() + TIME_SLICE_MS;
  setImmediate(() => (sliceEndsAt = undefined));
  return false;
}

export function yieldToEventLoop(): Promise<void> {
  return new Promise((resolve) => setImmediate(resolve));
}

/**
 * As `Promise.all(items.map(call))`, but it starts a call only when an earlier one has ended, and
 * none after a failure. Each call's time limit so measures progress, and not the number of items.
 */
export async function mapInBulk<T, R>(
  items: readonly T[],
  call: (item: T) => Promise<R>,
): Promise<R[]> {
  const results = new Array<R>(items.length);
  let next = 0;
  const work = async (): Promise<void> => {
    try {
      while (next < items.length) {
        const index = next++;
        results[index] = await call(items[index] as T);
      }
    } finally {
      next = items.length;
    }
  };
  await Promise.all(Array.from({ length: Math.min(CALLS_AT_ONCE, items.length) }, work));
  return results;
}

/** As `mapInBulk`, for work that does not come as a list. */
export class BulkLimit {
  readonly #waiting = new Fifo<() => void>();
  #running = 0;

  async run<T>(work: () => Promise<T>): Promise<T> {
    if (this.#running < CALLS_AT_ONCE) this.#running++;
    else await new Promise<void>((start) => this.#waiting.push(start));
    try {
      return await work();
    } finally {
      const startNext = this.#waiting.shift();
      if (startNext) startNext();
      else this.#running--;
    }
  }
}
