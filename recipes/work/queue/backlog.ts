import { performance } from 'node:perf_hooks';
import { clearTimeout } from 'node:timers';
import { NoAuthError, SessionLostError, type ZNode } from '../../../lib/index.js';
import {
  abortable,
  type Cancellation,
  childPath,
  Notifier,
  sleep,
  startTimer,
  throwIfEnded,
} from '../../../lib/support/index.js';
import { Returner } from './delays.js';
import { compareNames, type Entry, entryOf, ITEM_PREFIX, type QueueContext } from './layout.js';
import { listAndWatch } from './listing.js';
import { Rivals } from './rivals.js';
import { sweepRecords } from './sweep.js';

/** An older read is repeated: a claim on an item that has gone would cost a write. */
const READ_AHEAD_LIFE_MS = 50;
/** Reading one item that has gone costs about as much as this many names of a listing. */
const NAMES_PER_MISS = 64;
/** A queue that nobody takes from stops watching, so that one which was dropped can be collected. */
const IDLE_MS = 2000;

/**
 * The items that one consumer has yet to try, in order. Alone, it lists the queue only when it has
 * tried all that it knows of, so a backlog of n costs O(n) requests and bytes. Once it loses a race,
 * it leaves items to its rivals, and lists again now and then for those that nobody took.
 */
export class Backlog {
  readonly #rivals: Rivals;
  readonly #returner: Returner;
  /** The next one is last. */
  #waiting: string[] = [];
  /** Those that this consumer is claiming, holds, or cannot handle. */
  readonly #setAside = new Set<string>();
  readonly #changed = new Notifier();
  #readAhead: { name: string; node: Promise<ZNode | undefined>; at: number } | undefined;
  #listing: Promise<void> | undefined;
  #isStale = true;
  /** What has happened since the last listing. */
  #round = { at: -Infinity, hasWon: true, hasPassedOver: false, isContended: false, misses: 0 };
  #waits = 0;
  /** Set while the directories are watched. */
  #idleTimer: NodeJS.Timeout | undefined;

  constructor(private readonly queue: QueueContext) {
    this.#rivals = new Rivals(queue);
    this.#returner = new Returner(queue, this.#rivals, () => this.#changed.notify());
  }

  /** The entry is set aside until `forget`, `offer`, `lose` or `postpone`. */
  async next(until: Cancellation): Promise<Entry> {
    const { lifetime } = this.queue.owner;
    this.#waits++;
    try {
      for (;;) {
        throwIfEnded(until, lifetime);
        this.#idleTimer ??= this.#watch();
        const pollMs = this.#returner.poll();
        if (!this.#listing && this.#mustList) this.#startListing();
        const name = this.#listing ? undefined : this.#pick();
        if (name !== undefined) {
          const entry = await this.#read(name, until);
          if (entry) return entry;
        } else if (this.#listing) await abortable(this.#listing, until, lifetime);
        else await this.#changed.waitAtMost(pollMs, until, lifetime);
      }
    } finally {
      if (--this.#waits === 0) this.#idleTimer?.refresh();
    }
  }

  forget(name: string): void {
    this.#setAside.delete(name);
  }

  /** Puts an item back in its place, which is mostly at the front. */
  offer(name: string): void {
    this.#setAside.delete(name);
    if (this.#readAhead?.name === name) this.#readAhead = undefined;
    let at = this.#waiting.length;
    while (at > 0 && compareNames(this.#waiting[at - 1] as string, name) < 0) at--;
    if (this.#waiting[at - 1] !== name) this.#waiting.splice(at, 0, name);
    this.#changed.notify();
  }

  /** For new nodes that belong ahead of the known ones. */
  insert(names: readonly string[]): void {
    for (const name of names) if (!this.#setAside.has(name)) this.offer(name);
  }

  noteWin(): void {
    this.#round.hasWon = true;
    this.#round.misses = 0;
  }

  /** Another consumer has the item. A later listing shows whether it was given back. */
  async lose(name: string): Promise<void> {
    this.forget(name);
    this.#round.misses++;
    this.#round.isContended = this.#round.hasPassedOver = this.#isStale = true;
    await this.#rivals.recount(true);
  }

  /** Leaves an item to other consumers for a while. */
  postpone(name: string, pauseMs: number): void {
    startTimer(() => this.offer(name), pauseMs).unref();
  }

  get #mustList(): boolean {
    const { at, hasPassedOver, misses } = this.#round;
    if (!this.#isStale) return false;
    if (this.#waiting.length === 0 || misses > 2 + this.#waiting.length / NAMES_PER_MISS)
      return true;
    return hasPassedOver && performance.now() - at > this.#rivals.refreshMs;
  }

  #pick(): string | undefined {
    const waiting = this.#waiting;
    if (this.#round.isContended && waiting.length > 1) {
      waiting.length -= this.#rivals.stride() % waiting.length;
      this.#isStale = true;
    }
    return waiting.pop();
  }

  async #read(name: string, until: Cancellation): Promise<Entry | undefined> {
    this.#setAside.add(name);
    try {
      const node = await abortable(this.#readWithNext(name), until);
      if (node) return entryOf(this.queue, name, node);
    } catch (error) {
      if (!(error instanceof NoAuthError)) {
        this.offer(name);
        throw error;
      }
      this.postpone(name, UNFIT_PAUSE_MS);
      return void this.queue.report(error);
    }
    return void (await abortable(this.lose(name), until));
  }

  #readWithNext(name: string): Promise<ZNode | undefined> {
    const { internals, itemsPath, owner } = this.queue;
    const read = (item: string): Promise<ZNode | undefined> =>
      internals.getNodeEventually(childPath(itemsPath, item), owner.lifetime);
    const [ahead, at] = [this.#readAhead, performance.now()];
    const isFresh = ahead?.name === name && at - ahead.at < READ_AHEAD_LIFE_MS;
    const node = isFresh ? ahead.node : read(name);
    const next = this.#round.isContended ? undefined : this.#waiting.at(-1);
    this.#readAhead = next === undefined ? undefined : { name: next, node: read(next), at };
    // Whoever takes that item hears of the failure.
    this.#readAhead?.node.catch(() => {});
    return node;
  }

  #watch(): NodeJS.Timeout {
    const { internals, itemsPath, lockPath, delayedPath, owner } = this.queue;
    const listen = (path: string, markStale: () => void): (() => void) =>
      internals.session.listen(path, 'children', (notice) => {
        if (notice === 'recheck' && path !== itemsPath) return;
        markStale();
        this.#changed.notify();
      });
    const stops = [
      listen(itemsPath, () => (this.#isStale = true)),
      listen(lockPath, () => (this.#isStale = true)),
      listen(delayedPath, () => (this.#returner.isStale = true)),
    ];
    const stop = (): void => {
      for (const each of stops) each();
      clearTimeout(this.#idleTimer);
      this.#idleTimer = undefined;
      this.#isStale = this.#returner.isStale = true;
    };
    stops.push(owner.lifetime.onEnd(stop));
    return startTimer(() => this.#waits === 0 && stop(), IDLE_MS).unref();
  }

  /** Takers wait for the listing, and share its failure. */
  #startListing(): void {
    this.#listing = this.#list()
      .catch((error: unknown) => {
        this.#isStale = true;
        if (!(error instanceof SessionLostError)) throw error;
      })
      .finally(() => (this.#listing = undefined));
    this.#listing.catch(() => {});
  }

  async #list(): Promise<void> {
    const { queue } = this;
    const { hasWon, isContended } = this.#round;
    if (!hasWon && this.#rivals.count > 1)
      await sleep(this.#rivals.pauseMs(), queue.owner.lifetime);
    this.#isStale = false;
    const [items, locks] = await Promise.all([
      listAndWatch(queue, queue.itemsPath),
      listAndWatch(queue, queue.lockPath),
      this.#rivals.recount(false),
    ]);
    const locked = new Set(locks.filter((name) => !this.#setAside.has(name)));
    this.#waiting = items
      .filter(
        (name) => name.startsWith(ITEM_PREFIX) && !this.#setAside.has(name) && !locked.has(name),
      )
      .sort((a, b) => compareNames(b, a));
    // While rivals are at work, there is no need to lose a race to them again.
    const staysContended = isContended && locked.size > 0;
    this.#round = {
      at: performance.now(),
      hasWon: false,
      hasPassedOver: locked.size > 0,
      isContended: staysContended,
      misses: 0,
    };
    sweepRecords(queue, this.#rivals.count);
  }
}

/** How long an item that this client cannot handle is left to others, before it tries again. */
export const UNFIT_PAUSE_MS = 60_000;
