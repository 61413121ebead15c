import { quote } from '../../lib/checks.js';
import { MAX_INT32 } from '../../lib/node.js';
import { protectedName } from '../../lib/operations/create.js';
import { childPath } from '../../lib/paths.js';
import { ForeignNodeError, SequenceOverflowError } from './errors.js';

/** A directory in which tickets queue, and how ours take part. */
export interface Line {
  readonly path: string;
  readonly data: Buffer;
  /** A name that nobody else uses, to which the server appends the sequence number. */
  newName(): string;
  /** Whether a ticket ahead of ours keeps it waiting. */
  isBlockedBy(name: string): boolean;
  /**
   * Has a waiter watch two tickets ahead. It then knows that it is next before its turn comes, and
   * takes over without a request, at the price of waking two waiters for each one that leaves.
   */
  readonly standsBy?: boolean;
  readonly containerParents?: number;
}

/** Curator's names, in a line where everybody ahead blocks. */
export function exclusiveLine(path: string, marker: string, data: Buffer): Line {
  return { path, data, newName: () => protectedName(marker), isBlockedBy: () => true };
}

/** Markers end in `-` or `_`, so a further `-` is the sign of a counter that has wrapped. */
const WRAPPED = /[-_]-\d{9,10}$/;
const SEQUENCE = /\d{10}$/;

/**
 * The place that the server gave a node, whichever client named it. Past the last number, the
 * server repeats that one or goes negative: all such tickets came after every other.
 */
export function sequenceOf(name: string): number | undefined {
  const tail = name.slice(-12);
  if (WRAPPED.test(tail)) return MAX_INT32;
  return SEQUENCE.test(tail) ? Math.min(Number(tail.slice(-10)), MAX_INT32) : undefined;
}

export function inArrivalOrder(names: readonly string[]): string[] {
  return names
    .flatMap((name) => {
      const sequence = sequenceOf(name);
      return sequence === undefined ? [] : [{ name, sequence }];
    })
    .sort((a, b) => a.sequence - b.sequence)
    .map(({ name }) => name);
}

/** The `count` nearest of those that keep `own` waiting, nearest first. Long lines are not sorted. */
export function nearestBlockers(
  line: Line,
  own: string,
  names: readonly string[],
  count: number,
): string[] {
  const place = sequenceOf(own) ?? MAX_INT32;
  const nearest: { name: string; sequence: number }[] = [];
  for (const name of names) {
    const sequence = sequenceOf(name) ?? Infinity;
    if (sequence > place || sequence <= (nearest[count - 1]?.sequence ?? -1)) continue;
    if (name === own || !line.isBlockedBy(name)) continue;
    nearest.push({ name, sequence });
    nearest.sort((a, b) => b.sequence - a.sequence).splice(count);
  }
  return nearest.map(({ name }) => name);
}

/** Refuses to queue where the order of arrival cannot be told. */
export function checkLine(line: Line, own: string, names: readonly string[]): void {
  if (sequenceOf(own) === MAX_INT32) {
    throw new SequenceOverflowError(
      `${line.path} has run out of sequence numbers: let it become empty, and delete it`,
      { path: line.path },
    );
  }
  const stray = names.find((name) => sequenceOf(name) === undefined);
  if (stray !== undefined) throw foreignNode(line, stray);
}

export function foreignNode(line: Line, name: string): ForeignNodeError {
  return new ForeignNodeError(
    `${line.path} holds ${quote(name)}, which is not an ephemeral sequential node: ` +
      'remove it, or use a path that holds nothing else',
    { path: childPath(line.path, name) },
  );
}
