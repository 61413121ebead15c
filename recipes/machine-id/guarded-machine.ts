import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import { distinctUntilChanged, filter, map, skip } from 'rxjs';
import { checkOptions } from '../../lib/checks.js';
import { clientOf, type ClusterState } from '../../lib/cluster-state.js';
import { shield, warn } from '../../lib/diagnostics.js';
import { ConnectionError, InvalidOptionError } from '../../lib/errors.js';
import { onAbort, type WaitOptions } from '../../lib/waiting.js';
import { MachineIdDistributor } from './distributor.js';
import { DefaultMachineIdGuarder } from './guarder.js';
import { checkSafeGuard, DEFAULT_SAFE_GUARD_MS } from './instance.js';
import type { LayoutOption } from './layout.js';
import { FileLocalState } from './local-state.js';
import type { Machine } from './machine.js';

export interface MachineIdOptions extends WaitOptions {
  /** Without it, each call is an instance of its own. No two live processes may share one. */
  instanceId?: string;
  /** Keeps the id for `instanceId` across shutdowns and crashes, until evicted. */
  stable?: boolean;
  /** 1 to 31. By default the layout's. */
  machineBits?: number;
  /** Default `'milliseconds'`. All users of a namespace must give the same. */
  layout?: LayoutOption;
  /** The longest reservation, and so the longest outage that ids flow through. Default 5 minutes. */
  safeGuardMs?: number;
  /** Where a named instance keeps its local state. By default nothing is written to disk. */
  stateDir?: string;
  /** Told of what stops nothing yet, such as a failed renewal. Default `process.emitWarning`. */
  onError?: (error: Error) => void;
}

export function checkMachineIdOptions(options: MachineIdOptions): MachineIdOptions {
  return checkOptions(options, [
    'instanceId',
    'stable',
    'machineBits',
    'layout',
    'safeGuardMs',
    'stateDir',
    'onError',
    'signal',
  ]);
}

/** The reservation grows with the time for which the id is held, so a crash loop uses few up. */
function windowMs(state: ClusterState, safeGuardMs: number, heldMs: number): number {
  if (safeGuardMs === Infinity) return Infinity;
  const { timeoutMs } = clientOf(state).link.session;
  return Math.floor(Math.min(safeGuardMs, Math.max(3 * timeoutMs, heldMs)));
}

function quarterOf(window: number): number {
  return Math.floor((window === Infinity ? DEFAULT_SAFE_GUARD_MS : window) / 4);
}

class GrowingGuarder extends DefaultMachineIdGuarder {
  readonly #window: () => number;

  constructor(distributor: MachineIdDistributor, window: () => number, hasFile: boolean) {
    const delayMs = quarterOf(window());
    const localStateIntervalMs = hasFile ? undefined : 0;
    super(distributor, {
      safeGuardMs: window(),
      initialDelayMs: delayMs,
      delayMs,
      localStateIntervalMs,
    });
    this.#window = window;
  }

  protected override get safeGuardMs(): number {
    return this.#window();
  }

  protected override get delayMs(): number {
    return quarterOf(this.#window());
  }
}

/** A distributor, a guarder and local state, put together for one machine id. */
export async function guardedMachine(
  state: ClusterState,
  root: string,
  namespace: string,
  options: MachineIdOptions,
): Promise<Machine> {
  const { instanceId, stable, machineBits, layout, stateDir, signal, onError = warn } = options;
  if (stable && instanceId === undefined) {
    throw new InvalidOptionError('A stable instance needs an instanceId that survives restarts');
  }
  const safeGuardMs = checkSafeGuard(options.safeGuardMs);
  const instance = {
    instanceId: instanceId ?? `${hostname()}:${process.pid}:${randomUUID()}`,
    stable,
  };
  // No later run could find the file of an instance without a name.
  const hasFile = stateDir !== undefined && instanceId !== undefined;
  const localState = hasFile ? new FileLocalState(stateDir) : undefined;
  const distributor = new MachineIdDistributor(state, { root, localState, onError });
  const first = { layout, signal, safeGuardMs: windowMs(state, safeGuardMs, 0) };
  const machine = await distributor.distribute(namespace, machineBits, instance, first);

  const claimedAt = performance.now();
  const window = (): number => windowMs(state, safeGuardMs, performance.now() - claimedAt);
  const guarder = new GrowingGuarder(distributor, window, hasFile);
  guarder.register(namespace, instance);
  guarder.start();
  // While renewals fail, the schedule is enough: every failed id would otherwise send another.
  machine.stamper.onLowRoom = () => void (guarder.hasFailure || guarder.guardNow());
  const subscription = state.connection$
    .pipe(
      skip(1),
      filter((connection) => connection === 'reconnected'),
    )
    .subscribe(() => guarder.guardNow());
  subscription.add(
    guarder.guardianStates$
      .pipe(
        map(([only]) => only?.error),
        distinctUntilChanged((a, b) => a?.name === b?.name),
        filter((error) => error !== undefined),
        // An outage shows on `connection$`.
        filter((error) => !(error instanceof ConnectionError)),
      )
      .subscribe((error) => shield(() => onError(error))),
  );
  onAbort([machine.signal], () => {
    subscription.unsubscribe();
    guarder.stop();
  });
  return machine;
}
