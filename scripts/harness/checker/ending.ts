import { dirname } from 'node:path/posix';
import { isDeepStrictEqual } from 'node:util';
import type { Ending, History, View } from '../history.js';
import { INSTANCES, SHARDS } from '../paths.js';
import { partitionsOf, type Plan } from '../plan.js';
import { workloadsOf } from '../workloads/index.js';
import { KEPT_PLACES } from '../workloads/presence.js';

/** What must come right by itself, soon after the last fault. */
export function* checkEnding({
  plan,
  ending,
}: Pick<History, 'plan' | 'ending'>): Generator<string> {
  const { workers, server } = ending;
  for (const resource of plan.workloads.filter((name) => name.endsWith('leader'))) {
    const leaders = workers.filter(({ leads }) => leads.includes(resource)).length;
    if (leaders !== 1) yield `ending: ${leaders} hold ${resource}`;
  }
  for (const { process, view } of workers) {
    for (const subject of Object.keys(server) as (keyof View)[]) {
      if (isDeepStrictEqual(view[subject], server[subject])) continue;
      yield `watch: ${process} does not see the server's ${subject}`;
    }
  }
  if (ending.queued.length > 0) yield `ending: ${ending.queued.join(', ')} stayed undone`;
  if (plan.workloads.includes('partitions')) yield* checkShares(plan, ending);
  yield* checkNodes(plan, ending);
}

function* checkShares(plan: Plan, { workers }: Ending): Generator<string> {
  for (const partition of partitionsOf(plan)) {
    const owners = workers.filter(({ owns }) => owns.includes(partition)).length;
    if (owners !== 1) yield `ending: ${owners} own partition ${partition}`;
  }
  const shares = workers.map(({ owns }) => owns.length);
  if (Math.max(...shares) - Math.min(...shares) > 1) {
    yield `ending: the workers own ${shares.join(', ')} partitions, which is uneven`;
  }
}

/** Each worker has one ephemeral node in each place and one for each of its partitions, and no other. */
function* checkNodes(plan: Plan, { workers, ephemerals }: Ending): Generator<string> {
  const placeOf = (path: string): string => dirname(path).replace(/\/instances\/.*/, '/instances');
  const places = workloadsOf(plan).flatMap((each) => each.places ?? []);
  // Only workers 0 and 1 are named instances. The others have no twin, so their directories are containers.
  const mayBeUnlisted = (process: string, place: string): boolean =>
    place === INSTANCES && parseInt(process) > 1 && !plan.remakesDirectories;
  const unclaimed = new Set(ephemerals);
  for (const { process, sessions, kept, owns, places: own } of workers) {
    for (const place of [
      ...places,
      ...own,
      ...owns.map((partition) => `${SHARDS}/locks/${partition}`),
    ]) {
      const node = ephemerals.find(
        ({ path, owner }) => placeOf(path) === place && sessions.includes(owner),
      );
      if (node) unclaimed.delete(node);
      else if (!mayBeUnlisted(process, place)) yield `missing: ${process} has no node in ${place}`;
      if (node && KEPT_PLACES.includes(place) && node.data !== kept[place]) {
        yield `kept node: ${process} wrote ${kept[place]} in ${place}, and the server has ${node.data}`;
      }
    }
  }
  for (const { path } of unclaimed) yield `orphan: ${path}`;
}
