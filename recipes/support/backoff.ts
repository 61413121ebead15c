import { backoffMs, checkInteger, checkOptions, refuse } from '../../lib/support/index.js';

/**
 * How the pause before a retry grows, for a queue's items and a schedule's runs. Each pause is
 * lengthened at random by up to a quarter, but never beyond `maxMs`.
 *
 * @category Queues
 */
export interface Backoff {
  /** The pause after the first failure, in milliseconds. Default 1,000. */
  minMs?: number;
  /** The longest pause, in milliseconds. Default 600,000, or `minMs` if that is greater. */
  maxMs?: number;
  /** The factor by which each pause is longer than the last, at least 1. Default 2. */
  factor?: number;
}

const JITTER = 1 / 4;

/**
 * Validates the options, and returns a function that gives the pause after a failed attempt. Attempts
 * count from 1.
 */
export function backoffOf(options: Backoff = {}): (attempt: number) => number {
  const { minMs = 1000, factor = 2 } = checkOptions(options, ['minMs', 'maxMs', 'factor']);
  checkInteger('backoff.minMs', minMs, 0);
  const maxMs = checkInteger(
    'backoff.maxMs',
    options.maxMs ?? Math.max(600_000, minMs),
    options.minMs ?? 0,
  );
  if (!Number.isFinite(factor) || factor < 1) refuse('backoff.factor', 'at least 1', factor);
  return (attempt) => backoffMs(attempt, { minMs, maxMs, factor, jitter: JITTER });
}
