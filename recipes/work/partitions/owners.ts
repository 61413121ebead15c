import { defer, distinctUntilChanged, map, type Observable, tap } from 'rxjs';
import { watchTreeChanges } from '../../../lib/for-recipes.js';
import type { ClusterState } from '../../../lib/index.js';
import {
  baseName,
  checkOptions,
  childPath,
  mapInBulk,
  normalizePath,
  parentPath,
  REVOKE,
  type WaitOptions,
} from '../../../lib/support/index.js';
import { checkState } from '../../support/client.js';
import { decodeName, encodeName } from '../../support/names.js';
import { describeLockNode } from '../../wait-queue/participants.js';
import { inArrivalOrder } from '../../wait-queue/wait-queue.js';
import { decodePlan, locksPath, planPath } from './plan.js';

/**
 * Reads which member of a {@link Partitioner} holds each partition's lock. Any process may call it.
 *
 * @param path The path that the partitioner was given.
 * @returns A map from each partition, in order, to its owner's id, or to `undefined` if it has no
 *   owner. The id is `''` while the owner is being asked to resign.
 *   The result itself is `undefined` if there is no partitioner at the path.
 * @throws {@link InvalidDataError} if the stored partitions are damaged, or have a later format.
 * @throws The errors of any read: see {@link ClusterState}.
 * @category Partitions and jobs
 */
export async function readPartitionOwners(
  state: ClusterState,
  path: string,
  options: WaitOptions = {},
): Promise<Map<string, string | undefined> | undefined> {
  checkState(state);
  options = { ...checkOptions(options, ['signal']) };
  path = normalizePath(path);
  const data = await state.getData(planPath(path), options);
  if (!data) return undefined;
  const ownerOf = async (partition: string): Promise<[string, string | undefined]> => {
    const lock = childPath(locksPath(path), encodeName(partition));
    for (const name of inArrivalOrder(await state.getChildren(lock, options))) {
      const nodePath = childPath(lock, name);
      const node = await state.getNode(nodePath, options);
      if (node) return [partition, describeLockNode(nodePath, node).id];
    }
    return [partition, undefined];
  };
  return new Map(await mapInBulk(decodePlan(data, path).partitions, ownerOf));
}

/** Watches which member holds each partition's lock. A partition that nobody holds is left out. */
export function watchOwners(
  state: ClusterState,
  path: string,
): Observable<ReadonlyMap<string, string>> {
  const root = locksPath(path);
  return defer(() => {
    /** For each partition, the member id in each of its lock nodes, by node name. */
    const queues = new Map<string, Map<string, string>>();
    const record = (data: Buffer | undefined, nodePath: string): void => {
      if (parentPath(parentPath(nodePath)) !== root) return;
      const partition = decodeName(baseName(parentPath(nodePath)));
      if (partition === undefined) return;
      const queue = queues.get(partition) ?? new Map<string, string>();
      const name = baseName(nodePath);
      // A request to resign takes the place of the member's id.
      if (data) queue.set(name, data.equals(REVOKE) ? (queue.get(name) ?? '') : data.toString());
      else queue.delete(name);
      if (queue.size > 0) queues.set(partition, queue);
      else queues.delete(partition);
    };
    const owners = (): Map<string, string> =>
      new Map(
        [...queues].flatMap(([partition, queue]) => {
          const id = queue.get(inArrivalOrder([...queue.keys()])[0] ?? '');
          return id === undefined ? [] : [[partition, id] as const];
        }),
      );
    return watchTreeChanges(state, root, 2, state.report).pipe(
      tap((changes) => changes.forEach(record)),
      map(owners),
      distinctUntilChanged((a, b) => a.size === b.size && [...a].every(([k, v]) => b.get(k) === v)),
      /** Emit a copy, so that a subscriber cannot change the map with which the next one is compared. */
      map((latest) => new Map(latest)),
    );
  });
}
