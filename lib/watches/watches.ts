import { defer, distinctUntilChanged, filter, map, type Observable } from 'rxjs';
import type { Client } from '../client.js';
import { configPath } from '../driver/chroot.js';
import { type Listing, sameData, type ZNode } from '../protocol/node.js';
import { normalizePath } from '../protocol/paths.js';
import { parseMembers } from '../session/membership.js';
import { checkInteger } from '../support/checks.js';
import { callSafely } from '../support/error-stream.js';
import { copyBytes, unpooled } from '../support/unpooled.js';
import { checkRequestSize } from '../writes/request-size.js';
import { ofValues } from '../support/of-values.js';
import { type NodeReader, NodeWatch } from './node-watch.js';
import { WatchPool, type WatchSource } from './shared-watch.js';
import { type TreeEvent, type TreeNotice, TreeWatch } from './tree-watch.js';

const NODE: NodeReader<ZNode> = {
  operation: 'watchData',
  kind: 'data',
  read: async ({ watches }, connection, path) => {
    const node = await watches.get(connection, path);
    return node && { ...node, data: unpooled(node.data) };
  },
};

const CHILDREN: NodeReader<Listing> = {
  operation: 'watchChildren',
  kind: 'children',
  read: async ({ watches }, connection, path) => {
    const listing = await watches.list(connection, path);
    listing?.names.sort();
    return listing;
  },
};

/**
 * Makes the observables of `watchData`, `watchTree` and the like. Each subscriber gets its own copies
 * of the values, so that it cannot change what another subscriber sees.
 */
export class Watches {
  readonly #client: Client;
  readonly #source: WatchSource;
  readonly #nodes = new WatchPool<ZNode | undefined>();
  readonly #children = new WatchPool<Listing | undefined>();
  readonly #trees = new WatchPool<TreeNotice>();

  constructor(client: Client, source: WatchSource) {
    this.#source = source;
    this.#client = client;
  }

  /**
   * Watches a node's data and `Stat`. Writes are told apart by `mzxid` and `mtime`, because a wiped
   * ensemble counts zxids from the start again.
   */
  node(path: string): Observable<ZNode | undefined> {
    const isSame = (a?: ZNode, b?: ZNode): boolean =>
      a?.stat.mzxid === b?.stat.mzxid && a?.stat.mtime === b?.stat.mtime;
    return ofValues(
      this.#sharedNode(path).pipe(
        distinctUntilChanged(isSame),
        map((node) => node && { ...node, data: copyBytes(node.data), stat: { ...node.stat } }),
      ),
    );
  }

  data(path: string): Observable<Buffer | undefined> {
    return ofValues(
      this.#sharedNode(path).pipe(
        distinctUntilChanged((a, b) => sameData(a?.data, b?.data)),
        map((node) => node && copyBytes(node.data)),
      ),
    );
  }

  children(path: string): Observable<string[]> {
    path = this.#check(path);
    return ofValues(
      this.#children
        .observe(path, () => new NodeWatch(this.#client, this.#source, path, CHILDREN))
        .pipe(
          map((listing) => listing?.names ?? []),
          distinctUntilChanged((a, b) => a.length === b.length && a.every((x, i) => x === b[i])),
          map((names) => [...names]),
        ),
    );
  }

  tree(
    path: string,
    maxDepth: number,
    onUnreadable: (error: Error) => void,
  ): Observable<TreeEvent> {
    return this.treeNotices(path, maxDepth).pipe(
      filter((notice): notice is TreeEvent => {
        if (notice.type === 'unreadable')
          callSafely(() => onUnreadable(notice.error), this.#client.report);
        return notice.type !== 'unreadable' && notice.type !== 'settled';
      }),
      map((event) => ('data' in event ? { ...event, data: Buffer.from(event.data) } : event)),
    );
  }

  /**
   * Emits what has changed from one consistent state of a subtree to the next, so that a transaction
   * shows whole. Each value maps the changed paths to their latest data, or to `undefined` for a
   * deleted node. The first value is the whole subtree. The data is shared among subscribers, and must
   * not be changed.
   */
  treeChanges(
    path: string,
    maxDepth: number,
    onUnreadable: (error: Error) => void,
  ): Observable<Map<string, Buffer | undefined>> {
    const notices$ = this.treeNotices(path, maxDepth);
    return defer(() => {
      let changes = new Map<string, Buffer | undefined>();
      const isSettled = (notice: TreeNotice): boolean => {
        if (notice.type === 'unreadable') onUnreadable(notice.error);
        if ('data' in notice) {
          changes.set(notice.path, notice.type === 'removed' ? undefined : notice.data);
        }
        return notice.type === 'settled';
      };
      const takeChanges = (): typeof changes => {
        const taken = changes;
        changes = new Map();
        return taken;
      };
      return notices$.pipe(filter(isSettled), map(takeChanges));
    });
  }

  /**
   * Emits all notices of a tree watch. The notices' data is shared among subscribers, and must not be
   * changed.
   */
  treeNotices(path: string, maxDepth: number): Observable<TreeNotice> {
    path = this.#check(path);
    if (maxDepth !== Infinity) checkInteger('maxDepth', maxDepth, 0);
    return this.#trees.observe(
      `${maxDepth}${path}`,
      () => new TreeWatch(this.#client, this.#source, path, maxDepth),
    );
  }

  /** Gives the address book the ensemble's members, now and after each reconfiguration. */
  followMembership(): void {
    const client = this.#client;
    const { chroot, hosts, tls } = client.settings;
    const path = configPath(chroot);
    const updateMembers = (node: ZNode | undefined): void => {
      client.link.addresses.setMembers(parseMembers(String(node?.data), hosts, Boolean(tls)));
    };
    this.#nodes
      .observe(path, () => new NodeWatch(client, this.#source, path, NODE))
      .subscribe({
        next: (node) => callSafely(() => updateMembers(node), client.report),
        error: client.report,
      });
  }

  #sharedNode(path: string): Observable<ZNode | undefined> {
    path = this.#check(path);
    return this.#nodes.observe(path, () => new NodeWatch(this.#client, this.#source, path, NODE));
  }

  #check(path: string): string {
    path = normalizePath(path);
    checkRequestSize(this.#client.settings, path, 0);
    return path;
  }
}
