import type { Observable } from 'rxjs';
import { type Acl, checkAcl } from './acl.js';
import { checkFlag, checkFunction, checkInteger, checkOptions, refuse } from './checks.js';
import type { Client } from './client.js';
import { Closeable } from './closeable.js';
import { connect } from './connect.js';
import { type ConnectionState, warn } from './diagnostics.js';
import type { Connection } from './driver/connection.js';
import { InvalidPathError } from './errors.js';
import { type Inspection, inspectClient } from './inspection.js';
import { ANY_VERSION, type Data, NO_DATA, type Stat, toBytes, type ZNode } from './node.js';
import { createNode, ensurePath, isPresent, protectedName } from './operations/create.js';
import { deleteOne, deleteTree } from './operations/delete.js';
import { KeptNodes } from './operations/kept-nodes.js';
import { overwrite, setData, update, type Updater } from './operations/write.js';
import { WriteOrder } from './operations/write-order.js';
import {
  checkNodeKind,
  checkVersion,
  type CreateOptions,
  type DeleteOptions,
  type EphemeralOptions,
  type ReadOptions,
  type SetDataOptions,
  type TreeOptions,
  type WriteOptions,
} from './options.js';
import { baseName, childPath, normalizePath, normalizePrefix, parentPath } from './paths.js';
import type { ConnectOptions } from './settings.js';
import type { WaitOptions } from './waiting.js';
import { CallbackRegistry, type NodeCallback } from './watches/callback-registry.js';
import type { TreeEvent } from './watches/tree-watch.js';
import { getAndWatch, listAndWatch } from './watches/watched-reads.js';
import { Watches } from './watches/watches.js';

const clients = new WeakMap<ClusterState, Client>();

/** @internal The recipes' way to sessions, leases and pinned calls. */
export function clientOf(state: ClusterState): Client {
  return clients.get(state) ?? refuse('state', 'the result of `await ClusterState.connect`', state);
}

/**
 * A connection to a ZooKeeper ensemble that outlives outages and expired sessions.
 *
 * @example
 * ```ts
 * await using state = await ClusterState.connect('zk1:2181,zk2:2181/app');
 * await state.setData('/config/level', 'debug');
 * state.watchData('/config/level').subscribe((level) => console.log(level?.toString()));
 * ```
 */
export class ClusterState extends Closeable {
  readonly #client: Client;
  readonly #kept: KeptNodes;
  readonly #callbacks: CallbackRegistry;
  readonly #watches: Watches;
  /** Updates of one path queue here, so that only other clients can make one start over. */
  readonly #updates = new WriteOrder();

  private constructor(client: Client) {
    super();
    this.#client = client;
    this.#kept = new KeptNodes(client);
    this.#callbacks = new CallbackRegistry(client);
    this.#watches = new Watches(client);
    clients.set(this, client);
  }

  /** @param connectString `host[:port][,host[:port]…][/chroot]`. A missing chroot is created. */
  static async connect(connectString: string, options: ConnectOptions = {}): Promise<ClusterState> {
    return new ClusterState(await connect(connectString, options));
  }

  /** The current state, then each change. After `'lost'` a new session opens by itself. */
  get connection$(): Observable<ConnectionState> {
    return this.#client.link.state$;
  }

  /** Whether `auth` was given, so that an ACL can tell this client from others. */
  get hasIdentity(): boolean {
    return this.#client.settings.auth.length > 0;
  }

  /** Creates a node and any missing parents, and returns its path. */
  async create(path: string, data: Data = NO_DATA, options: CreateOptions = {}): Promise<string> {
    const client = this.#client;
    const kind = checkNodeKind(options);
    const isUnique = checkFlag('protected', options.protected);
    path = kind.sequential ? normalizePrefix(path) : normalizePath(path);
    if (isUnique) path = childPath(parentPath(path), protectedName(baseName(path)));
    const acl = this.#acl(options) ?? client.settings.acl;
    const node = { ...kind, path, data: this.#bytes(path, data), acl, isUnique };
    return client.call('create', path, options, (call) => {
      const create = (): Promise<string> => createNode(client, call, node);
      return kind.sequential ? create() : client.order.inTurn(path, create);
    });
  }

  /** Creates a persistent node named `prefix` plus a sequence number, and returns its path. */
  async createSequential(prefix: string, data?: Data, options: WaitOptions = {}): Promise<string> {
    return this.create(prefix, data, { ...checkOptions(options, ['signal']), sequential: true });
  }

  /** Creates whatever is missing of the path, as empty persistent nodes. */
  async mkdirs(path: string, options: WaitOptions = {}): Promise<void> {
    path = normalizePath(path);
    await this.#client.call('mkdirs', path, checkOptions(options, ['signal']), async (call) => {
      if (!(await isPresent(call, path))) await ensurePath(this.#client, call, path);
    });
  }

  /** Writes a node, creating it unless a version is given. Of two calls, the later one wins. */
  async setData(path: string, data: Data, options: SetDataOptions = {}): Promise<Stat> {
    const client = this.#client;
    path = normalizePath(path);
    const version = checkVersion(checkOptions(options, ['version', 'acl', 'signal']).version);
    const bytes = this.#bytes(path, data);
    const acl = this.#acl(options);
    return client.call('setData', path, options, (call) =>
      version === ANY_VERSION
        ? setData(client, call, bytes, acl)
        : client.order.inTurn(path, () => overwrite(client, call, bytes, version, acl)),
    );
  }

  /**
   * Writes an ephemeral node and keeps it, with its latest data and across sessions, until
   * `deleteNode`, `releaseEphemeralNode` or `close`. It waits for another session's node to go, and
   * throws `NodeExistsError` if that takes over `operationTimeoutMs` or the node is persistent.
   */
  async setEphemeralNode(path: string, data: Data, options: EphemeralOptions = {}): Promise<void> {
    path = normalizePath(path);
    checkOptions(options, ['acl', 'neverEmpty', 'untilDeleted', 'containerParent', 'signal']);
    const value = {
      data: this.#bytes(path, data),
      acl: this.#acl(options),
      neverEmpty: checkFlag('neverEmpty', options.neverEmpty),
      untilDeleted: checkFlag('untilDeleted', options.untilDeleted),
      containerParents: Number(checkFlag('containerParent', options.containerParent)),
    };
    await this.#client.call('setEphemeralNode', path, options, (call) =>
      this.#kept.set(call, value),
    );
  }

  /**
   * Stops keeping a node, and deletes it if this session owns it. It does not wait out an outage:
   * the node then goes on reconnecting.
   */
  async releaseEphemeralNode(path: string): Promise<void> {
    path = normalizePath(path);
    await this.#client.link.linger(this.#kept.release(path));
  }

  /**
   * Replaces a node's data with `updater(old)` atomically, and returns what it wrote. `old` is
   * `undefined` for no node. The updater runs again whenever another write came between.
   */
  async update(path: string, updater: Updater, options: WriteOptions = {}): Promise<Buffer> {
    path = normalizePath(path);
    checkFunction('updater', updater);
    const acl = this.#acl(checkOptions(options, ['acl', 'signal']));
    return this.#client.call('update', path, options, (call) =>
      this.#updates.inTurn(path, () => update(this.#client, call, updater, acl)),
    );
  }

  /** Deletes a node, if there is one, and stops keeping it. */
  async deleteNode(path: string, options: DeleteOptions = {}): Promise<void> {
    path = normalizePath(path);
    const version = checkVersion(checkOptions(options, ['version', 'recursive', 'signal']).version);
    const recursive = checkFlag('recursive', options.recursive);
    if (path === '/') throw new InvalidPathError('The root cannot be deleted', { path });
    options.signal?.throwIfAborted();
    await this.#kept.whileDeleting(path, recursive, () =>
      (recursive ? deleteTree : deleteOne)(this.#client, path, version, options),
    );
  }

  /** The node's data, or `undefined` for no node. Null data reads as an empty buffer. */
  async getData(path: string, options?: ReadOptions): Promise<Buffer | undefined> {
    return (await this.getNode(path, options))?.data;
  }

  getNode(path: string, options?: ReadOptions): Promise<ZNode | undefined> {
    return this.#read('getNode', path, options, async (connection, path, watch) => {
      if (!watch) return connection.get(path);
      const node = await getAndWatch(connection, path);
      this.#callbacks.arm(path, 'data', node?.stat);
      return node;
    });
  }

  /** The children's names, sorted. None for no node. */
  getChildren(path: string, options?: ReadOptions): Promise<string[]> {
    return this.#read('getChildren', path, options, async (connection, path, watch) => {
      const listing = await (watch ? listAndWatch(connection, path) : connection.list(path));
      if (watch) this.#callbacks.arm(path, 'children', listing?.stat);
      return listing?.names.sort() ?? [];
    });
  }

  exists(path: string, options?: ReadOptions): Promise<boolean> {
    return this.#read('exists', path, options, async (connection, path, watch) => {
      const stat = await connection.exists(path, watch);
      if (watch) this.#callbacks.arm(path, 'data', stat);
      return stat !== undefined;
    });
  }

  /** After this, reads see every write that any client had acknowledged before it. */
  async sync(path = '/', options: WaitOptions = {}): Promise<void> {
    await this.#client.call(
      'sync',
      normalizePath(path),
      checkOptions(options, ['signal']),
      (call) => call.read((connection) => connection.probeQuorum(false)),
    );
  }

  /** Adds a callback for the events that `{ watch: true }` reads ask for, and returns its id. */
  register(callback: NodeCallback): string {
    return this.#callbacks.register(checkFunction('callback', callback));
  }

  unregister(id: string): void {
    this.#callbacks.unregister(id);
  }

  /** The node's data now and after each change; `undefined` while there is no node. */
  watchData(path: string): Observable<Buffer | undefined> {
    return this.#watches.data(this.#watchable(path));
  }

  /** As `watchData`, but with the metadata, and also after a write of the same data. */
  watchNode(path: string): Observable<ZNode | undefined> {
    return this.#watches.node(this.#watchable(path));
  }

  /** The children's sorted names now and after each change. */
  watchChildren(path: string): Observable<string[]> {
    return this.#watches.children(this.#watchable(path));
  }

  /** The subtree as `added` events, parents first; then `synced`; then each difference. */
  watchTree(path: string, options: TreeOptions = {}): Observable<TreeEvent> {
    checkOptions(options, ['maxDepth', 'onUnreadable']);
    const { maxDepth = Infinity, onUnreadable = warn } = options;
    if (maxDepth !== Infinity) checkInteger('maxDepth', maxDepth, 0);
    checkFunction('onUnreadable', onUnreadable);
    return this.#watches.tree(this.#watchable(path), maxDepth, onUnreadable);
  }

  /** A plain snapshot for a health endpoint. It sends nothing. */
  inspect(): Inspection {
    return inspectClient(this.#client, this.#kept.size);
  }

  /** Gives up all that the session holds, completes the watches, and lets the process exit. */
  protected shutDown(): Promise<void> {
    return this.#client.close();
  }

  async #read<T>(
    operation: string,
    rawPath: string,
    options: ReadOptions = {},
    read: (connection: Connection, path: string, watch: boolean) => Promise<T>,
  ): Promise<T> {
    const path = normalizePath(rawPath);
    const watch = checkFlag('watch', checkOptions(options, ['watch', 'signal']).watch);
    return this.#client.call(operation, path, options, (call) =>
      call.read((connection) => read(connection, path, watch)),
    );
  }

  #watchable(path: string): string {
    path = normalizePath(path);
    this.#client.checkSize(path, 0);
    return path;
  }

  #bytes(path: string, data: Data): Buffer {
    const bytes = toBytes(data, path);
    this.#client.checkSize(path, bytes.length);
    return bytes;
  }

  #acl({ acl }: { acl?: Acl }): Acl | undefined {
    return checkAcl(acl, this.#client.settings.auth);
  }
}
