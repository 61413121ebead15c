import { channel } from 'node:diagnostics_channel';
import { NoAuthError, type ZNode } from '../../../lib/index.js';
import {
  childPath,
  ignoring,
  type Lifetime,
  mapInBulk,
  type WaitOptions,
  wallTime,
} from '../../../lib/support/index.js';
import { repeat } from '../../support/repeat.js';
import { decodeClaims } from './claim-record.js';
import { type DelayedName, historyOf, parseDelayedNames } from './history.js';
import { compareNames, entryOf, ITEM_PREFIX, LOCK_VERSION, type QueueContext } from './layout.js';

/**
 * How many items a queue has in each state, as {@link WorkQueue.stats} counts them.
 *
 * @category Queues
 */
export interface QueueStats {
  /** The items that are ready and held by nobody, including those whose delay is over. */
  readonly waiting: number;
  /** The items whose delay or backoff is not over yet. */
  readonly delayed: number;
  /** The items that a consumer holds. */
  readonly held: number;
  /** The dead letters. */
  readonly dead: number;
  /**
   * How long the first waiting item, or the most overdue one, has been ready, in milliseconds. It
   * is 0 if none waits.
   */
  readonly oldestWaitingMs: number;
}

/**
 * An item that a consumer holds, as {@link WorkQueue.held} shows it.
 *
 * @category Queues
 */
export interface HeldItem {
  /** The item's id. */
  readonly id: string;
  /**
   * The `id` option of the `WorkQueue` that holds it. It is empty for Curator and release 0.2.0,
   * and after a request to resign.
   */
  readonly holder: string;
  /** The holder's session, in hex, as `inspect()` and the server's log give it. */
  readonly sessionId: string;
  /** The number of the attempt that is under way, from 1. */
  readonly attempt: number;
  /** When it was claimed, by the server's clock, in milliseconds since 1970. */
  readonly since: number;
  /** How long the item has been held, in milliseconds. */
  readonly heldMs: number;
}

/**
 * The message on the diagnostics channel `zk-cluster-state:queue`. It is published with each result
 * of {@link WorkQueue.stats}. While the channel has a subscriber, each consumer also publishes one
 * every 15 s.
 *
 * @category Monitoring
 */
export interface QueueMessage extends QueueStats {
  /** The queue's path. */
  readonly path: string;
}

/**
 * The options of the reads of a {@link WorkQueue} that need the current time, to tell ages or
 * whether a delay is over.
 *
 * @category Queues
 */
export interface AgeOptions extends WaitOptions {
  /**
   * The current time, in milliseconds since 1970. By default the server is asked, which takes a
   * write. A client that cannot write uses its own clock.
   */
  now?: number;
}

const PUBLISHING_INTERVAL_MS = 15_000;

const queueChannel = channel('zk-cluster-state:queue');

export async function countChildren(
  { state }: QueueContext,
  path: string,
  options: WaitOptions,
): Promise<number> {
  return (await state.getNode(path, options))?.stat.numChildren ?? 0;
}

/** The names of a queue's items, in order. `overdue` ones are still among the delayed nodes. */
export async function listByState(
  queue: QueueContext,
  { now: givenNow, ...options }: AgeOptions,
): Promise<Record<'waiting' | 'held', string[]> & Record<'overdue' | 'delayed', DelayedName[]>> {
  const list = (path: string): Promise<string[]> => queue.state.getChildren(path, options);
  const [names, locks, delayedNames] = await Promise.all([
    list(queue.itemsPath),
    list(queue.lockPath),
    list(queue.delayedPath),
  ]);
  const items = names.filter((name) => name.startsWith(ITEM_PREFIX)).sort(compareNames);
  const [locked, delayed] = [new Set(locks), parseDelayedNames(delayedNames)];
  const now = givenNow ?? (delayed.length > 0 ? await timeNow(queue, options) : 0);
  return {
    waiting: items.filter((name) => !locked.has(name)),
    held: items.filter((name) => locked.has(name)),
    overdue: delayed.filter(({ dueAt }) => dueAt <= now),
    delayed: delayed.filter(({ dueAt }) => dueAt > now),
  };
}

export async function readStats(
  queue: QueueContext,
  { now, ...options }: AgeOptions,
): Promise<QueueStats> {
  const { state, path, itemsPath } = queue;
  const [{ waiting, overdue, delayed, held }, dead] = await Promise.all([
    listByState(queue, { now, ...options }),
    countChildren(queue, queue.deadPath, options),
  ]);
  let oldest: ZNode | undefined;
  // Consumers may be taking the front meanwhile, so if an item has gone, try one about twice as far
  // back.
  for (let at = 0; !oldest && at < waiting.length; at = 2 * at + 1) {
    oldest = await state
      .getNode(childPath(itemsPath, waiting[at] as string), options)
      .catch(ignoring(NoAuthError));
  }
  const readyAt = Math.min(oldest?.stat.ctime ?? Infinity, overdue[0]?.dueAt ?? Infinity);
  const stats = {
    waiting: waiting.length + overdue.length,
    delayed: delayed.length,
    held: held.length,
    dead,
    oldestWaitingMs:
      readyAt < Infinity ? Math.max(0, (now ?? (await timeNow(queue, options))) - readyAt) : 0,
  };
  if (queueChannel.hasSubscribers) queueChannel.publish({ path, ...stats });
  return stats;
}

/** Reads who holds which item. The longest held comes first. */
export async function readHeld(
  queue: QueueContext,
  { now: givenNow, ...options }: AgeOptions,
): Promise<HeldItem[]> {
  const { state, itemsPath, lockPath, claimsPath } = queue;
  const found = await mapInBulk(await state.getChildren(lockPath, options), async (name) => {
    const read = (path: string): Promise<ZNode | undefined> =>
      state.getNode(childPath(path, name), options);
    const [lock, item, record] = await Promise.all([lockPath, itemsPath, claimsPath].map(read));
    if (!lock || !item) return [];
    const entry = entryOf(queue, name, item);
    return [{ lock, history: historyOf(entry, decodeClaims(queue, entry, record)) }];
  });
  const now = givenNow ?? (found.flat().length > 0 ? await timeNow(queue, options) : 0);
  return found
    .flat()
    .map(({ lock: { data, stat }, history }) => ({
      id: history.id,
      holder: stat.version === LOCK_VERSION ? data.toString() : '',
      sessionId: `0x${stat.ephemeralOwner.toString(16)}`,
      attempt: Math.max(history.attempts, 1),
      since: stat.ctime,
      heldMs: Math.max(0, now - stat.ctime),
    }))
    .sort((a, b) => a.since - b.since);
}

/** Publishes the stats now and then. It sends no request while nobody listens to the channel. */
export function publishStatsUntil(queue: QueueContext, until: Lifetime): void {
  const publish = async (): Promise<void> => {
    // A failure is not reported: it shows as a gap in the metrics.
    if (queueChannel.hasSubscribers)
      await readStats(queue, { signal: until.signal }).catch(() => {});
  };
  repeat(publish, { until, firstDelayMs: 0, delayMs: () => PUBLISHING_INTERVAL_MS });
}

/** The server's time. Reading it is a write, so a client that can only read uses its own clock. */
async function timeNow({ state, clock }: QueueContext, { signal }: WaitOptions): Promise<number> {
  if (state.inspect().connection === 'read-only') return wallTime();
  return (await clock.read(signal).catch(ignoring(NoAuthError))) ?? wallTime();
}
