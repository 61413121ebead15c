import { audit, concatMap, defer, filter, map, type Observable, of, timer } from 'rxjs';
import type { ClusterState } from '../../lib/cluster-state.js';
import { baseName } from '../../lib/paths.js';
import type { TreeEvent } from '../../lib/watches/tree-watch.js';

export interface RecordFormat<T> {
  /** The key for a node name. It may throw. */
  key(name: string): string;
  /** `undefined` leaves the node out silently; a throw leaves it out and is reported. */
  decode(data: Buffer, path: string): T | undefined | Promise<T | undefined>;
}

/** Copying this many entries takes about a tenth of a millisecond. */
const ENTRIES_PER_PAUSE_MS = 1000;

/** The children of a node as a map: first once loaded, then after changes, at one read each. */
export function watchRecords<T>(
  state: ClusterState,
  path: string,
  format: RecordFormat<T>,
  report: (error: unknown) => void,
): Observable<ReadonlyMap<string, T>> {
  const events$ = state.watchTree(path, { maxDepth: 1, onUnreadable: report });
  return defer(() => {
    const records = new Map<string, T>();
    const keys = new Map<string, string>();
    let isLoaded = false;

    /** Resolves true if there is something new to emit. */
    const apply = async (event: TreeEvent): Promise<boolean> => {
      if (event.type === 'synced') return (isLoaded = true);
      if (event.path === path) return false;
      try {
        if (event.type !== 'removed') {
          const key = format.key(baseName(event.path));
          const value = await format.decode(event.data, event.path);
          if (value !== undefined) {
            keys.set(event.path, key);
            records.set(key, value);
            return isLoaded;
          }
        }
      } catch (error) {
        report(error);
      }
      const key = keys.get(event.path);
      keys.delete(event.path);
      return key !== undefined && records.delete(key) && isLoaded;
    };

    let isFirst = true;
    // Each emission is a copy, so a burst of changes to a large map is gathered into one.
    const pause = (): Observable<unknown> => {
      const pauseMs = isFirst ? 0 : Math.floor(records.size / ENTRIES_PER_PAUSE_MS);
      isFirst = false;
      return pauseMs > 0 ? timer(pauseMs) : of(0);
    };
    return events$.pipe(
      concatMap(apply),
      filter(Boolean),
      audit(pause),
      map(() => new Map(records)),
    );
  });
}
