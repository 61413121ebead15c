import type { TreeOptions } from '../options.js';
import { baseName, normalizePath, parentPath } from '../protocol/paths.js';
import { whenReady } from '../start.js';
import { shouldYield, yieldToEventLoop } from '../support/bulk.js';
import {
  Cache,
  type CacheChanges,
  type CacheFileOptions,
  type CacheSource,
} from '../support/cache.js';
import { checkOptions, refuseOptions } from '../support/checks.js';
import { type Cancellation, either } from '../support/lifetime.js';
import type { NodeChanges } from '../support/node-changes.js';
import type { Owner } from '../support/resource.js';
import type { WaitOptions } from '../support/waiting.js';
import type { View } from '../view.js';
import type { Watches } from './watches.js';

/**
 * The options of {@link ClusterState.cache}. The signal ends only the wait for the first load.
 *
 * @category Watches and caches
 */
export type CacheOptions = Pick<TreeOptions, 'maxDepth'> & CacheFileOptions & WaitOptions;

/** @internal Implements `ClusterState.cache`. */
export async function openTreeCache(
  view: View,
  watches: Watches,
  path: string,
  options: CacheOptions,
): Promise<TreeCache> {
  checkOptions(options, ['maxDepth', 'file', 'signal']);
  const { maxDepth = Infinity, file, signal } = options;
  const { client, owner, until } = view;
  const source: CacheSource = {
    chroot: client.settings.chroot,
    connection$: client.link.state$,
    ready: (wait) => whenReady(view, wait),
    file,
    holds: maxDepth === Infinity ? 'a whole tree' : `a tree of depth ${String(maxDepth)}`,
    watch: (onUnreadable) => watches.treeChanges(path, maxDepth, onUnreadable),
  };
  return TreeCache.load(owner, normalizePath(path), source, either(signal, until));
}

/**
 * A subtree in memory, which a watch keeps up to date. {@link ClusterState.cache} makes one. During
 * an outage it has the last known values. A node that an ACL hides is left out, and reported on
 * `errors$`. If an ACL hides the root, the cache fails.
 *
 * @example
 * ```ts
 * const config = await state.cache('/config');
 * config.changes$.subscribe(({ changed }) => {
 *   for (const path of changed) console.log(path, config.get(path)?.toString());
 * });
 * ```
 *
 * @category Watches and caches
 */
export class TreeCache extends Cache {
  readonly #data = new Map<string, Buffer>();
  readonly #names = new Map<string, Set<string>>();

  /** @internal */
  static load(
    owner: Owner,
    path: string,
    source: CacheSource,
    signal: Cancellation,
  ): Promise<TreeCache> {
    return new TreeCache(owner, path).follow(source, signal);
  }

  /**
   * Reads a node's data from memory.
   *
   * @param path The node's absolute path, and not one relative to the cache's root.
   * @returns A copy of the data, or `undefined` if the cache has no such node.
   * @throws {@link ClosedError} if the cache or its client is closed.
   * @throws The error with which the cache has failed, such as {@link NoAuthError}.
   * @throws {@link InvalidPathError} if the path is malformed.
   * @throws {@link InvalidOptionError} if it is given options.
   */
  get(path: string, ...extra: []): Buffer | undefined {
    refuseOptions('get', extra);
    this.lifetime.throwIfOver();
    const data = this.#data.get(normalizePath(path));
    return data && Buffer.from(data);
  }

  /**
   * Lists a node's children from memory.
   *
   * @param path The node's absolute path, and not one relative to the cache's root.
   * @returns Their names, sorted. The list is empty if the cache has no such node, or if the
   * children lie below `maxDepth`.
   * @throws The errors of {@link TreeCache.get}.
   */
  children(path: string, ...extra: []): string[] {
    refuseOptions('children', extra);
    this.lifetime.throwIfOver();
    return [...(this.#names.get(normalizePath(path)) ?? [])].sort();
  }

  /** @internal */
  protected get nodes(): ReadonlyMap<string, Buffer> {
    return this.#data;
  }

  /** @internal */
  protected async apply(changes: NodeChanges): Promise<CacheChanges> {
    const [added, changed, removed]: [string[], string[], string[]] = [[], [], []];
    for (const [path, data] of changes) {
      const old = this.#data.get(path);
      if (data) {
        this.#set(path, data);
        if (!old?.equals(data)) (old ? changed : added).push(path);
      } else if (old) {
        this.#delete(path);
        removed.push(path);
      }
      if (!this.isLoaded && shouldYield()) await yieldToEventLoop();
    }
    return { added, changed, removed };
  }

  #set(path: string, data: Buffer): void {
    this.#data.set(path, data);
    if (path === this.path) return;
    const parent = parentPath(path);
    this.#names.set(parent, (this.#names.get(parent) ?? new Set<string>()).add(baseName(path)));
  }

  #delete(path: string): void {
    this.#data.delete(path);
    this.#names.delete(path);
    this.#names.get(parentPath(path))?.delete(baseName(path));
  }
}
