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
import { compareNames, entryOf, ITEM_PREFIX, pastOf, type QueueContext } from './layout.js';

export interface QueueStats {
  /** Ready, and held by nobody. */
  readonly waiting: number;
  readonly delayed: number;
  readonly held: number;
  readonly dead: number;
  /** How long the first waiting item has been ready, or 0. */
  readonly oldestWaitingMs: number;
}

export interface HeldItem {
  readonly id: string;
  /** The `id` of the queue that holds it. Empty for Curator and release 0.2.0. */
  readonly holder: string;
  /** In hex, as `inspect()` and the server's log give it. */
  readonly sessionId: string;
  readonly attempt: number;
  /** By the server's clock, in milliseconds since 1970. */
  readonly since: number;
  readonly heldMs: number;
}

/** Published on `zk-cluster-state:queue` with each result of `stats`. A consumer asks every 15 s. */
export interface QueueMessage extends QueueStats {
  readonly path: string;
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

export async function readStats(queue: QueueContext, options: WaitOptions): Promise<QueueStats> {
  const { state, path, itemsPath } = queue;
  const [names, locks, delayed, dead] = await Promise.all([
    state.getChildren(itemsPath, options),
    state.getChildren(queue.lockPath, options),
    countChildren(queue, queue.delayedPath, options),
    countChildren(queue, queue.deadPath, options),
  ]);
  const [items, locked] = [names.filter((name) => name.startsWith(ITEM_PREFIX)), new Set(locks)];
  const waiting = items.filter((name) => !locked.has(name)).sort(compareNames);
  let oldest: ZNode | undefined;
  // Consumers may be taking the front meanwhile, so this looks ever further back.
  for (let at = 0; !oldest && at < waiting.length; at = 2 * at + 1) {
    oldest = await state
      .getNode(childPath(itemsPath, waiting[at] as string), options)
      .catch(ignoring(NoAuthError));
  }
  const oldestWaitingMs = oldest
    ? Math.max(0, (await timeNow(queue, options)) - oldest.stat.ctime)
    : 0;
  const stats = {
    waiting: waiting.length,
    delayed,
    held: items.length - waiting.length,
    dead,
    oldestWaitingMs,
  };
  if (queueChannel.hasSubscribers) queueChannel.publish({ path, ...stats });
  return stats;
}

/** The longest held comes first. */
export async function readHeld(queue: QueueContext, options: WaitOptions): Promise<HeldItem[]> {
  const { state, itemsPath, lockPath } = queue;
  const found = await mapInBulk(await state.getChildren(lockPath, options), async (name) => {
    const read = (path: string): Promise<ZNode | undefined> =>
      state.getNode(childPath(path, name), options);
    const [lock, item] = await Promise.all([read(lockPath), read(itemsPath)]);
    return lock && item ? [{ lock, past: pastOf(entryOf(queue, name, item)) }] : [];
  });
  const now = found.flat().length > 0 ? await timeNow(queue, options) : 0;
  return found
    .flat()
    .map(({ lock: { data, stat }, past }) => ({
      id: past.id,
      holder: stat.version > 0 ? data.toString() : '',
      sessionId: `0x${stat.ephemeralOwner.toString(16)}`,
      attempt: Math.max(past.attempts, 1),
      since: stat.ctime,
      heldMs: Math.max(0, now - stat.ctime),
    }))
    .sort((a, b) => a.since - b.since);
}

/** It sends nothing while nobody listens to the channel. */
export function publishStatsUntil(queue: QueueContext, until: Lifetime): void {
  const publish = async (): Promise<void> => {
    // A gap in the figures shows a failure.
    if (queueChannel.hasSubscribers)
      await readStats(queue, { signal: until.signal }).catch(() => {});
  };
  repeat(publish, { until, firstDelayMs: 0, delayMs: () => PUBLISHING_INTERVAL_MS });
}

/** Reading the server's clock is a write, so a client that may only read uses its own. */
async function timeNow({ clock }: QueueContext, { signal }: WaitOptions): Promise<number> {
  return (await clock.read(signal).catch(ignoring(NoAuthError))) ?? wallTime();
}
