import { type ClusterState, InvalidOptionError } from '../../lib/index.js';
import { checkOptions, type Owner, type WaitOptions } from '../../lib/support/index.js';
import { quorumOnly } from '../support/client.js';
import { afterFirstSession } from '../support/outages.js';
import type { CosIdOption } from './cosid/options.js';
import { anonymousId, checkInstance, checkSafeGuard } from './instance.js';
import { type LayoutOption, SnowflakeLayout } from './layout.js';
import { FileLocalState } from './local-state.js';
import { Machine } from './machine.js';
import { Namespace } from './namespace.js';
import { reportingTo } from './reporting.js';
import { SlotSearch } from './slot-search.js';

/**
 * The options of {@link StormClusterState.machineId}.
 *
 * @category Machine ids
 */
export interface MachineIdOptions extends WaitOptions {
  /**
   * The name of this instance, which no two live processes may share. A restart under the same name
   * gets its id back, if that was not released or taken by another. By default each call counts as
   * a new instance.
   */
  instanceId?: string;
  /**
   * Keeps the machine id for `instanceId` across shutdowns and crashes, until the instance is
   * evicted. It needs an `instanceId`. Default false.
   */
  stable?: boolean;
  /**
   * The number of bits in a machine id, from 1 to 31. Bits beyond the layout's are taken from the
   * sequence. By default, the layout's.
   */
  machineBits?: number;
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
  /**
   * The longest time for which the id is reserved ahead, in milliseconds, and so the longest outage
   * during which ids can still be generated. A reservation starts at three session timeouts, and
   * grows up to this limit as the id is held. The minimum is 100. Default 5 minutes.
   *
   * With `Infinity`, a crashed holder's id is never recycled. Timestamps are then reserved 5
   * minutes ahead.
   */
  safeGuardMs?: number;
  /**
   * The directory in which the instance keeps its {@link LocalState}. It is ignored without an
   * `instanceId`. By default nothing is written to disk.
   */
  stateDir?: string;
  /**
   * Receives the background errors that arise during the claim, and later ones while the machine's
   * `errors$` has no subscriber. By default they go to the `errors$` of the `StormClusterState`, as
   * does whatever this callback throws.
   */
  onError?: (error: Error) => void;
}

const OPTIONS = [
  'instanceId',
  'stable',
  'machineBits',
  'layout',
  'cosid',
  'safeGuardMs',
  'stateDir',
  'onError',
  'signal',
] as const;

/** @internal Claims a machine id that renews itself. */
export async function takeMachineId(
  owner: Owner & { readonly state: ClusterState; readonly root: string },
  name: string,
  options: MachineIdOptions,
): Promise<Machine> {
  const { instanceId, stable, stateDir, onError, signal } = checkOptions(options, OPTIONS);
  if (stable && instanceId === undefined) {
    throw new InvalidOptionError('A stable instance needs an instanceId that survives restarts');
  }
  const { state, root } = owner;
  const longestMs = checkSafeGuard(options.safeGuardMs);
  // A reservation starts short and grows the longer the id is held, so that a crash loop ties up few
  // ids.
  const reservationMs = (heldMs: number): number => {
    const grownMs = Math.max(3 * state.session.timeoutMs, Math.floor(heldMs));
    return longestMs === Infinity ? Infinity : Math.min(longestMs, grownMs);
  };
  // An instance without a name gets no state file, because no later run could find it.
  const hasFile = stateDir !== undefined && instanceId !== undefined;
  const parent = reportingTo(onError, owner);
  const namespace = new Namespace(quorumOnly(state), root, name, options.cosid);
  const instance = checkInstance({ instanceId: instanceId ?? anonymousId(), stable });
  const layout = new SnowflakeLayout(options.layout, options.machineBits);
  const localState = hasFile ? new FileLocalState(stateDir) : undefined;
  const machine = await afterFirstSession(state, [signal, owner.lifetime], () => {
    const firstMs = reservationMs(0);
    const search = new SlotSearch(namespace, instance, layout, firstMs, localState, parent.report);
    return Machine.take(parent, search, signal);
  });
  machine.keepRenewing(reservationMs);
  return machine;
}
