import pRetry from 'p-retry';
import { type Cancellation, throwIfEnded, withLifetime } from './lifetime.js';
import { sleep } from './waiting.js';

/**
 * Repeats background work that failed for a reason which somebody else must remove, such as an ACL.
 * `report` hears the first failure, and each later one that is different.
 */
export async function retryUntilEnded<T>(
  work: () => Promise<T>,
  report: (error: Error) => void,
  ...cancellations: Cancellation[]
): Promise<T> {
  throwIfEnded(...cancellations);
  // Most work succeeds at once, and is spared the cost of an AbortSignal.
  let firstError: unknown;
  try {
    return await work();
  } catch (error) {
    firstError = error;
  }
  const attempt = async (number: number): Promise<T> => {
    if (number === 1) throw firstError;
    return work();
  };
  let reported: string | undefined;
  return withLifetime(cancellations, async (lifetime) => {
    const onFailedAttempt = ({ error }: { error: Error }): void => {
      if (!lifetime.isOver && error.message !== reported) report(error);
      reported = error.message;
    };
    lifetime.throwIfOver();
    const backoff = { retries: Infinity, minTimeout: 100, maxTimeout: 5000, onFailedAttempt };
    return retry(attempt, backoff, lifetime.signal);
  });
}

export interface RetryPolicy {
  readonly retries: number;
  readonly minTimeout: number;
  readonly maxTimeout: number;
  /** Default 2. */
  readonly factor?: number;
  /** Makes each pause up to twice as long. */
  readonly randomize?: boolean;
  readonly shouldRetry?: (failure: { error: Error }) => boolean;
  readonly onFailedAttempt?: (failure: { error: Error }) => void;
}

/**
 * p-retry alone drops a result that arrives after the abort, wraps a reason that is no Error, and
 * pauses on the global timers, which an application's tests may have stopped.
 */
export async function retry<T>(
  work: (attempt: number) => Promise<T>,
  policy: RetryPolicy,
  signal: AbortSignal,
): Promise<T> {
  const { retries, minTimeout, maxTimeout, factor = 2, randomize, onFailedAttempt } = policy;
  let success: { value: T } | undefined;
  const attempt = async (number: number): Promise<T> =>
    (success = { value: await work(number) }).value;
  const shouldRetry = async (failure: {
    error: Error;
    attemptNumber: number;
  }): Promise<boolean> => {
    if (policy.shouldRetry?.(failure) === false) return false;
    const jitter = randomize ? 1 + Math.random() : 1;
    const pauseMs = jitter * minTimeout * factor ** (failure.attemptNumber - 1);
    await sleep(Math.min(pauseMs, maxTimeout), signal);
    return true;
  };
  try {
    return await pRetry(attempt, { retries, minTimeout: 0, shouldRetry, onFailedAttempt, signal });
  } catch (error) {
    if (success) return success.value;
    throw signal.aborted ? signal.reason : error;
  }
}
