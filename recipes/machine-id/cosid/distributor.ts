import type { ClusterState } from '../../../lib/index.js';
import {
  abortable,
  checkOptions,
  normalizePath,
  quietOnClose,
  refuseOptions,
  Resource,
  type WaitOptions,
} from '../../../lib/support/index.js';
import { checkPlainState, quorumOnly } from '../../support/client.js';
import { afterFirstSession } from '../../support/outages.js';
import { MachineStateNotFoundError } from '../errors.js';
import { evictHolder, listHolders, type MachineIdHolder } from '../holders.js';
import { checkInstance, checkSafeGuard, type Instance, instanceKey } from '../instance.js';
import { type LayoutOption, SnowflakeLayout } from '../layout.js';
import { type LocalStateStorage, MemoryLocalState } from '../local-state.js';
import { Machine } from '../machine.js';
import { Namespace } from '../namespace.js';
import { reportingTo } from '../reporting.js';
import { SlotSearch } from '../slot-search.js';
import type { CosIdOption } from './options.js';

export const DEFAULT_ROOT = '/cluster-state';

/**
 * The options of a {@link MachineIdDistributor}.
 *
 * @category CosId
 */
export interface DistributorOptions {
  /**
   * The path under which the namespaces are stored. Namespaces under different roots know nothing
   * of each other. Default `/cluster-state`, as for {@link StormClusterState}.
   */
  root?: string;
  /** The storage for each instance's {@link LocalState}. Default a new {@link MemoryLocalState}. */
  localState?: LocalStateStorage;
  /**
   * Receives background errors, such as that of a damaged state file, while `errors$` has no
   * subscriber. By default they go to the client's `errors$`, as does whatever this callback
   * throws.
   */
  onError?: (error: Error) => void;
}

/**
 * The options of {@link MachineIdDistributor.guard}.
 *
 * @category CosId
 */
export interface GuardOptions {
  /**
   * How long the id stays reserved unless `guard` renews it, in milliseconds. The minimum is 100.
   * Default 5 minutes.
   *
   * With `Infinity`, the id is never recycled after a crash. A {@link Snowflake} on it still needs
   * a renewal every 5 minutes.
   */
  safeGuardMs?: number;
}

/**
 * The options of {@link MachineIdDistributor.distribute}.
 *
 * @category CosId
 */
export interface DistributeOptions extends GuardOptions, WaitOptions {
  /**
   * The layout of the Snowflake ids. All users of a namespace must give the same layout. Default
   * `'milliseconds'`.
   */
  layout?: LayoutOption;
  /**
   * Shares the namespace with JVM services that use CosId. All users of a namespace must give the
   * same value. Default false.
   */
  cosid?: CosIdOption;
}

/**
 * Hands out machine ids, in the style of CosId's API. It does not renew them by itself: call
 * `guard`, or use a {@link DefaultMachineIdGuarder}. Closing the distributor gives all its ids
 * back.
 *
 * {@link StormClusterState.machineId} is simpler. It uses the same nodes, and its ids renew
 * themselves.
 *
 * @example
 * ```ts
 * await using distributor = new MachineIdDistributor(state);
 * const instance = { instanceId: 'orders-0', stable: true };
 * const { id } = await distributor.distribute('orders', 10, instance);
 * await distributor.guard('orders', instance); // Repeat this before five minutes have passed.
 * ```
 *
 * @category CosId
 */
export class MachineIdDistributor extends Resource {
  readonly #namespace: (name: string, cosid?: CosIdOption) => Namespace;
  readonly #localState: LocalStateStorage;
  readonly #machines = new Map<string, Machine>();
  readonly #claims = new Map<string, Promise<Machine>>();

  /**
   * Creates a distributor. This sends no request.
   *
   * @throws {@link InvalidOptionError} if `state` is not a `ClusterState` or has a default signal
   * or fence, or if an option is wrong.
   * @throws {@link InvalidPathError} if `root` is malformed.
   */
  constructor(state: ClusterState, options: DistributorOptions = {}) {
    checkOptions(options, ['root', 'localState', 'onError']);
    super(reportingTo(options.onError, checkPlainState(state)), 'The MachineIdDistributor');
    const root = normalizePath(options.root ?? DEFAULT_ROOT);
    this.#namespace = (name, cosid) => new Namespace(quorumOnly(state), root, name, cosid);
    this.#localState = options.localState ?? new MemoryLocalState();
  }

  /**
   * Gives an instance the machine id that it already has, or else any free id. If this distributor
   * already holds an id for the instance, it renews that id as `guard` does. On a client that has
   * never connected, it waits for the first connection with no time limit.
   *
   * @param namespace The name of the set of machine ids. It must not be empty.
   * @param machineBits The number of bits in a machine id, from 1 to 31, or `undefined` for the
   * layout's.
   * @returns The machine id, reserved for `safeGuardMs`. While it is held, further calls for the
   * instance return the same object.
   * @throws {@link MachineIdOverflowError} if every machine id of the namespace is taken.
   * @throws {@link InstanceInUseError} if another process with the same instance id is still alive
   * after two session timeouts.
   * @throws {@link LayoutMismatchError} if the namespace was created with another layout or another
   * `cosid`.
   * @throws {@link ClockSkewError} if this host's clock is more than a minute from the server's, or
   * the local state has a reservation far in the future.
   * @throws {@link InvalidDataError} if the namespace's node or this instance's record is damaged,
   * or CosId's counter is damaged or has gone back.
   * @throws {@link InvalidOptionError} if the present time does not fit the layout.
   * @throws {@link MachineIdLostError} if the renewal of an id that was already held finds it lost.
   * @throws The errors of any write: see {@link ClusterState}.
   */
  distribute(
    namespace: string,
    machineBits: number | undefined,
    instance: Instance,
    options: DistributeOptions = {},
  ): Promise<Machine> {
    return quietOnClose(this.#distribute(namespace, machineBits, instance, options));
  }

  async #distribute(
    namespace: string,
    machineBits: number | undefined,
    instance: Instance,
    options: DistributeOptions,
  ): Promise<Machine> {
    const { signal } = checkOptions(options, ['safeGuardMs', 'layout', 'cosid', 'signal']);
    const who = checkInstance(instance);
    const key = instanceKey(namespace, who);
    const safeGuardMs = checkSafeGuard(options.safeGuardMs);
    const nodes = this.#namespace(namespace, options.cosid);
    const layout = new SnowflakeLayout(options.layout, machineBits);
    while (this.#claims.has(key))
      await abortable(Promise.allSettled([this.#claims.get(key)]), signal);
    if (this.#machines.get(key)?.lifetime.isOver === false) {
      await nodes.agreeOn(layout, signal);
      return abortable(this.guard(namespace, who, { safeGuardMs }), signal);
    }
    const search = new SlotSearch(nodes, who, layout, safeGuardMs, this.#localState, this.report);
    const taking = afterFirstSession(nodes.state, [signal, this.lifetime], () =>
      Machine.take(this, search, signal),
    );
    this.#claims.set(key, taking);
    const machine = await taking.finally(() => this.#claims.delete(key));
    this.#machines.set(key, machine);
    // A lost machine id stays in the map, so that `guard` can say that it is lost.
    const isGivenBack = (): boolean => machine.isClosed || this.lifetime.isOver;
    machine.lifetime.onEnd(() => isGivenBack() && this.#machines.delete(key));
    return machine;
  }

  /**
   * Renews the reservation of an instance's machine id, so that it lasts for at least `safeGuardMs`
   * from now. It never shortens a reservation.
   *
   * @returns The machine id, once the renewal is stored.
   * @throws {@link MachineStateNotFoundError} if this distributor has given the instance no id, or
   * the id was given back.
   * @throws {@link MachineIdLostError} if the id was evicted, taken by another claim, or deleted.
   * @throws {@link ClockSkewError} if this host's clock is more than a minute ahead of the
   * server's.
   * @throws {@link InvalidDataError} if the id's record is damaged.
   * @throws The errors of any write: see {@link ClusterState}.
   */
  async guard(namespace: string, instance: Instance, options: GuardOptions = {}): Promise<Machine> {
    const safeGuardMs = checkSafeGuard(checkOptions(options, ['safeGuardMs']).safeGuardMs);
    const machine = this.#require(namespace, instance);
    await machine.renew(safeGuardMs);
    return machine;
  }

  /**
   * Gives an instance's machine id back. An unstable instance's id is free at once, while a stable
   * instance's id stays reserved for that instance.
   *
   * @returns A promise that resolves once the id is released. It does not wait out an outage: the
   * id is then released after reconnecting, or its reservation runs out.
   * @throws {@link MachineStateNotFoundError} if this distributor has given the instance no id, or
   * the id was already given back.
   * @throws {@link InvalidOptionError} if `namespace` is empty, or `instance` is invalid.
   * @throws {@link InvalidDataError} if the id's record is damaged.
   * @throws {@link NoAuthError} if an ACL forbids the release.
   */
  async revert(namespace: string, instance: Instance, ...extra: []): Promise<void> {
    refuseOptions('revert', extra);
    const machine = this.#require(namespace, instance);
    this.#machines.delete(instanceKey(namespace, instance));
    await machine.close();
  }

  /**
   * Looks up the machine id that this distributor has given an instance. This sends no request.
   *
   * @returns The machine id, or `undefined` if there is none or it was given back. An id that was
   * lost is still returned, with its `signal` aborted.
   * @throws {@link InvalidOptionError} if `namespace` is empty, or `instance` is invalid.
   */
  find(namespace: string, instance: Instance, ...extra: []): Machine | undefined {
    refuseOptions('find', extra);
    return this.#machines.get(instanceKey(namespace, instance));
  }

  /**
   * Takes the machine id away from an instance, wherever that instance runs. This is how a stable
   * instance's id is freed. Others can claim the id once its reservation has ended, or at once if
   * it was released.
   *
   * @param target The instance. If this is only a name, the stable instance of that name is
   * evicted, or else the unstable one.
   * @returns Whether the instance had an id.
   * @throws {@link InvalidDataError} if the instance's record is damaged.
   * @throws The errors of any write: see {@link ClusterState}.
   */
  async evict(
    namespace: string,
    target: Instance | string,
    options: WaitOptions = {},
  ): Promise<boolean> {
    const { signal } = checkOptions(options, ['signal']);
    const evict = (instance: Instance): Promise<boolean> =>
      evictHolder(this.#namespace(namespace), checkInstance(instance), signal);
    if (typeof target !== 'string') return evict(target);
    return (await evict({ instanceId: target, stable: true })) || evict({ instanceId: target });
  }

  /**
   * Lists which instance has which machine id of a namespace. The status `free` is judged by this
   * host's clock.
   *
   * @returns An entry for each id that was ever given out, in ascending order. Ids that CosId has
   * given to JVMs are not included.
   * @throws The errors of any read: see {@link ClusterState}.
   */
  async list(namespace: string, options: WaitOptions = {}): Promise<MachineIdHolder[]> {
    return listHolders(this.#namespace(namespace), checkOptions(options, ['signal']).signal);
  }

  #require(namespace: string, instance: Instance): Machine {
    const machine = this.find(namespace, instance);
    if (machine) return machine;
    throw new MachineStateNotFoundError(
      `No machine id of ${namespace} has been distributed to ${instance.instanceId} here`,
    );
  }
}
