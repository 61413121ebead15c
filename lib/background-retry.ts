import pRetry from 'p-retry';
import { withScope } from './waiting.js';

/**
 * Repeats background work that failed for a reason which somebody else must remove, such as an ACL.
 * `report` hears the first failure, and each later one that is different.
 */
export function retryUntilAborted<T>(
  work: () => Promise<T>,
  report: (error: Error) => void,
  ...signals: AbortSignal[]
): Promise<T> {
  let reported: string | undefined;
  return withScope(signals, ({ signal }) =>
    pRetry(work, {
      retries: Infinity,
      minTimeout: 100,
      maxTimeout: 5000,
      signal,
      onFailedAttempt: ({ error }) => {
        if (!signal.aborted && error.message !== reported) report(error);
        reported = error.message;
      },
    }),
  );
}
