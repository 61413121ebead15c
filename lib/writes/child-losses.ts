import { isChildCounterFull } from '../protocol/child-counter.js';
import type { Stat } from '../protocol/node.js';

const MAX_DIRECTORIES = 1024;

/** `cversion` counts the children added and those deleted. The difference is twice the deleted. */
const lossesOf = ({ cversion, numChildren }: Stat): number => (cversion - numChildren) | 0;

/** Not for the server's built-in nodes, such as its root, whose first children were never counted. */
export function hasNeverLostChild(stat: Stat): boolean {
  return lossesOf(stat) === 0 && stat.czxid !== 0n;
}

/** Whether a node has lost no child between two reads of it. */
export function hasLostNoChild(earlier: Stat, later: Stat): boolean {
  if (earlier.czxid !== later.czxid) return false;
  // A full counter misses a child that came and went, but only a delete moves its `pzxid`.
  if (isChildCounterFull(later)) return earlier.pzxid === later.pzxid;
  return lossesOf(earlier) === lossesOf(later);
}

/**
 * Dates the last deletion of a directory's child, from the reads that the client makes anyway. A
 * `pzxid` alone cannot, as it also moves when a child is added.
 */
export class ChildLosses {
  /** For directories that have lost children, the first `Stat` seen after the latest loss. */
  readonly #stats = new Map<string, Stat>();

  note(path: string, stat: Stat): void {
    if (hasNeverLostChild(stat)) return;
    const known = this.#stats.get(path);
    if (known && hasLostNoChild(known, stat)) return;
    if (!known && this.#stats.size === MAX_DIRECTORIES) this.#stats.clear();
    this.#stats.set(path, { ...stat });
  }

  /** Whether the directory was there at `zxid`, and has certainly lost no child since. */
  noneAfter(path: string, now: Stat, zxid: bigint): boolean {
    if (hasNeverLostChild(now)) return now.czxid <= zxid;
    const known = this.#stats.get(path);
    return (known && hasLostNoChild(known, now) ? known : now).pzxid <= zxid;
  }
}
