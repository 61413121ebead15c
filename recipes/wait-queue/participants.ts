import { type ClusterState, type HoldKind, NoAuthError, type ZNode } from '../../lib/index.js';
import {
  baseName,
  childPath,
  mapInBulk,
  REVOKE,
  type WaitOptions,
} from '../../lib/support/index.js';
import { decodeName } from '../support/names.js';
import { isBucket } from './keys.js';
import { requestPathOf } from './resignation-request.js';
import { inArrivalOrder, isReader, keyInName } from './wait-queue.js';

/**
 * One node in the wait queue of a lock or latch. An ACL may hide everything but its path, kind and
 * position.
 *
 * @category Locks
 */
export interface Participant {
  /**
   * The id in the node's data. It is empty if an ACL hides it, or if a request to resign has
   * replaced it.
   */
  readonly id: string;
  /**
   * What the node waits for. `'other'` is an ephemeral sequential node with a name that no known
   * lock writes.
   */
  readonly kind: Exclude<HoldKind, 'custom'> | 'latch' | 'other';
  /**
   * Whether it is this node's turn. Its process may not know that yet, or may already have given
   * up.
   */
  readonly holds: boolean;
  /**
   * Whether it has been asked to step down, by {@link requestResignation} or Curator's `Revoker`.
   */
  readonly isAskedToResign: boolean;
  /** The fencing token, which is its node's `czxid`. It is `undefined` if an ACL hides the node. */
  readonly token: bigint | undefined;
  /** When it joined the wait queue, by the server's clock, in milliseconds since 1970. */
  readonly joinedAt: number | undefined;
  /** The id of its session, in hex, as `inspect()` and the server's log give it. */
  readonly sessionId: string | undefined;
  /** The path of its node. */
  readonly path: string;
  /**
   * The key, for a {@link KeyedMutex}. A key of over 64 characters, once it is escaped, appears
   * only as `@` and its hash.
   */
  readonly key?: string;
}

function kindOf(name: string): Participant['kind'] {
  if (isReader(name)) return 'read';
  if (/__WRIT__-?\d+$/.test(name)) return 'write';
  if (/(?:lock-|__lock__)-?\d+$/.test(name) || keyInName(name)) return 'mutex';
  if (/lease--?\d+$/.test(name)) return 'permit';
  return /latch--?\d+$/.test(name) ? 'latch' : 'other';
}

/**
 * Reads one participant. Resolves `undefined` if the node is missing, or is not ephemeral and so no
 * lock node.
 */
async function readLockNode(
  state: ClusterState,
  path: string,
  options: WaitOptions,
): Promise<Omit<Participant, 'holds'> | undefined> {
  try {
    const node = await state.getNode(path, options);
    return node?.stat.ephemeralOwner ? describeLockNode(path, node) : undefined;
  } catch (error) {
    if (!(error instanceof NoAuthError)) throw error;
    return describeLockNode(path, undefined);
  }
}

/** Describes the participant that has this lock node. `node` is `undefined` if an ACL hides it. */
export function describeLockNode(
  path: string,
  node: ZNode | undefined,
): Omit<Participant, 'holds'> {
  const escapedKey = keyInName(baseName(path));
  const isRevoked = node !== undefined && node.stat.version > 0 && node.data.equals(REVOKE);
  return {
    id: node && !isRevoked ? node.data.toString() : '',
    kind: kindOf(baseName(path)),
    isAskedToResign: isRevoked,
    token: node?.stat.czxid,
    joinedAt: node?.stat.ctime,
    sessionId: node && `0x${node.stat.ephemeralOwner.toString(16)}`,
    path,
    ...(escapedKey !== undefined && { key: decodeName(escapedKey) ?? escapedKey }),
  };
}

/**
 * Reads the wait queue of a latch, a mutex or a read-write lock. In a directory that the keys of a
 * `KeyedMutex` share, it reads the nodes of `key`, or those of all keys if none is given.
 */
export async function readWaitQueue(
  state: ClusterState,
  path: string,
  options: WaitOptions,
  key?: string,
): Promise<Participant[]> {
  options = { ...options };
  const names = await state.getChildren(path, options);
  const read = await mapInBulk(inArrivalOrder(names, key), (name) =>
    readLockNode(state, childPath(path, name), options),
  );
  const lockNodes = read.filter((lockNode) => lockNode !== undefined);
  const firstWriter = lockNodes.findIndex(({ kind }) => kind !== 'read');
  const holders = firstWriter < 0 ? lockNodes.length : Math.max(firstWriter, 1);
  const hasRequest = (lockNodePath: string): boolean =>
    names.includes(baseName(requestPathOf(lockNodePath)));
  const keys = lockNodes.map((lockNode) => keyInName(baseName(lockNode.path)));
  return lockNodes.map((lockNode, place) => ({
    ...lockNode,
    holds: keys[place] ? keys.indexOf(keys[place]) === place : place < holders,
    isAskedToResign: lockNode.isAskedToResign || (place === 0 && hasRequest(lockNode.path)),
  }));
}

/**
 * Reads a semaphore's participants: first the lease nodes (which stand for permits), and then the
 * waiters at the gate (its inner mutex). A claimant keeps the gate until its lease node has a permit.
 * So the gate's holder shows which lease node is still waiting, even if the number of permits is not
 * known.
 */
export async function readSemaphore(
  state: ClusterState,
  path: string,
  options: WaitOptions,
  permits?: number,
): Promise<Participant[]> {
  const [gate, leases] = await Promise.all([
    readWaitQueue(state, childPath(path, 'locks'), options),
    readWaitQueue(state, childPath(path, 'leases'), options),
  ]);
  const [admitted, newest] = [gate[0], leases.at(-1)];
  const isClaiming =
    admitted?.sessionId === newest?.sessionId && (admitted?.token ?? 0n) < (newest?.token ?? 0n);
  const holders = permits ?? Math.max(leases.length - Number(isClaiming), 1);
  return [...leases, ...gate.slice(Number(isClaiming))].map((each, place) => ({
    ...each,
    kind: each.kind === 'other' ? 'other' : 'permit',
    holds: place < Math.min(holders, leases.length),
  }));
}

/** Reads the wait queue at a path, whichever kind of latch or lock it belongs to. */
export async function readAnyWaitQueue(
  state: ClusterState,
  path: string,
  options: WaitOptions = {},
): Promise<Participant[]> {
  const queue = await readWaitQueue(state, path, options);
  if (queue.length > 0) return queue;
  const buckets = (await state.getChildren(path, options)).filter(isBucket);
  const keyed = await mapInBulk(buckets, (name) =>
    readWaitQueue(state, childPath(path, name), options),
  );
  if (buckets.length > 0) return keyed.flat();
  const semaphore = await readSemaphore(state, path, options);
  return semaphore.some((each) => kindOf(baseName(each.path)) === 'permit') ? semaphore : [];
}
