import { type ClusterState, FencedError, type Hold, NodeExistsError } from '../../lib/index.js';
import { type Cancellation, ignoring, withLifetime } from '../../lib/support/index.js';
import { patient } from '../support/client.js';
import { waitForDeletion } from '../support/deletion.js';
import { afterLostReplies, inBackground } from '../support/outages.js';

/**
 * Creates an ephemeral node with a fixed name, which lasts as long as the lock node of `hold`, an
 * acquisition of a `runOnce` key's lock. If another call has the fixed node, this function first waits
 * for that node to go. Resolves false if the hold has ended in the meantime.
 *
 * This is a second line of defence. A key's lock directory is a container, and some servers can lose a
 * lock node from a container's listing, which gives the lock two holders. A create does not depend on
 * the listing, so this node still keeps the second holder from running the work.
 */
export async function addRunningNode(
  state: ClusterState,
  path: string,
  hold: Hold,
  until: Cancellation,
): Promise<boolean> {
  try {
    await withLifetime([hold.term, until], async ({ signal }) => {
      const create = (): Promise<string | undefined> =>
        patient(state, signal)
          .create(path, '', { mode: 'ephemeral', fence: hold })
          .catch(ignoring(NodeExistsError));
      while (!(await afterLostReplies(create))) await waitForDeletion(state, path, signal);
    });
  } catch (error) {
    if (hold.isHeld && !(error instanceof FencedError)) throw error;
    return false;
  }
  // A lock node that its server does not list can outlive its hold. The fence refuses writes that are
  // called from now on, but an earlier call may send again, as `update` does after a conflict. It must
  // not pass once the next runner may have started.
  const release = async (): Promise<void> => {
    await inBackground(state, state.releaseEphemeralNode(path));
    hold.revokeFence();
  };
  hold.node.existence.onEnd(() => void state.scope.track(release()));
  return true;
}
