import { setTimeout as sleep } from 'node:timers/promises';
import { ClusterState, StormClusterState } from '../../index.js';
import { checkEnding } from './checker/ending.js';
import { type Ending, type History, now, TOTAL_CENTS } from './history.js';
import { lullAfter } from './lull.js';
import { PROGRAMS } from './oracle/encoding.js';
import { ROOT } from './paths.js';
import { commonPeriodOf, maxBackoffOf, type Plan, runsPrograms } from './plan.js';
import type { Schedule } from './schedule.js';
import { isScheduleBehind, readEnding, readServerTime, readStored } from './server-side.js';
import type { Ensemble, WorkerHandle } from './targets.js';
import { workloadsOf } from './workloads/index.js';
import { accountsOf } from './workloads/transfers.js';

/** In session timeouts, beyond a drain that may just have begun. */
const HEALING_TIME = 10;

export interface Trial {
  readonly plan: Plan;
  readonly connectString: string;
  readonly ensemble: Ensemble;
  readonly workers: readonly WorkerHandle[];
  readonly schedule: Schedule;
  /** Ends the faults. */
  readonly signal: AbortSignal;
}

/** Connects the operator, and stores what the workers expect to find. */
export async function prepare(plan: Plan, connectString: string): Promise<ClusterState> {
  const { sessionTimeoutMs } = plan;
  const operator = await ClusterState.connect(connectString, { sessionTimeoutMs });
  const storm = await StormClusterState.open(operator, { root: ROOT });
  if (plan.workloads.includes('transfers')) await accountsOf(storm).set('a', TOTAL_CENTS);
  if (runsPrograms(plan)) await operator.mkdirs(PROGRAMS);
  return operator;
}

/** Injects faults until the signal aborts, lets everything heal, and gathers what happened. */
export async function runTrial(trial: Trial): Promise<History> {
  const { plan, workers, schedule } = trial;
  const from = now();
  await schedule.run(trial.signal);
  const to = now();
  await trial.ensemble.heal();
  const { faults } = schedule;
  const needsLull = workloadsOf(plan).some((kind) => kind.needsLull);
  const lull = needsLull ? lullAfter(plan, faults, now()) : undefined;
  if (lull) await sleep(lull.to - now());
  await using state = await ClusterState.connect(trial.connectString);
  const serverClockMs = (await readServerTime(state)) - now();
  const storm = await StormClusterState.open(state, { root: ROOT });
  const ending = await awaitHealing(trial, state, storm);
  const stored = await readStored(state, storm);
  const entries = workers.flatMap((each) => each.entries());
  return { plan, from, to, lull, serverClockMs, entries, faults, ending, stored };
}

/** Waits a bounded time for all to come right, and returns how things then stand. */
async function awaitHealing(
  { plan, workers }: Trial,
  state: ClusterState,
  storm: StormClusterState,
): Promise<Ending> {
  const backoffMs = plan.workloads.includes('queue') ? maxBackoffOf(plan, Infinity) : 0;
  // A failed trigger with a long backoff gets its remaining attempts only at the next due time.
  const dueMs =
    plan.workloads.includes('schedule') && plan.hasLongBackoff ? commonPeriodOf(plan) : 0;
  const deadline =
    now() + plan.drainMs + Math.max(backoffMs, dueMs) + HEALING_TIME * plan.sessionTimeoutMs;
  // One reading can miss an item that is moving between two directories.
  for (let wasHealed = false; ;) {
    const isLast = now() > deadline;
    const answers = await Promise.all(workers.map((each) => each.report()));
    const reports = answers.filter((each) => each !== undefined);
    const ending = await readEnding(state, storm, reports);
    if (plan.workloads.includes('schedule') && (await isScheduleBehind(plan, state))) {
      ending.queued.push('a run of the schedule');
    }
    const isHealed = [...checkEnding({ plan, ending })].length === 0;
    if ((isHealed && wasHealed) || isLast || reports.length < workers.length) return ending;
    wasHealed = isHealed;
  }
}
