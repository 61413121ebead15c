import { randomUUID } from 'node:crypto';
import { channel } from 'node:diagnostics_channel';
import { type ClusterState, type FenceOptions, NoNodeError } from '../../../lib/index.js';
import {
  checkOptions,
  childPath,
  normalizePath,
  type WaitOptions,
} from '../../../lib/support/index.js';
import { checkState } from '../../support/client.js';
import { afterLostReplies } from '../../support/outages.js';
import { ServerClock } from '../../support/server-clock.js';
import { triggered, wasSkipped, withoutRun, withPause } from './commands.js';
import { nextDueTime } from './due-times.js';
import { decodeLedger, encodeLedger } from './format.js';
import {
  type CurrentRun,
  describeRun,
  type HistoryEntry,
  type Ledger,
  unfinishedRuns,
} from './records.js';
import { storedTimetable, type Timing } from './timetable.js';

/**
 * What a schedule is doing and has done, as {@link readSchedule} gives it. Times are by the
 * server's clock, in milliseconds since 1970.
 *
 * @category Schedules
 */
export interface ScheduleStatus {
  /** The timing in force, which is that of the process that runs the schedule, or ran it last. */
  readonly timing: Timing;
  /**
   * The first due time that has not been begun. It is in the past if the schedule is behind or
   * paused.
   */
  readonly nextDueAt: number;
  /** Whether `pause` is in force. */
  readonly isPaused: boolean;
  /** The run that is under way or, with `retryAt`, waits for its next attempt. */
  readonly current: CurrentRun | undefined;
  /**
   * Further runs that wait for their next attempt. The list is empty unless a trigger has overtaken
   * a run.
   */
  readonly retrying: CurrentRun[];
  /** How many triggers have not been begun. */
  readonly triggers: number;
  /** When a run was last completed, or `undefined` if none has been. */
  readonly lastSuccessAt: number | undefined;
  /** The last 100 due times and triggers that are over, the newest first. */
  readonly history: HistoryEntry[];
}

/**
 * The message on the diagnostics channel `zk-cluster-state:schedule`. Each process that takes part
 * in a schedule publishes one when it starts, and after each change of the schedule's stored state.
 *
 * @category Monitoring
 */
export interface ScheduleMessage {
  /** The schedule's path. */
  readonly path: string;
  /**
   * When a run was last completed, by the server's clock, in milliseconds since 1970. It is
   * `undefined` if none has been.
   */
  readonly lastSuccessAt: number | undefined;
}

const scheduleChannel = channel('zk-cluster-state:schedule');

/**
 * The node that holds a schedule's ledger (its whole stored state), and the node beside it by which the
 * server's clock is read.
 */
export class LedgerStore {
  readonly path: string;
  readonly clock: ServerClock;

  constructor(
    private readonly state: ClusterState,
    private readonly schedulePath: string,
  ) {
    this.path = childPath(schedulePath, 'schedule-ledger');
    this.clock = new ServerClock(state, childPath(schedulePath, 'clock'));
  }

  async read(options: WaitOptions): Promise<Ledger | undefined> {
    return this.decode(await this.state.getData(this.path, options));
  }

  decode(data: Buffer | undefined): Ledger | undefined {
    return data && decodeLedger(data, this.path);
  }

  /**
   * Tells the subscribers of this process's diagnostics channel about the ledger. It writes nothing to
   * ZooKeeper.
   */
  emitDiagnostics({ lastSuccessAt }: Ledger): void {
    if (scheduleChannel.hasSubscribers)
      scheduleChannel.publish({ path: this.schedulePath, lastSuccessAt });
  }

  /**
   * Reads the server's clock, stores what `change` makes of the ledger, and resolves with that.
   * `change` runs again after a conflict or a lost reply, and may then be given its own result.
   */
  async change(
    change: (ledger: Ledger | undefined, now: number) => Ledger,
    options: FenceOptions,
  ): Promise<Ledger> {
    const now = await this.clock.read(options.signal);
    let result: Ledger | undefined;
    const update = (data: Buffer | undefined): string | undefined => {
      const old = this.decode(data);
      result = change(old, now);
      return result === old ? undefined : encodeLedger(result);
    };
    await afterLostReplies(() => this.state.update(this.path, update, options));
    return result as Ledger;
  }
}

/**
 * Reads what a schedule is doing and has done. Any process may call it.
 *
 * @param path The path that the {@link Schedule} was given.
 * @returns The status, or `undefined` if there is no schedule at the path.
 * @throws {@link InvalidDataError} if the schedule's stored state is damaged, or has a later
 *   format.
 * @throws The errors of any read: see {@link ClusterState}.
 * @category Schedules
 */
export async function readSchedule(
  state: ClusterState,
  path: string,
  options: WaitOptions = {},
): Promise<ScheduleStatus | undefined> {
  checkState(state);
  const ledger = await new LedgerStore(state, normalizePath(path)).read(
    checkOptions(options, ['signal']),
  );
  if (!ledger) return undefined;
  const { timing, triggers, lastSuccessAt, history, isPaused = false } = ledger;
  const [current, ...retrying] = unfinishedRuns(ledger).map((run): CurrentRun => ({
    ...describeRun(run),
    ...(run.retryAt !== undefined && { retryAt: run.retryAt }),
  }));
  return {
    timing,
    nextDueAt: nextDueTime(ledger, storedTimetable(timing)),
    isPaused,
    current,
    retrying,
    triggers: triggers.length,
    lastSuccessAt,
    history: [...history],
  };
}

/**
 * Asks for one extra run of a schedule. Any process may call it. The run waits for one that is
 * under way, but not for a backoff or a pause.
 *
 * @param path The path that the {@link Schedule} was given.
 * @returns Resolves once the request is stored, without waiting for the run.
 * @throws {@link QueueFullError} if 100 triggers are already waiting.
 * @throws {@link NoNodeError} if no schedule has ever been started at the path.
 * @throws {@link InvalidDataError} if the schedule's stored state is damaged, or has a later
 *   format.
 * @throws {@link ContentionError} if other writers kept coming first until the call's time was up.
 * @throws The errors of any write: see {@link ClusterState}.
 * @category Schedules
 */
export async function triggerSchedule(
  state: ClusterState,
  path: string,
  options: WaitOptions = {},
): Promise<void> {
  const id = randomUUID();
  const { change } = await openExisting(state, path, options);
  await change((ledger, now) => triggered(ledger, id, now, normalizePath(path)));
}

/**
 * Records the current run of a schedule as skipped. Any process may call it. If an attempt is under
 * way, its signal aborts with {@link RunSkippedError}, and the schedule goes on without waiting for
 * the job to end.
 *
 * @param path The path that the {@link Schedule} was given.
 * @returns Whether a run was skipped. It is false if none was under way or waiting for a retry.
 * @throws {@link NoNodeError} if no schedule has ever been started at the path.
 * @throws {@link InvalidDataError} if the schedule's stored state is damaged, or has a later
 *   format.
 * @throws {@link ContentionError} if other writers kept coming first until the call's time was up.
 * @throws The errors of any write: see {@link ClusterState}.
 * @category Schedules
 */
export async function skipSchedule(
  state: ClusterState,
  path: string,
  options: WaitOptions = {},
): Promise<boolean> {
  const { found, change } = await openExisting(state, path, options);
  // The run is chosen once, so that a repeat after a lost reply cannot skip the next one too.
  const [run] = unfinishedRuns(found);
  if (!run) return false;
  return wasSkipped(await change((ledger, now) => withoutRun(ledger, run, now)), run);
}

/**
 * Stops a schedule from starting due times and retries, in all processes, until
 * {@link resumeSchedule}. Any process may call it. An attempt that is under way goes on, and a
 * trigger still gets its first attempt.
 *
 * @param path The path that the {@link Schedule} was given.
 * @returns Resolves once the pause is stored. It outlasts restarts.
 * @throws {@link NoNodeError} if no schedule has ever been started at the path.
 * @throws {@link InvalidDataError} if the schedule's stored state is damaged, or has a later
 *   format.
 * @throws {@link ContentionError} if other writers kept coming first until the call's time was up.
 * @throws The errors of any write: see {@link ClusterState}.
 * @category Schedules
 */
export async function pauseSchedule(
  state: ClusterState,
  path: string,
  options: WaitOptions = {},
): Promise<void> {
  const { change } = await openExisting(state, path, options);
  await change((ledger) => withPause(ledger, true));
}

/**
 * Ends the pause of a schedule. Any process may call it. `catchUp` decides about the due times that
 * have passed. It is no error if the schedule is not paused.
 *
 * @param path The path that the {@link Schedule} was given.
 * @returns Resolves once the end of the pause is stored.
 * @throws {@link NoNodeError} if no schedule has ever been started at the path.
 * @throws {@link InvalidDataError} if the schedule's stored state is damaged, or has a later
 *   format.
 * @throws {@link ContentionError} if other writers kept coming first until the call's time was up.
 * @throws The errors of any write: see {@link ClusterState}.
 * @category Schedules
 */
export async function resumeSchedule(
  state: ClusterState,
  path: string,
  options: WaitOptions = {},
): Promise<void> {
  const { change } = await openExisting(state, path, options);
  await change((ledger) => withPause(ledger, false));
}

interface ExistingSchedule {
  readonly found: Ledger;
  readonly change: (change: (ledger: Ledger, now: number) => Ledger) => Promise<Ledger>;
}

/** Reads the ledger before any write, so that a mistaken path is not given a `clock` node. */
async function openExisting(
  state: ClusterState,
  path: string,
  given: WaitOptions,
): Promise<ExistingSchedule> {
  checkState(state);
  const options = { ...checkOptions(given, ['signal']) };
  const store = new LedgerStore(state, (path = normalizePath(path)));
  const existing = (ledger: Ledger | undefined): Ledger => {
    if (ledger) return ledger;
    throw new NoNodeError(`There is no schedule at ${path}`, { path });
  };
  return {
    found: existing(await store.read(options)),
    change: (change) => store.change((ledger, now) => change(existing(ledger), now), options),
  };
}
