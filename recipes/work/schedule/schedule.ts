// The processes of a schedule queue for a lock, and the one that holds it is the runner. The runner
// starts the job, and records each attempt in the ledger, which is one node with all of the schedule's
// state. `runnerHold` is the runner's `Hold` on that lock, and lasts for one term as the runner.

import { randomUUID } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { distinctUntilChanged, map, switchMap, takeUntil, tap } from 'rxjs';
import { runLoop, waitUnlessOffline } from '../../../lib/for-recipes.js';
import {
  ClosedError,
  type ClusterState,
  FencedError,
  HandlerTimeoutError,
  type Hold,
  ResignationRequestedError,
} from '../../../lib/index.js';
import {
  checkChoice,
  checkFunction,
  checkInteger,
  checkOptions,
  checkString,
  DRAIN_MS,
  Lifetime,
  normalizePath,
  Notifier,
  refuseOptions,
  Resource,
  retryUntilEnded,
  timer,
  type WaitOptions,
  withLifetime,
} from '../../../lib/support/index.js';
import { type Backoff, backoffOf } from '../../support/backoff.js';
import { checkPlainState, patient, quorumOnly, requireTransactions } from '../../support/client.js';
import { inBackground } from '../../support/outages.js';
import { Starter } from '../../support/starter.js';
import { hostAndPid } from '../../wait-queue/defaults.js';
import { stayInQueue, LockNode } from '../../wait-queue/lock-node.js';
import { curatorWaitQueue, type WaitQueue } from '../../wait-queue/wait-queue.js';
import { describeFailure } from '../outcomes.js';
import { latestTimeIn, MAX_CLOCK_STEP_MS } from './clock-jumps.js';
import { wasSkipped } from './commands.js';
import { ClockJumpError, RunSkippedError, ScheduleMismatchError } from './errors.js';
import {
  advanced,
  type AttemptResult,
  type CatchUp,
  ended,
  opened,
  type Policy,
  wakeTime,
} from './ledger.js';
import type { Current, HistoryEntry, Ledger } from './records.js';
import {
  LedgerStore,
  pauseSchedule,
  readSchedule,
  resumeSchedule,
  skipSchedule,
  triggerSchedule,
} from './store.js';
import { describeTiming, storedTimetable, timetableOf, type Timing } from './timetable.js';

/** The server's clock is read again this often, as this host's may drift or have been suspended. */
const MAX_SLEEP_MS = 60_000;
/** How long a new runner has to store its timing, before the other processes report the old one. */
const MISMATCH_DELAY_MS = 500;
/** A run that holds up a due time is reported as overrunning once it has taken this long. */
const MIN_OVERRUN_MS = 60_000;
const MAX_ID_LENGTH = 1000;

/**
 * The options of a {@link Schedule}: when it is due, and how it runs its job.
 *
 * @category Schedules
 */
export type ScheduleOptions = Timing & {
  /**
   * What becomes of due times that passed during an outage, a pause or a long run. Default
   * `'latest'`.
   */
  catchUp?: CatchUp;
  /**
   * The most attempts at one due time. Unless `catchUp` is `'all'`, the next due time also ends a
   * run that has had four attempts.
   *
   * By default a failed run is retried until the next due time or for 24 hours, whichever comes
   * first, and gets at least four attempts. It then also fails once five processes have died or
   * lost their session during it.
   */
  maxAttempts?: number;
  /** How long to wait after the job has thrown. By default 1 s, doubling up to 10 minutes. */
  backoff?: Backoff;
  /**
   * The name of this process, which the history shows as the `runner` of its attempts. Default
   * `<hostname>:<pid>`.
   */
  id?: string;
  /**
   * How long one attempt may take, in milliseconds. After that its signal aborts, and it fails with
   * {@link HandlerTimeoutError}, without waiting for the job to end. By default there is no limit.
   */
  timeoutMs?: number;
  /**
   * How long a run may go on after `close`, or after a request to resign, in milliseconds. Default
   * 20,000.
   */
  drainMs?: number;
};

/** @internal */
export const SCHEDULE_OPTIONS = [
  'cron',
  'timeZone',
  'everyMs',
  'catchUp',
  'maxAttempts',
  'backoff',
  'id',
  'timeoutMs',
  'drainMs',
] as const;

/**
 * One attempt at one due time, as a schedule's job is given it.
 *
 * Pass the whole object as the `fence` of a write. The server then refuses the write once a later
 * attempt has started, on this process or another.
 *
 * @category Schedules
 */
export interface ScheduledRun {
  /**
   * The due time, by the server's clock and in milliseconds since 1970. For a trigger, the time at
   * which the trigger was made.
   */
  readonly dueAt: number;
  /** The number of this attempt, from 1. */
  readonly attempt: number;
  /**
   * The fencing token, greater than that of every earlier runner, which is the process that runs
   * the job. A runner keeps its token from one run to the next.
   */
  readonly token: bigint;
  /** Aborts when the run is over or must stop, before any other can start. */
  readonly signal: AbortSignal;
}

/**
 * Runs a job once at each due time, among all the processes that start a schedule on one path. The
 * processes queue for a lock, and the one that holds it, the runner, runs the job. Due times go by
 * the ZooKeeper servers' clock.
 *
 * Each due time is completed once, or is recorded as failed or skipped. A runner may die after the
 * job's effect and before that is recorded. The job then runs again, so make it safe to repeat.
 *
 * @example
 * ```ts
 * await using nightly = new Schedule(state, '/jobs/report', { cron: '0 3 * * *' }, sendReport);
 * await nightly.start();
 * ```
 *
 * @category Schedules
 */
export class Schedule extends Resource {
  /** The node below which the schedule's state and its lock nodes are stored. */
  readonly path: string;
  readonly #state: ClusterState;
  readonly #job: (run: ScheduledRun) => unknown;
  readonly #policy: Policy;
  readonly #timeoutMs: number | undefined;
  readonly #drainMs: number;
  readonly #queue: WaitQueue;
  readonly #store: LedgerStore;
  readonly #starter: Starter;
  /** Ends once this schedule is closing and has no attempt under way. The process then leaves the wait queue. */
  readonly #contending = new Lifetime([this.lifetime]);
  readonly #changed = new Notifier();
  /** The ledger as the watch last showed it. */
  #watched: Ledger | undefined;
  /**
   * The attempt under way. Ending `attemptTerm` aborts the job's signal. `commandCount` is how many
   * calls of `skip`, `pause` and `resume` the ledger had counted when the attempt began.
   */
  #running: { run: Current; attemptTerm: Lifetime; commandCount: number } | undefined;
  #lastAttempt: Hold | undefined;
  /** Set when a trigger or a command has come since the runner last read the ledger. */
  #hasRequests = false;
  #isRunner = false;
  /**
   * Resolves once the end of the last attempt is stored. That write is fenced by our lock node, so the
   * node must not be released before then.
   */
  #recording: Promise<void> | undefined;
  #lastServerTime = 0;

  /**
   * Makes a schedule object. It does not take part until {@link start}.
   *
   * @param path The node that all the schedule's processes share.
   * @param job The work for one due time. It must stop when the signal of its argument aborts. If
   *   it throws, the error is reported on `errors$`, and the run is retried as `maxAttempts` and
   *   `backoff` allow.
   * @throws {@link InvalidOptionError} if an argument or option is wrong, such as a cron expression
   *   that is malformed or that other schedulers read differently, or if `state` has a default
   *   `signal` or `fence`.
   * @throws {@link InvalidPathError} if the path is malformed.
   * @throws {@link UnsupportedError} on the native driver, which has no transactions.
   */
  constructor(
    state: ClusterState,
    path: string,
    options: ScheduleOptions,
    job: (run: ScheduledRun) => unknown,
    ...extra: []
  ) {
    refuseOptions('new Schedule', extra);
    super(checkPlainState(state), `The schedule on ${path}`, path);
    checkOptions(options, SCHEDULE_OPTIONS);
    const {
      catchUp = 'latest',
      maxAttempts,
      timeoutMs,
      id = hostAndPid(),
      drainMs = DRAIN_MS,
    } = options;
    checkInteger("The id's length", checkString('id', id).length, 0, MAX_ID_LENGTH);
    this.path = path = normalizePath(path);
    this.#state = state;
    this.#job = checkFunction('job', job);
    this.#policy = {
      timetable: timetableOf(options),
      catchUp: checkChoice('catchUp', catchUp, ['latest', 'all', 'none']),
      maxAttempts:
        maxAttempts === undefined ? undefined : checkInteger('maxAttempts', maxAttempts, 1),
      backoffMs: backoffOf(options.backoff),
      runner: id,
    };
    this.#timeoutMs = timeoutMs === undefined ? undefined : checkInteger('timeoutMs', timeoutMs, 1);
    this.#drainMs = checkInteger('drainMs', drainMs, 0);
    this.#queue = { resignsOn: 'revoke-data', ...curatorWaitQueue(path, 'lock-', Buffer.from(id)) };
    this.#store = new LedgerStore(patient(state), path);
    this.#store.clock.onMoved(() => this.#changed.notify());
    this.#starter = new Starter(state, this, path);
    requireTransactions(state, 'A Schedule', path);
  }

  /**
   * Makes this process take part, and creates the schedule if the path has none. A new schedule
   * first runs at its next due time. A call after a successful one does nothing. If the client has
   * never been connected, the call first waits for that, with no time limit.
   *
   * @returns Resolves once this process is in the wait queue, whether or not it is the runner.
   * @throws {@link InvalidDataError} if the schedule's stored state is damaged, or has a later
   *   format.
   * @throws {@link SequenceOverflowError} if the directory has used up its sequence numbers.
   * @throws The errors of any write: see {@link ClusterState}.
   */
  start(options: WaitOptions = {}): Promise<void> {
    const join = (until: Lifetime, { outlastsOutages = false } = {}): Promise<LockNode> =>
      LockNode.join(this.#state, this.#queue, until, { outlastsOutages });
    const serve = (node: LockNode): Promise<void> => this.#serve(node);
    return this.#starter.start(options, async (until) => {
      const open = (ledger: Ledger | undefined, now: number): Ledger =>
        ledger ?? opened(this.#policy, now);
      await new LedgerStore(this.#state, this.path).change(open, { signal: until.signal });
      const first = await join(until);
      this.scope.closing.onEnd(() => this.#stopIfClosing());
      retryUntilEnded(() => this.#watchLedger(), this.report, this.#contending).catch(() => {});
      void this.scope.track(
        stayInQueue(
          this,
          this.#contending,
          () => join(this.#contending, { outlastsOutages: true }),
          serve,
          first,
        ),
      );
    });
  }

  /**
   * Reads the last 100 due times and triggers that are over. It works without {@link start}.
   *
   * @returns The entries, the newest first. The list is empty if there is no schedule at the path.
   * @throws {@link InvalidDataError} if the schedule's stored state is damaged, or has a later
   *   format.
   * @throws The errors of any read: see {@link ClusterState}.
   */
  async history(options?: WaitOptions): Promise<HistoryEntry[]> {
    return (await readSchedule(this.#state, this.path, options))?.history ?? [];
  }

  /**
   * Asks for one extra run, on whichever process runs the schedule. The run waits for one that is
   * under way, but not for a backoff or a pause.
   *
   * @returns Resolves once the request is stored, without waiting for the run.
   * @throws {@link QueueFullError} if 100 triggers are already waiting.
   * @throws {@link NoNodeError} if no schedule has ever been started at the path.
   * @throws {@link InvalidDataError} if the schedule's stored state is damaged, or has a later
   *   format.
   * @throws {@link ContentionError} if other writers kept coming first until the call's time was
   *   up.
   * @throws The errors of any write: see {@link ClusterState}.
   */
  trigger(options?: WaitOptions): Promise<void> {
    return triggerSchedule(this.#state, this.path, options);
  }

  /**
   * Records the current run as skipped. If an attempt is under way, on whichever process, its
   * signal aborts with {@link RunSkippedError}, and the schedule goes on without waiting for the
   * job to end.
   *
   * @returns Whether a run was skipped. It is false if none was under way or waiting for a retry.
   * @throws {@link NoNodeError} if no schedule has ever been started at the path.
   * @throws {@link InvalidDataError} if the schedule's stored state is damaged, or has a later
   *   format.
   * @throws {@link ContentionError} if other writers kept coming first until the call's time was
   *   up.
   * @throws The errors of any write: see {@link ClusterState}.
   */
  skip(options?: WaitOptions): Promise<boolean> {
    return skipSchedule(this.#state, this.path, options);
  }

  /**
   * Stops due times and retries from starting, in all processes, until {@link resume}. An attempt
   * that is under way goes on, and a trigger still gets its first attempt.
   *
   * @returns Resolves once the pause is stored. It outlasts restarts.
   * @throws {@link NoNodeError} if no schedule has ever been started at the path.
   * @throws {@link InvalidDataError} if the schedule's stored state is damaged, or has a later
   *   format.
   * @throws {@link ContentionError} if other writers kept coming first until the call's time was
   *   up.
   * @throws The errors of any write: see {@link ClusterState}.
   */
  pause(options?: WaitOptions): Promise<void> {
    return pauseSchedule(this.#state, this.path, options);
  }

  /**
   * Ends a pause, for all processes. `catchUp` decides about the due times that have passed. It is
   * no error if the schedule is not paused.
   *
   * @returns Resolves once the end of the pause is stored.
   * @throws {@link NoNodeError} if no schedule has ever been started at the path.
   * @throws {@link InvalidDataError} if the schedule's stored state is damaged, or has a later
   *   format.
   * @throws {@link ContentionError} if other writers kept coming first until the call's time was
   *   up.
   * @throws The errors of any write: see {@link ClusterState}.
   */
  resume(options?: WaitOptions): Promise<void> {
    return resumeSchedule(this.#state, this.path, options);
  }

  #stopIfClosing(): void {
    const { closing } = this.scope;
    if (closing.isOver && !this.#running) this.#contending.endAs(closing);
  }

  async #watchLedger(): Promise<void> {
    const ledger$ = quorumOnly(this.#state)
      .watchData(this.#store.path)
      .pipe(
        map((data) => this.#store.decode(data)),
        tap((ledger) => this.#onLedger(ledger)),
      );
    const lastingTiming$ = ledger$.pipe(
      map((ledger) => ledger?.timing),
      distinctUntilChanged((a, b) => isDeepStrictEqual(a, b)),
      switchMap((timing) => timer(MISMATCH_DELAY_MS).pipe(map(() => timing))),
      takeUntil(this.#contending.ended$),
    );
    await lastingTiming$.forEach((timing) => timing && this.#reportTimingMismatch(timing));
  }

  /** Wakes the runner for what other processes ask of it. The runner's own writes do not wake it. */
  #onLedger(ledger: Ledger | undefined): void {
    if (!ledger) return;
    this.#store.emitDiagnostics(ledger);
    const hasCommand = ledger.commands !== this.#watched?.commands;
    this.#watched = ledger;
    this.#abortIfSkipped();
    if (!hasCommand && (ledger.triggers.length === 0 || ledger.current?.attemptId)) return;
    this.#hasRequests = true;
    this.#changed.notify();
  }

  #abortIfSkipped(): void {
    const [ledger, running] = [this.#watched, this.#running];
    // The watch may still show a ledger from before this attempt began. A skip of this attempt raises
    // the command count above its value at the attempt's start, so a ledger without a higher count is
    // ignored.
    if (!ledger || !running || (ledger.commands ?? 0) <= running.commandCount) return;
    if (!wasSkipped(ledger, running.run)) return;
    const { path } = this;
    running.attemptTerm.end(new RunSkippedError(`This run of ${path} was skipped`, { path }));
  }

  #reportTimingMismatch(inForce: Timing): void {
    const [{ timetable }, { path }] = [this.#policy, this];
    if (this.#isRunner || isDeepStrictEqual(inForce, timetable.timing)) return;
    if (storedTimetable(inForce).id === timetable.id) return;
    const message =
      `${path} is due by another process's timing, ${describeTiming(inForce)}. This process has ` +
      `${describeTiming(timetable.timing)}, which applies only if it becomes the runner`;
    this.report(new ScheduleMismatchError(message, { path }));
  }

  /**
   * Runs the schedule for one term. If the lease (the time for which the session certainly lasts) runs
   * out, this process gives up its lock node and queues again, so that a process with a healthy
   * connection takes over.
   */
  async #serve(node: LockNode): Promise<void> {
    const { path } = this;
    await node.waitForTurn();
    const runnerHold = await node.nextHold({
      owner: this,
      kind: 'schedule',
      path,
      drainMs: this.#drainMs,
      keepsNode: true,
    });
    // If the lease has run out, release the node at once. The successor must not wait for a job of this
    // process to finish.
    runnerHold.term.onEnd(() => node.isOver || void inBackground(this, node.release()));
    // An error outside the job, such as a refused write of the ledger, also ends the term, because
    // another process may not meet that error.
    const serving = new Lifetime([runnerHold.term]);
    let failure: { error: unknown } | undefined;
    const fail = (error: unknown): void => {
      // A refused fence only means that our node has gone, which is no failure.
      if (!serving.isOver && !(error instanceof FencedError)) failure = { error };
      serving.end(error);
    };
    this.#isRunner = true;
    await runLoop({
      acquire: () => this.#beginNextAttempt(runnerHold),
      timeoutMs: this.#timeoutMs,
      background: { until: serving, report: fail, goesOnWhen: 'run-ended' },
    });
    await this.#recording;
    this.#isRunner = false;
    if (failure) throw failure.error;
  }

  /** Sleeps until an attempt is due, and stores that it has begun. */
  async #beginNextAttempt(runnerHold: Hold): ReturnType<Parameters<typeof runLoop>[0]['acquire']> {
    const { clock } = this.#store;
    for (;;) {
      const id = randomUUID();
      this.#hasRequests = false;
      const ledger = await this.#advanceLedger(runnerHold, id);
      const { current, commands = 0, accountedUpTo } = ledger;
      if (current?.attemptId !== id) {
        const sleepMs = Math.min(
          wakeTime(ledger, this.#policy) - clock.time,
          MAX_SLEEP_MS - clock.ageMs,
        );
        if (sleepMs > 0 && !this.#hasRequests)
          await this.#changed.waitAtMost(sleepMs, runnerHold.term);
        continue;
      }
      // The last attempt's job may still be running, after a timeout or a skip. Both attempts are
      // under one lock node, so that node cannot fence the one from the other.
      this.#lastAttempt?.revokeFence();
      const hold = (this.#lastAttempt = runnerHold.forOneRun(this));
      this.#running = { run: current, attemptTerm: hold.term, commandCount: commands };
      this.#abortIfSkipped();
      return {
        hold,
        key: new Date(current.dueAt).toISOString(),
        work: () => this.#job(hold.grant({ dueAt: current.dueAt, attempt: current.attempts })),
        overrunMs: Math.max(
          MIN_OVERRUN_MS,
          this.#policy.timetable.next(accountedUpTo) - clock.time,
        ),
        skipsDrain: (reason) =>
          reason instanceof HandlerTimeoutError || reason instanceof RunSkippedError,
        settle: (outcome, hasStarted, until) => {
          const result = resultOf(outcome, hasStarted, hold.term);
          hold.term.endLazily(
            () => new ClosedError(`This run of ${this.path} is over`, { path: this.path }),
          );
          const recording = this.#endAttempt(runnerHold, id, result, until);
          this.#recording = recording.catch(() => {});
          return recording;
        },
      };
    }
  }

  /** Accounts for the time that has passed, and begins an attempt with this id if one is due. */
  async #advanceLedger(runnerHold: Hold, id: string): Promise<Ledger> {
    const policy = this.#policy;
    let wentBackMs = 0;
    const begin = (ledger: Ledger | undefined, now: number): Ledger => {
      const latest = Math.max(this.#lastServerTime, ledger ? latestTimeIn(ledger) : 0);
      wentBackMs = Math.max(wentBackMs, latest - now);
      this.#lastServerTime = now;
      return advanced(ledger ?? opened(policy, now), policy, now, id);
    };
    const ledger = await this.#change(runnerHold, begin, runnerHold.term).catch(
      async (error: unknown) => {
        // The attempt may have been stored, although the call failed.
        await this.#interrupt(runnerHold, id);
        throw error;
      },
    );
    if (wentBackMs > MAX_CLOCK_STEP_MS) this.#reportClockJump(wentBackMs);
    return ledger;
  }

  #reportClockJump(wentBackMs: number): void {
    const message =
      `The servers' clock has gone back by at least ${Math.floor(wentBackMs / 1000)} s. ${this.path} ` +
      'goes on from the present, and does not repeat the due times that ran early';
    this.report(new ClockJumpError(message, { path: this.path }));
  }

  /** Stores how an attempt has ended, if there is anything to store. */
  async #endAttempt(
    runnerHold: Hold,
    id: string,
    result: AttemptResult | undefined,
    until: Lifetime,
  ): Promise<void> {
    try {
      if (result === 'interrupted') await this.#interrupt(runnerHold, id);
      else if (result) await this.#record(runnerHold, id, result, until);
    } catch (error) {
      // If `until` has ended, the time to drain ran out during an outage. That is no error: the ledger
      // still shows the attempt as under way, and the next runner counts it.
      if (!until.isOver) throw error;
    } finally {
      this.#running = undefined;
      this.#stopIfClosing();
    }
  }

  /**
   * Records that an attempt was cut short and does not count. If this write fails, the attempt does
   * count.
   */
  #interrupt(runnerHold: Hold, id: string): Promise<void> {
    return waitUnlessOffline(
      this.#state,
      this.#record(runnerHold, id, 'interrupted').catch(() => {}),
    );
  }

  async #record(
    runnerHold: Hold,
    id: string,
    result: AttemptResult,
    until?: Lifetime,
  ): Promise<void> {
    const policy = this.#policy;
    const end = (ledger: Ledger | undefined, now: number): Ledger =>
      ended(ledger ?? opened(policy, now), policy, now, id, result);
    await this.#change(runnerHold, end, until);
  }

  /** Changes the ledger, fenced by our lock node. The call waits out outages while that node exists. */
  #change(
    runnerHold: Hold,
    change: Parameters<LedgerStore['change']>[0],
    until?: Lifetime,
  ): Promise<Ledger> {
    return withLifetime([runnerHold.node.existence, until], ({ signal }) =>
      this.#store.change(change, { fence: runnerHold, signal }),
    );
  }
}

/**
 * Returns the result to record for an attempt, or `undefined` if there is none to record. That is so
 * after the runner has lost its lock, because the successor may have started and counts the attempt
 * itself. It is also so after a skip, which has already recorded the run.
 */
function resultOf(
  outcome: { readonly type: string; readonly error?: unknown },
  hasStarted: boolean,
  attemptTerm: Lifetime,
): AttemptResult | undefined {
  if (outcome.type === 'returned') return 'completed';
  if (outcome.type !== 'cut-short') return { error: describeFailure(outcome.error) };
  const { reason } = attemptTerm;
  const wasAskedToStop =
    reason instanceof ClosedError || reason instanceof ResignationRequestedError;
  return wasAskedToStop || !hasStarted ? 'interrupted' : undefined;
}
