import type { HistoryEntry } from '../../../index.js';
import { entriesOf, type EntryOf, groupBy, type History, latest } from '../history.js';
import { commonPeriodOf, type Plan } from '../plan.js';
import type { Circumstances } from './circumstances.js';

type Run = EntryOf<'scheduled'>;

/** Under `catchUp: 'none'`, a time that is later than this is skipped. */
const GRACE_MS = 60_000;

/** Each entry that the schedule's history has ever shown. */
export function accountsIn({ entries, stored }: History): HistoryEntry[] {
  const all = [...entriesOf(entries, 'accounted').map(({ entry }) => entry), ...stored.schedule];
  return [...new Map(all.map((entry) => [JSON.stringify(entry), entry])).values()];
}

/** In the server's order, as a runner that was forced out may start late. */
function runsIn({ entries }: History): Run[] {
  return latest(entriesOf(entries, 'scheduled'), ({ id }) => id).sort(
    (a, b) => Number(BigInt(a.token) - BigInt(b.token)) || a.id - b.id,
  );
}

/** The runs of due times. A trigger's run cannot be told from that of a due time in the same millisecond. */
export function timedRunsIn(history: History): Run[] {
  const everyMs = Math.min(...history.plan.periodsMs);
  const triggers = new Set(accountsIn(history).flatMap((each) => (each.trigger ? each.dueAt : [])));
  return runsIn(history).filter(({ dueAt }) => dueAt % everyMs === 0 && !triggers.has(dueAt));
}

/** Each due time is accounted for once, and truly. Runs that overlap are found as any holders are. */
export function* checkSchedule(history: History, at: Circumstances): Generator<string> {
  const { plan, entries } = history;
  const accounts = accountsIn(history);
  const timed = accounts.filter(({ trigger }) => !trigger).sort((a, b) => a.dueAt - b.dueAt);
  const runsOf = groupBy(runsIn(history), ({ dueAt }) => `${dueAt}`);
  for (const { dueAt, outcome, attempts } of accounts) {
    const isItsRun = ({ attempt, isDone }: Run): boolean => attempt === attempts && isDone === true;
    if (outcome === 'completed' && !runsOf.get(`${dueAt}`)?.some(isItsRun)) {
      yield `due time: ${dueAt} counts as completed, without a run that finished`;
    }
  }
  if (at.hasClockJump())
    yield* checkAcrossJumps(timedRunsIn(history), timed, history.stored.unfinishedRuns);
  else {
    yield* plan.periodsMs.length > 1 ? checkCommonTimes(plan, timed) : checkCounts(plan, timed);
    yield* checkOrder(timedRunsIn(history), timed, history.stored.unfinishedRuns);
  }
  yield* checkTriggers(
    history,
    accounts.filter(({ trigger }) => trigger),
  );
  for (const { process, at: time } of entriesOf(entries, 'clock went back')) {
    if (at.hasClockJump(-Infinity, time)) continue;
    yield `false alarm: ${process} said at ${time} that the servers' clock had gone back`;
  }
}

/** How many due times the entry stands for. */
function countOf({ outcome, skipped }: HistoryEntry): number {
  return skipped + Number(outcome !== 'skipped');
}

/** An entry for times that were passed over has no attempt, and is made in an instant. */
function wasBegun({ attempts, startedAt, endedAt }: HistoryEntry): boolean {
  return attempts > 0 || startedAt !== endedAt;
}

/** Under one timing, each entry accounts for exactly the times since the one before. */
function* checkCounts(plan: Plan, timed: HistoryEntry[]): Generator<string> {
  for (const [index, entry] of timed.entries()) {
    const [before, { dueAt }] = [timed[index - 1]?.dueAt, entry];
    if (before === undefined) continue;
    const unaccounted = (dueAt - before) / commonPeriodOf(plan) - countOf(entry);
    if (before === dueAt || unaccounted < 0) yield `due time: ${dueAt} is accounted for twice`;
    else if (unaccounted > 0) yield `due time: ${unaccounted} before ${dueAt} are unaccounted for`;
  }
}

/** While the timing changes, no time is counted twice, and only `catchUp` drops one that all timings have. */
function* checkCommonTimes(plan: Plan, timed: HistoryEntry[]): Generator<string> {
  for (const [dueAt, { length }] of groupBy(timed, (entry) => `${entry.dueAt}`)) {
    if (length > 1) yield `due time: ${dueAt} is accounted for twice`;
  }
  const begun = timed.filter(wasBegun);
  const periodMs = commonPeriodOf(plan);
  for (const [index, entry] of begun.entries()) {
    const before = begun[index - 1]?.dueAt ?? Infinity;
    const passed = (Math.ceil(entry.dueAt / periodMs) - 1) * periodMs;
    const isCaughtUp = countOf(entry) > 1;
    const wasTooLate = timed.some(
      (each) =>
        each.dueAt >= passed && each.dueAt < entry.dueAt && each.endedAt > passed + GRACE_MS,
    );
    if (passed > before && !isCaughtUp && !wasTooLate)
      yield `due time: ${passed} is in every timing, and was dropped`;
  }
}

/** A time that was only skipped may come again after a jump of the clock, and no other may. */
function* checkAcrossJumps(
  runs: Run[],
  timed: HistoryEntry[],
  unfinished: number[],
): Generator<string> {
  const runsOf = groupBy(runs, ({ dueAt }) => `${dueAt}`);
  const settled = timed.filter(({ outcome }) => outcome !== 'skipped');
  for (const [dueAt, { length }] of groupBy(settled, (entry) => `${entry.dueAt}`)) {
    if (length > 1) yield `due time: ${dueAt} is accounted for twice`;
    else if (!timed.some((each) => `${each.dueAt}` === dueAt && each.outcome === 'skipped'))
      yield* checkOrder(runsOf.get(dueAt) ?? [], settled, unfinished);
  }
}

/** A run follows the one before it, and none follows the attempt that closed its due time. */
function* checkOrder(
  runs: Run[],
  accounts: HistoryEntry[],
  unfinished: number[],
): Generator<string> {
  const closing = new Map(accounts.map((each) => [each.dueAt, each]));
  const [first = Infinity, last = 0] = [accounts[0]?.dueAt, accounts.at(-1)?.dueAt];
  for (const [index, { process, dueAt, attempt, isDone }] of runs.entries()) {
    const before = runs[index - 1];
    const step = before ? dueAt - before.dueAt || attempt - before.attempt : 1;
    const account = closing.get(dueAt);
    // An attempt that a close cuts short is not counted, and `skip` may then end its due time.
    const isUncounted = account?.outcome === 'skipped' && wasBegun(account) && !isDone;
    const lastAttempt = (account?.attempts ?? Infinity) + Number(isUncounted);
    // Only a run that was cut short is repeated under its number.
    if (step < 0 || (step === 0 && before?.isDone) || attempt > lastAttempt) {
      yield `due time: ${process} ran ${dueAt} again, as attempt ${attempt}`;
    } else if (!account && dueAt > first && dueAt < last && !unfinished.includes(dueAt)) {
      // A change of timing can record a later time as skipped while this one waits for a retry.
      yield `due time: ${process} ran ${dueAt}, which the history does not show`;
    }
  }
}

function* checkTriggers({ entries }: History, triggered: HistoryEntry[]): Generator<string> {
  const calls = latest(entriesOf(entries, 'trigger'), ({ tag }) => tag);
  const least = calls.filter(({ outcome }) => outcome === 'applied').length;
  const most = calls.filter(({ outcome }) => outcome !== 'refused').length;
  if (triggered.length < least || triggered.length > most) {
    yield `due time: between ${least} and ${most} triggers led to ${triggered.length} entries`;
  }
}
