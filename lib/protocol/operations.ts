import type { Acl, Identity } from './acl.js';
import type { Listing, Names, NodeKind, Stat, ZNode } from './node.js';

interface Read<Type> {
  readonly type: Type;
  readonly path: string;
  /** Leaves a one-shot watch. Only `exists` leaves one on a missing node. */
  readonly watch: boolean;
}

export interface GetChildren extends Read<'getChildren'> {
  /** The driver may leave out the names that end in a higher sequence number. */
  readonly lastSequence?: number;
  /** The caller can do without the `Stat`, so the read may join a `multiRead`. */
  readonly mayOmitStat?: boolean;
}

export type BatchedRead = Read<'getData'> | GetChildren;

export interface Create extends NodeKind {
  readonly type: 'create';
  /** For a sequential node, the prefix. */
  readonly path: string;
  readonly data: Buffer;
  /** By default, open to everyone. */
  readonly acl?: Acl;
  /** The path is not translated, because it names the chroot or one of its ancestors on the server. */
  readonly isOutsideChroot?: boolean;
}

interface Versioned<Type> {
  readonly type: Type;
  readonly path: string;
  readonly version: number;
}

export type Check = Versioned<'check'>;
export type SetData = Versioned<'setData'> & { readonly data: Buffer };
export type SetAcl = Versioned<'setAcl'> & { readonly acl: Acl };

/** What a transaction is made of. */
export type Step = Create | SetData | Versioned<'delete'> | Check;

export type WatchKind = 'data' | 'children' | 'recursive';

/** A request to a server, as data. */
export type Operation =
  | Step
  | Read<'exists'>
  | Read<'getData'>
  | GetChildren
  | SetAcl
  | { readonly type: 'getAcl'; readonly path: string }
  | { readonly type: 'whoAmI'; readonly path: string }
  | { readonly type: 'getEphemerals'; readonly path: string }
  | { readonly type: 'addWatch'; readonly path: string }
  | { readonly type: 'removeWatches'; readonly path: string; readonly kind: WatchKind }
  | { readonly type: 'multi'; readonly path: string; readonly steps: readonly Step[] }
  | { readonly type: 'multiRead'; readonly path: string; readonly reads: readonly BatchedRead[] };

export interface Created {
  readonly path: string;
  /** Absent on the native driver, and in the transactions of some servers. */
  readonly stat?: Stat;
}

/**
 * The result of {@link ClusterState.getAcl}.
 *
 * @category Security
 */
export interface NodeAcl {
  /** The node's ACL. */
  readonly acl: Acl;
  /** The node's metadata. Its `aversion` is the `version` that `setAcl` takes. */
  readonly stat: Stat;
}

/** The result of each operation. A read of a missing node gives `undefined`. */
export interface Results {
  exists: Stat | undefined;
  getData: ZNode | undefined;
  getChildren: Listing | undefined;
  getAcl: NodeAcl | undefined;
  create: Created;
  setData: Stat;
  delete: void;
  check: void;
  setAcl: void;
  whoAmI: Identity[];
  /** This session's ephemeral nodes whose paths start with the given text. */
  getEphemerals: string[];
  /** Adds a persistent, recursive watch. */
  addWatch: void;
  removeWatches: void;
  multi: Results[Step['type']][];
  /** For each read, its result or an error code. */
  multiRead: (ZNode | Names | number)[];
}

export type ResultOf<O extends Operation> = Results[O['type']];

export function isWrite({ type }: Operation): boolean {
  return (
    type === 'setData' ||
    type === 'create' ||
    type === 'delete' ||
    type === 'multi' ||
    type === 'setAcl'
  );
}

/** Whether a read can travel in a `multiRead`, which sets no watch and gives no `Stat` for a listing. */
export function isBatchedRead(operation: Operation): operation is BatchedRead {
  if (operation.type === 'getChildren') return operation.mayOmitStat === true && !operation.watch;
  return operation.type === 'getData' && !operation.watch;
}

export function aclBytes(acl: Acl | undefined): number {
  return acl?.reduce((sum, { scheme, id }) => sum + 12 + Buffer.byteLength(scheme + id), 0) ?? 0;
}

/** The bytes that a request carries besides paths and headers. */
export function payloadBytes(operation: Operation): number {
  if (operation.type === 'setData' || operation.type === 'create') return operation.data.length;
  if (operation.type !== 'multi') return 0;
  return operation.steps.reduce((sum, step) => sum + step.path.length + payloadBytes(step), 0);
}

/** The server's flags for each kind of node, plain and sequential. */
const FLAGS = { persistent: [0, 2], ephemeral: [1, 3], container: [4, 4], ttl: [5, 6] } as const;

export function createFlags({ mode, sequential, ttlMs }: NodeKind): number {
  return FLAGS[ttlMs === undefined ? mode : 'ttl'][sequential ? 1 : 0];
}
