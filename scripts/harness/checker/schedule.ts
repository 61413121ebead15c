import { isDeepStrictEqual } from 'node:util';
import type { HistoryEntry } from '../../../index.js';
import { entriesOf, type EntryOf, groupBy, type History, latest } from '../history.js';
import { periodOf } from '../plan.js';

type Run = EntryOf<'scheduled'>;
/** Whether a due time's entry may have left the ledger before anybody read it. */
type Unseen = (dueAt: number) => boolean;

const LEDGER_LENGTH = 100;

/** Each entry that the schedule's history has ever shown. */
export function accountsIn({ entries, stored }: History): HistoryEntry[] {
  const all = [...entriesOf(entries, 'accounted').map(({ entry }) => entry), ...stored.schedule];
  return [...new Map(all.map((entry) => [JSON.stringify(entry), entry])).values()];
}

/**
 * Workers stop copying the ledger when they settle, and a backlog can then replace all of it.
 * `undefined` if their copies reach into what is left.
 */
function unseenIn({ entries, stored }: History): Unseen | undefined {
  const copied = entriesOf(entries, 'accounted').map(({ entry }) => entry);
  const oldest = stored.schedule[LEDGER_LENGTH - 1];
  if (!oldest || copied.some((entry) => isDeepStrictEqual(entry, oldest))) return undefined;
  const dueTimesOf = (some: readonly HistoryEntry[]): number[] =>
    some.filter(({ trigger }) => !trigger).map(({ dueAt }) => dueAt);
  const lastCopied = dueTimesOf(copied).reduce((a, b) => Math.max(a, b), 0);
  const firstLeft = Math.min(...dueTimesOf(stored.schedule));
  return (dueAt) => dueAt > lastCopied && dueAt < firstLeft;
}

/** Each due time is accounted for once, and truly. Runs that overlap are found as any holders are. */
export function* checkSchedule(history: History): Generator<string> {
  const everyMs = periodOf(history.plan);
  const accounts = accountsIn(history);
  const isUnseen = unseenIn(history);
  const triggered = accounts.filter(({ trigger }) => trigger);
  const timed = accounts.filter(({ trigger }) => !trigger).sort((a, b) => a.dueAt - b.dueAt);
  // In the server's order, as a runner that was forced out may start late.
  const runs = latest(entriesOf(history.entries, 'scheduled'), ({ id }) => id).sort(
    (a, b) => Number(BigInt(a.token) - BigInt(b.token)) || a.id - b.id,
  );
  const runsOf = groupBy(runs, ({ dueAt }) => `${dueAt}`);

  for (const [index, { dueAt, outcome, skipped }] of timed.entries()) {
    const before = timed[index - 1]?.dueAt;
    if (before === undefined) continue;
    const unaccounted = (dueAt - before) / everyMs - skipped - Number(outcome !== 'skipped');
    if (before === dueAt || unaccounted < 0) yield `due time: ${dueAt} is accounted for twice`;
    else if (unaccounted > 0 && !isUnseen?.(dueAt - everyMs)) {
      yield `due time: ${unaccounted} before ${dueAt} are unaccounted for`;
    }
  }
  for (const { dueAt, outcome, attempts } of accounts) {
    const isItsRun = ({ attempt, isDone }: Run): boolean => attempt === attempts && isDone === true;
    if (outcome === 'completed' && !runsOf.get(`${dueAt}`)?.some(isItsRun)) {
      yield `due time: ${dueAt} counts as completed, without a run that finished`;
    }
  }
  // A trigger's run cannot be told from that of a due time in the same millisecond.
  const isTimed = ({ dueAt }: Run): boolean =>
    dueAt % everyMs === 0 && !triggered.some((each) => each.dueAt === dueAt);
  yield* checkOrder(runs.filter(isTimed), timed, isUnseen);
  yield* checkTriggers(history, triggered, isUnseen === undefined);
}

/** A run follows the one before it, and none follows the attempt that closed its due time. */
function* checkOrder(runs: Run[], accounts: HistoryEntry[], isUnseen?: Unseen): Generator<string> {
  const closing = new Map(accounts.map((each) => [each.dueAt, each]));
  const [first = Infinity, last = 0] = [accounts[0]?.dueAt, accounts.at(-1)?.dueAt];
  for (const [index, { process, dueAt, attempt }] of runs.entries()) {
    const before = runs[index - 1];
    const step = before ? dueAt - before.dueAt || attempt - before.attempt : 1;
    const account = closing.get(dueAt);
    // Only a run that was cut short is repeated under its number.
    if (step < 0 || (step === 0 && before?.isDone) || attempt > (account?.attempts ?? Infinity)) {
      yield `due time: ${process} ran ${dueAt} again, as attempt ${attempt}`;
    } else if (!account && dueAt > first && dueAt < last && !isUnseen?.(dueAt)) {
      yield `due time: ${process} ran ${dueAt}, which the history does not show`;
    }
  }
}

function* checkTriggers(
  { entries }: History,
  triggered: HistoryEntry[],
  areAllSeen: boolean,
): Generator<string> {
  const calls = latest(entriesOf(entries, 'trigger'), ({ tag }) => tag);
  const least = calls.filter(({ outcome }) => outcome === 'applied').length;
  const most = calls.filter(({ outcome }) => outcome !== 'refused').length;
  if ((areAllSeen && triggered.length < least) || triggered.length > most) {
    yield `due time: between ${least} and ${most} triggers led to ${triggered.length} entries`;
  }
}
