import { createHash } from 'node:crypto';
import { type Data, InvalidOptionError } from '../../../lib/index.js';
import {
  checkInteger,
  checkNonEmpty,
  quote,
  refuse,
  refuseOptions,
} from '../../../lib/support/index.js';

/**
 * The partitions, as a list of distinct, non-empty names or as a count. A count stands for the
 * names `'0'`, `'1'` and so on. There may be from 1 to 16,384.
 *
 * @category Partitions and jobs
 */
export type Partitions = number | readonly string[];

/** The number of partitions is limited because the assignment of all of them must fit in one node. */
const MAX_PARTITIONS = 16_384;

export function checkPartitions(partitions: Partitions): readonly string[] {
  if (typeof partitions === 'number') {
    const length = checkInteger('partitions', partitions, 1, MAX_PARTITIONS);
    return Array.from({ length }, (_, index) => String(index));
  }
  if (!Array.isArray(partitions)) refuse('partitions', 'a count or an array of names', partitions);
  checkInteger('The number of partitions', partitions.length, 1, MAX_PARTITIONS);
  const names = new Set<string>();
  for (const name of partitions as readonly string[]) {
    if (names.has(name)) throw new InvalidOptionError(`partitions has ${quote(name)} twice`);
    names.add(checkNonEmpty("A partition's name", name));
  }
  return [...names];
}

/**
 * Computes the partition of a key, for a process that is not a member of the {@link Partitioner}.
 * The partition's index is the first four bytes of the key's SHA-256, big-endian and unsigned,
 * modulo the number of partitions. This rule will never change.
 *
 * @param key Bytes, or text, which is hashed as UTF-8.
 * @param partitions The partitions that the partitioner has stored, in the same order.
 * @returns The partition's name.
 * @throws {@link InvalidOptionError} if `key` is not a string or bytes, if the number of partitions
 *   is not from 1 to 16,384, or if options follow them.
 * @category Partitions and jobs
 */
export function partitionFor(key: Data, partitions: Partitions, ...extra: []): string {
  refuseOptions('partitionFor', extra);
  if (typeof key !== 'string' && !ArrayBuffer.isView(key)) refuse('key', 'a string or bytes', key);
  const names = Array.isArray(partitions) ? (partitions as readonly string[]) : undefined;
  const count = names?.length ?? (partitions as number);
  checkInteger('The number of partitions', count, 1, MAX_PARTITIONS);
  const index = createHash('sha256').update(key).digest().readUInt32BE() % count;
  return names?.[index] ?? String(index);
}
