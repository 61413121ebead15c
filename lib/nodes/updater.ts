import type { Data } from '../protocol/node.js';

/**
 * The callback of {@link ClusterState.update}, which computes a node's new data from its old data.
 * `old` is `undefined` if the node does not exist. The callback may run more than once, and may
 * return `undefined` to write nothing. If it throws, `update` rejects with that error.
 *
 * @category Nodes and transactions
 */
export type Updater<Result extends Data | undefined = Data> = (
  old: Buffer | undefined,
) => Result | Promise<Result>;
