import { isDeepStrictEqual } from 'node:util';
import { ClusterState, StormClusterState } from '../../index.js';
import type { TestServer } from '../../testing/index.js';
import type { View } from '../harness/history.js';
import { ROOT } from '../harness/paths.js';
import { readEnding } from '../harness/server-side.js';

export interface Replica {
  id: number;
  view: View;
  /** How often the server found its data to differ from the quorum leader's. */
  digestMismatches: number;
}

/** Reads one server's own copy. Where the copies differ, no client can be right about them all. */
export async function readReplica(server: TestServer): Promise<Replica> {
  await using state = await ClusterState.connect(`${server.connectString}/faults`);
  const storm = await StormClusterState.open(state, { root: ROOT });
  const { server: view } = await readEnding(state, storm, []);
  const { digest_mismatches_count: digestMismatches = 0 } = await server.metrics();
  return { id: server.id, view, digestMismatches };
}

export function compareReplicas(replicas: Replica[]): string {
  const { view } = replicas[0] as Replica;
  const disputed = (Object.keys(view) as (keyof View)[]).filter((subject) =>
    replicas.some((each) => !isDeepStrictEqual(each.view[subject], view[subject])),
  );
  const verdict = disputed.length > 0 ? `DISAGREE on ${disputed.join(', ')}` : 'agree';
  const mismatches = replicas.map(({ digestMismatches }) => digestMismatches).join(', ');
  return `The servers ${verdict}. Digest mismatches since each last started: ${mismatches}`;
}
