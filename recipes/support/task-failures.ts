import { performance } from 'node:perf_hooks';
import type { Lifetime } from '../../lib/index.js';

const FIRST_PAUSE_MS = 50;
const LONGEST_PAUSE_MS = 5000;

/** Whether a user's task threw only because its signal had aborted, which is no failure. */
export function isAbortOf(run: Lifetime, error: unknown): boolean {
  return run.isOver && (error === run.reason || (error as Error)?.name === 'AbortError');
}

/** A task that keeps failing starts again ever later, or it would spin. A long run resets that. */
export class RestartPauses {
  #nextMs = FIRST_PAUSE_MS;

  /** In milliseconds, after the failure of a run that began at this `performance.now()`. */
  after(startedAt: number): number {
    const ranLong = performance.now() - startedAt > LONGEST_PAUSE_MS;
    const pauseMs = ranLong ? FIRST_PAUSE_MS : this.#nextMs;
    this.#nextMs = Math.min(2 * pauseMs, LONGEST_PAUSE_MS);
    return pauseMs;
  }
}
