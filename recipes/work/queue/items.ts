// What an operator does with items that are still in the queue: look at them, remove them, end a delay.
import {
  type FenceOptions,
  NodeExistsError,
  type TransactionOperation,
} from '../../../lib/index.js';
import { childPath, mapInBulk, type WaitOptions } from '../../../lib/support/index.js';
import { type ClaimRecord, decodeClaims, deleteUnheld } from './claim-record.js';
import { deadLetter } from './dead-letters.js';
import { endDelay } from './delays.js';
import { readFailures } from './failures.js';
import { decodeItems } from './frame.js';
import { type DelayedName, historyOf, idsOf, parseDelayedNames } from './history.js';
import { type Entry, entryOf, isRace, type QueueContext } from './layout.js';
import { listAllItems } from './listing.js';
import { readOccupancy } from './new-items.js';
import { commitWithReceipt } from './receipts.js';
import { type AgeOptions, listByState } from './stats.js';

export const ITEM_STATES = ['waiting', 'delayed', 'held'] as const;

/**
 * An item as {@link WorkQueue.items} shows it. Looking at an item does not claim it.
 *
 * @category Queues
 */
export interface QueuedItem<T = Buffer> {
  /** The id that `put` resolved with. */
  readonly id: string;
  /**
   * Whether the item waits for a consumer, waits out a delay or backoff, or is held by a consumer.
   * An item whose delay is over is `'waiting'`, even if no consumer has moved it yet.
   */
  readonly state: (typeof ITEM_STATES)[number];
  /** The decoded item, or `undefined` if the data does not fit the schema or the codec. */
  readonly value: T | undefined;
  /** The item's bytes. If its node is not in the format of an item, these are the node's bytes. */
  readonly data: Buffer;
  /** How many attempts it has had, including one that is under way. */
  readonly attempts: number;
  /** The first 400 characters of the last error's text, if there was one. */
  readonly error: string | undefined;
  /**
   * When its delay ends, by the server's clock, in milliseconds since 1970. It is `undefined` if
   * the item has no delay, or has been moved to the ready items since.
   */
  readonly dueAt: number | undefined;
}

/** An item's node, by its name among the ready or the delayed ones. */
type Place = string | DelayedName;

/** Reads the items in these states, each state in the order in which its items will be delivered. */
export async function readItems(
  queue: QueueContext,
  states: readonly QueuedItem['state'][],
  limit: number,
  { now, ...options }: AgeOptions,
): Promise<Omit<QueuedItem, 'value'>[]> {
  const { waiting, overdue, delayed, held } = await listByState(queue, { now, ...options });
  const places = { waiting: [...waiting, ...overdue], delayed, held };
  const all = states.flatMap((state) => places[state].map((place) => ({ state, place })));
  return readUpTo(limit, all, async ({ state, place }) => {
    const found = await readItem(queue, place, options);
    if (!found) return [];
    const { data, stat } = found.entry;
    const { id, attempts } = historyOf(found.entry, found.claims);
    const error = attempts > 0 ? (await readFailures(queue, id, options))?.error : undefined;
    const dueAt = typeof place === 'string' ? undefined : stat.ctime + place.delayMs;
    const items = decodeItems(data) ?? [data];
    return items.map((item) => ({ id, state, data: item, attempts, error, dueAt }));
  });
}

/** Reads from the front until it has `limit` results. A node that has gone meanwhile gives none. */
export async function readUpTo<Source, Result>(
  limit: number,
  sources: readonly Source[],
  read: (source: Source) => Promise<Result[]>,
): Promise<Result[]> {
  let results: Result[] = [];
  for (let at = 0; at < sources.length && results.length < limit;) {
    const next = sources.slice(at, at + limit - results.length);
    at += next.length;
    results = results.concat((await mapInBulk(next, read)).flat());
  }
  return results.slice(0, limit);
}

/** Makes an item a dead letter, also while it is held. Resolves false if it is not in the queue. */
export function removeItem(
  queue: QueueContext,
  id: string,
  options: FenceOptions,
): Promise<boolean> {
  const { signal } = options;
  return changeItem(queue, id, signal, async (place, entry, claims) => {
    let deletions: TransactionOperation[] = [{ type: 'delete', path: entry.path }];
    if (typeof place === 'string') {
      const isHeld = await queue.state.exists(entry.lockPath, { signal });
      // For a held item, the lock is deleted without being created first. Its holder notices that.
      deletions = deleteUnheld(entry, claims).slice(isHeld ? 1 : 0);
    }
    const { attempts } = historyOf(entry, claims);
    const cause = { reason: 'rejected', attempts, error: `Removed by ${queue.id}` } as const;
    await deadLetter(queue, { id, frame: entry.data }, cause, (creations) =>
      commitWithReceipt(queue, [...deletions, ...creations], options),
    );
    return true;
  });
}

/** Moves a delayed item to the back of the queue. Resolves false if no such item is delayed. */
export function promoteItem(
  queue: QueueContext,
  id: string,
  options: FenceOptions,
): Promise<boolean> {
  return changeItem(queue, id, options.signal, async (place, { data }) => {
    if (typeof place === 'string') return false;
    const { sequence } = await readOccupancy(queue, options.signal);
    await commitWithReceipt(queue, endDelay(queue, place, data, sequence), options);
    return true;
  });
}

/** Finds an item by its id and changes it. It looks again whenever a consumer was quicker. */
async function changeItem(
  queue: QueueContext,
  id: string,
  signal: AbortSignal | undefined,
  change: (place: Place, entry: Entry, claims: ClaimRecord) => Promise<boolean>,
): Promise<boolean> {
  const mayMatch = (name: string): boolean => idsOf([name])(id);
  for (;;) {
    const { ready, delayed } = await listAllItems(queue, { signal });
    const [place] = [...ready.filter(mayMatch), ...parseDelayedNames(delayed.filter(mayMatch))];
    if (place === undefined) return false;
    const found = await readItem(queue, place, { signal });
    if (!found) continue;
    const { entry, claims } = found;
    if (historyOf(entry).id !== id) return false;
    try {
      return await change(place, entry, claims);
    } catch (error) {
      const wasClaimed = error instanceof NodeExistsError && error.path === entry.lockPath;
      if (!isRace(error) && !wasClaimed) throw error;
    }
  }
}

async function readItem(
  queue: QueueContext,
  place: Place,
  options: WaitOptions,
): Promise<{ entry: Entry; claims: ClaimRecord } | undefined> {
  const { state, itemsPath, delayedPath } = queue;
  const [directory, name] =
    typeof place === 'string' ? [itemsPath, place] : [delayedPath, place.name];
  const path = childPath(directory, name);
  const node = await state.getNode(path, options);
  if (!node) return undefined;
  const entry = { ...entryOf(queue, name, node), path };
  const record = node.stat.version > 0 ? await state.getNode(entry.claimsPath, options) : undefined;
  return { entry, claims: decodeClaims(queue, entry, record) };
}
