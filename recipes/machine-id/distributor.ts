import { randomUUID } from 'node:crypto';
import { checkFunction, checkOptions } from '../../lib/checks.js';
import { clientOf, type ClusterState } from '../../lib/cluster-state.js';
import { shield, warn } from '../../lib/diagnostics.js';
import { ignoring, InvalidDataError } from '../../lib/errors.js';
import { normalizePath } from '../../lib/paths.js';
import { abortable, onAbort, type WaitOptions } from '../../lib/waiting.js';
import { Claim } from './claim.js';
import { MachineStateNotFoundError } from './errors.js';
import { checkInstance, checkSafeGuard, type Instance, keyOf } from './instance.js';
import { asOnlyInstance } from './instance-ticket.js';
import { type LayoutOption, SnowflakeLayout } from './layout.js';
import { type LocalStateStorage, MemoryLocalState } from './local-state.js';
import { Machine } from './machine.js';
import { Namespace } from './namespace.js';
import { ServerClock } from './server-clock.js';
import { belongsTo, evicted, isAvailable } from './slot.js';
import { Watermark } from './watermark.js';

export const DEFAULT_ROOT = '/cluster-state';

export interface DistributorOptions {
  /** Default `/cluster-state`, as for `StormClusterState`. */
  root?: string;
  /** By default, in memory. */
  localState?: LocalStateStorage;
  /** Told of what stops nothing, such as a damaged state file. Default `process.emitWarning`. */
  onError?: (error: Error) => void;
}

export interface GuardOptions {
  /** How long the id stays reserved without a guard. Default five minutes; `Infinity` for ever. */
  safeGuardMs?: number;
}

export interface DistributeOptions extends GuardOptions, WaitOptions {
  layout?: LayoutOption;
}

export interface MachineIdHolder {
  readonly machineId: number;
  /** Who holds it, or held it last. Absent after an eviction. */
  readonly instanceId: string | undefined;
  readonly stable: boolean;
  /** `released` is a stable instance that has shut down. Only `free` can go to another instance. */
  readonly status: 'held' | 'released' | 'free' | 'damaged';
  readonly reservedUntil: number | undefined;
}

/** Hands out machine ids. Renewing them on time is the guarder's job. */
export class MachineIdDistributor {
  readonly #state: ClusterState;
  readonly #root: string;
  readonly #localState: LocalStateStorage;
  readonly #report: (error: Error) => void;
  readonly #machines = new Map<string, Machine>();
  readonly #claims = new Map<string, Promise<Machine>>();

  constructor(state: ClusterState, options: DistributorOptions = {}) {
    checkOptions(options, ['root', 'localState', 'onError']);
    const { root = DEFAULT_ROOT, localState = new MemoryLocalState(), onError = warn } = options;
    clientOf(state);
    checkFunction('onError', onError);
    this.#state = state;
    this.#root = normalizePath(root);
    this.#localState = localState;
    this.#report = (error) => shield(() => onError(error));
  }

  /**
   * Gives the instance its own id if it has one, or else any that is free. Asked again for an id
   * that it holds, it renews and returns the same one.
   *
   * @param machineBits 1 to 31, or `undefined` for the layout's.
   */
  async distribute(
    namespace: string,
    machineBits: number | undefined,
    instance: Instance,
    options: DistributeOptions = {},
  ): Promise<Machine> {
    const { signal } = checkOptions(options, ['safeGuardMs', 'layout', 'signal']);
    const safeGuardMs = checkSafeGuard(options.safeGuardMs);
    const layout = new SnowflakeLayout(options.layout, machineBits);
    const key = keyOf(namespace, instance);
    const nodes = this.#namespace(namespace);
    await nodes.agreeOn(layout, signal);
    while (this.#claims.has(key))
      await abortable(Promise.allSettled([this.#claims.get(key)]), signal);
    if (this.#machines.get(key)?.signal.aborted === false) {
      return this.guard(namespace, instance, { safeGuardMs });
    }
    const claim = this.#claim(nodes, checkInstance(instance), layout, safeGuardMs, signal);
    this.#claims.set(key, claim);
    const machine = await claim.finally(() => this.#claims.delete(key));
    this.#machines.set(key, machine);
    // A lost one stays known, so that `guard` can say that it is lost.
    onAbort([machine.signal], () => machine.isClosed && this.#machines.delete(key));
    return machine;
  }

  /** Extends the reservation. Throws `MachineIdLostError` if the id is no longer the instance's. */
  async guard(namespace: string, instance: Instance, options: GuardOptions = {}): Promise<Machine> {
    const safeGuardMs = checkSafeGuard(checkOptions(options, ['safeGuardMs']).safeGuardMs);
    const machine = this.#require(namespace, instance);
    await machine.renew(safeGuardMs);
    return machine;
  }

  /** Gives the id back. An unstable instance's is free at once; a stable one's stays its own. */
  async revert(namespace: string, instance: Instance): Promise<void> {
    const machine = this.#require(namespace, instance);
    this.#machines.delete(keyOf(namespace, instance));
    await machine.close();
  }

  /** What this distributor has given the instance, unless it was reverted. */
  find(namespace: string, instance: Instance): Machine | undefined {
    return this.#machines.get(keyOf(namespace, instance));
  }

  /**
   * Takes the id from an instance, wherever that runs, and tells whether it had one. Others can
   * have the id once its reservation has ended. A bare name means the stable instance first.
   */
  async evict(
    namespace: string,
    target: Instance | string,
    options: WaitOptions = {},
  ): Promise<boolean> {
    if (typeof target === 'string') {
      const evictAs = (stable: boolean): Promise<boolean> =>
        this.evict(namespace, { instanceId: target, stable }, options);
      return (await evictAs(true)) || evictAs(false);
    }
    const { signal } = checkOptions(options, ['signal']);
    const instance = checkInstance(target);
    const nodes = this.#namespace(namespace);
    const id = await nodes.readOwner(instance, signal);
    if (id === undefined) return false;
    const incarnation = randomUUID();
    let node = await nodes.read(id, signal);
    if (!node.slot || !belongsTo(node.slot, instance)) return false;
    while (node.slot && belongsTo(node.slot, instance)) {
      node = await nodes.replace(node, evicted(node.slot, incarnation), signal);
    }
    if (node.slot?.released) await nodes.markFree(id, true);
    await nodes.clearOwner(instance, id);
    return true;
  }

  /** Every id that was ever given out, in order. `free` is judged by this host's clock. */
  async list(namespace: string, options: WaitOptions = {}): Promise<MachineIdHolder[]> {
    const { signal } = checkOptions(options, ['signal']);
    const nodes = this.#namespace(namespace);
    const describe = async (machineId: number): Promise<MachineIdHolder> => {
      const node = await nodes.read(machineId, signal).catch(ignoring(InvalidDataError));
      const slot = node?.slot;
      const isFree = !slot || isAvailable(slot, Date.now());
      return {
        machineId,
        instanceId: slot?.instanceId ?? undefined,
        stable: slot?.stable ?? false,
        status: !node ? 'damaged' : isFree ? 'free' : slot.released ? 'released' : 'held',
        reservedUntil: slot?.reservedUntil,
      };
    };
    return Promise.all((await nodes.ids('slots', signal)).sort((a, b) => a - b).map(describe));
  }

  async #claim(
    namespace: Namespace,
    instance: Required<Instance>,
    layout: SnowflakeLayout,
    safeGuardMs: number,
    signal: AbortSignal | undefined,
  ): Promise<Machine> {
    const report = this.#report;
    const clock = new ServerClock(this.#state, namespace.clockPath);
    const context = { namespace, instance, layout, clock, report };
    const watermark = new Watermark(this.#localState, namespace.name, instance, report);
    await clock.check('both', signal);
    let claim: Claim | undefined;
    try {
      return await asOnlyInstance(namespace, instance, signal, async (ticket, either) => {
        claim ??= new Claim(context, safeGuardMs, await watermark.load());
        const won = await claim.run(either);
        await watermark.save(won.node.id, won.node.slot.reservedUntil);
        return new Machine(context, won, ticket, watermark);
      });
    } catch (error) {
      // If this fails too, the reservation ends by itself.
      if (claim) await clientOf(this.#state).link.linger(claim.undo().catch(() => {}));
      throw error;
    }
  }

  #require(namespace: string, instance: Instance): Machine {
    const machine = this.find(namespace, instance);
    if (machine) return machine;
    throw new MachineStateNotFoundError(
      `No machine id of ${namespace} has been distributed to ${instance.instanceId} here`,
    );
  }

  #namespace(name: string): Namespace {
    return new Namespace(this.#state, this.#root, name);
  }
}
