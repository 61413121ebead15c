import { performance } from 'node:perf_hooks';
import {
  NoAuthError,
  NodeGuard,
  type Session,
  SessionLostError,
  type ZNode,
} from '../../../lib/index.js';
import {
  abortable,
  type Cancellation,
  childPath,
  ignoring,
  type Lifetime,
  Notifier,
  throwIfEnded,
} from '../../../lib/support/index.js';
import { throughOutages } from '../../support/outages.js';
import { type Entry, ITEM_PREFIX, type QueueContext } from './layout.js';

/** An older read is repeated: a claim on an item that has gone would cost a write. */
const READ_AHEAD_LIFE_MS = 50;
const MOST_PROBES = 128;

/**
 * The items that one consumer has yet to try, in order. It lists the queue only when it has tried
 * all that it knows of, so a backlog of n costs O(n) requests and bytes.
 */
export class Backlog {
  /** The next one is last. */
  #waiting: string[] = [];
  /** Those that are being claimed, are held, are locked by others, or cannot be handled. */
  readonly #setAside = new Set<string>();
  readonly #skipped = new Set<string>();
  readonly #changed = new Notifier();
  #readAhead: { name: string; node: Promise<ZNode | undefined>; at: number } | undefined;
  #refreshing: Promise<void> | undefined;
  #isStale = true;
  #stopListening: (() => void) | undefined;
  #misses = 0;

  constructor(
    private readonly queue: QueueContext,
    private readonly lifetime: Lifetime,
  ) {}

  /** The entry is set aside until `forget`, `offer`, `offerWhenUnlocked` or `skip`. */
  async next(until: Cancellation): Promise<Entry> {
    const { itemsPath, lockPath } = this.queue;
    for (;;) {
      throwIfEnded(until, this.lifetime);
      const name = this.#refreshing ? undefined : this.#waiting.pop();
      if (name === undefined) {
        if (this.#isStale && !this.#refreshing) this.#refresh(this.#list());
        await (this.#refreshing
          ? abortable(this.#refreshing, until)
          : this.#changed.wait(until, this.lifetime));
        continue;
      }
      this.#setAside.add(name);
      try {
        const node = await abortable(this.#readWithNext(name), until);
        this.#misses = node ? 0 : this.#misses + 1;
        const paths = { path: childPath(itemsPath, name), lockPath: childPath(lockPath, name) };
        if (node) return { name, ...paths, ...node };
        this.forget(name);
        if (this.#misses > 1 && !this.#refreshing) this.#refresh(this.#dropConsumed());
      } catch (error) {
        if (!(error instanceof NoAuthError)) {
          this.offer(name);
          throw error;
        }
        this.skip(name, error);
      }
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

  offerWhenUnlocked({ name, lockPath }: Entry, session: Session): void {
    if (this.lifetime.isOver) return;
    const offer = (): void => {
      stopListening();
      this.offer(name);
    };
    const guard = new NodeGuard(session, lockPath, { seen: () => {}, gone: offer, failed: offer });
    const stopListening = this.lifetime.onEnd(() => guard.stop());
  }

  /** Leaves an item to other consumers, until the next connection. */
  skip(name: string, reason: Error): void {
    this.#skipped.add(name);
    this.#listen();
    this.queue.report(reason);
  }

  /** For new nodes that belong ahead of the known ones. */
  insert(names: readonly string[]): void {
    for (const name of names) if (!this.#setAside.has(name)) this.offer(name);
  }

  /** It stops once the listing is stale, so that a queue which was dropped unclosed can be collected. */
  #listen(): void {
    if (this.#stopListening ?? this.lifetime.isOver) return;
    const { internals, itemsPath } = this.queue;
    const unlisten = internals.session.listen(itemsPath, 'children', (notice) => {
      if (notice === 'rearm') {
        for (const name of this.#skipped) this.forget(name);
        this.#skipped.clear();
      }
      if (this.#skipped.size === 0) this.#stopListening?.();
      this.#isStale = true;
      this.#changed.notify();
    });
    const leaveLifetime = this.lifetime.onEnd(unlisten);
    this.#stopListening = () => {
      unlisten();
      leaveLifetime();
      this.#stopListening = undefined;
    };
  }

  #readWithNext(name: string): Promise<ZNode | undefined> {
    const { internals, itemsPath } = this.queue;
    const read = (item: string): Promise<ZNode | undefined> =>
      internals.getNodeEventually(childPath(itemsPath, item), this.lifetime);
    const [ahead, at] = [this.#readAhead, performance.now()];
    const isFresh = ahead?.name === name && at - ahead.at < READ_AHEAD_LIFE_MS;
    const node = isFresh ? ahead.node : read(name);
    const next = this.#waiting.at(-1);
    this.#readAhead = next === undefined ? undefined : { name: next, node: read(next), at };
    // Whoever takes that item hears of the failure.
    this.#readAhead?.node.catch(() => {});
    return node;
  }

  /** Takers wait for the work, and share its failure. */
  #refresh(work: Promise<void>): void {
    this.#refreshing = abortable(work, this.lifetime)
      .catch(ignoring(SessionLostError))
      .finally(() => (this.#refreshing = undefined));
    this.#refreshing.catch(() => {});
  }

  async #list(): Promise<void> {
    const { state, internals, itemsPath } = this.queue;
    const { lifetime } = this;
    // This read waits for the next session.
    if (internals.session.isOver) await internals.getNodeEventually(itemsPath, lifetime);
    const listing = await internals.session.list(itemsPath, true);
    if (!listing) return throughOutages(() => state.mkdirs(itemsPath), lifetime);
    // The watch that this listing has left can only fire in a later turn.
    this.#isStale = false;
    this.#listen();
    const items = listing.names.filter(
      (name) => name.startsWith(ITEM_PREFIX) && !this.#setAside.has(name),
    );
    this.#waiting = [...new Set([...items, ...this.#waiting])].sort((a, b) => compareNames(b, a));
  }

  /** Other consumers have run ahead. Looks at as many items at once as have been missed in a row. */
  async #dropConsumed(): Promise<void> {
    const { internals, itemsPath } = this.queue;
    const names = this.#waiting.slice(-Math.min(this.#misses, MOST_PROBES));
    const isThere = (name: string): Promise<unknown> =>
      internals.session.exists(childPath(itemsPath, name)).catch(() => true);
    const found = await Promise.all(names.map(isThere));
    const gone = new Set(names.filter((_, index) => !found[index]));
    const front = this.#waiting.splice(-names.length);
    this.#waiting.push(...front.filter((name) => !gone.has(name)));
    this.#misses += gone.size;
  }
}

/** By name, as in Curator. But a counter that has wrapped gives `queue--…`, and those come last. */
function compareNames(a: string, b: string): number {
  const hasWrapped = (name: string): number => Number(name[ITEM_PREFIX.length] === '-');
  return hasWrapped(a) - hasWrapped(b) || Number(a > b) - Number(a < b);
}
