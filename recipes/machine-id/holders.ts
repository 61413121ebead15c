import { randomUUID } from 'node:crypto';
import { InvalidDataError } from '../../lib/index.js';
import { ignoring, mapInBulk, wallTime } from '../../lib/support/index.js';
import type { Instance } from './instance.js';
import type { Namespace } from './namespace.js';
import { belongsTo, evicted, isAvailable, type Slot } from './slot.js';

/**
 * One machine id and its holder, as {@link StormClusterState.machineIds} and
 * {@link MachineIdDistributor.list} return it.
 *
 * @category Machine ids
 */
export interface MachineIdHolder {
  /** The machine id. */
  readonly machineId: number;
  /**
   * The instance that holds the id, or held it last. It is `undefined` after an eviction, and if
   * the id's record is damaged or was never claimed.
   */
  readonly instanceId: string | undefined;
  /** Whether that instance is stable, and so keeps the id until it is evicted. */
  readonly stable: boolean;
  /**
   * The state of the id. Only a `free` id can go to another instance.
   *
   * - `held`: the id is reserved. Its holder may have crashed, or have been evicted.
   * - `released`: a stable instance has shut down, and still owns the id.
   * - `free`: the id was given back, or its reservation has ended.
   * - `damaged`: the id's record cannot be decoded, so nobody can claim it.
   */
  readonly status: 'held' | 'released' | 'free' | 'damaged';
  /**
   * The end of the id's reservation, in milliseconds since 1970. No Snowflake id with this machine
   * id has a later timestamp. It is `undefined` if the id's record is damaged or was never claimed.
   */
  readonly reservedUntil: number | undefined;
}

/**
 * Reads the slot (the stored record) of every machine id of the namespace, and describes who holds it.
 */
export async function listHolders(
  namespace: Namespace,
  signal?: AbortSignal,
): Promise<MachineIdHolder[]> {
  return mapInBulk(await namespace.ids('slots', signal), async (machineId) => {
    const node = await namespace
      .read(machineId, signal)
      .then((slot) => ({ slot }), ignoring(InvalidDataError));
    const slot = node?.slot;
    const isFree = !slot || isAvailable(slot, wallTime());
    return {
      machineId,
      instanceId: slot?.instanceId ?? undefined,
      stable: slot?.stable ?? false,
      status: !node ? 'damaged' : isFree ? 'free' : slot.released ? 'released' : 'held',
      reservedUntil: slot?.reservedUntil,
    };
  });
}

/** Takes an instance's slot away from it. Resolves false if the instance has no slot. */
export async function evictHolder(
  namespace: Namespace,
  instance: Required<Instance>,
  signal?: AbortSignal,
): Promise<boolean> {
  const id = await namespace.findSlotOf(instance, signal);
  if (id === undefined) return false;
  const evict = (old?: Slot): Slot | undefined =>
    old && belongsTo(old, instance) ? evicted(old, randomUUID()) : undefined;
  await namespace.updateHintsAfterLeaving(instance, id, await namespace.change(id, evict, signal));
  return true;
}
