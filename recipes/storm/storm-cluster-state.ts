import type { StandardSchemaV1 } from '@standard-schema/spec';
import { lastValueFrom, noop, type Observable } from 'rxjs';
import { checkFlag, checkOptions, refuse } from '../../lib/checks.js';
import { Closeable } from '../../lib/closeable.js';
import { ClusterState } from '../../lib/cluster-state.js';
import { childPath, normalizePath } from '../../lib/paths.js';
import { CONNECT_OPTIONS, type ConnectOptions } from '../../lib/settings.js';
import { type WaitOptions, whenAborted, withScope } from '../../lib/waiting.js';
import { type LatchOptions, LeaderLatch } from '../leader/leader-latch.js';
import { readParticipants, watchLeader } from '../leader/participants.js';
import { DEFAULT_ROOT } from '../machine-id/distributor.js';
import {
  checkMachineIdOptions,
  guardedMachine,
  type MachineIdOptions,
} from '../machine-id/guarded-machine.js';
import type { Machine } from '../machine-id/machine.js';
import { encodeName } from '../support/names.js';
import { Backpressure } from './backpressure.js';
import { Blobs } from './blobs.js';
import { Collection, type CollectionOptions } from './collection.js';
import { ComponentErrors } from './component-errors.js';
import { checkFormat } from './format-marker.js';
import { Layer } from './layer.js';
import { ProfileRequests } from './profile-requests.js';
import { ownParser, type Parser, parserFor } from './record-codec.js';
import type { Assignment, Credentials, LogConfig, Nimbus, Supervisor } from './records.js';
import { schemas } from './records.js';
import { Topologies } from './topologies.js';
import { WorkerHeartbeats } from './worker-heartbeats.js';
import { WorkerKeys } from './worker-keys.js';

export interface StormOptions extends WaitOptions {
  /** Default `/cluster-state`. Records are JSON, so do not point it at a live Storm's `/storm`. */
  root?: string;
}

/**
 * A cluster's state without znodes: leaders, machine ids, typed records and Storm's subtrees.
 *
 * @example
 * ```ts
 * await using storm = await StormClusterState.connect('zk1:2181,zk2:2181');
 * const latch = await storm.leaderLatch('scheduler');
 * await storm.collection('jobs').set('nightly', { hour: 3 });
 * ```
 */
export class StormClusterState extends Closeable {
  /** The connection underneath, for watches and recipes. */
  readonly state: ClusterState;
  readonly root: string;
  readonly assignments: Collection<Assignment>;
  readonly topologies: Topologies;
  /** Ephemeral. */
  readonly supervisors: Collection<Supervisor>;
  readonly workerHeartbeats: WorkerHeartbeats;
  readonly errors: ComponentErrors;
  /** Secret: see `CollectionOptions.secret`. */
  readonly credentials: Collection<Credentials>;
  /** Ephemeral. */
  readonly nimbuses: Collection<Nimbus>;
  readonly logConfigs: Collection<LogConfig>;
  readonly profileRequests: ProfileRequests;
  readonly blobs: Blobs;
  readonly backpressure: Backpressure;
  readonly workerKeys: WorkerKeys;
  readonly #layer: Layer;
  #ownsState = false;

  private constructor(state: ClusterState, root: string) {
    super();
    const layer = (this.#layer = new Layer(state, root));
    const own = <T>(name: string, parse: Parser<T>, options?: CollectionOptions): Collection<T> =>
      new Collection(layer, layer.ownPath(name), parse, options);
    this.state = state;
    this.root = root;
    this.assignments = own('assignments', ownParser(schemas.assignment));
    this.topologies = new Topologies(
      layer,
      layer.ownPath('topologies'),
      ownParser(schemas.topology),
    );
    this.supervisors = own('supervisors', ownParser(schemas.supervisor), { ephemeral: true });
    this.workerHeartbeats = new WorkerHeartbeats(layer, 'worker-heartbeats');
    this.errors = new ComponentErrors(layer, 'errors');
    this.credentials = own('credentials', ownParser(schemas.credentials), { secret: true });
    this.nimbuses = own('nimbuses', ownParser(schemas.nimbus), { ephemeral: true });
    this.logConfigs = own('log-configs', ownParser(schemas.logConfig));
    this.profileRequests = new ProfileRequests(layer, 'profile-requests');
    this.blobs = new Blobs(layer, 'blobs');
    this.backpressure = new Backpressure(layer, 'backpressure');
    this.workerKeys = new WorkerKeys(layer, 'worker-keys');
  }

  /** Opens a `ClusterState` of its own, which `close` closes. */
  static async connect(
    connectString: string,
    options: ConnectOptions & StormOptions = {},
  ): Promise<StormClusterState> {
    const { root = DEFAULT_ROOT, ...connectOptions } = checkOptions(options, [
      ...CONNECT_OPTIONS,
      'root',
    ]);
    normalizePath(root);
    const state = await ClusterState.connect(connectString, connectOptions);
    try {
      const storm = await StormClusterState.open(state, { root, signal: options.signal });
      storm.#ownsState = true;
      return storm;
    } catch (error) {
      await state.close();
      throw error;
    }
  }

  /** Uses a `ClusterState` that stays the caller's to close. */
  static async open(state: ClusterState, options: StormOptions = {}): Promise<StormClusterState> {
    if (!(state instanceof ClusterState)) refuse('state', 'a connected ClusterState', state);
    const root = normalizePath(checkOptions(options, ['root', 'signal']).root ?? DEFAULT_ROOT);
    await checkFormat(state, root, options.signal);
    return new StormClusterState(state, root);
  }

  /** Invalid records that no collection's `errors$` was there for. Unobserved, they are warnings. */
  get errors$(): Observable<Error> {
    return this.#layer.watch(() => this.#layer.errors.errors$);
  }

  /** Records under `<root>/<name>`, typed and checked by any Standard Schema, such as Zod's. */
  collection<Schema extends StandardSchemaV1>(
    name: string,
    schema: Schema,
    options?: CollectionOptions,
  ): Collection<StandardSchemaV1.InferOutput<Schema>, StandardSchemaV1.InferInput<Schema>>;
  /** Records of any JSON, unchecked. */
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
    const { ephemeral, secret } = checkOptions(options, ['ephemeral', 'secret']);
    return new Collection(this.#layer, childPath(this.root, encodeName(name)), parserFor(schema), {
      ephemeral: checkFlag('ephemeral', ephemeral),
      secret: checkFlag('secret', secret),
    });
  }

  /** Joins the election of this name, and resolves once in line. */
  async leaderLatch(name: string, options: LatchOptions & WaitOptions = {}): Promise<LeaderLatch> {
    const { id, signal } = checkOptions(options, ['id', 'signal']);
    const latch = new LeaderLatch(this.#layer.state, this.#latchPath(name), { id });
    this.#layer.adopt(latch, lastValueFrom(latch.leadership$));
    await latch.start({ signal }).catch(async (error: unknown) => {
      await latch.close();
      throw error;
    });
    return latch;
  }

  /** The id of an election's leader, without joining it. */
  async currentLeader(name: string, options?: WaitOptions): Promise<string | undefined> {
    return (await readParticipants(this.#layer.state, this.#latchPath(name), options))[0];
  }

  watchLeader(name: string): Observable<string | undefined> {
    return this.#layer.watch((state) => watchLeader(state, this.#latchPath(name)));
  }

  /** Takes a machine id that no other live instance of the namespace has, and keeps renewing it. */
  async machineId(namespace: string, options: MachineIdOptions = {}): Promise<Machine> {
    const layer = this.#layer;
    const claim = withScope(
      [checkMachineIdOptions(options).signal, layer.lifetime.signal],
      ({ signal }) => guardedMachine(layer.state, this.root, namespace, { ...options, signal }),
    );
    // Adopted while it is still being claimed, so that `close` misses none.
    const close = (): Promise<void> => claim.then((machine) => machine.close(), noop);
    layer.adopt(
      { close },
      claim.then((machine) => whenAborted(machine.signal)),
    );
    return claim;
  }

  /**
   * Deletes a topology's assignment, credentials, log config and profile requests, and its record
   * last, so that a crash midway can be finished later. Heartbeats and errors stay, as in Storm.
   */
  async removeTopology(id: string, options?: WaitOptions): Promise<void> {
    await this.assignments.delete(id, options);
    await this.credentials.delete(id, options);
    await this.logConfigs.delete(id, options);
    await this.profileRequests.tearDown(id, options);
    await this.topologies.delete(id, options);
  }

  /** Ends its latches, machine ids, ephemeral records and watches. */
  protected async shutDown(): Promise<void> {
    await this.#layer.close().finally(() => (this.#ownsState ? this.state.close() : undefined));
  }

  #latchPath(name: string): string {
    return childPath(this.#layer.ownPath('latches'), encodeName(name));
  }
}
