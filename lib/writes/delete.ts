import type { Client } from '../client.js';
import { FencedError, NoNodeError, NotEmptyError, OutcomeUnknownError } from '../errors.js';
import { ANY_VERSION } from '../protocol/node.js';
import { childPath } from '../protocol/paths.js';
import type { Call } from '../session/call.js';
import { ignoring } from '../support/catching.js';
import { commit } from './commit.js';
import { deleteIfVersion } from './versioned.js';

/** How often a node is emptied again, while other clients keep adding children. */
const MAX_SWEEPS = 10;

/** Deletes a node and all below it. The time limit is for making no progress. */
export async function deleteTree(
  client: Client,
  call: Call,
  version: number,
  mustExist: boolean,
): Promise<void> {
  for (let sweeps = 0; ; sweeps++) {
    try {
      return await deleteIfVersion(call, call.path, version, { mustExist });
    } catch (error) {
      // The server checks the version first, so a wrong one has cost no child.
      if (!(error instanceof NotEmptyError) || sweeps === MAX_SWEEPS) throw error;
    }
    await deleteChildren(client, call, [call.path]);
  }
}

/** Works in batches, each half of what the flow control has room for. */
async function deleteChildren(client: Client, call: Call, parents: string[]): Promise<void> {
  const listings = await call.read((connection) =>
    Promise.all(parents.map((parent) => connection.list(parent))),
  );
  const children = parents.flatMap((parent, index) =>
    (listings[index]?.names ?? []).map((name) => childPath(parent, name)),
  );
  while (children.length > 0) {
    const batch = children.splice(-Math.max(1, client.link.flow.room >> 1));
    const notEmpty = await deleteLeaves(client, call, batch);
    if (notEmpty.length === 0) continue;
    await deleteChildren(client, call, notEmpty);
    // What has gained children meanwhile is left to the next pass.
    await deleteLeaves(client, call, notEmpty);
  }
}

/** Resolves with those that have children. */
async function deleteLeaves(client: Client, call: Call, paths: string[]): Promise<string[]> {
  const notEmpty = await call.write(async (connection) => {
    const outcomes = await Promise.allSettled(
      paths.map((path) =>
        commit(call, connection, { type: 'delete', path, version: ANY_VERSION }).catch(
          ignoring(NoNodeError),
        ),
      ),
    );
    const hasDeleted = outcomes.some(({ status }) => status === 'fulfilled');
    return paths.filter((_, index) => {
      const outcome = outcomes[index];
      if (outcome?.status !== 'rejected') return false;
      const cause: unknown = outcome.reason;
      if (cause instanceof NotEmptyError) return true;
      if (!(cause instanceof FencedError && hasDeleted)) throw cause;
      const message = `Part of ${call.path} was deleted before its fence was lost`;
      throw new OutcomeUnknownError(message, { path: call.path, cause });
    });
  });
  client.calls.restartClock(call);
  return notEmpty;
}
