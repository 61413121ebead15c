import { distinctUntilChanged, filter, map, type Observable } from 'rxjs';
import type { Client } from '../client.js';
import { shield } from '../diagnostics.js';
import { sameData, type ZNode } from '../node.js';
import { type NodeReader, NodeWatch } from './node-watch.js';
import { WatchPool } from './shared-watch.js';
import { type TreeEvent, type TreeNotice, TreeWatch } from './tree-watch.js';
import { getAndWatch, listAndWatch } from './watched-reads.js';

const NODE: NodeReader<ZNode | undefined> = {
  operation: 'watchData',
  ignores: 'child',
  read: getAndWatch,
};

const CHILDREN: NodeReader<string[]> = {
  operation: 'watchChildren',
  ignores: 'changed',
  read: async (connection, path) => (await listAndWatch(connection, path))?.names.sort() ?? [],
};

/** The observables. Each subscriber gets copies, so that none can change what another sees. */
export class Watches {
  readonly #client: Client;
  readonly #nodes = new WatchPool<ZNode | undefined>();
  readonly #children = new WatchPool<string[]>();
  readonly #trees = new WatchPool<TreeNotice>();

  constructor(client: Client) {
    this.#client = client;
  }

  node(path: string): Observable<ZNode | undefined> {
    return this.#nodes
      .observe(path, () => new NodeWatch(this.#client, path, NODE))
      .pipe(
        distinctUntilChanged((a, b) => a?.stat.mzxid === b?.stat.mzxid),
        map((node) => node && { ...node, data: Buffer.from(node.data) }),
      );
  }

  data(path: string): Observable<Buffer | undefined> {
    return this.#nodes
      .observe(path, () => new NodeWatch(this.#client, path, NODE))
      .pipe(
        distinctUntilChanged((a, b) => sameData(a?.data, b?.data)),
        map((node) => node && Buffer.from(node.data)),
      );
  }

  children(path: string): Observable<string[]> {
    return this.#children
      .observe(path, () => new NodeWatch(this.#client, path, CHILDREN))
      .pipe(
        distinctUntilChanged((a, b) => a.length === b.length && a.every((x, i) => x === b[i])),
        map((names) => [...names]),
      );
  }

  tree(
    path: string,
    maxDepth: number,
    onUnreadable: (error: Error) => void,
  ): Observable<TreeEvent> {
    return this.#trees
      .observe(`${maxDepth}${path}`, () => new TreeWatch(this.#client, path, maxDepth))
      .pipe(
        filter((notice): notice is TreeEvent => {
          if (notice.type === 'unreadable') shield(() => onUnreadable(notice.error));
          return notice.type !== 'unreadable';
        }),
        map((event) => ('data' in event ? { ...event, data: Buffer.from(event.data) } : event)),
      );
  }
}
