import { filter } from 'rxjs';
import { type ClusterState, type Hold, internalsOf, NodeExistsError } from '../../lib/index.js';
import { firstValue, ignoring, withLifetime } from '../../lib/support/index.js';
import { throughOutages } from '../support/outages.js';

/**
 * Adds an ephemeral node of a fixed name to a hold, and waits for another runner's to go first.
 *
 * A key's lock is in a container, from whose listing a server can lose a ticket. A create does not
 * depend on the listing, so this node still keeps a second runner out.
 */
export async function addRunningNode(
  state: ClusterState,
  path: string,
  hold: Hold,
  abort: AbortSignal | undefined,
): Promise<void> {
  await withLifetime([hold.signal, abort], async ({ signal }) => {
    const create = (): Promise<string | undefined> =>
      state
        .create(path, '', { mode: 'ephemeral', fence: hold, signal })
        .catch(ignoring(NodeExistsError));
    while (!(await throughOutages(create, signal))) {
      await firstValue(state.watchNode(path).pipe(filter((node) => !node)), signal);
    }
  });
  const release = (): Promise<void> =>
    internalsOf(state).link.inBackground(state.releaseEphemeralNode(path));
  hold.term.node.presence.onEnd(() => void hold.scope.track(release()));
}
