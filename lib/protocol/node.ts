import { types } from 'node:util';
import { InvalidOptionError } from '../errors.js';

/**
 * The data that a write takes: bytes, or text, which is stored as UTF-8.
 *
 * @category Nodes and transactions
 */
export type Data = string | Uint8Array;

/**
 * ZooKeeper's metadata of a node. Times are the server's, in milliseconds since 1970.
 *
 * @category Nodes and transactions
 */
export interface Stat {
  /** The zxid of the transaction that created the node. */
  readonly czxid: bigint;
  /** The zxid of the transaction that last wrote the node's data. */
  readonly mzxid: bigint;
  /** The zxid of the transaction that last added or removed a child. */
  readonly pzxid: bigint;
  /** When the node was created, in milliseconds since 1970. */
  readonly ctime: number;
  /** When the node's data was last written, in milliseconds since 1970. */
  readonly mtime: number;
  /** How often the node's data has been written since its creation. */
  readonly version: number;
  /** How often a child has been added or removed. */
  readonly cversion: number;
  /** How often the node's ACL has been set since its creation. */
  readonly aversion: number;
  /** The id of the session that owns the node, or `0n` if the node is not ephemeral. */
  readonly ephemeralOwner: bigint;
  /** The length of the node's data, in bytes. */
  readonly dataLength: number;
  /** The number of the node's children. */
  readonly numChildren: number;
}

/**
 * A node's data and metadata, as one read found them.
 *
 * @category Nodes and transactions
 */
export interface ZNode {
  /** The node's data. */
  readonly data: Buffer;
  /** The node's metadata. */
  readonly stat: Stat;
  /**
   * Set if the node holds null, which other clients tell from empty data. `data` is then empty.
   */
  readonly hasNullData?: true;
}

export interface Listing {
  readonly names: string[];
  readonly stat: Stat;
}

/** A listing that may have travelled in a `multiRead`, whose reply has no `Stat` for it. */
export interface Names {
  readonly names: string[];
  readonly stat?: Stat;
}

/**
 * The kind of a new node. A persistent node stays until it is deleted, and an ephemeral node goes
 * with its session. The server removes a container some time after its last child has gone.
 *
 * @category Nodes and transactions
 */
export type CreateMode = 'persistent' | 'ephemeral' | 'container';

export interface NodeKind {
  readonly mode: CreateMode;
  readonly sequential?: boolean;
  readonly ttlMs?: number;
}

/**
 * The event of a one-shot watch, which the callbacks of {@link ClusterState.register} get.
 *
 * @category Watches and caches
 */
export interface NodeEvent {
  /** What happened. `'changed'` is a write of the data, and `'child'` a child added or removed. */
  readonly type: 'created' | 'deleted' | 'changed' | 'child';
  /** The watched node, without the chroot. */
  readonly path: string;
}

export const NO_DATA: Buffer = Buffer.alloc(0);
/**
 * Data that is stored as null, as by `create /path` in Java's shell. Pass this very object to a
 * write. No read returns it, so null is never written by accident. It needs the default driver.
 *
 * @category Nodes and transactions
 */
export const NULL_DATA: Buffer = Buffer.alloc(0);
/** What Curator's `Revoker` writes to a lock's node, to ask its holder to step down. */
export const REVOKE: Buffer = Buffer.from('__REVOKE__');
export const ANY_VERSION = -1;
export const MAX_INT32 = 2 ** 31 - 1;

/**
 * Converts data to bytes. It always copies: a retry must send what the caller gave, even if the caller
 * has changed its buffer since.
 */
export function toBytes(data: Data, path?: string): Buffer {
  if (data === NULL_DATA) return NULL_DATA;
  if (typeof data === 'string' || types.isUint8Array(data)) return Buffer.from(data);
  const kind =
    data === null ? "null: pass '' for no data, or NULL_DATA to store null" : typeof data;
  throw new InvalidOptionError(`Data must be a string or bytes, not ${kind}`, { path });
}

export function sameData(a: Buffer | undefined, b: Buffer | undefined): boolean {
  return a && b ? a.equals(b) : a === b;
}
