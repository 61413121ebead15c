import { performance } from 'node:perf_hooks';
import { SessionLostError, type TransactionOperation } from '../../../lib/index.js';
import { childPath } from '../../../lib/support/index.js';
import { isOutage, OUTAGE_PAUSE_MS } from '../../support/outages.js';
import {
  compareNames,
  isRace,
  itemName,
  nextSequence,
  type Past,
  type QueueContext,
  spell,
} from './layout.js';
import { listAndWatch } from './listing.js';
import type { Rivals } from './rivals.js';

/** `<due time>+<delay>-<past>`. The due time is an estimate, and the node's `ctime` makes it exact. */
const DELAYED_NAME = /^(\d{15})\+(\d+)-(v1\..+)$/s;

const CLOCK_LIFE_MS = 60_000;
const MOST_AT_ONCE = 64;
/** A long listing is repeated less often, so that it takes about a hundredth of the time. */
const NAMES_PER_PAUSE_MS = 10;
const PAUSE_AFTER_FAILURE_MS = 60_000;

/** The node that keeps an item until its delay has passed. */
export async function delayedNode(
  { clock, delayedPath }: QueueContext,
  past: Past,
  frame: Buffer,
  delayMs: number,
  signal?: AbortSignal,
): Promise<TransactionOperation> {
  if (clock.ageMs > CLOCK_LIFE_MS) await clock.read(signal);
  const dueAt = String(Math.floor(clock.time) + delayMs).padStart(15, '0');
  const path = childPath(delayedPath, `${dueAt}+${delayMs}-${spell(past)}`);
  return { type: 'create', path, data: frame };
}

interface Delayed {
  readonly name: string;
  /** By the server's clock. */
  dueAt: number;
}

/**
 * Brings delayed items back to the end of the queue. It works only when it is polled, which every
 * wait for an item does, and in the background, so that it holds up no item that is ready.
 */
export class Returner {
  /** Set when the directory may have changed. */
  isStale = true;
  /** The next that is due is last. */
  #delayed: Delayed[] = [];
  /** Those whose names are known to say too early a time. */
  readonly #later = new Map<string, number>();
  #isBusy = false;
  #listFrom = 0;
  /** Added to each due time, so that many consumers do not all try at once. */
  #staggerMs = 0;

  constructor(
    private readonly queue: QueueContext,
    private readonly rivals: Rivals,
    private readonly onIdle: () => void,
  ) {}

  /** Starts what is due, and tells how soon to poll again at the latest. */
  poll(): number {
    if (this.#isBusy) return Infinity;
    const { clock, owner } = this.queue;
    const next = this.#delayed.at(-1);
    const untilListMs = this.isStale ? this.#listFrom - performance.now() : Infinity;
    // The clock is read again now and then, as this host's may drift.
    const untilDueMs = next
      ? Math.min(next.dueAt + this.#staggerMs - clock.time, CLOCK_LIFE_MS - clock.ageMs)
      : Infinity;
    if (untilListMs > 0 && untilDueMs > 0) return Math.min(untilListMs, untilDueMs);
    this.#isBusy = true;
    void (untilDueMs <= 0 ? this.#returnDue() : this.#list())
      .catch((error: unknown) => {
        const isPassing = isOutage(error) || error instanceof SessionLostError;
        if (!isPassing && !owner.lifetime.isOver) owner.report(error);
        this.#delayed = [];
        this.isStale = true;
        this.#listFrom = performance.now() + (isPassing ? OUTAGE_PAUSE_MS : PAUSE_AFTER_FAILURE_MS);
      })
      .finally(() => {
        this.#isBusy = false;
        this.onIdle();
      });
    return Infinity;
  }

  async #list(): Promise<void> {
    this.isStale = false;
    const names = await listAndWatch(this.queue, this.queue.delayedPath);
    const [present, later] = [new Set(names), this.#later];
    for (const name of later.keys()) if (!present.has(name)) later.delete(name);
    this.#delayed = names
      .filter((name) => DELAYED_NAME.test(name))
      .map((name) => ({ name, dueAt: later.get(name) ?? parseInt(name, 10) }))
      .sort(lastDueFirst);
    this.#staggerMs = this.rivals.pauseMs();
    const pauseMs = (this.rivals.count * names.length) / NAMES_PER_PAUSE_MS;
    this.#listFrom = performance.now() + pauseMs + this.#staggerMs;
  }

  async #returnDue(): Promise<void> {
    const { state, clock, itemsPath, owner } = this.queue;
    const { signal } = owner.lifetime;
    const [now, directory] = await Promise.all([
      clock.read(signal),
      state.getNode(itemsPath, { signal }),
    ]);
    const due = this.#delayed
      .slice(-MOST_AT_ONCE)
      .filter(({ dueAt }) => dueAt <= now)
      .reverse();
    this.#delayed.length -= due.length;
    const first = nextSequence(directory?.stat);
    const postponed = await Promise.all(
      due.map(async ({ name }, index) => {
        const dueAt = await this.#bringBack(name, itemName(first + index), now);
        if (dueAt === undefined) return [];
        this.#later.set(name, dueAt);
        return [{ name, dueAt }];
      }),
    );
    if (postponed.flat().length > 0)
      this.#delayed = [...this.#delayed, ...postponed.flat()].sort(lastDueFirst);
  }

  /** If the item stays, this resolves with the time at which to try again. */
  async #bringBack(name: string, place: string, now: number): Promise<number | undefined> {
    const { state, itemsPath, delayedPath, owner } = this.queue;
    const [, , delayMs, past] = DELAYED_NAME.exec(name) ?? [];
    const [path, { signal }] = [childPath(delayedPath, name), owner.lifetime];
    try {
      const node = await state.getNode(path, { signal });
      if (!node) return undefined;
      const dueAt = node.stat.ctime + Number(delayMs);
      if (dueAt > now) return dueAt;
      const creation = {
        type: 'create',
        path: childPath(itemsPath, `${place}-${past}`),
        data: node.data,
      } as const;
      await state.transaction([{ type: 'delete', path }, creation], { signal });
      return undefined;
    } catch (error) {
      if (isRace(error)) return undefined;
      if (isOutage(error) || signal.aborted) throw error;
      owner.report(error);
      return now + PAUSE_AFTER_FAILURE_MS;
    }
  }
}

function lastDueFirst(a: Delayed, b: Delayed): number {
  return b.dueAt - a.dueAt || compareNames(b.name, a.name);
}
