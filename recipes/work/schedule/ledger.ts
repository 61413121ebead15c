// The changes that the runner (the process that runs a schedule's job) makes to the ledger (the
// schedule's stored state). The runner begins attempts, and records how they end. These are pure
// functions, and all times are the server's.
import { DAY_MS } from '../../support/time-zone.js';
import { rewound } from './clock-jumps.js';
import { accounted, dueTimesOf, nextDueTime, withSkipped, withTiming } from './due-times.js';
import { type Current, finished, type Ledger, unfinishedRuns, withUnfinished } from './records.js';
import type { Timetable } from './timetable.js';

export type { CurrentRun, HistoryEntry } from './records.js';

/** Under `catchUp: 'none'`, a due time still runs if it is overdue by no more than this. */
const GRACE_MS = 60_000;
/** The first attempt and three retries. Only a lower `maxAttempts` gives a run fewer. */
const MIN_ATTEMPTS = 4;
/** Without `maxAttempts`, a run is retried for this long after its first failure. */
const RETRY_PERIOD_MS = DAY_MS;
/**
 * Without `maxAttempts`, a run fails once this many runners have died or lost their session during it,
 * as the job may be what kills them.
 */
const MAX_CRASHES = 5;

/**
 * What becomes of due times that passed during an outage, a pause or a long run.
 *
 * - `'latest'` runs the last of them, and skips the others.
 * - `'all'` runs each, in order.
 * - `'none'` runs only those that are at most a minute late.
 *
 * @category Schedules
 */
export type CatchUp = 'latest' | 'all' | 'none';

/** The options of the process that runs the schedule. */
export interface Policy {
  readonly timetable: Timetable;
  readonly catchUp: CatchUp;
  readonly maxAttempts: number | undefined;
  readonly backoffMs: (attempt: number) => number;
  /** The `id` of this process, which the ledger stores as the `runner` of each attempt. */
  readonly runner: string;
}

/** How an attempt has ended. One that was `'interrupted'`, by a close or a resignation, does not count. */
export type AttemptResult = 'completed' | 'interrupted' | { error: string };

/** The ledger of a new schedule, which starts at its next due time. */
export function opened({ timetable }: Policy, now: number): Ledger {
  const empty = { timing: timetable.timing, accountedUpTo: now, triggers: [], history: [] };
  return accounted(empty, timetable, now);
}

/**
 * Begins the attempt that is due, if any is. A repeat after a lost reply, which is given this
 * function's own result, changes nothing.
 */
export function advanced(stored: Ledger, policy: Policy, now: number, attemptId: string): Ledger {
  if (stored.current?.attemptId === attemptId) return stored;
  const { timetable, runner } = policy;
  let ledger = withTiming(rewound(stored, timetable, now), timetable, runner, now);
  ledger = withoutAbandonedAttempt(ledger, policy, now);
  ledger = withoutOvertakenRuns(ledger, policy, now);
  const [next, run] = withNextRun(ledger, policy, now);
  if (!run) return next;
  const attempt = { attemptId, startedAt: now, runner, attempts: run.attempts + 1 };
  const others = unfinishedRuns(next).filter((each) => each !== run);
  return withUnfinished(next, [{ ...run, ...attempt, retryAt: undefined }, ...others]);
}

/** When `advanced` may next have something to do, unless a trigger or a command comes first. */
export function wakeTime(ledger: Ledger, policy: Policy): number {
  if (ledger.isPaused) return Infinity;
  const dueAt = nextDueTime(ledger, policy.timetable);
  const runs = unfinishedRuns(ledger);
  if (runs.length === 0) return dueAt;
  const timeOf = (run: Current): number =>
    Math.min(retryTime(run, policy, dueAt), endsAtNextDueTime(run, policy) ? dueAt : Infinity);
  return Math.min(...runs.map(timeOf));
}

/**
 * Records how an attempt has ended. Nothing changes if the end is already recorded, or the run was
 * skipped.
 */
export function ended(
  ledger: Ledger,
  policy: Policy,
  now: number,
  id: string,
  result: AttemptResult,
): Ledger {
  const { current, waiting = [] } = ledger;
  if (current?.attemptId !== id) return ledger;
  if (result === 'completed') {
    const ending = { outcome: result, endedAt: now, error: undefined };
    return finished({ ...ledger, lastSuccessAt: now }, current, ending);
  }
  const idle = { ...current, attemptId: undefined };
  if (result === 'interrupted')
    return withUnfinished(ledger, [{ ...idle, attempts: idle.attempts - 1 }, ...waiting]);
  const run = { ...idle, ...result, firstFailedAt: idle.firstFailedAt ?? now, lastFailedAt: now };
  if (isExhausted(run, policy, now))
    return finished(ledger, current, { ...result, outcome: 'failed', endedAt: now });
  const retryAt = now + policy.backoffMs(run.attempts);
  return withUnfinished(ledger, [...waiting, { ...run, retryAt }]);
}

function isExhausted(run: Current, { maxAttempts }: Policy, now: number): boolean {
  const { attempts, crashes = 0, firstFailedAt = now } = run;
  if (maxAttempts !== undefined) return attempts >= maxAttempts;
  if (crashes >= MAX_CRASHES) return true;
  return attempts >= MIN_ATTEMPTS && now - firstFailedAt >= RETRY_PERIOD_MS;
}

/** An attempt that another runner left under way has failed, and is repeated with no backoff. */
function withoutAbandonedAttempt(ledger: Ledger, policy: Policy, now: number): Ledger {
  const { current } = ledger;
  const abandoned = current?.attemptId;
  if (!abandoned) return ledger;
  const error = `Its runner ${current.runner} died, or lost its session`;
  const crashed = { ...ledger, current: { ...current, crashes: (current.crashes ?? 0) + 1 } };
  return ended(crashed, { ...policy, backoffMs: () => 0 }, now, abandoned, { error });
}

/** Once the next due time has come, records the runs that get no further retry as failed. */
function withoutOvertakenRuns(ledger: Ledger, policy: Policy, now: number): Ledger {
  const runs = unfinishedRuns(ledger).filter((run) => endsAtNextDueTime(run, policy));
  if (runs.length === 0 || ledger.isPaused || nextDueTime(ledger, policy.timetable) > now)
    return ledger;
  return runs.reduce(
    (rest, run) => finished(rest, run, { outcome: 'failed', endedAt: run.lastFailedAt ?? now }),
    ledger,
  );
}

function endsAtNextDueTime(run: Current, { catchUp, maxAttempts }: Policy): boolean {
  if (run.retryAt === undefined || run.attempts < MIN_ATTEMPTS) return false;
  return catchUp !== 'all' || maxAttempts === undefined;
}

/** When a run is retried. Unless `catchUp` is `'all'`, the next due time cuts the run's backoff short. */
function retryTime({ retryAt = 0 }: Current, { catchUp }: Policy, nextDueAt: number): number {
  return catchUp === 'all' ? retryAt : Math.min(retryAt, nextDueAt);
}

/** Chooses the run to attempt now. If that is a new one, the ledger that is returned has accounted for it. */
function withNextRun(ledger: Ledger, policy: Policy, now: number): [Ledger, Current?] {
  const { isPaused } = ledger;
  const runs = unfinishedRuns(ledger);
  // A pause holds back everything but the first attempt at a trigger.
  const allowed = runs.filter((run) => !isPaused || (run.trigger && run.attempts === 0));
  const interrupted = allowed.find((run) => run.retryAt === undefined);
  if (interrupted) return [ledger, interrupted];
  const dueAt = nextDueTime(ledger, policy.timetable);
  const isDue = dueAt <= now && runs.length === 0 && !isPaused;
  const [trigger, ...triggers] = ledger.triggers;
  const fresh = { startedAt: now, runner: policy.runner, attempts: 0 };
  if (trigger && (!isDue || trigger.at < dueAt)) {
    const run = { dueAt: trigger.at, skipped: 0, trigger: trigger.id, ...fresh };
    return [{ ...ledger, triggers }, run];
  }
  if (!isDue) return [ledger, allowed.find((run) => retryTime(run, policy, dueAt) <= now)];
  const [next, due] = caughtUp(ledger, policy, now);
  return due ? [next, { ...due, ...fresh }] : withNextRun(next, policy, now);
}

/** Applies `catchUp` to the due times that have come, and gives the one to run, if any is left. */
function caughtUp(
  ledger: Ledger,
  { timetable, catchUp, runner }: Policy,
  now: number,
): [Ledger, Pick<Current, 'dueAt' | 'skipped'>?] {
  const { start, next, between } = dueTimesOf(ledger, timetable);
  const tooLate = { all: start, none: now - GRACE_MS - 1, latest: now }[catchUp];
  const missed = between(start, tooLate);
  const [dueAt, skipped] =
    catchUp === 'latest' ? [missed.last, missed.count - 1] : [next(missed.last), missed.count];
  if (dueAt > now) {
    const passed = accounted(ledger, timetable, missed.last, [start, missed.last]);
    return [withSkipped(passed, missed, runner, now)];
  }
  // Under other zone data, an earlier local time may have run at this very instant. Jobs store their
  // results under `dueAt`, so this run's `dueAt` is moved by 1 ms to keep it unique.
  const isTaken = ledger.history.some(
    (entry) => entry.dueAt === dueAt && !entry.trigger && entry.outcome !== 'skipped',
  );
  return [
    accounted(ledger, timetable, dueAt, skipped > 0 ? [start, dueAt - 1] : undefined),
    { dueAt: isTaken && start < ledger.accountedUpTo ? dueAt + 1 : dueAt, skipped },
  ];
}
