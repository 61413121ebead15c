import { randomInt } from 'node:crypto';
import { performance } from 'node:perf_hooks';
import type { QueueContext } from './layout.js';

/** Of all the consumers that have found nothing, one looks again about this often. */
const PAUSE_FOR_EACH_MS = 20;
const LEAST_REFRESH_MS = 1000;
const REFRESH_FOR_EACH_MS = 100;

/** How many consumers a queue has, and how far one therefore keeps out of the others' way. */
export class Rivals {
  /** This one included. It is only a hint. */
  count = 1;
  #countedAt = -Infinity;

  constructor(private readonly queue: QueueContext) {}

  /** How long a listing is trusted not to have passed over an item. */
  get refreshMs(): number {
    return Math.max(LEAST_REFRESH_MS, REFRESH_FOR_EACH_MS * this.count);
  }

  /** How long to wait before looking again, after a look that brought nothing. */
  pauseMs(): number {
    return Math.random() * PAUSE_FOR_EACH_MS * (this.count - 1);
  }

  /** How many items to leave to the others before trying one. On average each gets one. */
  stride(): number {
    return randomInt(2 * this.count - 1);
  }

  /** A count that is being caught out by lost races is renewed sooner. */
  async recount(isContended: boolean): Promise<void> {
    const { internals, consumersPath, owner } = this.queue;
    const lifeMs = isContended ? LEAST_REFRESH_MS / 4 : this.refreshMs;
    if (performance.now() - this.#countedAt < lifeMs) return;
    this.#countedAt = performance.now();
    const node = await internals
      .getNodeEventually(consumersPath, owner.lifetime)
      .catch(() => undefined);
    this.count = Math.max(1, node?.stat.numChildren ?? 0);
  }
}
