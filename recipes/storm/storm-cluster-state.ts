import type { StandardSchemaV1 } from '@standard-schema/spec';
import type { Observable } from 'rxjs';
import type * as v from 'valibot';
import {
  ClusterState,
  type ConnectOptions,
  type FenceOptions,
  type Hold,
  type StartOptions,
} from '../../lib/index.js';
import {
  abortable,
  checkOptions,
  childPath,
  type CloseOptions,
  CONNECT_OPTIONS,
  normalizePath,
  ofValues,
  perClient,
  quietOnClose,
  type ReadyOptions,
  readyOrClosed,
  refuse,
  refuseOptions,
  START_OPTIONS,
  Startup,
  throwIfEnded,
  type WaitOptions,
} from '../../lib/support/index.js';
import {
  type Collection,
  type CollectionOptions,
  type RecordOptions,
} from '../collections/collection.js';
import { builtInParser } from '../collections/record-codec.js';
import { retryTransaction } from '../collections/retry-transaction.js';
import type { Transaction } from '../collections/transaction.js';
import { type LatchOptions, LeaderLatch } from '../leader/leader-latch.js';
import { readParticipants, watchLeader } from '../leader/participants.js';
import { KeyedMutex, type KeyedMutexOptions } from '../locks/keyed-mutex.js';
import type { LockOptions } from '../locks/lock.js';
import { Mutex, type MutexOptions } from '../locks/mutex.js';
import { ReadWriteLock } from '../locks/read-write-lock.js';
import { Semaphore, type SemaphoreOptions } from '../locks/semaphore.js';
import { DEFAULT_ROOT } from '../machine-id/cosid/distributor.js';
import { listHolders, type MachineIdHolder } from '../machine-id/holders.js';
import type { Machine } from '../machine-id/machine.js';
import { type MachineIdOptions, takeMachineId } from '../machine-id/machine-id.js';
import { Namespace } from '../machine-id/namespace.js';
import { checkPlainState, quorumOnly } from '../support/client.js';
import { encodeName } from '../support/names.js';
import { Partitioner, type PartitionerOptions } from '../work/partitions/partitioner.js';
import { type InputOf, WorkQueue, type WorkQueueOptions } from '../work/queue/work-queue.js';
import { runOnce, type RunOnceOptions } from '../work/run-once.js';
import {
  Schedule,
  SCHEDULE_OPTIONS,
  type ScheduledRun,
  type ScheduleOptions,
} from '../work/schedule/schedule.js';
import { Backpressure } from './backpressure.js';
import { Blobs } from './blobs.js';
import { ComponentErrors } from './component-errors.js';
import { checkFormat, markFormat } from './format-marker.js';
import { Layer } from './layer.js';
import { ProfileRequests } from './profile-requests.js';
import {
  type Assignment,
  type Credentials,
  type LogConfig,
  type Nimbus,
  schemas,
  type Supervisor,
} from './records.js';
import { removeTopology } from './remove-topology.js';
import { Topologies } from './topologies.js';
import { WorkerHeartbeats } from './worker-heartbeats.js';
import { WorkerKeys } from './worker-keys.js';

/**
 * The options of {@link StormClusterState.open}. `connect` takes them beside the client's options,
 * and `start` takes `root`.
 *
 * @category Clients
 */
export interface StormOptions extends WaitOptions {
  /**
   * The path under which everything is stored. Default `/cluster-state`. The root of a real Storm
   * cluster is refused, because records here are JSON, which Storm cannot read.
   */
  root?: string;
}

/**
 * The high-level client, which uses names instead of znode paths. It offers leader elections,
 * locks, typed records, work queues, schedules, partitions and machine ids, all stored under one
 * root. Any text is a valid name, except that a namespace of machine ids cannot be empty.
 *
 * It needs no Apache Storm. It is named after Storm's design, and also keeps the records of a
 * cluster like Storm's, as JSON. To read a real Storm cluster, use `LiveStorm` from
 * `zk-cluster-state/live-storm`.
 *
 * @example
 * ```ts
 * await using storm = await StormClusterState.connect('zk1:2181,zk2:2181');
 * const latch = await storm.leaderLatch('scheduler');
 * await storm.collection('jobs').set('nightly', { hour: 3 });
 * ```
 *
 * @category Clients
 */
export class StormClusterState implements AsyncDisposable {
  /**
   * The underlying client, for plain nodes and for the recipes that have no method here. Its paths
   * are not relative to `root`.
   */
  readonly state: ClusterState;
  /** The path under which everything is stored. */
  readonly root: string;
  /** The assignments of executors to workers, by topology id. */
  readonly assignments: Collection<Assignment>;
  /** The submitted topologies, by topology id. */
  readonly topologies: Topologies;
  /** The live supervisors, by supervisor id. Their records are ephemeral. */
  readonly supervisors: Collection<Supervisor>;
  /** The workers' heartbeats, by topology and worker. */
  readonly workerHeartbeats: WorkerHeartbeats;
  /**
   * The errors that topologies' components have reported. For the background errors of this object,
   * see `errors$`.
   */
  readonly errors: ComponentErrors;
  /**
   * The credentials, by topology id. Their records are secret: see
   * {@link CollectionOptions.secret}.
   */
  readonly credentials: Collection<Credentials>;
  /** The live Nimbuses, by Nimbus id. Their records are ephemeral. */
  readonly nimbuses: Collection<Nimbus>;
  /** The log levels that are set at run time, by topology id. */
  readonly logConfigs: Collection<LogConfig>;
  /** The pending requests to profile workers, by topology. */
  readonly profileRequests: ProfileRequests;
  /** The record of which Nimbus has which version of each blob. */
  readonly blobs: Blobs;
  /** The signals by which congested workers throttle their topology. */
  readonly backpressure: Backpressure;
  /** The secret keys of workers, by topology, service and version. */
  readonly workerKeys: WorkerKeys;
  readonly #layer: Layer;
  #ownsState = false;
  /** The write of the format version, if `start` found none. */
  #marking: Promise<void> | undefined;

  private constructor(state: ClusterState, root: string) {
    const layer = (this.#layer = new Layer(state, root));
    const builtIn = <T>(
      name: string,
      schema: v.GenericSchema<unknown, T>,
      options?: CollectionOptions,
    ): Collection<T> => layer.collection(layer.builtInPath(name), schema, options);
    this.state = state;
    this.root = root;
    this.assignments = builtIn('assignments', schemas.assignment);
    this.topologies = new Topologies(
      layer.state,
      layer.builtInPath('topologies'),
      {},
      { parse: builtInParser(schemas.topology) },
    );
    this.supervisors = builtIn('supervisors', schemas.supervisor, { ephemeral: true });
    this.workerHeartbeats = new WorkerHeartbeats(layer, 'worker-heartbeats');
    this.errors = new ComponentErrors(layer, 'errors');
    this.credentials = builtIn('credentials', schemas.credentials, { secret: true });
    this.nimbuses = builtIn('nimbuses', schemas.nimbus, { ephemeral: true });
    this.logConfigs = builtIn('log-configs', schemas.logConfig);
    this.profileRequests = new ProfileRequests(layer, 'profile-requests');
    this.blobs = new Blobs(layer, 'blobs');
    this.backpressure = new Backpressure(layer, 'backpressure');
    this.workerKeys = new WorkerKeys(layer, 'worker-keys');
  }

  /**
   * Creates a `StormClusterState` without waiting for a server, for a service that must be able to
   * start during an outage. It has a client of its own, which connects in the background as with
   * {@link ClusterState.start}.
   *
   * No call is sent before the root has been checked. If the root is refused, `ready` rejects, and
   * the error also goes to `errors$`.
   *
   * @param connectString `host[:port][,host[:port]…][/chroot]`.
   * @returns The new object, which is still connecting. Closing it closes its client.
   * @throws {@link InvalidOptionError} if the connect string or an option is wrong.
   * @throws {@link InvalidPathError} if `root` is malformed.
   * @throws Any other error of {@link ClusterState.start}.
   */
  static start(
    connectString: string,
    options: StartOptions & Pick<StormOptions, 'root'> = {},
  ): StormClusterState {
    const { root: givenRoot = DEFAULT_ROOT, ...startOptions } = checkOptions(options, [
      ...START_OPTIONS,
      'root',
    ]);
    const root = normalizePath(givenRoot);
    const state = ClusterState.start(connectString, startOptions);
    const storm = new StormClusterState(state, root);
    const startup = perClient(state, Startup);
    storm.#ownsState = true;
    startup.reportTo = storm.#layer.report;
    startup.check = async (reader) => {
      if ((await checkFormat(reader, root)) || reader.isReadOnly || storm.#marking) return;
      storm.#marking = markFormat(state, root);
      storm.#marking.catch((error: unknown) => {
        storm.#marking = undefined;
        if (!state.lifetime.isOver) startup.reportTo?.(error);
      });
    };
    return storm;
  }

  /**
   * Connects to an ensemble with a client of its own, and checks the root. This is `start`,
   * followed by `ready` within `connectTimeoutMs`. If that fails, the client is closed.
   *
   * @param connectString `host[:port][,host[:port]…][/chroot]`.
   * @returns The connected object. Closing it closes its client.
   * @throws {@link ConnectionError} if no server has answered within `connectTimeoutMs`.
   * @throws {@link InvalidOptionError} if the connect string or an option is wrong, or if the root
   * belongs to a real Storm cluster.
   * @throws {@link InvalidPathError} if `root` is malformed.
   * @throws {@link InvalidDataError} if the root holds a version of the stored format that this
   * release cannot read.
   * @throws Any other error of {@link ClusterState.connect}.
   *
   * @example
   * ```ts
   * await using storm = await StormClusterState.connect('localhost:2181', { root: '/my-app' });
   * ```
   */
  static async connect(
    connectString: string,
    options: ConnectOptions & StormOptions = {},
  ): Promise<StormClusterState> {
    const { signal, ...startOptions } = checkOptions(options, [...CONNECT_OPTIONS, 'root']);
    throwIfEnded(signal);
    const storm = StormClusterState.start(connectString, startOptions);
    return readyOrClosed(storm, storm.state, options);
  }

  /**
   * Opens a `StormClusterState` on an existing client. It waits for that client's first connection
   * with no time limit, and checks the root. In a new root it stores the version of the stored
   * format, if the client may write there.
   *
   * @param state The client, which the caller must still close.
   * @returns The new object. Closing it leaves the client open.
   * @throws {@link InvalidOptionError} if the root belongs to a real Storm cluster, or `state` has
   * a default signal or fence.
   * @throws {@link InvalidDataError} if the root holds a version of the stored format that this
   * release cannot read.
   * @throws The errors of {@link ClusterState.ready}.
   * @throws The errors of any write: see {@link ClusterState}.
   */
  static open(state: ClusterState, options: StormOptions = {}): Promise<StormClusterState> {
    return quietOnClose(StormClusterState.#open(state, options));
  }

  static async #open(state: ClusterState, options: StormOptions): Promise<StormClusterState> {
    if (!(state instanceof ClusterState)) refuse('state', 'a connected ClusterState', state);
    checkPlainState(state);
    const { root: givenRoot, signal } = checkOptions(options, ['root', 'signal']);
    const root = normalizePath(givenRoot ?? DEFAULT_ROOT);
    const client = state.with({ signal });
    await client.ready();
    const isMarked = await checkFormat(client, root);
    if (!isMarked && state.inspect().connection !== 'read-only') await markFormat(client, root);
    return new StormClusterState(state, root);
  }

  /**
   * Waits for the first connection, after `start`. It rejects with a failure that waiting cannot
   * mend, which also goes to `errors$`. The client keeps trying after any rejection, until it is
   * closed.
   *
   * @returns A promise that resolves once the client has connected for the first time, and the root
   * has been checked.
   * @throws {@link ConnectionError} if `timeoutMs` has passed.
   * @throws {@link InvalidOptionError} if the root belongs to a real Storm cluster.
   * @throws {@link InvalidDataError} if the root holds a version of the stored format that this
   * release cannot read.
   * @throws Any other error of {@link ClusterState.ready}, such as a {@link NoAuthError} for a
   * wrong password.
   * @throws The errors of any write: see {@link ClusterState}.
   */
  ready(options: ReadyOptions = {}): Promise<void> {
    return this.#starting(async ({ state, lifetime }) => {
      await state.ready(options);
      if (this.#marking) await abortable(this.#marking, options.signal, lifetime);
    });
  }

  /**
   * Emits the background errors of anything that was opened through this object and has no
   * subscriber on its own `errors$`. While this stream has no subscriber either, they go on to the
   * client's `errors$`. It completes on `close`, and never fails.
   */
  get errors$(): Observable<Error> {
    return this.#layer.errors$;
  }

  /**
   * Opens a collection of JSON records under `<root>/<name>`, typed and validated by a schema. This
   * sends no request. Any text is a valid id.
   *
   * @param schema Any Standard Schema, such as one of Zod or Valibot.
   * @returns The collection, which needs no `close`.
   * @throws {@link InvalidOptionError} if `name` is not a string, `schema` is not a Standard
   * Schema, or an option is wrong.
   *
   * @example
   * ```ts
   * const jobs = storm.collection('jobs', z.object({ hour: z.number() }));
   * await jobs.set('reports/nightly', { hour: 3 });
   * ```
   */
  collection<Schema extends StandardSchemaV1>(
    name: string,
    schema: Schema,
    options?: CollectionOptions,
  ): Collection<StandardSchemaV1.InferOutput<Schema>, StandardSchemaV1.InferInput<Schema>>;
  /**
   * Opens a collection of any JSON values under `<root>/<name>`, without validation. This sends no
   * request. Any text is a valid id.
   *
   * @returns The collection, which needs no `close`.
   * @throws {@link InvalidOptionError} if `name` is not a string, or an option is wrong.
   */
  collection<T = unknown>(
    name: string,
    schema?: undefined,
    options?: CollectionOptions,
  ): Collection<T>;
  collection(
    name: string,
    schema?: StandardSchemaV1,
    options: CollectionOptions = {},
  ): Collection<unknown> {
    const path = childPath(this.root, encodeName(name));
    const settings = { ...checkOptions(options, ['ephemeral', 'secret']), schema };
    return this.#layer.userCollection(path, settings);
  }

  /**
   * Reads and writes records and queue items as one serializable step. The writes are applied
   * together, and only if everything that the callback has read is unchanged. After a conflict the
   * callback runs again, so it must have no other effects.
   *
   * @param callback Does the reads and writes, through the {@link Transaction} that it is given.
   * @param options The `fence` guards the commit, so it has no effect on a transaction that only
   * reads.
   * @returns The callback's result, once the writes are applied.
   * @throws Whatever the callback throws, provided that its reads were consistent. Otherwise the
   * callback runs again. Nothing is written in either case.
   * @throws {@link ContentionError} if conflicts went on for `operationTimeoutMs`.
   * @throws {@link ConnectionError} if `operationTimeoutMs` has passed for another reason, such as
   * an outage or a slow callback.
   * @throws {@link ValidationError} if an asynchronous schema refuses a value.
   * @throws {@link DataTooLargeError} if the writes and their checks do not fit in one request.
   * @throws {@link NotEmptyError} if the node of a deleted record has children.
   * @throws {@link QueueFullError} if a queue has no room for a new item.
   * @throws {@link UnsupportedError} if the client uses the native driver.
   * @throws The errors of any write: see {@link ClusterState}.
   *
   * @example
   * ```ts
   * await storm.transaction(async (tx) => {
   *   const job = await tx.get(waiting, 'nightly');
   *   if (!job) return;
   *   tx.delete(waiting, 'nightly');
   *   tx.set(running, 'nightly', job);
   * });
   * ```
   */
  async transaction<Result>(
    callback: (transaction: Transaction) => Result | PromiseLike<Result>,
    options: FenceOptions = {},
  ): Promise<Result> {
    return retryTransaction(quorumOnly(this.#layer.state), callback, options);
  }

  /**
   * Joins the leader election of this name. On a client that has never connected, it waits for the
   * first connection with no time limit.
   *
   * @returns The started latch, once it is in the election's wait queue. It may not lead yet. Close
   * it to leave the election.
   * @throws {@link SequenceOverflowError} if the election's node has used up its sequence numbers.
   * @throws The errors of any write: see {@link ClusterState}.
   *
   * @example
   * ```ts
   * await using latch = await storm.leaderLatch('scheduler', { id: 'worker-1' });
   * const { token, signal } = await latch.awaitLeadership();
   * ```
   */
  leaderLatch(name: string, options: LatchOptions & WaitOptions = {}): Promise<LeaderLatch> {
    return this.#starting((layer) => {
      const { signal, ...latchOptions } = checkOptions(options, ['id', 'drainMs', 'signal']);
      return started(new LeaderLatch(layer.state, this.#latchPath(name), latchOptions), signal);
    });
  }

  /**
   * Reads who leads the election of this name, without joining it.
   *
   * @returns The leader's id, or `undefined` if the election has no participant. It is `''` if an
   * ACL hides the id.
   * @throws The errors of any read: see {@link ClusterState}.
   */
  async currentLeader(name: string, options?: WaitOptions): Promise<string | undefined> {
    return (await readParticipants(this.#layer.state, this.#latchPath(name), options))[0];
  }

  /**
   * Watches who leads the election of this name, without joining it.
   *
   * @returns An observable that emits the leader's id now and after each change. It emits
   * `undefined` while the election has no participant, and while this client's session is lost or
   * its server is read-only. It completes on `close`, and fails with {@link NoAuthError} if an ACL
   * hides the election's node.
   * @throws {@link InvalidOptionError} if `name` is not a string.
   */
  watchLeader(name: string, ...extra: []): Observable<string | undefined> {
    refuseOptions('watchLeader', extra);
    return ofValues(this.#layer.watch((state) => watchLeader(state, this.#latchPath(name))));
  }

  /**
   * Opens the mutex of this name. This sends no request.
   *
   * @returns The mutex, which is not yet acquired, and needs no `close`.
   * @throws {@link InvalidOptionError} if `name` is not a string, or an option is wrong.
   * @throws {@link ClosedError} if this object is closed.
   */
  mutex(name: string, options?: MutexOptions): Mutex {
    return new Mutex(this.#layer.state, this.#pathOf('locks', name), options);
  }

  /**
   * Opens a set of mutexes under this name, one for each key. They are independent of
   * `mutex(name)`, and do not wait for it. This sends no request.
   *
   * @returns The keyed mutex, which needs no `close`.
   * @throws {@link InvalidOptionError} if `name` is not a string, or an option is wrong.
   * @throws {@link ClosedError} if this object is closed.
   */
  keyedMutex(name: string, options?: KeyedMutexOptions): KeyedMutex {
    return new KeyedMutex(this.#layer.state, this.#pathOf('locks', name), options);
  }

  /**
   * Opens the read-write lock of this name. `mutex(name)` counts as one of its writers. This sends
   * no request.
   *
   * @returns The lock, which is not yet acquired, and needs no `close`.
   * @throws {@link InvalidOptionError} if `name` is not a string, or an option is wrong.
   * @throws {@link ClosedError} if this object is closed.
   */
  readWriteLock(name: string, options?: LockOptions): ReadWriteLock {
    return new ReadWriteLock(this.#layer.state, this.#pathOf('locks', name), options);
  }

  /**
   * Opens the semaphore of this name. All its users must give the same `permits`. It is independent
   * of `mutex(name)`, and does not wait for it. This sends no request.
   *
   * @returns The semaphore, which needs no `close`.
   * @throws {@link InvalidOptionError} if `name` is not a string, or an option is wrong.
   * @throws {@link ClosedError} if this object is closed.
   */
  semaphore(name: string, options: SemaphoreOptions): Semaphore {
    return new Semaphore(this.#layer.state, this.#pathOf('locks', name), options);
  }

  /**
   * Joins the partitioner of this name, which spreads partitions evenly over its members. On a
   * client that has never connected, it waits for the first connection with no time limit.
   *
   * @returns The started partitioner, once it is a member. It may not own a partition yet. Close it
   * to leave.
   * @throws {@link DuplicateMemberError} if another live member has the same `id`.
   * @throws {@link DataTooLargeError} if the list of partitions does not fit in one request.
   * @throws {@link InvalidDataError} if the stored list of partitions cannot be decoded.
   * @throws Any other error of {@link Partitioner.start}.
   * @throws The errors of any write: see {@link ClusterState}.
   */
  partitioner(name: string, options: PartitionerOptions & WaitOptions): Promise<Partitioner> {
    return this.#starting((layer) => {
      const { signal, ...settings } = checkOptions(options, [
        'partitions',
        'id',
        'drainMs',
        'signal',
      ]);
      const path = this.#pathOf('partitioners', name);
      return started(new Partitioner(layer.state, path, settings), signal);
    });
  }

  /**
   * Opens the work queue of this name. This sends no request. Without a `schema` or a `codec`, its
   * values are bytes.
   *
   * @returns The queue. It needs no `close` if you only drop it.
   * @throws {@link InvalidOptionError} if `name` is not a string, or an option is wrong.
   * @throws {@link InvalidPathError} if `itemsPath` or `lockPath` is malformed.
   * @throws {@link UnsupportedError} if the client uses the native driver.
   * @throws {@link ClosedError} if this object is closed.
   */
  workQueue<T = Buffer, Input = InputOf<T>>(
    name: string,
    options?: WorkQueueOptions & RecordOptions<T, Input>,
  ): WorkQueue<T, Input> {
    return new WorkQueue<T, Input>(this.#layer.state, this.#pathOf('queues', name), options);
  }

  /**
   * Runs `work` so that exactly one run of `key` completes, across all processes. A call waits for
   * any run in progress. If the work throws or its process dies, the next caller runs it again. The
   * function {@link runOnce} has the details.
   *
   * @param name The name of the job. Each job has its own keys.
   * @param key Names the piece of work, such as a date. It must not be empty.
   * @param work Gets the {@link Hold} on the key's lock, with which it can fence its writes.
   * @returns `true` if this call made the run that completed the key, and `false` if another did.
   * @throws Whatever `work` throws. The key is not complete then.
   * @throws {@link HandlerTimeoutError} if the work has outlasted `timeoutMs`.
   * @throws {@link UnsupportedError} if the client uses the native driver.
   * @throws The reason for which the lock was lost while the work ran, such as a
   * {@link SessionLostError} or a {@link LeaseLapsedError}.
   * @throws The errors of any write: see {@link ClusterState}.
   */
  async runOnce(
    name: string,
    key: string,
    work: (hold: Hold) => unknown,
    options: RunOnceOptions = {},
  ): Promise<boolean> {
    return runOnce(this.#layer.state, this.#pathOf('jobs', name), key, work, options);
  }

  /**
   * Runs `job` once at each due time, in one of the processes that start the schedule of this name.
   * On a client that has never connected, it waits for the first connection with no time limit.
   *
   * @param options When the job is due, as `cron` or `everyMs`, and how it is run.
   * @param job The work. What it throws goes to the schedule's `errors$`, and the run is retried as
   * the options say.
   * @returns The started schedule, once this process takes part. Close it to stop taking part.
   * @throws {@link InvalidDataError} if the schedule's stored state cannot be decoded.
   * @throws {@link UnsupportedError} if the client uses the native driver.
   * @throws Any other error of {@link Schedule.start}.
   * @throws The errors of any write: see {@link ClusterState}.
   *
   * @example
   * ```ts
   * await using nightly = await storm.schedule('report', { cron: '0 3 * * *' }, sendReport);
   * ```
   */
  schedule(
    name: string,
    options: ScheduleOptions & WaitOptions,
    job: (run: ScheduledRun) => unknown,
    ...extra: []
  ): Promise<Schedule> {
    return this.#starting((layer) => {
      refuseOptions('schedule', extra);
      const { signal, ...settings } = checkOptions(options, [...SCHEDULE_OPTIONS, 'signal']);
      const path = this.#pathOf('schedules', name);
      return started(new Schedule(layer.state, path, settings, job), signal);
    });
  }

  /**
   * Claims a machine id that no other live instance of the namespace has, and keeps renewing its
   * reservation. Pass the result to a {@link Snowflake} to generate unique ids. On a client that
   * has never connected, it waits for the first connection with no time limit.
   *
   * @param namespace The name of the set of machine ids. Snowflake ids are unique within it. It
   * must not be empty.
   * @returns The machine id. Close it to give the id back.
   * @throws {@link MachineIdOverflowError} if every machine id of the namespace is taken.
   * @throws {@link InstanceInUseError} if another process with the same `instanceId` is still alive
   * after two session timeouts.
   * @throws {@link LayoutMismatchError} if the namespace was created with another layout or another
   * `cosid`.
   * @throws {@link ClockSkewError} if this host's clock is more than a minute from the server's, or
   * the local state has a reservation far in the future.
   * @throws {@link InvalidDataError} if the namespace's node or this instance's record is damaged,
   * or CosId's counter is damaged or has gone back.
   * @throws {@link InvalidOptionError} if `stable` is given without `instanceId`, or the present
   * time does not fit the layout.
   * @throws The errors of any write: see {@link ClusterState}.
   *
   * @example
   * ```ts
   * await using machine = await storm.machineId('orders');
   * const id = new Snowflake(machine).next();
   * ```
   */
  machineId(namespace: string, options: MachineIdOptions = {}): Promise<Machine> {
    return this.#starting((layer) => {
      return takeMachineId(layer, namespace, options);
    });
  }

  /**
   * Lists which instance has which machine id of a namespace. The status `free` is judged by this
   * host's clock.
   *
   * @returns An entry for each id that was ever given out, in ascending order. Ids that CosId has
   * given to JVMs are not included.
   * @throws The errors of any read: see {@link ClusterState}.
   */
  async machineIds(namespace: string, options: WaitOptions = {}): Promise<MachineIdHolder[]> {
    const { signal } = checkOptions(options, ['signal']);
    return listHolders(new Namespace(this.#layer.state, this.root, namespace), signal);
  }

  /**
   * Deletes a topology's record, assignment, credentials, log config and profile requests.
   * Heartbeats and errors stay, as in Storm, and so do worker keys and backpressure timestamps. It
   * is not an error if the topology does not exist.
   *
   * The removal is atomic if the driver has transactions and the deletes fit in one request.
   * Otherwise the topology's own record is deleted last, so that a later call can finish a removal
   * that a crash has interrupted.
   *
   * @param id The topology's id.
   * @returns A promise that resolves once the records are gone.
   * @throws {@link ContentionError} if other clients changed the topology's nodes during each of
   * ten attempts.
   * @throws {@link NotEmptyError} if the node of one of the records has children.
   * @throws The errors of any write: see {@link ClusterState}.
   */
  async removeTopology(id: string, options: FenceOptions = {}): Promise<void> {
    const { assignments, credentials, logConfigs, topologies } = this;
    const records = [assignments, credentials, logConfigs, topologies].map((each) =>
      each.pathOf(id),
    );
    const folder = this.profileRequests.folder(id);
    await removeTopology(quorumOnly(this.#layer.state), { folder, records }, options);
  }

  /**
   * Closes everything that was opened through this object. It starts no new work, waits for running
   * callbacks, and then gives up its latches, locks, partitions, queue items, machine ids and
   * ephemeral records. If this object came from `connect` or `start`, it closes the client too.
   *
   * Inside such a callback, write `void storm.close()`, or the callback would wait for itself.
   *
   * @returns A promise that resolves once everything is released. It does not wait out an outage.
   * @throws {@link InvalidOptionError} if an option is wrong.
   * @throws On an object from `open`, the error of a release that has failed.
   */
  close(options?: CloseOptions): Promise<void> {
    return (this.#ownsState ? this.state : this.#layer).close(options);
  }

  /**
   * Calls `close`, at the end of an `await using` block.
   *
   * @returns A promise that resolves once everything is released.
   * @throws On an object from `open`, the error of a release that has failed.
   */
  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** Runs a call that may wait for the first connection. It turns a throw into a rejection. */
  #starting<T>(start: (layer: Layer) => Promise<T>): Promise<T> {
    return quietOnClose(new Promise((resolve) => resolve(start(this.#layer))));
  }

  #latchPath(name: string): string {
    return this.#pathOf('latches', name);
  }

  #pathOf(kind: string, name: string): string {
    return childPath(this.#layer.builtInPath(kind), encodeName(name));
  }
}

/** Starts a recipe and returns it. If the start fails, the recipe is closed. */
async function started<T extends LeaderLatch | Partitioner | Schedule>(
  recipe: T,
  signal: AbortSignal | undefined,
): Promise<T> {
  await recipe.start({ signal }).catch(async (error: unknown) => {
    await recipe.close();
    throw error;
  });
  return recipe;
}
