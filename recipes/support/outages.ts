import { filter, NEVER, type Observable, switchMap, takeUntil, tap } from 'rxjs';
import {
  type ClusterState,
  ConnectionError,
  internalsOf,
  OutcomeUnknownError,
} from '../../lib/index.js';
import { type Cancellation, type Lifetime, sleep, timer } from '../../lib/support/index.js';

/** Keeps a client with `retries: 0` from spinning. */
export const OUTAGE_PAUSE_MS = 50;

export function isOutage(error: unknown): boolean {
  return error instanceof ConnectionError || error instanceof OutcomeUnknownError;
}

/** For work that may be repeated, whether or not an earlier try was applied. */
export async function throughOutages<T>(work: () => Promise<T>, until?: Cancellation): Promise<T> {
  for (;;) {
    try {
      return await work();
    } catch (error) {
      if (!isOutage(error)) throw error;
    }
    await sleep(OUTAGE_PAUSE_MS, until);
  }
}

/** As `throughOutages`, but only while the server is back in time: an outage still fails the call. */
export function afterLostReplies<T>(work: () => Promise<T>): Promise<T> {
  return work().catch((error: unknown) => {
    if (error instanceof OutcomeUnknownError && !error.cause) return afterLostReplies(work);
    throw error;
  });
}

/**
 * Once the time is up, ends `waiting` with `ConnectionError` if or when no server is connected.
 * Returns a function that cancels.
 */
export function endInOutage(
  state: ClusterState,
  waiting: Lifetime,
  path: string,
  limitMs: number,
  onTimeUp?: () => void,
): () => void {
  const outage$ = timer(limitMs).pipe(
    tap(onTimeUp),
    switchMap(() => state.connection$),
    filter((connection) => connection === 'suspended' || connection === 'lost'),
    takeUntil(waiting.ended$),
  );
  const watching = outage$.subscribe(() => {
    const message = `No server answered for ${path} within ${limitMs} ms`;
    waiting.end(new ConnectionError(message, { path }));
  });
  return () => watching.unsubscribe();
}

/**
 * Emits what `look` gives after so many session timeouts, by when a crashed process's nodes have
 * gone. An outage starts the wait again, because a new quorum leader renews every session.
 */
export function afterTimeouts<T>(
  state: ClusterState,
  timeouts: number,
  look: () => Promise<T>,
): Observable<T> {
  return state.connection$.pipe(
    switchMap((connection) =>
      connection === 'connected' || connection === 'reconnected'
        ? timer(timeouts * internalsOf(state).session.timeoutMs).pipe(switchMap(look))
        : NEVER,
    ),
  );
}
