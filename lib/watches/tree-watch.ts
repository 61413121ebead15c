import type { Subscriber } from 'rxjs';
import type { Client } from '../client.js';
import type { Connection } from '../driver/connection.js';
import { NoAuthError } from '../errors.js';
import { childPath } from '../paths.js';
import { SharedWatch } from './shared-watch.js';
import { TaskQueue } from './task-queue.js';
import { getAndWatch } from './watched-reads.js';

export type TreeEvent =
  | {
      readonly type: 'added' | 'changed' | 'removed';
      readonly path: string;
      /** For `removed`, the last data seen. */
      readonly data: Buffer;
    }
  | { readonly type: 'synced' };

/** A node that an ACL hides is left out, with all below it. */
export type TreeNotice = TreeEvent | { readonly type: 'unreadable'; readonly error: NoAuthError };

/** Half of what a connection sends at once, which leaves room for other calls. */
const MAX_READS_IN_FLIGHT = 128;

interface TreeNode {
  readonly path: string;
  readonly name: string;
  readonly depth: number;
  readonly parent: TreeNode | undefined;
  /** Absent until the node has been announced. */
  data?: Buffer;
  children?: Map<string, TreeNode>;
  denied?: NoAuthError;
  /** The batch in which a read or listing is pending, if one is. */
  reading?: number;
  listing?: number;
  isChildWatched?: boolean;
}

/** Mirrors a subtree with a data watch and a child watch on each node, and emits the differences. */
export class TreeWatch extends SharedWatch<TreeNotice> {
  readonly #root: TreeNode;
  readonly #maxDepth: number;
  readonly #nodes = new Map<string, TreeNode>();
  readonly #tasks = new TaskQueue(MAX_READS_IN_FLIGHT, (error) => this.fail(error));

  constructor(client: Client, path: string, maxDepth: number) {
    super(client);
    this.#root = { path, name: '', depth: 0, parent: undefined };
    this.#nodes.set(path, this.#root);
    this.#maxDepth = maxDepth;
  }

  protected start(): () => void {
    this.#read(this.#root, this.#tasks.currentBatch);
    const stopListening = this.client.events.listenToSubtree(this.#root.path, (type, path) => {
      const node = this.#nodes.get(path);
      const batch = this.#tasks.currentBatch;
      if (type === 'rearm') this.#rereadAll(batch);
      else if (node && type === 'child') this.#list(node, batch);
      else if (node && type === 'deleted') this.#onDeleted(node, batch);
      else if (node) this.#read(node, batch);
    });
    return () => {
      stopListening();
      this.#tasks.clear();
    };
  }

  protected welcome(subscriber: Subscriber<TreeNotice>): void {
    for (const { path, data, denied } of this.#nodes.values()) {
      if (data) subscriber.next({ type: 'added', path, data });
      if (denied) subscriber.next({ type: 'unreadable', error: denied });
    }
    // During an outage the mirror may be behind, and this read waits for the rereading to start.
    const synced = (): void => this.#tasks.afterPending(() => subscriber.next({ type: 'synced' }));
    if (this.client.link.connection) return synced();
    this.#send(this.#root, (connection) => connection.exists('/')).then(synced, synced);
  }

  #onDeleted(node: TreeNode, batch: number): void {
    this.#forget(node);
    if (!node.parent) this.#read(node, batch);
  }

  #rereadAll(batch: number): void {
    for (const node of this.#nodes.values()) {
      node.isChildWatched = false;
      this.#read(node, batch);
    }
  }

  #read(node: TreeNode, batch: number): void {
    if (node.reading !== undefined && node.reading <= batch) return;
    node.reading = batch;
    this.#tasks.add(batch, async () => {
      const found = await this.#send(node, (connection) =>
        node.parent ? connection.get(node.path, true) : getAndWatch(connection, node.path),
      );
      node.reading = undefined;
      if (!this.#has(node) || found === 'denied') return;
      if (!found) return this.#forget(node);
      const previous = node.data;
      node.data = found.data;
      node.denied = undefined;
      if (!previous?.equals(found.data)) {
        this.#emit({ type: previous ? 'changed' : 'added', path: node.path, data: found.data });
      }
      const { numChildren, ephemeralOwner } = found.stat;
      if (numChildren > 0 || node.children?.size) {
        if (!node.isChildWatched) this.#list(node, batch);
      } else if (ephemeralOwner === 0n && !node.isChildWatched) {
        // A leaf is complete without its listing, which only arms a watch, so that can wait.
        this.#list(node, TaskQueue.BACKGROUND);
      }
    });
  }

  #list(node: TreeNode, batch: number): void {
    if (node.depth >= this.#maxDepth || !node.data) return;
    if (node.listing !== undefined && node.listing <= batch) return;
    node.listing = batch;
    this.#tasks.add(batch, async () => {
      const found = await this.#send(node, (connection) => connection.list(node.path, true));
      node.listing = undefined;
      if (!this.#has(node) || !node.data || !found || found === 'denied') return;
      node.isChildWatched = true;
      const names = new Set(found.names);
      for (const child of node.children?.values() ?? []) {
        if (!names.delete(child.name)) this.#forget(child);
      }
      const childBatch = Math.min(batch, this.#tasks.currentBatch);
      for (const name of [...names].sort()) {
        const path = childPath(node.path, name);
        const child = { path, name, depth: node.depth + 1, parent: node };
        (node.children ??= new Map()).set(name, child);
        this.#nodes.set(path, child);
        this.#read(child, childBatch);
      }
    });
  }

  async #send<T>(
    node: TreeNode,
    read: (connection: Connection) => Promise<T>,
  ): Promise<T | 'denied' | undefined> {
    if (!this.#has(node)) return undefined;
    try {
      return await this.client.persist('watchTree', node.path, {}, (call) => call.read(read));
    } catch (error) {
      if (!(error instanceof NoAuthError) || !node.parent) throw error;
      if (!this.#has(node)) return undefined;
      this.#retract(node);
      if (!node.denied) this.#emit({ type: 'unreadable', error });
      node.denied = error;
      return 'denied';
    }
  }

  #has(node: TreeNode): boolean {
    return !this.stopped.aborted && this.#nodes.get(node.path) === node;
  }

  /** The root stays known, so that its return is noticed. */
  #forget(node: TreeNode): void {
    this.#retract(node);
    if (node.parent?.children?.delete(node.name)) this.#nodes.delete(node.path);
  }

  #retract(node: TreeNode): void {
    for (const child of node.children?.values() ?? []) this.#forget(child);
    const { path, data } = node;
    node.data = undefined;
    node.isChildWatched = false;
    if (data) this.#emit({ type: 'removed', path, data });
  }

  #emit(notice: TreeNotice): void {
    for (const subscriber of [...this.subscribers]) subscriber.next(notice);
  }
}
