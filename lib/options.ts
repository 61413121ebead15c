import { InvalidOptionError } from './errors.js';
import type { Acl } from './protocol/acl.js';
import { ANY_VERSION, type CreateMode, type NodeKind } from './protocol/node.js';
import { checkChoice, checkFlag, checkInteger } from './support/checks.js';
import type { WaitOptions } from './support/waiting.js';
import type { Fence } from './writes/fence.js';

const MAX_TTL_MS = 2 ** 40 - 1;

/**
 * The options of a write that can be fenced and aborted.
 *
 * @category Nodes and transactions
 */
export interface FenceOptions extends WaitOptions {
  /**
   * Makes the server apply the write only while the node of this leader or holder exists. Otherwise
   * the write throws `FencedError`. It needs the default driver.
   */
  fence?: Fence;
}

/**
 * The options of {@link ClusterState.create}.
 *
 * @category Nodes and transactions
 */
export interface CreateOptions extends FenceOptions {
  /** The kind of node. Default `'persistent'`. */
  mode?: CreateMode;
  /**
   * Makes the server append a ten-digit sequence number to the name. A container cannot be
   * sequential. Default false.
   */
  sequential?: boolean;
  /**
   * Puts `_c_<uuid>-` before the name, as Curator does, so that the client can find the node after
   * a lost reply. Default false.
   */
  protected?: boolean;
  /**
   * Makes the server remove a persistent node that has no children and has not been written for
   * this many milliseconds. The servers need `extendedTypesEnabled`. By default there is no limit.
   */
  ttlMs?: number;
  /** The node's ACL. By default, the client's `acl`, which missing parents get in any case. */
  acl?: Acl;
}

/**
 * The options of {@link ClusterState.update}, and of other writes that may create their node.
 *
 * @category Nodes and transactions
 */
export interface WriteOptions extends FenceOptions {
  /**
   * Becomes the node's ACL before the data is written, whether the node is new or not. It cannot be
   * combined with a fence. By default an existing node keeps its ACL, and a new one gets the
   * client's `acl`.
   */
  acl?: Acl;
}

/**
 * The options of {@link ClusterState.setData}.
 *
 * @category Nodes and transactions
 */
export interface SetDataOptions extends WriteOptions {
  /**
   * Writes only if the node exists and has this version. With -1, it need only exist. By default
   * any version will do, and a missing node is created.
   */
  version?: number;
}

/**
 * The options of {@link ClusterState.setEphemeralNode}.
 *
 * @category Nodes and transactions
 */
export interface EphemeralOptions extends Omit<WriteOptions, 'fence'> {
  /**
   * Creates a missing parent as a container, which the server removes after its last child. Default
   * false.
   */
  containerParent?: boolean;
  /**
   * Restores the node after a session expiry, but not after another client has deleted it. Default
   * false.
   */
  untilDeleted?: boolean;
}

/**
 * The options of {@link ClusterState.deleteNode}.
 *
 * @category Nodes and transactions
 */
export interface DeleteOptions extends FenceOptions {
  /**
   * Deletes only if the node exists and has this version. With -1, it need only exist. By default
   * any version will do, and a missing node is no error.
   */
  version?: number;
  /**
   * Also deletes all descendants. That takes several requests, so a failure may leave some of them
   * deleted. The call's time limit restarts after each request that deletes some. Default false.
   */
  recursive?: boolean;
}

/**
 * The options of {@link ClusterState.setAcl}.
 *
 * @category Security
 */
export interface SetAclOptions extends WaitOptions {
  /** Writes only if this is the node's `aversion`. By default any will do. */
  version?: number;
}

/**
 * The options of {@link ClusterState.getData} and the other reads.
 *
 * @category Nodes and transactions
 */
export interface ReadOptions extends WaitOptions {
  /**
   * Sets a one-shot watch, also on a missing node. The next change of what was read calls the
   * callbacks that were given to `register`. Default false.
   */
  watch?: boolean;
}

/**
 * The options of {@link ClusterState.hold}.
 *
 * @category Locks
 */
export interface HoldOptions extends WaitOptions {
  /**
   * How long the holder may take to finish, in milliseconds, after a `requestResignation`. Its node
   * is then deleted. This is also the default `drainMs` of the hold's `run`. Default 20,000.
   */
  drainMs?: number;
}

/**
 * The defaults that {@link ClusterState.with} gives to all calls of a view. The signal ends no
 * watch. `setAcl` and `setEphemeralNode` cannot be fenced, and throw on a view that has a fence.
 *
 * @category Clients
 */
export interface CallDefaults extends FenceOptions {
  /**
   * How long one call may take, in milliseconds, in place of `operationTimeoutMs`. With `Infinity`,
   * a call waits out any outage, and its retries have no limit.
   */
  timeoutMs?: number;
  /**
   * With `false`, reads and watches wait for a quorum, even on a client that has `allowReadOnly`.
   * Use that for any read that decides a write.
   */
  allowReadOnly?: boolean;
}

/**
 * The options of {@link Hold.run}.
 *
 * @category Locks
 */
export interface RunOptions {
  /**
   * The work's time limit in milliseconds. The hold's signal then aborts, and `run` throws
   * `HandlerTimeoutError`. By default there is no limit.
   */
  timeoutMs?: number;
  /**
   * How long the work may go on, in milliseconds, once it has to stop or the client is being
   * closed. By default, the `drainMs` with which the hold was acquired.
   */
  drainMs?: number;
}

/**
 * The options of {@link ClusterState.watchTree}.
 *
 * @category Watches and caches
 */
export interface TreeOptions {
  /** How many levels below the root to watch. With 0, only the root is watched. By default, all. */
  maxDepth?: number;
  /**
   * Called with a `NoAuthError` for each node that is left out because an ACL hides it. By default
   * that error goes to `errors$`, as does whatever this callback throws.
   */
  onUnreadable?: (error: Error) => void;
}

export function checkNodeKind(options: Partial<NodeKind>): NodeKind {
  const { mode = 'persistent', ttlMs } = options;
  const sequential = checkFlag('sequential', options.sequential);
  checkChoice('mode', mode, ['persistent', 'ephemeral', 'container']);
  if (mode === 'container' && sequential) {
    throw new InvalidOptionError('A container cannot be sequential');
  }
  if (ttlMs !== undefined && mode !== 'persistent') {
    throw new InvalidOptionError(`ttlMs needs mode 'persistent', not '${mode}'`);
  }
  if (ttlMs !== undefined) checkInteger('ttlMs', ttlMs, 1, MAX_TTL_MS);
  return { mode, sequential, ttlMs };
}

/**
 * Validates a version, which wraps to negative after 2^31 writes. -1 means any, as in every ZooKeeper
 * client.
 */
export function checkVersion(version: number | undefined): number {
  return version === undefined ? ANY_VERSION : checkInteger('version', version, -(2 ** 31));
}
