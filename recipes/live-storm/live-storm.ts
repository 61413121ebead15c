import type { Observable } from 'rxjs';
import { ownedBy } from '../../lib/for-recipes.js';
import { ClusterState, type ConnectOptions, NoNodeError } from '../../lib/index.js';
import {
  checkOptions,
  CONNECT_OPTIONS,
  normalizePath,
  ofValues,
  refuse,
  refuseOptions,
  Resource,
  type WaitOptions,
} from '../../lib/support/index.js';
import { CollectionReader } from '../collections/collection-reader.js';
import { Directory } from '../collections/directory.js';
import { readParticipants, watchLeader } from '../leader/participants.js';
import { stormCodec } from './codec.js';
import { LiveComponentErrors } from './component-errors.js';
import type { LiveAssignment, LiveLogConfig, LiveNimbus, LiveSupervisor } from './records.js';
import { assignment, logConfig, nimbus, supervisor, topology } from './structs.js';
import { LiveTopologies } from './topologies.js';
import { LiveWorkerHeartbeats } from './worker-heartbeats.js';

const DEFAULT_ROOT = '/storm';

/**
 * The options of {@link LiveStorm.open}. `connect` takes them beside the client's options.
 *
 * @category A live Storm
 */
export interface LiveStormOptions extends WaitOptions {
  /** The path of Storm's nodes, which is its setting `storm.zookeeper.root`. Default `/storm`. */
  root?: string;
}

/**
 * Reads and watches what the daemons of an Apache Storm cluster have stored in ZooKeeper. It needs
 * no connection to Nimbus, so it also works while Nimbus is down. It has no way to write, because a
 * wrong write can stop Nimbus.
 *
 * @example
 * ```ts
 * await using cluster = await LiveStorm.connect('zk1:2181,zk2:2181');
 * for (const [id, { status }] of await cluster.topologies.getAll()) console.log(id, status);
 * ```
 *
 * @category A live Storm
 */
export class LiveStorm extends Resource {
  /** The path of Storm's nodes. */
  readonly root: string;
  /** The submitted topologies, by topology id. */
  readonly topologies: LiveTopologies;
  /** The assignments of executors to workers, by topology id. */
  readonly assignments: CollectionReader<LiveAssignment>;
  /** The live supervisors, by supervisor id. */
  readonly supervisors: CollectionReader<LiveSupervisor>;
  /** The live Nimbuses, by host. */
  readonly nimbuses: CollectionReader<LiveNimbus>;
  /** The workers' heartbeats, by topology and worker. */
  readonly workerHeartbeats: LiveWorkerHeartbeats;
  /**
   * The errors that topologies' components have reported. For the records that could not be read,
   * see `errors$`.
   */
  readonly errors: LiveComponentErrors;
  /** The log levels that were set at run time, by topology id. */
  readonly logConfigs: CollectionReader<LiveLogConfig>;
  /**
   * The directory of Nimbus's leader latch. Storm also has a `leader-info` node, but that is not used
   * here, because it outlives the leader that wrote it.
   */
  readonly #latch: Directory;
  #ownState: ClusterState | undefined;

  private constructor(state: ClusterState, root: string) {
    super(state, 'The LiveStorm', root);
    const top = new Directory(ownedBy(state, this), root, { isPackageTree: false });
    this.root = root;
    this.topologies = new LiveTopologies(top.child('storms'), stormCodec(topology));
    this.assignments = new CollectionReader(top.child('assignments'), stormCodec(assignment));
    this.supervisors = new CollectionReader(top.child('supervisors'), stormCodec(supervisor));
    this.nimbuses = new CollectionReader(top.child('nimbuses'), stormCodec(nimbus));
    this.workerHeartbeats = new LiveWorkerHeartbeats(top.child('workerbeats'));
    this.errors = new LiveComponentErrors(top.child('errors'));
    this.logConfigs = new CollectionReader(top.child('logconfigs'), stormCodec(logConfig));
    this.#latch = top.child('leader-lock');
  }

  /**
   * Connects to Storm's ensemble with a client of its own. It never creates a chroot.
   *
   * @param connectString `host[:port][,host[:port]…][/chroot]`.
   * @returns The connected object. Closing it closes its client.
   * @throws `NoNodeError` if Storm has never run under the root.
   * @throws `InvalidOptionError` if `createChroot` is true.
   * @throws The errors of {@link ClusterState.connect}.
   * @throws The errors of any read: see {@link ClusterState}.
   */
  static async connect(
    connectString: string,
    options: ConnectOptions & LiveStormOptions & { createChroot?: false } = {},
  ): Promise<LiveStorm> {
    checkOptions(options, [...CONNECT_OPTIONS, 'root']);
    const { root = DEFAULT_ROOT, createChroot = false, ...others } = options;
    if (createChroot) refuse('createChroot', 'false, as a LiveStorm never writes', createChroot);
    normalizePath(root);
    const state = await ClusterState.connect(connectString, { ...others, createChroot });
    const cluster = await LiveStorm.open(state, { root, signal: others.signal }).catch(
      async (error: unknown) => {
        await state.close();
        throw error;
      },
    );
    cluster.#ownState = state;
    return cluster;
  }

  /**
   * Opens a `LiveStorm` on an existing client.
   *
   * @param state The client, which the caller must still close.
   * @returns The new object. Closing it ends its watches and caches, and leaves the client open.
   * @throws `NoNodeError` if Storm has never run under the root. A wrong root would otherwise look
   * like an idle cluster.
   * @throws The errors of any read: see {@link ClusterState}.
   */
  static async open(state: ClusterState, options: LiveStormOptions = {}): Promise<LiveStorm> {
    if (!(state instanceof ClusterState)) refuse('state', 'a connected ClusterState', state);
    const { root = DEFAULT_ROOT, signal } = checkOptions(options, ['root', 'signal']);
    const cluster = new LiveStorm(state, normalizePath(root));
    const { path } = cluster.topologies;
    if (await state.exists(path, { signal })) return cluster;
    throw new NoNodeError(
      `No Storm has run under ${cluster.root}: there is no ${path}. ` +
        'Check the root against storm.zookeeper.root, and the chroot',
      { path },
    );
  }

  /**
   * Emits the client's connection state, now and after each change. While the client is not
   * connected, watches and caches keep the last known values. It completes on `close`, and never
   * fails.
   */
  get connection$(): ClusterState['connection$'] {
    return this.#latch.watch((state) => state.connection$);
  }

  /**
   * Reads which Nimbus leads.
   *
   * @returns The leader as `host:port:tlsPort`, or as `host:port` from an older Storm. It is
   * `undefined` if no Nimbus is in the election, and `''` if an ACL hides the leader's node.
   * @throws The errors of any read: see {@link ClusterState}.
   */
  async currentLeader(options?: WaitOptions): Promise<string | undefined> {
    return (await readParticipants(this.#latch.state, this.#latch.path, options))[0];
  }

  /**
   * Watches which Nimbus leads.
   *
   * @returns An observable that emits what `currentLeader` returns, now and after each change. It
   * also emits `undefined` while this client's session is lost or its server is read-only. It
   * completes on `close`, and fails with `NoAuthError` if an ACL hides the election's node.
   * @throws `InvalidOptionError` if it is given options.
   */
  watchLeader(...extra: []): Observable<string | undefined> {
    refuseOptions('watchLeader', extra);
    return ofValues(this.#latch.watch((state) => watchLeader(state, this.#latch.path)));
  }

  protected override async shutDown(): Promise<void> {
    await this.#ownState?.close();
  }
}
