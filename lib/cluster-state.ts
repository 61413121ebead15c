import { types } from 'node:util';
import type { Observable } from 'rxjs';
import { Client } from './client.js';
import { InvalidOptionError } from './errors.js';
import type { Hold } from './hold/hold.js';
import { holdOwnNode } from './hold/hold-own-node.js';
import { inspectClient, type Inspection } from './inspection.js';
import { Reads } from './nodes/reads.js';
import type { Rewriter } from './nodes/update.js';
import type { Updater } from './nodes/updater.js';
import { Writes } from './nodes/writes.js';
import type {
  CallDefaults,
  CreateOptions,
  DeleteOptions,
  EphemeralOptions,
  FenceOptions,
  HoldOptions,
  ReadOptions,
  SetAclOptions,
  SetDataOptions,
  TreeOptions,
  WriteOptions,
} from './options.js';
import type { Acl, Identity } from './protocol/acl.js';
import { type Data, NO_DATA, type Stat, toBytes, type ZNode } from './protocol/node.js';
import type { NodeAcl } from './protocol/operations.js';
import { normalizePath } from './protocol/paths.js';
import type { TransactionOperation, TransactionResults } from './protocol/transaction-types.js';
import type { SessionInfo } from './session/session.js';
import { type ConnectOptions, resolveSettings, type StartOptions } from './settings.js';
import { SharedClient } from './shared-client.js';
import { whenReady } from './start.js';
import {
  checkFlag,
  checkFunction,
  checkInteger,
  checkOptions,
  refuseOptions,
} from './support/checks.js';
import { CONNECT_OPTIONS } from './support/connect-options.js';
import type { ConnectionState } from './support/diagnostics.js';
import type { Report } from './support/error-stream.js';
import { either, type Lifetime, throwIfEnded } from './support/lifetime.js';
import type { CloseOptions, Owner } from './support/resource.js';
import type { Scope } from './support/scope.js';
import { quietOnClose, type ReadyOptions, readyOrClosed } from './support/startup.js';
import { isPromiseLike, type WaitOptions } from './support/waiting.js';
import { VIEW, View } from './view.js';
import type { NodeCallback } from './watches/callback-registry.js';
import { type CacheOptions, openTreeCache, type TreeCache } from './watches/tree-cache.js';
import type { TreeEvent } from './watches/tree-watch.js';
import type { Watches } from './watches/watches.js';
import { FenceNodes } from './writes/fence.js';

/**
 * Returns a `ClusterState` on the same client, for a recipe that has parts of its own. Whatever is made
 * through the result is drained and closed with `owner`, and its kept nodes (those of
 * `setEphemeralNode`) belong to `owner` alone.
 */
export let ownedBy: (state: ClusterState, owner: Owner) => ClusterState;

/**
 * Returns the `Writes` of a `ClusterState`, which take the extra options that collections and queues
 * need.
 */
export let extendedWrites: (state: ClusterState) => Writes;

/**
 * Watches a subtree, with changes grouped so that a transaction shows whole. See `Watches.treeChanges`.
 */
export let watchTreeChanges: (
  state: ClusterState,
  ...subtree: Parameters<Watches['treeChanges']>
) => ReturnType<Watches['treeChanges']>;

/**
 * A ZooKeeper client. It reconnects after a lost connection, opens a new session after an expiry,
 * and repeats a request only where that is safe. One for each process is enough.
 *
 * Calls take effect in the order in which you make them, whether or not you await them. The
 * exceptions are `update`, a recursive delete and a write of a kept node (see
 * {@link ClusterState.setEphemeralNode}): only later writes to the same paths wait for those.
 * Concurrent calls are sent in batches. In an outage a call waits for a server, for up to
 * `operationTimeoutMs`.
 *
 * **Errors of any read**
 *
 * - {@link InvalidPathError} if the path is malformed.
 * - {@link InvalidOptionError} if an argument or option is wrong, or an option is unknown.
 * - {@link NoAuthError} if an ACL denies access.
 * - {@link ConnectionError} if the call runs out of time or retries before a server answers.
 * - {@link ClosedError} if the client is closed.
 * - {@link DataTooLargeError} if the request would exceed `maxRequestBytes`.
 * - {@link ProtocolError} if the reply exceeds `maxReplyBytes`.
 * - {@link UnsupportedError} if the driver or the server lacks a feature that the call needs.
 * - {@link ServerError} if the server refuses for another reason, such as a quota.
 * - The reason of the call's `signal`, or of a default signal, if that aborts.
 *
 * **Errors of any write**
 *
 * - All the errors of a read. After a `ConnectionError`, the write was certainly not applied. After
 *   an abort it may have been, if it was already sent and got no answer within a second.
 * - {@link OutcomeUnknownError} if the write was sent, and the client cannot tell whether it was
 *   applied.
 * - {@link FencedError} if the holder that was given as `fence` has lost its node.
 * - {@link InvalidPathError} if the write would create a child of an ephemeral node.
 * - {@link NoNodeError} if the chroot is missing and `createChroot` is false.
 *
 * @example
 * ```ts
 * await using state = await ClusterState.connect('zk1:2181,zk2:2181/app');
 * await state.setData('/config/level', 'debug');
 * state.watchData('/config/level').subscribe((level) => console.log(level?.toString()));
 * ```
 *
 * @category Clients
 */
export class ClusterState implements AsyncDisposable {
  readonly #shared: SharedClient;
  readonly #view: View;
  readonly #client: Client;
  readonly #reads: Reads;
  readonly #writes: Writes;
  readonly #watches: Watches;

  static {
    ownedBy = (state, owner) =>
      new ClusterState(
        state.#shared,
        new View(state.#client, owner, state.defaults, state.#view.until),
      );
    extendedWrites = (state) => state.#writes;
    watchTreeChanges = (state, ...subtree) => state.#watches.treeChanges(...subtree);
  }

  private constructor(shared: SharedClient, view: View) {
    this.#shared = shared;
    this.#view = view;
    this.#client = view.client;
    this.#reads = new Reads(view, shared.callbacks);
    this.#writes = new Writes(view, shared.kept, shared.updates);
    this.#watches = view.defaults.allowReadOnly ? shared.readOnlyWatches : shared.watches;
  }

  /**
   * Starts a client without waiting for a server, for a service that must come up during an outage.
   * The client connects in the background and never gives up. Until then its state is
   * `'connecting'`, and calls wait as in any outage. A refusal, such as for a wrong password, goes
   * to `errors$`.
   *
   * @param connectString `host[:port][,host[:port]…][/chroot]`. The port defaults to 2181.
   * @returns The client, which has not connected yet.
   * @throws {@link InvalidOptionError} if the connect string or an option is wrong.
   * @throws {@link InvalidPathError} if the chroot is malformed.
   * @throws {@link NoAuthError} if `acl` has the scheme `auth`, and the client has no identity.
   * @throws {@link UnsupportedError} if an option needs the default driver, and `driver` is
   * `'native'`.
   *
   * @example
   * ```ts
   * const state = ClusterState.start('zk1,zk2,zk3/app');
   * state.errors$.subscribe((error) => console.error(error));
   * await state.ready({ timeoutMs: 5000 }); // only if you want to wait
   * ```
   */
  static start(connectString: string, options: StartOptions = {}): ClusterState {
    const client = new Client(resolveSettings(connectString, options));
    const shared = new SharedClient(client);
    const { operationTimeoutMs: timeoutMs, allowReadOnly } = client.settings;
    const defaults = Object.freeze({ timeoutMs, allowReadOnly });
    return new ClusterState(shared, new View(client, shared, defaults));
  }

  /**
   * Connects to an ensemble. This is `start`, and then `ready` within `connectTimeoutMs`. If that
   * fails, the client is closed.
   *
   * @param connectString `host[:port][,host[:port]…][/chroot]`. The port defaults to 2181. A
   * missing chroot is created, unless `createChroot` is false.
   * @returns The connected client.
   * @throws {@link ConnectionError} if no server accepts the client within `connectTimeoutMs`.
   * @throws The errors of {@link ClusterState.start} for a bad argument, and those of
   * {@link ClusterState.ready} for a refusal or an abort.
   */
  static async connect(connectString: string, options: ConnectOptions = {}): Promise<ClusterState> {
    const { signal, ...startOptions } = checkOptions(options, CONNECT_OPTIONS);
    throwIfEnded(signal);
    const state = ClusterState.start(connectString, startOptions);
    return readyOrClosed(state, state, options);
  }

  /**
   * Waits for the client's first connection, which with `allowReadOnly` may be to a read-only
   * server. It rejects on a failure that waiting cannot mend, which also goes to `errors$`. The
   * client keeps trying even then.
   *
   * @returns A promise that resolves once the client has connected, and at once if it ever has.
   * @throws {@link ConnectionError} if `timeoutMs` passes first.
   * @throws {@link NoAuthError} if the login is refused, or an ACL forbids creating the chroot.
   * @throws {@link TlsError} if a certificate is refused, or only one end speaks TLS.
   * @throws {@link ProtocolError} if the other end is not a ZooKeeper server.
   * @throws {@link BindingError} if the package of the native driver or of Kerberos does not load.
   * @throws {@link ClosedError} if the client is closed. If you did not await the call, this is no
   * unhandled rejection.
   * @throws {@link InvalidOptionError} if an option is wrong.
   * @throws The signal's reason, if it aborts.
   */
  ready(options: ReadyOptions = {}): Promise<void> {
    return quietOnClose(whenReady(this.#view, options));
  }

  /**
   * Makes a view of the same client with other defaults for its calls. The view shares the session,
   * the order of calls and the watches, and needs no `close`. Releases and clean-ups ignore these
   * defaults.
   *
   * A call is aborted by its own signal and by every default signal, also that of an earlier
   * `with`. A fence that is passed to a call replaces the default fence.
   *
   * @param defaults The defaults to change. The others stay as they are on this object.
   * @returns The view. Making it sends no request.
   * @throws {@link InvalidOptionError} if a default is wrong, if the fence is from another client,
   * or if `allowReadOnly` is true and the client was started without it.
   * @throws {@link UnsupportedError} if a fence is given on the native driver.
   *
   * @example
   * ```ts
   * const patient = state.with({ timeoutMs: Infinity });
   * const onThisSession = state.with({ signal: state.session.signal });
   * ```
   */
  with(defaults: CallDefaults): ClusterState {
    const old = this.defaults;
    checkOptions(defaults, ['timeoutMs', 'fence', 'signal', 'allowReadOnly']);
    const { timeoutMs = old.timeoutMs, fence = old.fence, signal = old.signal } = defaults;
    if (timeoutMs !== Infinity) checkInteger('timeoutMs', timeoutMs, 1);
    FenceNodes.checksFor(this.#client, fence);
    const { allowReadOnly = old.allowReadOnly } = defaults;
    if (checkFlag('allowReadOnly', allowReadOnly) && !this.#client.settings.allowReadOnly) {
      throw new InvalidOptionError('allowReadOnly must first be given to `connect` or `start`');
    }
    const merged = Object.freeze({ timeoutMs, fence, signal, allowReadOnly });
    const until = either(this.#view.until, defaults.signal);
    return new ClusterState(this.#shared, new View(this.#client, this.#view.owner, merged, until));
  }

  /**
   * The defaults of this object's calls. They are the client's `operationTimeoutMs` (as
   * `timeoutMs`) and `allowReadOnly`, with whatever `with` has changed or added.
   */
  get defaults(): Readonly<CallDefaults & { timeoutMs: number; allowReadOnly: boolean }> {
    return this.#view.defaults;
  }

  /**
   * The current session. Between two sessions this is the previous session, whose signal has
   * aborted. Before the first, its id is 0 and its signal has aborted too.
   */
  get session(): SessionInfo {
    return this.#client.link.session.info;
  }

  /**
   * Whether the driver supports transactions, which fences need too. The native driver does not.
   */
  get hasTransactions(): boolean {
    return !this.#client.settings.driver.isLimited;
  }

  /** The chroot of the connect string, such as `/app`. It is `/` if there is none. */
  get chroot(): string {
    return this.#client.settings.chroot;
  }

  /** This host's IP address on the latest connection, or `undefined` before the first. */
  get localAddress(): string | undefined {
    return this.#client.link.localAddress;
  }

  /**
   * Emits background errors, which no call can throw, such as a kept node that cannot be restored.
   * It also gets those of the recipes on this client whose own `errors$` has no subscriber. While
   * nobody subscribes here, they go to `process.emitWarning`. It never fails, and completes on
   * `close`.
   */
  get errors$(): Observable<Error> {
    return this.#shared.errors$;
  }

  /** @internal */
  [VIEW](): View {
    return this.#view;
  }

  /** @internal With `scope` and `report`, it lets a `ClusterState` be the `Owner` of a resource. */
  get lifetime(): Lifetime {
    return this.#view.owner.lifetime;
  }

  /** @internal */
  get scope(): Scope {
    return this.#view.owner.scope;
  }

  /** @internal */
  get report(): Report {
    return this.#view.owner.report;
  }

  /**
   * Emits the current connection state, and then each change. After `'lost'` a new session opens by
   * itself. It never fails, and completes after `'closed'`.
   */
  get connection$(): Observable<ConnectionState> {
    return this.#client.link.state$;
  }

  /**
   * Whether the client has `auth`, `sasl` or a client certificate, by which an ACL can identify it.
   */
  get hasIdentity(): boolean {
    return this.#client.settings.hasIdentity;
  }

  /**
   * Creates a node, and any missing parents as empty persistent nodes.
   *
   * @param path The node's path. With `sequential`, it is the prefix to which the number is
   * appended.
   * @param data The node's data. By default it is empty.
   * @returns The path of the new node, with any sequence number and protected prefix.
   * @throws {@link NodeExistsError} if the node exists.
   * @throws {@link SequenceOverflowError} if the node is sequential, and its parent has run out of
   * sequence numbers.
   * @throws {@link DataTooLargeError} if the node is ephemeral, and the paths of the session's
   * ephemeral nodes would take more than 1.8 times `maxRequestBytes`.
   * @throws {@link ServerError} if `ttlMs` is given, and the servers lack `extendedTypesEnabled`.
   * @throws The errors of any write: see {@link ClusterState}.
   *
   * @example
   * ```ts
   * const path = await state.create('/workers/w-', '', { mode: 'ephemeral', sequential: true });
   * ```
   */
  create(path: string, data: Data = NO_DATA, options: CreateOptions = {}): Promise<string> {
    return this.#writes.create(path, data, options);
  }

  /**
   * Creates a persistent sequential node, and any missing parents.
   *
   * @param prefix The path to which the server appends a ten-digit number. If it ends in `/`, the
   * number is the whole name.
   * @param data The node's data. By default it is empty.
   * @returns The path of the new node.
   * @throws {@link SequenceOverflowError} if the parent has run out of sequence numbers, and the
   * name is taken.
   * @throws {@link NodeExistsError} if somebody has created a node with the next name by hand.
   * @throws The errors of any write: see {@link ClusterState}.
   */
  async createSequential(prefix: string, data?: Data, options: FenceOptions = {}): Promise<string> {
    checkOptions(options, ['fence', 'signal']);
    return this.create(prefix, data, { ...options, sequential: true });
  }

  /**
   * Creates whatever is missing of a path, as empty persistent nodes.
   *
   * @returns A promise that resolves once the path exists. It is no error if it did already.
   * @throws The errors of any write: see {@link ClusterState}.
   */
  mkdirs(path: string, options: FenceOptions = {}): Promise<void> {
    return this.#writes.mkdirs(path, options);
  }

  /**
   * Writes a node's data. Unless a version is given, a missing node is created as a persistent
   * node, with any missing parents. Of two calls, the later one wins. A kept node stays ephemeral,
   * and is restored with the new data from then on.
   *
   * @returns The node's `Stat` after the write.
   * @throws {@link BadVersionError} if the node does not have the given version.
   * @throws {@link NoNodeError} if the node is missing and a version is given. Also if the missing
   * node was an ephemeral node of this client, because a persistent node in its place would outlive
   * the process.
   * @throws {@link NodeExistsError} if the path is kept and another node occupies it, as for
   * `setEphemeralNode`.
   * @throws {@link InvalidOptionError} if the write has a fence, and has an `acl` or is to a kept
   * node.
   * @throws The errors of any write: see {@link ClusterState}.
   *
   * @example
   * ```ts
   * const { version } = await state.setData('/config/level', 'info');
   * await state.setData('/config/level', 'debug', { version }); // only if nobody wrote in between
   * ```
   */
  async setData(path: string, data: Data, options: SetDataOptions = {}): Promise<Stat> {
    return this.#writes.setData(path, refusePromise(data, path), options) as Promise<Stat>;
  }

  /**
   * Writes an ephemeral node and keeps it. The client restores such a **kept node** with its latest
   * data and ACL after a session expiry, or if another client deletes it. That ends with
   * `deleteNode`, `releaseEphemeralNode` or `close`. A failure to restore the node goes to
   * `errors$`.
   *
   * If another session owns a node at the path, such as that of a crashed predecessor, the call
   * waits for that node to go.
   *
   * @returns A promise that resolves once the node exists on this session with this data.
   * @throws {@link NodeExistsError} if a persistent node is at the path, or if another session's
   * node is still there after `operationTimeoutMs`.
   * @throws {@link DataTooLargeError} if the paths of the session's ephemeral nodes would take more
   * than 1.8 times `maxRequestBytes`.
   * @throws {@link InvalidOptionError} if this object has a default fence.
   * @throws The errors of any write: see {@link ClusterState}.
   *
   * @example
   * ```ts
   * await state.setEphemeralNode('/workers/w1', JSON.stringify({ port: 8080 }));
   * ```
   */
  async setEphemeralNode(path: string, data: Data, options: EphemeralOptions = {}): Promise<void> {
    checkOptions(options, ['acl', 'untilDeleted', 'containerParent', 'signal']);
    const { untilDeleted, containerParent, ...write } = options;
    const keep = {
      untilDeleted: checkFlag('untilDeleted', untilDeleted),
      containerParent: checkFlag('containerParent', containerParent),
    };
    await this.#writes.setData(path, refusePromise(data, path), write, { keep });
  }

  /**
   * Stops keeping a node, and deletes it if this session owns it. Another session's node is left
   * alone.
   *
   * @returns A promise that resolves once the node is deleted. It does not wait out an outage: the
   * node is then deleted once the client has reconnected.
   * @throws {@link InvalidPathError} if the path is malformed.
   * @throws {@link NoAuthError} if an ACL forbids the delete.
   * @throws {@link InvalidOptionError} if it is given options.
   */
  async releaseEphemeralNode(path: string, ...extra: []): Promise<void> {
    refuseOptions('releaseEphemeralNode', extra);
    await this.#writes.releaseKept(normalizePath(path));
  }

  /**
   * Replaces a node's data with `updater(old)` atomically. A missing node is created, with any
   * missing parents.
   *
   * @param updater Computes the new data from the old, which is `undefined` if the node does not
   * exist. It runs again whenever another write came between the read and the write, so it should
   * have no side effects.
   * @returns The data that was written.
   * @throws {@link ContentionError} if other writes keep coming first until `operationTimeoutMs`
   * has passed.
   * @throws {@link NodeReplacedError} if another client deleted and recreated the node meanwhile,
   * and the write was applied to the new node.
   * @throws {@link NoNodeError} if the node was an ephemeral node of this client, and has gone.
   * @throws {@link NodeExistsError} if the path is kept and another node occupies it, as for
   * `setEphemeralNode`.
   * @throws {@link InvalidOptionError} if the write has a fence, and has an `acl` or is to a kept
   * node.
   * @throws Whatever `updater` throws. Nothing is written then.
   * @throws The errors of any write: see {@link ClusterState}.
   *
   * @example
   * ```ts
   * await state.update('/visits', (old) => String(Number(old ?? 0) + 1));
   * ```
   */
  update(path: string, updater: Updater, options?: WriteOptions): Promise<Buffer>;
  /**
   * Replaces a node's data with `updater(old)` atomically, or writes nothing if the updater returns
   * `undefined`.
   *
   * @returns The data that was written. If nothing was, it is the node's old data, or `undefined`
   * if the node does not exist.
   * @throws The same errors as with an updater that always returns data.
   * @throws The errors of any write: see {@link ClusterState}.
   */
  update(
    path: string,
    updater: Updater<Data | undefined>,
    options?: WriteOptions,
  ): Promise<Buffer | undefined>;
  async update(
    path: string,
    updater: Updater<Data | undefined>,
    options: WriteOptions = {},
  ): Promise<Buffer | undefined> {
    checkFunction('updater', updater);
    const rewrite: Rewriter = (old, unblock) => {
      const next = updater(old);
      if (isPromiseLike(next)) unblock();
      return next;
    };
    const extras = { mayShare: !types.isAsyncFunction(updater) };
    return this.#writes.finishOnClose(this.#writes.update(path, rewrite, options, extras));
  }

  /**
   * Deletes a node. If it is a kept node, the client stops keeping it.
   *
   * @returns A promise that resolves once the node is gone. A missing node is no error, unless a
   * version is given.
   * @throws {@link NotEmptyError} if the node has children. With `recursive`, only if other clients
   * keep adding them.
   * @throws {@link BadVersionError} if the node does not have the given version.
   * @throws {@link NoNodeError} if the node is missing and a version is given.
   * @throws {@link InvalidPathError} for the root, and for a path with a trailing or doubled slash,
   * which an empty variable may have left.
   * @throws {@link InvalidOptionError} if the delete has a fence, and the node is a kept node.
   * @throws The errors of any write: see {@link ClusterState}.
   */
  deleteNode(path: string, options: DeleteOptions = {}): Promise<void> {
    return this.#writes.delete(path, options);
  }

  /**
   * Applies all the operations or none, with ZooKeeper's `multi`. The missing parents of a `create`
   * are created in the same transaction. If an operation fails, the error has that operation's
   * `path` and `index`.
   *
   * @returns One result for each operation, in order.
   * @throws {@link NoNodeError} if the node of a `check`, `setData` or `delete` is missing.
   * @throws {@link BadVersionError} if a node does not have the given version.
   * @throws {@link NodeExistsError} if the node of a `create` exists.
   * @throws {@link NotEmptyError} if the node of a `delete` has children.
   * @throws {@link SequenceOverflowError} if the parent of a sequential node has run out of
   * sequence numbers, and the name is taken.
   * @throws {@link DataTooLargeError} if the whole transaction exceeds `maxRequestBytes`, or the
   * paths of the session's ephemeral nodes would take more than 1.8 times that.
   * @throws {@link UnsupportedError} on the native driver.
   * @throws The errors of any write: see {@link ClusterState}.
   *
   * @example
   * ```ts
   * const [, job] = await state.transaction([
   *   { type: 'check', path: '/plan', version: 7 },
   *   { type: 'create', path: '/jobs/job-', data: 'build', sequential: true },
   * ]);
   * console.log(job.path);
   * ```
   */
  transaction<const Operations extends readonly TransactionOperation[]>(
    operations: Operations,
    options: FenceOptions = {},
  ): Promise<TransactionResults<Operations>> {
    return this.#writes.transaction(operations, options) as Promise<TransactionResults<Operations>>;
  }

  /**
   * Takes a {@link Hold} on a node that you have created, for a lock or other recipe of your own.
   * You decide whose turn it is, and the hold tells you for how long that is certain: its signal
   * aborts before the session can expire, or when the node is deleted. Releasing the hold deletes
   * the node. A call that rejects leaves the node alone.
   *
   * @param path An ephemeral node of this session that was created with `protected: true`.
   * @returns The hold, whose token is the node's `czxid`. It comes once the ensemble has confirmed
   * that the session will last for a while, and that wait has no time limit.
   * @throws {@link NoNodeError} if the node does not exist, or goes during the wait.
   * @throws {@link InvalidOptionError} if the node is not ephemeral, not protected, not this
   * session's, or held already.
   * @throws {@link ResignationRequestedError} if somebody asks the holder to resign during the
   * wait.
   * @throws The errors of any read: see {@link ClusterState}.
   *
   * @example
   * ```ts
   * const options = { mode: 'ephemeral', sequential: true, protected: true } as const;
   * const path = await state.create('/my-lock/n-', '', options);
   * // Wait here until it is this node's turn.
   * const hold = await state.hold(path);
   * await hold.run(() => state.setData('/guarded', 'safe', { fence: hold }));
   * ```
   */
  hold(path: string, options: HoldOptions = {}): Promise<Hold> {
    return holdOwnNode(this, path, options);
  }

  /**
   * Reads a node's data.
   *
   * @returns The data, or `undefined` if the node does not exist. Null data reads as an empty
   * buffer.
   * @throws The errors of any read: see {@link ClusterState}.
   */
  getData(path: string, options?: ReadOptions): Promise<Buffer | undefined> {
    return this.#reads.getNode(path, options).then((node) => node?.data);
  }

  /**
   * Reads a node's data and `Stat`.
   *
   * @returns The node, or `undefined` if it does not exist.
   * @throws The errors of any read: see {@link ClusterState}.
   */
  getNode(path: string, options?: ReadOptions): Promise<ZNode | undefined> {
    return this.#reads.getNode(path, options);
  }

  /**
   * Reads a node's `Stat` without its data.
   *
   * @returns The `Stat`, or `undefined` if the node does not exist.
   * @throws The errors of any read: see {@link ClusterState}.
   */
  getStat(path: string, options?: ReadOptions): Promise<Stat | undefined> {
    return this.#reads.getStat(path, options);
  }

  /**
   * Lists a node's children.
   *
   * @returns Their names, sorted. The list is empty if the node does not exist.
   * @throws The errors of any read: see {@link ClusterState}.
   */
  getChildren(path: string, options?: ReadOptions): Promise<string[]> {
    return this.#reads.getChildren(path, options);
  }

  /**
   * Tells whether a node exists.
   *
   * @returns True if it does, even if an ACL forbids reading it.
   * @throws The errors of any read: see {@link ClusterState}.
   */
  exists(path: string, options?: ReadOptions): Promise<boolean> {
    return this.#reads.exists(path, options);
  }

  /**
   * Waits for the connected server to catch up. Later reads see every write that was acknowledged,
   * to any client, before this call. It costs one write through the quorum, because a deposed
   * quorum leader answers ZooKeeper's own `sync` by itself.
   *
   * @param path Names the call in errors and metrics. The server catches up on all paths.
   * @returns A promise that resolves once the server has caught up.
   * @throws The errors of any read: see {@link ClusterState}.
   */
  sync(path = '/', options: WaitOptions = {}): Promise<void> {
    return this.#reads.sync(path, options);
  }

  /**
   * Reads a node's ACL. Without the ADMIN permission, the server blanks the hashes of `digest`
   * entries.
   *
   * @returns The ACL and the node's `Stat`, or `undefined` if the node does not exist.
   * @throws {@link UnsupportedError} on the native driver.
   * @throws The errors of any read: see {@link ClusterState}.
   */
  getAcl(path: string, options: WaitOptions = {}): Promise<NodeAcl | undefined> {
    return this.#reads.getAcl(path, options);
  }

  /**
   * Replaces the ACL of one node. Its children keep theirs.
   *
   * @returns A promise that resolves once the ACL is set.
   * @throws {@link NoNodeError} if the node does not exist.
   * @throws {@link BadVersionError} if `version` is not the node's `aversion`.
   * @throws {@link InvalidOptionError} if the ACL is empty or invalid, or this object has a default
   * fence.
   * @throws {@link InvalidPathError} for a path with a trailing or doubled slash, which an empty
   * variable may have left.
   * @throws The errors of any write: see {@link ClusterState}.
   */
  setAcl(path: string, acl: Acl, options: SetAclOptions = {}): Promise<void> {
    return this.#writes.setAcl(path, acl, options);
  }

  /**
   * Asks the server by which identities it knows this connection.
   *
   * @returns The identities, each with its scheme and id.
   * @throws {@link UnsupportedError} on a server before ZooKeeper 3.7, and on the native driver.
   * @throws The errors of any read: see {@link ClusterState}.
   */
  whoAmI(options: WaitOptions = {}): Promise<Identity[]> {
    return this.#reads.whoAmI(options);
  }

  /**
   * Adds a callback for one-shot watches, in the manner of Storm. A read with `{ watch: true }`
   * sets such a watch, and every registered callback is called once when it fires, also for a
   * change during an outage.
   *
   * @param callback Gets each event. What it throws goes to `errors$`.
   * @returns The id to pass to `unregister`.
   * @throws {@link InvalidOptionError} if `callback` is not a function, or options are given.
   */
  register(callback: NodeCallback, ...extra: []): string {
    refuseOptions('register', extra);
    return this.#shared.callbacks.register(checkFunction('callback', callback));
  }

  /**
   * Removes a callback. With the last callback, the one-shot watches that have not fired are
   * removed too.
   *
   * @param id What `register` returned. An unknown id is ignored.
   * @throws {@link InvalidOptionError} if it is given options.
   */
  unregister(id: string, ...extra: []): void {
    refuseOptions('unregister', extra);
    this.#shared.callbacks.unregister(id);
  }

  /**
   * Watches a node's data. The watch starts on subscription, and outlives outages, session expiries
   * and the node's deletion. It may skip values that were quickly replaced.
   *
   * @returns An observable that emits the data now and after each change, or `undefined` while the
   * node does not exist. It completes when the client is closed. It fails with {@link NoAuthError}
   * if an ACL denies reading the node, and with {@link ProtocolError} if a reply exceeds
   * `maxReplyBytes`.
   * @throws {@link InvalidPathError} if the path is malformed.
   * @throws {@link InvalidOptionError} if it is given options or a callback.
   *
   * @example
   * ```ts
   * const watch = state.watchData('/config/level').subscribe({
   *   next: (level) => console.log(level?.toString()),
   *   error: (error) => console.error(error),
   * });
   * // Later:
   * watch.unsubscribe();
   * ```
   */
  watchData(path: string, ...extra: []): Observable<Buffer | undefined> {
    refuseOptions('watchData', extra);
    return this.#watches.data(path);
  }

  /**
   * Watches a node's data and `Stat`. Unlike {@link ClusterState.watchData}, it also emits after a
   * write of the same data. A change of only the children or the ACL emits nothing.
   *
   * @returns An observable that emits the node now and after each write, or `undefined` while the
   * node does not exist. It may skip values, and completes and fails as that of `watchData` does.
   * @throws {@link InvalidPathError} if the path is malformed.
   * @throws {@link InvalidOptionError} if it is given options or a callback.
   */
  watchNode(path: string, ...extra: []): Observable<ZNode | undefined> {
    refuseOptions('watchNode', extra);
    return this.#watches.node(path);
  }

  /**
   * Watches the names of a node's children. Each change downloads all the names, so `watchTree`
   * with a `maxDepth` of 1 suits a large directory better.
   *
   * @returns An observable that emits the sorted names now and after each change, or an empty list
   * while the node does not exist. It may skip values, and completes and fails as that of
   * {@link ClusterState.watchData} does.
   * @throws {@link InvalidPathError} if the path is malformed.
   * @throws {@link InvalidOptionError} if it is given options or a callback.
   */
  watchChildren(path: string, ...extra: []): Observable<string[]> {
    refuseOptions('watchChildren', extra);
    return this.#watches.children(path);
  }

  /**
   * Watches a node and its descendants. After a reconnection it reads the subtree again, and emits
   * only the differences.
   *
   * @returns An observable that emits an `added` event for each node, parents first, then `synced`,
   * and then an event for each change. It completes when the client is closed. It fails with
   * {@link NoAuthError} if an ACL denies reading the node at `path`, and with {@link ProtocolError}
   * if a reply exceeds `maxReplyBytes`.
   * @throws {@link InvalidPathError} if the path is malformed.
   * @throws {@link InvalidOptionError} if an option is wrong.
   *
   * @example
   * ```ts
   * state.watchTree('/jobs', { maxDepth: 2 }).subscribe((event) => {
   *   if (event.type !== 'synced') console.log(event.type, event.path);
   * });
   * ```
   */
  watchTree(path: string, options: TreeOptions = {}): Observable<TreeEvent> {
    checkOptions(options, ['maxDepth', 'onUnreadable']);
    const { maxDepth = Infinity, onUnreadable = this.report } = options;
    return this.#watches.tree(path, maxDepth, checkFunction('onUnreadable', onUnreadable));
  }

  /**
   * Makes an in-memory copy of a subtree, which a watch keeps up to date. If no server answers, the
   * call waits with no time limit, unless it has a `signal` or can start from its `file`.
   *
   * @param path The root of the subtree, which need not exist.
   * @returns The cache, once it is loaded.
   * @throws {@link NoAuthError} if an ACL denies reading the node at `path`.
   * @throws {@link InvalidPathError} if the path is malformed.
   * @throws {@link InvalidOptionError} if an option is wrong.
   * @throws {@link ProtocolError} if a reply exceeds `maxReplyBytes`.
   * @throws {@link ClosedError} if the client is closed. If you did not await the call, this is no
   * unhandled rejection.
   * @throws The error of {@link ClusterState.ready}, if the servers refuse the client's first
   * connection and there is no file to start from.
   * @throws The signal's reason, if it aborts before the cache is loaded.
   *
   * @example
   * ```ts
   * await using config = await state.cache('/config');
   * console.log(config.get('/config/level')?.toString());
   * ```
   */
  cache(path: string, options: CacheOptions = {}): Promise<TreeCache> {
    return quietOnClose(openTreeCache(this.#view, this.#watches, path, options));
  }

  /**
   * Describes the client's state, for a health endpoint. It sends no request.
   *
   * @returns A plain snapshot, which `JSON.stringify` accepts.
   * @throws {@link InvalidOptionError} if it is given options.
   */
  inspect(...extra: []): Inspection {
    refuseOptions('inspect', extra);
    return inspectClient(this.#view, this.#shared.kept.size);
  }

  /**
   * Closes the client and all recipes on it. It starts no new callback, and waits for the running
   * ones, whose calls still work. Then it finishes the earlier writes while the server answers,
   * ends the session, completes the watches, and lets the process exit. Closing a result of `with`
   * closes the shared client too.
   *
   * Inside a recipe's callback, write `void state.close()`, or the callback would wait for itself.
   *
   * @returns A promise that resolves once the client is closed. It does not wait out an outage. A
   * second call waits for the first.
   * @throws {@link InvalidOptionError} if an option is wrong.
   */
  close(options?: CloseOptions): Promise<void> {
    return this.#shared.close(options);
  }

  /**
   * Calls `close`, at the end of an `await using` block.
   *
   * @returns A promise that resolves once the client is closed.
   * @throws Nothing.
   */
  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}

/**
 * Throws if `data` is a promise, which means a forgotten `await`. `Writes` itself accepts a promise,
 * because recipes pass data that is still being prepared.
 */
function refusePromise(data: Data, path: string): Data {
  return isPromiseLike<Data>(data) ? toBytes(data, path) : data;
}
