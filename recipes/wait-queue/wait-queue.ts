import { MAX_INT32, protectedName, unpooled } from '../../lib/support/index.js';

/** Describes a wait queue: the directory of its lock nodes, and how our nodes take part in it. */
export interface WaitQueue {
  readonly path: string;
  readonly data: Buffer;
  /** Returns a unique name for a new lock node, to which the server appends the sequence number. */
  newName(): string;
  /** If several wait queues share the directory, the key that identifies this one. See `keyInName`. */
  readonly key?: string;
  /** How many lock nodes can hold at once. Default 1. */
  readonly permits?: number;
  /**
   * Makes a waiter watch the two nodes ahead of it instead of one. It then knows that it is next before
   * its turn comes, and can take over without a request. The price is that each node that leaves wakes
   * two waiters.
   */
  readonly watchesTwoAhead?: boolean;
  /**
   * How many of the nearest missing parents are created as containers. By default none, because some
   * servers lose a child from the listing of a directory that was removed and created again. Two nodes
   * would then each seem to be at the front of the queue. See docs/operating/compatibility.md.
   */
  readonly containerParents?: number;
  /**
   * How a holder is asked to step down: by writing `REVOKE` into its lock node (`'revoke-data'`), or by
   * creating a request node beside it (`'request-node'`).
   */
  readonly resignsOn?: 'revoke-data' | 'request-node';
}

/**
 * Describes a wait queue with Curator's node names. A node waits for all nodes ahead of it, except that
 * a reader does not wait for other readers.
 */
export function curatorWaitQueue(path: string, marker: string, data: Buffer): WaitQueue {
  return { path, data: unpooled(data), newName: () => protectedName(marker) };
}

const KEYED_NAME = /^_c_[0-9a-f-]{36}-(.+)-key--?\d+$/s;

/**
 * Returns the marker for the names of one key's lock nodes. In a directory that several keys share,
 * only nodes with the same key wait for each other.
 */
export function keyedMarker(key: string): string {
  return `${key}-key-`;
}

/** Returns the key in a lock node's name, or `undefined` if the name has no `keyedMarker`. */
export function keyInName(name: string): string | undefined {
  return KEYED_NAME.exec(name)?.[1];
}

/**
 * Matches a negative sequence number. Markers end in `-` or `_`, so a further `-` is the minus sign of
 * a counter that has wrapped around.
 */
const WRAPPED = /[-_]-\d{9,10}$/;
const SEQUENCE = /\d{10}$/;
const READER = /__(?:READ|rlock)__-?\d+$/;

/**
 * Returns the sequence number in a node's name, whichever client named the node. Once the counter is
 * used up, the server repeats the highest number or goes negative. All such nodes came after every
 * other, so they all count as the highest number.
 */
export function sequenceOf(name: string): number | undefined {
  if (WRAPPED.test(name)) return MAX_INT32;
  const digits = SEQUENCE.exec(name)?.[0];
  return digits === undefined ? undefined : Math.min(Number(digits), MAX_INT32);
}

/**
 * Whether a name is that of a Curator or kazoo reader. Any other node counts as a writer, which is the
 * safe guess.
 */
export function isReader(name: string): boolean {
  return READER.test(name);
}

/**
 * Sorts names by sequence number. It leaves out names without one and, if `key` is given, those of
 * other keys.
 */
export function inArrivalOrder(names: readonly string[], key?: string): string[] {
  return (key === undefined ? names : names.filter((name) => keyInName(name) === key))
    .map((name) => ({ name, sequence: sequenceOf(name) ?? -1 }))
    .filter(({ sequence }) => sequence >= 0)
    .sort((a, b) => a.sequence - b.sequence)
    .map(({ name }) => name);
}
