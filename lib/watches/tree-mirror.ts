import { NoAuthError } from '../errors.js';
import type { Listing, NodeEvent, ZNode } from '../protocol/node.js';
import { childPath, parentPath } from '../protocol/paths.js';
import { shouldYield, yieldToEventLoop } from '../support/bulk.js';
import { BufferPacker, unpooled } from '../support/unpooled.js';
import { HIDDEN, type ExistsResult } from '../driver/lookup.js';
import { DueNodes } from './due-nodes.js';

/**
 * Children are announced in the order of their names, up to this many. Sorting more would block the
 * event loop.
 */
const MAX_SORTED = 20_000;
const NAMES_PER_CLOCK_READ = 128;

/**
 * A change of one node in a subtree, as {@link ClusterState.watchTree} emits it.
 *
 * @category Watches and caches
 */
export interface NodeChange {
  /** What happened. `'changed'` means that the node has other data. */
  readonly type: 'added' | 'changed' | 'removed';
  /** The node's absolute path, without the chroot. */
  readonly path: string;
  /** The node's data. For `'removed'`, it is the last data seen. */
  readonly data: Buffer;
}

export type TreeChange =
  | NodeChange
  /** A node that an ACL hides is left out, with all its descendants. */
  | { readonly type: 'unreadable'; readonly error: NoAuthError };

/** One node of a `TreeMirror`. */
export class TreeNode {
  /** `undefined` until the node has been announced as `added`. */
  data: Buffer | undefined;
  mzxid: bigint | undefined;
  children: Set<TreeNode> | undefined;
  denied: NoAuthError | undefined;
  generation: number | undefined;
  needsRead = false;
  needsListing = false;
  /**
   * Whether `children` is up to date: every change of the children since the last listing has caused an
   * event.
   */
  isListed = false;
  /**
   * Set when the node leaves the mirror. A node that is recreated at the same path gets a new
   * `TreeNode`.
   */
  isForgotten = false;

  constructor(
    readonly path: string,
    readonly depth: number,
    readonly parent: TreeNode | undefined,
  ) {}
}

/**
 * The local copy of a subtree, and the queue of nodes that must be read again. An event only queues
 * nodes. The copy changes only by the results of reads, which are applied in the order in which the
 * reads were sent.
 */
export class TreeMirror {
  readonly root: TreeNode;
  readonly nodes = new Map<string, TreeNode>();
  readonly due = new DueNodes<TreeNode>();
  /** The changes since the tree watch last took them. */
  changes: TreeChange[] = [];
  /** Whether one recursive watch covers all nodes. Otherwise each node has its own one-shot watches. */
  isRecursive = true;
  readonly #maxDepth: number;
  readonly #firstLoad = new BufferPacker();

  constructor(path: string, maxDepth: number) {
    this.root = new TreeNode(path, 0, undefined);
    this.nodes.set(path, this.root);
    this.#maxDepth = maxDepth;
    this.reread(this.root);
  }

  /**
   * Queues the reads that an event calls for. Returns false if the event concerns no node within
   * `maxDepth`.
   */
  applyEvent(type: NodeEvent['type'], path: string): boolean {
    const node = this.nodes.get(path);
    if (node && type === 'child') {
      if (!this.isRecursive) this.#relist(node);
    } else if (node) {
      if (type !== 'changed') node.isListed = false;
      this.#read(node);
    } else if (this.isRecursive && type === 'created') {
      const parent = this.nodes.get(parentPath(path));
      if (!parent || parent.denied || parent.depth >= this.#maxDepth) return false;
      this.#addChild(parent, path);
    } else return false;
    return true;
  }

  /** Queues a read of a node's data and children, as is needed once its watches are gone. */
  reread(node: TreeNode): void {
    node.isListed = false;
    this.#read(node);
  }

  applyRead(node: TreeNode, found: ZNode | NoAuthError | undefined, generation: number): void {
    if (node.isForgotten) return;
    if (found instanceof NoAuthError) return this.#deny(node, found);
    if (!found || (node.parent && !node.parent.data)) return this.#remove(node);
    const { data, stat } = found;
    if (!node.data?.equals(data)) {
      const type = node.data ? 'changed' : 'added';
      node.data = generation === 0 ? this.#firstLoad.pack(data) : unpooled(data);
      this.changes.push({ type, path: node.path, data: node.data });
    }
    node.mzxid = stat.mzxid;
    node.denied = undefined;
    if (node.isListed) return;
    const needsNoWatch = this.isRecursive || stat.ephemeralOwner !== 0n;
    if (stat.numChildren > 0 || !needsNoWatch) this.#relist(node, generation);
    else {
      node.isListed = true;
      if (node.children) this.#rereadUnlisted(node.children, generation);
    }
  }

  async applyListing(
    node: TreeNode,
    found: Listing | NoAuthError | undefined,
    generation: number,
  ): Promise<void> {
    if (node.isForgotten) return;
    if (found instanceof NoAuthError) return this.#deny(node, found);
    if (!found || !node.data) return void (node.isListed = false);
    const unlisted = new Set(node.children);
    const { names } = found;
    if (names.length <= MAX_SORTED) names.sort();
    for (const [at, name] of names.entries()) {
      const path = childPath(node.path, name);
      const child = this.nodes.get(path);
      if (child) unlisted.delete(child);
      else this.#addChild(node, path, generation);
      if (at % NAMES_PER_CLOCK_READ === 0 && shouldYield()) await yieldToEventLoop();
    }
    this.#rereadUnlisted(unlisted, generation);
  }

  applyRecheck(node: TreeNode, observed: ExistsResult): void {
    if (node.isForgotten || (observed === HIDDEN && node.denied)) return;
    if (observed === HIDDEN || node.denied || observed?.mzxid !== node.mzxid) this.reread(node);
    else if (observed && observed.numChildren !== (node.children?.size ?? 0)) this.#relist(node);
  }

  /**
   * Queues a read of children that a listing lacks. Such a child may be newer than the listing, so only
   * its own read can show that it was deleted.
   */
  #rereadUnlisted(children: Iterable<TreeNode>, generation: number): void {
    for (const child of children) this.#read(child, generation);
  }

  #addChild(parent: TreeNode, path: string, generation?: number): void {
    const child = new TreeNode(path, parent.depth + 1, parent);
    (parent.children ??= new Set()).add(child);
    this.nodes.set(path, child);
    this.#read(child, generation);
  }

  #read(node: TreeNode, generation?: number): void {
    node.needsRead = true;
    this.due.add(node, generation);
  }

  #relist(node: TreeNode, generation?: number): void {
    if (node.depth >= this.#maxDepth) return;
    node.needsListing = true;
    this.due.add(node, generation);
  }

  #deny(node: TreeNode, error: NoAuthError): void {
    if (!node.parent) throw error;
    this.#retract(node);
    if (!node.denied) this.changes.push({ type: 'unreadable', error });
    node.denied = error;
  }

  /**
   * Handles a deleted node. The root stays in the mirror, and so does a node that may have been
   * recreated since its read.
   */
  #remove(node: TreeNode): void {
    this.#retract(node);
    node.denied = undefined;
    if (!node.needsRead && node.parent?.children?.delete(node)) this.#forget(node);
  }

  #forget(node: TreeNode): void {
    node.isForgotten = true;
    this.nodes.delete(node.path);
  }

  /** Announces the removal of a node and its descendants, children first, and clears the node. */
  #retract(node: TreeNode): void {
    for (const child of node.children ?? []) {
      this.#retract(child);
      this.#forget(child);
    }
    const { path, data } = node;
    node.children = node.data = node.mzxid = undefined;
    node.isListed = false;
    if (data) this.changes.push({ type: 'removed', path, data });
  }
}
