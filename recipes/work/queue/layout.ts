import {
  BadVersionError,
  type ClusterState,
  type Internals,
  InvalidOptionError,
  NoNodeError,
  type Stat,
  type TransactionOperation,
  type ZNode,
} from '../../../lib/index.js';
import {
  childPath,
  isWithin,
  normalizePath,
  type Owner,
  type Report,
  unpooled,
} from '../../../lib/support/index.js';
import type { ServerClock } from '../../support/server-clock.js';

/** Curator skips every other name. */
export const ITEM_PREFIX = 'queue-';

/** Our locks are raised to this version. Curator's stay at 0, so no fence of ours matches them. */
export const LOCK_VERSION = 1;

/** A queue's nodes. Curator knows the first two. */
export interface QueuePaths {
  readonly itemsPath: string;
  readonly lockPath: string;
  readonly claimsPath: string;
  readonly delayedPath: string;
  readonly deadPath: string;
  readonly reasonsPath: string;
  readonly receiptsPath: string;
  readonly consumersPath: string;
  readonly clockPath: string;
}

/** What the parts of one queue share. */
export interface QueueContext extends QueuePaths {
  readonly state: ClusterState;
  readonly internals: Internals;
  /** The queue itself. */
  readonly owner: Owner;
  readonly report: Report;
  readonly path: string;
  /** The text in this client's locks. */
  readonly id: string;
  readonly clock: ServerClock;
  readonly backoffMs: (attempt: number) => number;
  readonly maxAttempts: number;
  readonly maxSize: number;
  readonly keepReceiptsMs: number;
}

/** What an item takes with it from one node to the next. */
export interface Past {
  readonly id: string;
  readonly attempts: number;
  readonly crashes: number;
}

/** An item's node, as it was read. Its version is the number of attempts on this node. */
export interface Entry extends ZNode {
  readonly name: string;
  readonly path: string;
  readonly lockPath: string;
  readonly claimsPath: string;
}

export function pathsOf(
  path: string,
  given: { itemsPath?: string; lockPath?: string },
): QueuePaths {
  const paths = {
    itemsPath: normalizePath(given.itemsPath ?? childPath(path, 'items')),
    lockPath: normalizePath(given.lockPath ?? childPath(path, 'locks')),
    claimsPath: childPath(path, 'claims'),
    delayedPath: childPath(path, 'delayed'),
    deadPath: childPath(path, 'dead'),
    reasonsPath: childPath(path, 'reasons'),
    receiptsPath: childPath(path, 'receipts'),
    consumersPath: childPath(path, 'consumers'),
    clockPath: childPath(path, 'clock'),
  };
  // A directory within another would be counted, and by Curator consumed, as one of its nodes.
  Object.values(paths).forEach((inner, index, all) => {
    const outer = all.find((other, at) => at !== index && isWithin(inner, other));
    if (outer === undefined) return;
    const message = `A queue's directories must lie apart, but ${inner} is within ${outer}`;
    throw new InvalidOptionError(message, { path: inner });
  });
  return paths;
}

export function entryOf(queue: QueuePaths, name: string, { data, stat }: ZNode): Entry {
  return {
    name,
    data: unpooled(data),
    stat,
    path: childPath(queue.itemsPath, name),
    lockPath: childPath(queue.lockPath, name),
    claimsPath: childPath(queue.claimsPath, name),
  };
}

// An item's bytes must stay as Curator knows them, so its past travels in its name.
const RETURNED_NAME = /^queue-\d{10}-v1\.(.+)\.(\d+)\.(\d+)(?:-\d\d)*$/s;

export function spell({ id, attempts, crashes }: Past): string {
  return `v1.${id}.${attempts}.${crashes}`;
}

/** The item's id and attempts, and the crashes before it came to this node. */
export function pastOf({ name, stat }: Entry): Past {
  const [, id, attempts = 0, crashes = 0] = RETURNED_NAME.exec(name) ?? [];
  return {
    // The `czxid` keeps the id unique, even if the sequence numbers have started again.
    id: id ?? `${name}-${stat.czxid.toString(16)}`,
    attempts: Number(attempts) + stat.version,
    crashes: Number(crashes),
  };
}

/** The server reports creates plus deletes, in 32 bits, and numbers nodes by the creates alone. */
export function nextSequence(directory: Stat | undefined): number {
  return directory ? Math.floor(((directory.cversion + directory.numChildren) >>> 0) / 2) : 0;
}

/** The name that the server would give to the item with this number. */
export function itemName(sequence: number): string {
  return ITEM_PREFIX + String(sequence).padStart(10, '0');
}

/** By name, as in Curator. But a counter that has wrapped gives `queue--…`, and those come last. */
export function compareNames(a: string, b: string): number {
  const hasWrapped = (name: string): number => Number(name[ITEM_PREFIX.length] === '-');
  return hasWrapped(a) - hasWrapped(b) || Number(a > b) - Number(a < b);
}

/** A node that takes the entry's place in the order of names, with no attempts. Up to 100 parts. */
export function partOf(entry: Entry, index: number, data: Buffer): TransactionOperation {
  return { type: 'create', path: `${entry.path}-${String(index).padStart(2, '0')}`, data };
}

/** Whether a node was no longer as it had been read. */
export function isRace(error: unknown): boolean {
  return error instanceof NoNodeError || error instanceof BadVersionError;
}
