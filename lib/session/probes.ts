import type { Connection } from '../driver/connection.js';
import { BadVersionError, NoNodeError, ServerError } from '../errors.js';
import { MAX_INT32, NO_DATA } from '../protocol/node.js';
import { ignoring } from '../support/catching.js';

/** Never created. Even if it were, the write's version would not match. */
const PATH = '/zk-cluster-state-heartbeat';

/**
 * A write that fails: it changes nothing and fires no watch, yet is answered only once a quorum has
 * committed it and this server has applied all before it. `sync` proves less, because a deposed
 * quorum leader answers that by itself.
 */
export const QUORUM_WRITE = {
  type: 'setData',
  path: PATH,
  data: NO_DATA,
  version: MAX_INT32,
} as const;

const expectFailure = ignoring(NoNodeError, BadVersionError);

export async function writeThroughQuorum(connection: Connection): Promise<void> {
  await connection.request(QUORUM_WRITE).catch(expectFailure);
}

/**
 * The first requests on a connection. Once this resolves, its server is up to date, and any write that was lost
 * with the last connection has been applied or never will be.
 *
 * That holds only for a session which the quorum leader knows. Under `localSessionsEnabled`, trying
 * to create an ephemeral node makes it one, even though the create fails.
 */
export async function openThroughQuorum(connection: Connection): Promise<void> {
  const path = `${PATH}/never/created`;
  await Promise.all([
    connection
      .requestUrgently({ type: 'create', path, data: NO_DATA, mode: 'ephemeral' })
      .catch(ignoring(ServerError)),
    connection.requestUrgently(QUORUM_WRITE).catch(expectFailure),
  ]);
}

/** A server before 3.6 rejects this with `UnsupportedError`, and hangs up. */
export async function probeModernServer(connection: Connection): Promise<void> {
  await connection.requestUrgently({ type: 'getEphemerals', path: PATH });
}
