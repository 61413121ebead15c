import type { Acl } from './acl.js';
import { checkChoice, checkFlag, checkInteger, checkOptions } from './checks.js';
import type { CreateMode, NodeKind } from './driver/connection.js';
import { InvalidOptionError } from './errors.js';
import { ANY_VERSION } from './node.js';
import type { WaitOptions } from './waiting.js';

export interface CreateOptions extends WaitOptions {
  /** Default `'persistent'`. The server removes a container once its last child has gone. */
  mode?: CreateMode;
  /** Has the server append a ten-digit number to the name. */
  sequential?: boolean;
  /** Puts `_c_<uuid>-` before the name, as Curator does, so the node is found after a lost reply. */
  protected?: boolean;
  /** Has the server remove a persistent node that stays childless and unwritten for this long. */
  ttlMs?: number;
  acl?: Acl;
}

export interface WriteOptions extends WaitOptions {
  /** Becomes the node's ACL before the data is written, whether the node is new or not. */
  acl?: Acl;
}

export interface SetDataOptions extends WriteOptions {
  /** Writes only if the node exists and has this version. */
  version?: number;
}

export interface EphemeralOptions extends WriteOptions {
  /** Creates a missing parent as a container, which goes with its last child. */
  containerParent?: boolean;
  /**
   * Creates the node with its data even under an ACL that hides it. Readers then never see it
   * empty, but anyone can read it for the moment before its ACL is set.
   */
  neverEmpty?: boolean;
  /** Restores the node after an expiry, but not after another client has deleted it. */
  untilDeleted?: boolean;
}

export interface DeleteOptions extends WaitOptions {
  version?: number;
  recursive?: boolean;
}

export interface ReadOptions extends WaitOptions {
  /** Has the next change of what was read fire the registered callbacks, once. */
  watch?: boolean;
}

export interface TreeOptions {
  /** How many levels below the root to watch. By default, all. */
  maxDepth?: number;
  /** Told of each node that is left out because an ACL hides it. Default `process.emitWarning`. */
  onUnreadable?: (error: Error) => void;
}

export function checkNodeKind(options: CreateOptions): NodeKind {
  checkOptions(options, ['mode', 'sequential', 'protected', 'ttlMs', 'acl', 'signal']);
  const { mode = 'persistent', ttlMs } = options;
  const sequential = checkFlag('sequential', options.sequential);
  checkChoice('mode', mode, ['persistent', 'ephemeral', 'container']);
  if (mode === 'container' && sequential) {
    throw new InvalidOptionError('A container cannot be sequential');
  }
  if (ttlMs !== undefined && mode !== 'persistent') {
    throw new InvalidOptionError(`ttlMs needs mode 'persistent', not '${mode}'`);
  }
  // The binding passes the TTL as 32 bits.
  return { mode, sequential, ttlMs: ttlMs === undefined ? ttlMs : checkInteger('ttlMs', ttlMs, 1) };
}

/** A version wraps to negative after 2^31 writes. -1 means any, as in every ZooKeeper client. */
export function checkVersion(version: number | undefined): number {
  return version === undefined ? ANY_VERSION : checkInteger('version', version, -(2 ** 31));
}
