import { performance } from 'node:perf_hooks';
import type { Subscriber } from 'rxjs';
import type { Client } from '../client.js';
import type { Connection } from '../driver/connection.js';
import { NoAuthError } from '../errors.js';
import type { Listing, ZNode } from '../protocol/node.js';
import { shouldYield, yieldToEventLoop } from '../support/bulk.js';
import { Notifier } from '../support/waiting.js';
import { lookUp } from '../driver/lookup.js';
import { SharedWatch, type WatchSource } from './shared-watch.js';
import { type NodeChange, type TreeChange, TreeMirror, type TreeNode } from './tree-mirror.js';
import type { WatchNotice } from './watch-registry.js';

/**
 * An event of {@link ClusterState.watchTree}. `synced` comes once, after the `added` events of the
 * nodes that existed at the start.
 *
 * @category Watches and caches
 */
export type TreeEvent = NodeChange | { readonly type: 'synced' };

/**
 * The events of a tree watch, with two internal ones: `unreadable` and `settled`.
 *
 * `settled` follows `synced`, and each later burst of changes, once every change that an event has
 * reported has been read. The tree is then as the server had it at one moment. If changes never pause,
 * `settled` comes once the changes have been read that were reported up to `MAX_UNSETTLED_MS` after the
 * first.
 */
export type TreeNotice = TreeChange | { readonly type: 'synced' | 'settled' };

const MAX_UNSETTLED_MS = 250;
/**
 * A recursive watch is replaced by one-shot watches once its events from below `maxDepth` outnumber the
 * useful events by this many.
 */
const MAX_USELESS_EVENTS = 100;

interface Task {
  readonly node: TreeNode;
  readonly generation: number;
  readonly reads: boolean;
  readonly lists: boolean;
}

type Found<T> = T | NoAuthError | undefined;

/** Keeps a mirror of a subtree up to date, in rounds of reads, and emits its changes. */
export class TreeWatch extends SharedWatch<TreeNotice> {
  readonly #mirror: TreeMirror;
  readonly #isShallow: boolean;
  readonly #workArrived = new Notifier();
  readonly #newcomers: Subscriber<TreeNotice>[] = [];
  /**
   * The subscribers that have been sent the mirror's contents. Until a subscriber gets `synced`,
   * its value is the `DueNodes` mark that it waits for.
   */
  readonly #replayedTo = new Map<Subscriber<TreeNotice>, number | undefined>();
  #unsettled: { since: number; mark?: number } | undefined;
  #uselessEvents = 0;
  #stopListening = (): void => {};

  constructor(client: Client, source: WatchSource, path: string, maxDepth: number) {
    super(client, source);
    this.#mirror = new TreeMirror(path, maxDepth);
    this.#mirror.isRecursive = maxDepth > 0;
    this.#isShallow = maxDepth < Infinity;
  }

  protected start(): () => void {
    this.#listen();
    this.#run().catch((error: unknown) => this.fail(error));
    return () => this.#stopListening();
  }

  /**
   * The root is read again, to make sure that the mirror has caught up with any outage and with the
   * caller's own writes.
   */
  protected bringUpToDate(subscriber: Subscriber<TreeNotice>): void {
    subscriber.add(() => this.#replayedTo.delete(subscriber));
    this.#newcomers.push(subscriber);
    if (this.subscribers.size > 1) this.#mirror.applyEvent('changed', this.#mirror.root.path);
    this.#workArrived.notify();
  }

  #listen(): void {
    const { root, isRecursive, nodes } = this.#mirror;
    const stopListening = this.#stopListening;
    this.#stopListening = this.client.watches.listenToSubtree({
      root: root.path,
      isRecursive,
      listener: (notice, path) => this.#onNotice(notice, path),
      paths: () => (this.lifetime.isOver ? [] : nodes.keys()),
    });
    stopListening();
  }

  #onNotice(notice: WatchNotice, path: string): void {
    const mirror = this.#mirror;
    const node = mirror.nodes.get(path);
    if (notice === 'recheck') return node && this.#recheck(node);
    if (notice !== 'rearm') this.#countEvent(mirror.applyEvent(notice, path));
    else if (node === mirror.root) this.#rereadAll();
    else if (node && !mirror.isRecursive) mirror.reread(node);
    this.#workArrived.notify();
  }

  /**
   * Counts useless events. A recursive watch has no depth limit, so a tree with a `maxDepth` switches
   * to one-shot watches if the deeper levels are busy.
   */
  #countEvent(isUseful: boolean): void {
    if (!this.#isShallow || !this.#mirror.isRecursive || this.#isLoading) return;
    this.#uselessEvents = Math.max(0, this.#uselessEvents + (isUseful ? -1 : 1));
    if (this.#uselessEvents > MAX_USELESS_EVENTS)
      void Promise.resolve().then(() => this.#useOneShotWatches());
  }

  get #isLoading(): boolean {
    return !this.#mirror.due.hasPassed(0);
  }

  #useOneShotWatches(): void {
    if (!this.#mirror.isRecursive || this.lifetime.isOver) return;
    this.#mirror.isRecursive = false;
    this.#listen();
    this.#rereadAll();
    this.#workArrived.notify();
  }

  #rereadAll(): void {
    for (const node of this.#mirror.nodes.values()) this.#mirror.reread(node);
  }

  #recheck(node: TreeNode): void {
    if (node.generation !== undefined) return;
    this.#send((connection) => lookUp(connection, node.path)).then(
      (observed) => {
        this.#mirror.applyRecheck(node, observed);
        this.#workArrived.notify();
      },
      (error: unknown) => this.fail(error),
    );
  }

  async #run(): Promise<void> {
    const mirror = this.#mirror;
    for (;;) {
      while (mirror.due.isEmpty && this.#newcomers.length === 0) {
        await this.#workArrived.wait(this.lifetime);
      }
      for (let newcomer; (newcomer = this.#newcomers.shift());) await this.#replayTo(newcomer);
      if (!mirror.due.isEmpty) await this.#round();
      const { changes } = mirror;
      mirror.changes = [];
      if (changes.length > 0) this.#unsettled ??= { since: performance.now() };
      await this.#emit(changes, () => this.#replayedTo.keys());
      this.#announceProgress();
    }
  }

  async #replayTo(newcomer: Subscriber<TreeNotice>): Promise<void> {
    const { nodes, due } = this.#mirror;
    function* replay(): Generator<TreeChange> {
      for (const { path, data, denied } of nodes.values()) {
        if (newcomer.closed) return;
        if (data) yield { type: 'added', path, data };
        if (denied) yield { type: 'unreadable', error: denied };
      }
    }
    const mark = due.mark();
    await this.#emit(replay(), () => [newcomer]);
    if (!newcomer.closed) this.#replayedTo.set(newcomer, mark);
  }

  async #emit(
    changes: Iterable<TreeChange>,
    to: () => Iterable<Subscriber<TreeNotice>>,
  ): Promise<void> {
    for (const change of changes) {
      for (const subscriber of to()) {
        subscriber.next(change);
        if (shouldYield()) await yieldToEventLoop();
      }
    }
  }

  #announceProgress(): void {
    const { due } = this.#mirror;
    const unsettled = this.#unsettled;
    if (unsettled && performance.now() - unsettled.since > MAX_UNSETTLED_MS)
      unsettled.mark ??= due.mark();
    const hasSettled =
      due.isEmpty || (unsettled?.mark !== undefined && due.hasPassed(unsettled.mark));
    if (hasSettled) this.#unsettled = undefined;
    for (const [subscriber, mark] of this.#replayedTo) {
      if (mark !== undefined) {
        if (!due.hasPassed(mark)) continue;
        this.#replayedTo.set(subscriber, undefined);
        subscriber.next({ type: 'synced' });
        if (hasSettled) subscriber.next({ type: 'settled' });
        else this.#unsettled ??= { since: performance.now() };
      } else if (hasSettled && unsettled) subscriber.next({ type: 'settled' });
    }
  }

  /**
   * Reads as many due nodes as the flow control has room for, and applies the results. A retry reads
   * the same nodes.
   */
  async #round(): Promise<void> {
    const mirror = this.#mirror;
    const tasks: Task[] = [];
    const { flow, readOnly } = this.client.link;
    const { room } = readOnly?.connection ? readOnly.flow : flow;
    for (let next; tasks.length < Math.max(1, room * 0.75) && (next = mirror.due.take());) {
      const { node, generation } = next;
      const isKnown = !node.isForgotten;
      tasks.push({
        node,
        generation,
        reads: isKnown && node.needsRead,
        lists: isKnown && node.needsListing,
      });
      // The flags change before the requests leave, so that a later event makes the node due again.
      if (node.needsListing) node.isListed = true;
      node.needsRead = node.needsListing = false;
    }
    const reading = tasks.filter(({ reads }) => reads);
    const listing = tasks.filter(({ lists }) => lists);
    const [nodes, listings] = await this.#send((connection) =>
      this.#request(connection, reading, listing),
    );
    reading.forEach(({ node, generation }, at) => mirror.applyRead(node, nodes[at], generation));
    for (const [at, { node, generation }] of listing.entries()) {
      await mirror.applyListing(node, listings[at], generation);
    }
    for (const { generation } of tasks) mirror.due.finish(generation);
  }

  async #request(
    connection: Connection,
    reading: Task[],
    listing: Task[],
  ): Promise<[Found<ZNode>[], Found<Listing>[]]> {
    const { watches } = this.client;
    const mirror = this.#mirror;
    if (mirror.isRecursive && !(await watches.watchRecursively(connection, mirror.root.path))) {
      this.#useOneShotWatches();
    }
    const get = ({ path, parent }: TreeNode): Promise<ZNode | undefined> => {
      if (mirror.isRecursive) return connection.get(path);
      const read = (): Promise<ZNode | undefined> => watches.get(connection, path);
      return parent ? read() : watches.orAwaitCreation(connection, path, read);
    };
    const list = ({ path }: TreeNode): Promise<Listing | undefined> =>
      mirror.isRecursive ? connection.list(path) : watches.list(connection, path);
    return Promise.all([
      Promise.all(reading.map(({ node }) => get(node).catch(returnIfNoAuth))),
      Promise.all(listing.map(({ node }) => list(node).catch(returnIfNoAuth))),
    ]);
  }

  #send<T>(read: (connection: Connection) => Promise<T>): Promise<T> {
    const { path } = this.#mirror.root;
    return this.client.callThroughOutages('watchTree', path, this.callOptions, (call) =>
      call.read(read),
    );
  }
}

function returnIfNoAuth(error: unknown): NoAuthError {
  if (error instanceof NoAuthError) return error;
  throw error;
}
