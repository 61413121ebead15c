// What a schedule stores. Its one record is called the ledger, and the process that runs its job is
// called the runner. All times are the server's, in milliseconds since 1970.
import type { Timing } from './timetable.js';

export const HISTORY_LENGTH = 100;

/**
 * One due time or trigger of a schedule that is over. Times are by the server's clock, in
 * milliseconds since 1970.
 *
 * @category Schedules
 */
export interface HistoryEntry {
  /** The due time or, for a trigger, the time at which the trigger was made. */
  readonly dueAt: number;
  /** When the last attempt started or, if none was made, when the due time was skipped. */
  readonly startedAt: number;
  /** When the last attempt ended, or when the run was skipped. */
  readonly endedAt: number;
  /**
   * The `id` of the process that made the last attempt or, if none was made, that skipped the due
   * time.
   */
  readonly runner: string;
  /** How many attempts were begun. One that a `close` or a resignation cut short is not counted. */
  readonly attempts: number;
  /**
   * The first 400 characters of the last error's text, if an attempt has failed and the run has not
   * completed since.
   */
  readonly error?: string;
  /**
   * How the run ended. It is `'skipped'` after a `skip`, and if `catchUp` or a change of timing
   * left the due time out.
   */
  readonly outcome: 'completed' | 'failed' | 'skipped';
  /**
   * How many due times were skipped just before this one. If this due time was skipped too, the
   * number includes it.
   */
  readonly skipped: number;
  /** The id of the `trigger` that asked for this run, if one did. */
  readonly trigger?: string;
}

/**
 * A due time or trigger of a schedule that has been begun and is not over. Times are by the
 * server's clock, in milliseconds since 1970.
 *
 * @category Schedules
 */
export interface CurrentRun extends Omit<HistoryEntry, 'endedAt' | 'outcome'> {
  /** When the run's backoff ends. It is set only while the run waits for its next attempt. */
  readonly retryAt?: number;
}

/** A `CurrentRun` as it is stored. Release 0.3.0 drops the last three fields when it writes. */
export interface Current extends CurrentRun {
  /** A random id of the attempt under way. It is absent between two attempts. */
  readonly attemptId?: string;
  readonly firstFailedAt?: number;
  readonly lastFailedAt?: number;
  /** How many of its attempts ended with the death of their runner, or of its session. */
  readonly crashes?: number;
}

/** The times after the first, up to and including the second. */
export type Interval = readonly [after: number, upTo: number];

/** The part of the ledger that release 0.3.0 knows. */
export interface BasicLedger {
  readonly timing: Timing;
  /** Every due time up to this one has been begun or skipped. */
  readonly accountedUpTo: number;
  readonly current?: Current;
  readonly triggers: readonly { readonly id: string; readonly at: number }[];
  /** The newest first. */
  readonly history: readonly HistoryEntry[];
  readonly lastSuccessAt?: number;
}

/**
 * The rest of the ledger. Release 0.3.0 copies it unread while it changes the basic part, so no field
 * here may assume that it was written together with the basic part.
 */
export interface LedgerExtension {
  readonly isPaused?: boolean;
  /** Counts the calls of `skip`, `pause` and `resume`, so that the runner notices each. */
  readonly commands?: number;
  /** The unfinished runs other than `current`. A run moves here when a trigger overtakes it. */
  readonly waiting?: readonly Current[];
  /** Replaced timings. A time up to `until` is due only if the replaced timing had it too. */
  readonly formerTimings?: readonly { readonly timing: Timing; readonly until: number }[];
  /**
   * The zone's offset at `accountedUpTo`, by the writer's zone data. The offset is valid only while
   * `at` equals `accountedUpTo`.
   */
  readonly zoneOffset?: { readonly at: number; readonly offsetMs: number };
  /** The latest and the longest stretches that were accounted for without a run, the oldest first. */
  readonly gaps?: readonly Interval[];
  /** Times that ran while the servers' clock was ahead, and must not run again. */
  readonly ranEarly?: readonly Interval[];
}

/** A schedule's one stored record. */
export type Ledger = BasicLedger & LedgerExtension;

/** Every run that has been begun and is not over. Only the first can have an attempt under way. */
export function unfinishedRuns({ current, waiting = [] }: Ledger): Current[] {
  return current ? [current, ...waiting] : [...waiting];
}

/** Replaces the unfinished runs. `current` becomes the running one, else a due time, else the first. */
export function withUnfinished(ledger: Ledger, runs: readonly Current[]): Ledger {
  const current = runs.find((run) => run.attemptId) ?? runs.find((run) => !run.trigger) ?? runs[0];
  const waiting = runs.filter((run) => run !== current);
  return { ...ledger, current, waiting: waiting.length > 0 ? waiting : undefined };
}

/** Moves one of the unfinished runs to the history. */
export function finished(
  ledger: Ledger,
  run: Current,
  ending: Pick<HistoryEntry, 'outcome' | 'endedAt'> & Partial<HistoryEntry>,
): Ledger {
  const others = unfinishedRuns(ledger).filter((each) => each !== run);
  return recorded(withUnfinished(ledger, others), { ...describeRun(run), ...ending });
}

export function recorded(ledger: Ledger, entry: HistoryEntry): Ledger {
  return { ...ledger, history: [entry, ...ledger.history].slice(0, HISTORY_LENGTH) };
}

/** The fields that a run shares with its entry in the history. */
export function describeRun(run: Current): Omit<CurrentRun, 'retryAt'> {
  const { dueAt, startedAt, runner, attempts, skipped, error, trigger } = run;
  const optional = { ...(error !== undefined && { error }), ...(trigger && { trigger }) };
  return { dueAt, startedAt, runner, attempts, skipped, ...optional };
}
