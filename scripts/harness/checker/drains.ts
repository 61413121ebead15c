import { closesOf, entriesOf, type EntryOf, groupBy, type History, worksOf } from '../history.js';
import { assuredDrainMs, DEFAULT_DRAIN_MS } from '../plan.js';
import type { Circumstances } from './circumstances.js';

type Work = EntryOf<'work'>;

const FINITE_CALLS = ['consume', 'schedule', 'runOnce', 'run'];
/** What the library starts by itself, and so must stop starting at a `close`. */
const SUPERVISED_CALLS = ['whileLeader', 'whileOwner', 'consume', 'schedule'];
const OTHER_REASONS =
  /^(LeaseLapsed|SessionLost|NoNode|Fenced|RunSkipped|ResignationRequested)Error$/;
/** How long a `close` may take to let go, once no callback is left to wait for. */
const RELEASE_MS = 6000;

/** The contract for running work, apart from successors and completion. */
export function* checkDrains(history: History, at: Circumstances): Generator<string> {
  const drainMs = assuredDrainMs(history.plan);
  const works = worksOf(history.entries);
  for (const work of works) {
    const { process, call, from, aborted, refused, neglectedAt } = work;
    const closedAt = at.closedAt(work);
    const who = `${call} of ${work.resource} in ${process}`;
    if (SUPERVISED_CALLS.includes(call) && from > closedAt) {
      yield `late start: ${who} began at ${from}, after a close at ${closedAt}`;
    }
    const isForClose = aborted && aborted.at >= closedAt && !OTHER_REASONS.test(aborted.error);
    if (isForClose && FINITE_CALLS.includes(call) && aborted.at < closedAt + drainMs) {
      yield `early abort: ${who} was not left to finish after a close at ${closedAt}`;
    }
    if (refused && refused.at < at.forcedAt(work)) {
      yield `refused in drain: ${who} got ${refused.error} at ${refused.at}`;
    }
    if (neglectedAt && neglectedAt < at.forcedAt(work)) {
      yield `unrenewed drain: the lease of ${who} was left to run out by ${neglectedAt}`;
    }
  }
  yield* checkCloses(history, works, at);
}

function* checkCloses(
  { plan, entries }: History,
  works: Work[],
  at: Circumstances,
): Generator<string> {
  const callbacks = groupBy(
    works.filter(({ call }) => call !== 'by hand'),
    ({ process }) => process,
  );
  const acks = groupBy(entriesOf(entries, 'ack'), ({ process }) => process);
  // Finite work lasts until its outcome is stored, which may wait through an outage.
  const markedAt = new Map(entriesOf(entries, 'complete').map(({ token, at }) => [token, at]));
  const endOf = (
    { process, call, ending, token, to = Infinity }: Work,
    closedAt: number,
  ): number => {
    if (call === 'consume' || call === 'schedule') {
      // That can take several requests, of which the last may start only after a pause.
      return to + plan.operationTimeoutMs + at.stoppedMs(process, to, closedAt);
    }
    return call === 'runOnce' && ending === 'done' ? (markedAt.get(token) ?? Infinity) : to;
  };
  const counts = groupBy(entriesOf(entries, 'count'), ({ process }) => process);
  for (const { process, scope, from, to, error } of closesOf(entries)) {
    if (to === undefined) continue;
    if (error) yield `failed close: ${scope} of ${process} rejected at ${to} with ${error}`;
    const concerned = (callbacks.get(process) ?? []).filter(({ scopes }) => scopes.includes(scope));
    // A schedule goes on at once without a run that was skipped.
    const isOwedTime = (work: Work): boolean =>
      !(work.aborted?.error === 'RunSkippedError' && work.aborted.at <= to) &&
      to < Math.min(at.closedAt(work), work.aborted?.at ?? Infinity) + assuredDrainMs(plan);
    const running = concerned.find(
      (work) => work.from <= from && (work.to ?? 0) > to && isOwedTime(work),
    );
    if (running) {
      yield `early close: ${scope} of ${process} was closed at ${to}, while its ${running.call} ran`;
    }
    // Only these two cannot be paused meanwhile.
    if (!plan.isSimulated || (scope !== 'client' && scope !== 'layer')) continue;
    // The pipeline's handlers are not in the history.
    const unseen = plan.workloads.includes('pipeline') ? Infinity : from;
    // A close goes on for as long as the server answers.
    if (at.isSlowed(process, from, to)) continue;
    // A handler that awaits its own `ack` runs until that has settled.
    const ownAcks = (acks.get(process) ?? []).filter(
      ({ tag, at }) =>
        at <= to &&
        concerned.some(({ call, resource }) => call === 'consume' && resource === `item ${tag}`),
    );
    // A close also waits for an update, which may be waiting for a killed predecessor's node to go.
    const updates = (counts.get(process) ?? []).filter(({ at }) => at <= to);
    const lastEnd = Math.max(
      ...updates.map(({ at }) => at),
      unseen,
      ...concerned.map((work) => endOf(work, from)),
      ...ownAcks.map(({ at }) => at),
    );
    if (to > Math.min(lastEnd, from + DEFAULT_DRAIN_MS) + RELEASE_MS) {
      yield `slow close: ${scope} of ${process} took ${Math.round(to - from)} ms from ${from}`;
    }
  }
}

/** One caller's signal is not another's, and whatever a callback throws crashes nothing. */
export function* checkCallers({ entries }: History): Generator<string> {
  for (const { process, recipe, at } of entriesOf(entries, 'foreign abort')) {
    yield `shared signal: a start of a ${recipe} in ${process} obeyed another caller's signal at ${at}`;
  }
  const crashed = entriesOf(entries, 'trouble').filter(({ message }) =>
    message.startsWith('crashed'),
  );
  for (const { process, at } of entriesOf(entries, 'odd throw')) {
    if (!crashed.some((each) => each.process === process)) continue;
    yield `odd throw: ${process} crashed after a callback threw an object without a prototype at ${at}`;
  }
}
