// Pure functions on a schedule's one stored record. Times are the server's.
import { isDeepStrictEqual } from 'node:util';
import { QueueFullError } from '../errors.js';
import { type Span, type Timetable, timetableOf, type Timing } from './timetable.js';

const HISTORY_LENGTH = 100;
/** Under `catchUp: 'none'`, a time is still run if it is no later than this. */
const GRACE_MS = 60_000;
const MOST_TRIGGERS = 100;

/** What becomes of due times that passed during an outage or a long run. */
export type CatchUp = 'latest' | 'all' | 'none';

/** One due time, or trigger, that is over. */
export interface HistoryEntry {
  readonly dueAt: number;
  /** Of the last attempt. */
  readonly startedAt: number;
  readonly endedAt: number;
  /** The `id` of the process that made the last attempt, or that skipped. */
  readonly runner: string;
  readonly attempts: number;
  /** Why it failed: the start of the last error's text. */
  readonly error?: string;
  readonly outcome: 'completed' | 'failed' | 'skipped';
  /** How many due times were skipped just before it. If it was skipped itself, that counts too. */
  readonly skipped: number;
  /** The id of the `trigger` that asked for it. */
  readonly trigger?: string;
}

/** A due time that has been begun, and is not over. */
export interface CurrentRun extends Omit<HistoryEntry, 'endedAt' | 'outcome'> {
  /** Set while it waits for its next attempt. */
  readonly retryAt?: number;
}

export interface Current extends CurrentRun {
  /** Random for each attempt, and absent between two. */
  readonly attemptId?: string;
}

export interface Ledger {
  readonly timing: Timing;
  /** Every due time up to this one is current, or is in the history or has left it. */
  readonly accountedUpTo: number;
  readonly current?: Current;
  readonly triggers: readonly { readonly id: string; readonly at: number }[];
  /** The newest first. */
  readonly history: readonly HistoryEntry[];
  readonly lastSuccessAt?: number;
}

/** How the process that runs the schedule goes about it. */
export interface Policy {
  readonly timetable: Timetable;
  readonly catchUp: CatchUp;
  readonly maxAttempts: number;
  readonly backoffMs: (attempt: number) => number;
  readonly runner: string;
}

export function opened({ timetable }: Policy, now: number): Ledger {
  return { timing: timetable.timing, accountedUpTo: now, triggers: [], history: [] };
}

/** Begins the attempt that is due, if any is. Given its own result, it changes nothing. */
export function advanced(stored: Ledger, policy: Policy, now: number, attemptId: string): Ledger {
  if (stored.current?.attemptId === attemptId) return stored;
  let ledger = withTiming(stored, policy, now);
  const abandoned = ledger.current?.attemptId;
  if (abandoned) {
    const error = `Its runner ${ledger.current?.runner} died, or lost its session`;
    ledger = ended(ledger, { ...policy, backoffMs: () => 0 }, now, abandoned, { error });
  }
  ledger = ledger.current ? ledger : withNextDue(ledger, policy, now);
  const { current } = ledger;
  if (!current || (current.retryAt ?? 0) > now) return ledger;
  const attempt = {
    attemptId,
    startedAt: now,
    runner: policy.runner,
    attempts: current.attempts + 1,
  };
  return { ...ledger, current: { ...current, ...attempt, retryAt: undefined } };
}

/** When `advanced` will next have something to begin, unless a trigger comes first. */
export function wakeTime({ current, accountedUpTo }: Ledger, { timetable }: Policy): number {
  return current ? (current.retryAt ?? 0) : timetable.next(accountedUpTo);
}

/** Records how an attempt has ended, once. One that was `'interrupted'` does not count. */
export function ended(
  ledger: Ledger,
  { maxAttempts, backoffMs }: Policy,
  now: number,
  id: string,
  result: 'completed' | 'interrupted' | { error: string },
): Ledger {
  if (ledger.current?.attemptId !== id) return ledger;
  const run = { ...ledger.current, attemptId: undefined };
  if (result === 'interrupted')
    return { ...ledger, current: { ...run, attempts: run.attempts - 1 } };
  const idle = { ...ledger, current: undefined };
  if (result === 'completed') {
    return recorded(
      { ...idle, lastSuccessAt: now },
      { ...run, error: undefined, endedAt: now, outcome: result },
    );
  }
  if (run.attempts >= maxAttempts)
    return recorded(idle, { ...run, ...result, endedAt: now, outcome: 'failed' });
  return { ...ledger, current: { ...run, ...result, retryAt: now + backoffMs(run.attempts) } };
}

/** Asks for one extra run, once. */
export function triggered(ledger: Ledger, id: string, now: number, path: string): Ledger {
  const { triggers, current, history } = ledger;
  if (
    triggers.some((each) => each.id === id) ||
    [current, ...history].some((run) => run?.trigger === id)
  ) {
    return ledger;
  }
  if (triggers.length < MOST_TRIGGERS)
    return { ...ledger, triggers: [...triggers, { id, at: now }] };
  throw new QueueFullError(`${path} already has ${MOST_TRIGGERS} triggers waiting`, { path });
}

/** A changed timing starts at its next due time. What the old one still had due is skipped. */
function withTiming(ledger: Ledger, policy: Policy, now: number): Ledger {
  const { timing } = policy.timetable;
  if (isDeepStrictEqual(ledger.timing, timing)) return ledger;
  const missed = timetableOf(ledger.timing).between(ledger.accountedUpTo, now);
  return {
    ...skipping(ledger, missed, policy, now),
    timing,
    accountedUpTo: Math.max(ledger.accountedUpTo, now),
  };
}

function withNextDue(ledger: Ledger, policy: Policy, now: number): Ledger {
  const { timetable, catchUp, runner } = policy;
  const {
    accountedUpTo,
    triggers: [trigger, ...triggers],
  } = ledger;
  const fresh = { startedAt: now, runner, attempts: 0 };
  const firstDueAt = timetable.next(accountedUpTo);
  if (trigger && (trigger.at < firstDueAt || firstDueAt > now)) {
    return {
      ...ledger,
      triggers,
      current: { dueAt: trigger.at, skipped: 0, trigger: trigger.id, ...fresh },
    };
  }
  if (firstDueAt > now) return ledger;
  const tooLate = { all: accountedUpTo, none: now - GRACE_MS - 1, latest: now }[catchUp];
  const missed = timetable.between(accountedUpTo, tooLate);
  const [dueAt, skipped] =
    catchUp === 'latest'
      ? [missed.last, missed.count - 1]
      : [timetable.next(missed.last), missed.count];
  if (dueAt > now) return withNextDue(skipping(ledger, missed, policy, now), policy, now);
  return { ...ledger, accountedUpTo: dueAt, current: { dueAt, skipped, ...fresh } };
}

function skipping(ledger: Ledger, { count, last }: Span, { runner }: Policy, now: number): Ledger {
  if (count === 0) return ledger;
  const entry = { dueAt: last, startedAt: now, endedAt: now, runner, attempts: 0, skipped: count };
  return recorded({ ...ledger, accountedUpTo: last }, { ...entry, outcome: 'skipped' });
}

function recorded(ledger: Ledger, entry: HistoryEntry): Ledger {
  return { ...ledger, history: [entry, ...ledger.history].slice(0, HISTORY_LENGTH) };
}
