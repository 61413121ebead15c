import { filter, NEVER, type Observable, switchMap, takeUntil, tap } from 'rxjs';
import {
  ClosedError,
  type ClusterState,
  ConnectionError,
  type ConnectionState,
  OutcomeUnknownError,
  SessionLostError,
} from '../../lib/index.js';
import {
  type Cancellation,
  type Lifetime,
  type Owner,
  timer,
  withLifetime,
} from '../../lib/support/index.js';
import { quorumOnly } from './client.js';

/** Whether a client in this state is connected to a server that has a quorum. */
export function hasQuorum(connection: ConnectionState): boolean {
  return connection === 'connected' || connection === 'reconnected';
}

export function hasHadSession(state: ClusterState): boolean {
  return state.session.id !== 0n;
}

/**
 * Calls `begin` once the client has had its first session, and waits for that with no time limit. On a
 * client that has had one, `begin` is called synchronously, so that it keeps its place among the calls.
 */
export async function afterFirstSession<T>(
  state: ClusterState,
  cancellations: readonly Cancellation[],
  begin: () => Promise<T>,
): Promise<T> {
  if (!hasHadSession(state)) {
    await withLifetime(cancellations, ({ signal }) => quorumOnly(state).ready({ signal }));
  }
  return begin();
}

/** Whether a call failed because no server answered, or because the reply to its write was lost. */
export function isOutage(error: unknown): boolean {
  return error instanceof ConnectionError || error instanceof OutcomeUnknownError;
}

/**
 * Handles the failure of a clean-up that nobody awaits. The failure is reported, unless the session has
 * ended, which removes ephemeral nodes anyway. The returned promise never rejects.
 */
export async function inBackground({ report }: Owner, cleanUp: Promise<unknown>): Promise<void> {
  await cleanUp.catch((error: unknown) => {
    const cause = error instanceof OutcomeUnknownError ? error.cause : error;
    if (!(cause instanceof SessionLostError || cause instanceof ClosedError)) report(error);
  });
}

/**
 * Runs a write that is safe to apply twice, and repeats it whenever its reply was lost and the client
 * has reconnected. A lasting outage still makes the write fail, unless the write's `ClusterState` has
 * no time limit.
 */
export function afterLostReplies<T>(work: () => Promise<T>): Promise<T> {
  return work().catch((error: unknown) => {
    if (error instanceof OutcomeUnknownError && !error.cause) return afterLostReplies(work);
    throw error;
  });
}

/**
 * Puts a time limit on a wait, which applies only during an outage. After `limitMs` it calls
 * `onTimeUp`. From then on, it ends `waiting` with `ConnectionError` as soon as the client is not
 * connected. Returns a function that cancels the limit.
 */
export function endInOutage(
  state: ClusterState,
  waiting: Lifetime,
  path: string,
  limitMs: number,
  onTimeUp?: () => void,
): () => void {
  if (limitMs === Infinity) return () => {};
  const outage$ = timer(limitMs).pipe(
    tap(onTimeUp),
    switchMap(() => state.connection$),
    filter((connection) => !hasQuorum(connection) && connection !== 'closed'),
    takeUntil(waiting.ended$),
  );
  const watching = outage$.subscribe(() => {
    const message = `No server answered for ${path} within ${limitMs} ms`;
    waiting.end(new ConnectionError(message, { path }));
  });
  return () => watching.unsubscribe();
}

/**
 * Waits for `timeouts` session timeouts, by which time a crashed process's nodes have gone, and then
 * emits the result of `read`. An outage restarts the wait, because a new quorum leader renews every
 * session.
 */
export function afterTimeouts<T>(
  state: ClusterState,
  timeouts: number,
  read: () => Promise<T>,
): Observable<T> {
  return state.connection$.pipe(
    switchMap((connection) =>
      hasQuorum(connection)
        ? timer(timeouts * state.session.timeoutMs).pipe(switchMap(read))
        : NEVER,
    ),
  );
}
