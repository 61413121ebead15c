import type { ClusterState, Internals, TransactionOperation, ZNode } from '../../../lib/index.js';
import { childPath, type Owner, type Report } from '../../../lib/support/index.js';

/** Curator skips every other name. */
export const ITEM_PREFIX = 'queue-';

/** Our locks are raised to this version. Curator's stay at 0, so no fence of ours matches them. */
export const LOCK_VERSION = 1;

/** What the parts of one queue share. */
export interface QueueContext {
  readonly state: ClusterState;
  readonly internals: Internals;
  /** The queue itself. */
  readonly owner: Owner;
  readonly report: Report;
  readonly path: string;
  readonly itemsPath: string;
  readonly lockPath: string;
  readonly deadPath: string;
  readonly receiptsPath: string;
  readonly maxAttempts: number;
  readonly maxSize: number;
  readonly keepReceiptsMs: number;
}

/** An item's node, as it was read. Its version is the number of attempts so far. */
export interface Entry extends ZNode {
  readonly name: string;
  readonly path: string;
  readonly lockPath: string;
}

/** The `czxid` keeps the name unique, even if the sequence numbers have started again. */
export function deadLetterOf({ deadPath }: QueueContext, entry: Entry): TransactionOperation {
  const path = childPath(deadPath, `${entry.name}-${entry.stat.czxid.toString(16)}`);
  return { type: 'create', path, data: entry.data };
}

/** A node that takes the entry's place in the order of names, with no attempts. Up to 100 parts. */
export function partOf(entry: Entry, index: number, data: Buffer): TransactionOperation {
  return { type: 'create', path: `${entry.path}-${String(index).padStart(2, '0')}`, data };
}
