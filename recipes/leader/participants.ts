import { distinctUntilChanged, filter, from, map, type Observable, of, switchMap } from 'rxjs';
import { clientOf, type ClusterState } from '../../lib/cluster-state.js';
import { childPath } from '../../lib/paths.js';
import type { WaitOptions } from '../../lib/waiting.js';
import { inArrivalOrder } from '../tickets/line.js';

/** The ids in a latch's line, the leader's first. */
export async function readParticipants(
  state: ClusterState,
  path: string,
  options?: WaitOptions,
): Promise<string[]> {
  const names = inArrivalOrder(await state.getChildren(path, options));
  const ids = await Promise.all(names.map((name) => state.getData(childPath(path, name), options)));
  return ids.flatMap((id) => id?.toString() ?? []);
}

/** The id at the front of a latch's line. Nobody is named while the session is lost. */
export function watchLeader(state: ClusterState, path: string): Observable<string | undefined> {
  const { link } = clientOf(state);
  const readId = (ticket: string): Observable<string> =>
    from(
      clientOf(state)
        .persist('read leader', ticket, {}, (call) => call.read((c) => c.get(ticket)))
        .catch((error: unknown) => {
          if (!link.closed.aborted) throw error;
        }),
    ).pipe(
      // A ticket that has gone meanwhile is followed by another listing.
      filter((node) => node !== undefined),
      map(({ data }) => data.toString()),
    );
  const front$ = state.watchChildren(path).pipe(
    map((names) => inArrivalOrder(names)[0]),
    distinctUntilChanged(),
    switchMap((name) => (name === undefined ? of(undefined) : readId(childPath(path, name)))),
  );
  return whileConnected(state, front$, true).pipe(distinctUntilChanged());
}

/** `undefined` from the loss of the session, or of the connection, until `source$` speaks anew. */
export function whileConnected<T>(
  state: ClusterState,
  source$: Observable<T>,
  toleratesSuspension: boolean,
): Observable<T | undefined> {
  return state.connection$.pipe(
    filter((connection) => connection !== 'closed'),
    map(
      (connection) => connection === 'lost' || (connection === 'suspended' && !toleratesSuspension),
    ),
    distinctUntilChanged(),
    switchMap((isOut) => (isOut ? of(undefined) : source$)),
  );
}
