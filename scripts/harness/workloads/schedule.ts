import {
  NoNodeError,
  readSchedule,
  Schedule,
  type ScheduledRun,
  triggerSchedule,
} from '../../../index.js';
import { ignoreExpected, outcomeOf } from '../errors.js';
import { whileWriting } from '../fenced-writes.js';
import { Job } from '../job.js';
import { SCHEDULE } from '../paths.js';
import { periodOf, scaled } from '../plan.js';
import { Random } from '../random.js';
import type { Scope } from '../scope.js';
import type { Workload } from '../workload.js';
import type { WorkloadKind } from './kind.js';
import { startRecipe } from './starting.js';

/** All workers take part in one schedule, and now and then trigger it. */
export const schedule: WorkloadKind = {
  start: shareSchedule,
  needsTransactions: true,
  roles: ['schedule'],
  resignable: () => [SCHEDULE],
  lines: () => [SCHEDULE],
  demands: ['a completed due time', 'a triggered run'],
};

function shareSchedule(workload: Workload): void {
  const { state, storm, recorder, plan, usesLayer } = workload;
  const options = {
    everyMs: periodOf(plan),
    // Workers differ in this, as they may during a deploy.
    catchUp: new Random(`${plan.seed} ${workload.worker}`).pick(['latest', 'all', 'none'] as const),
    maxAttempts: plan.maxAttempts,
    backoff: { minMs: scaled(plan, 50) },
    drainMs: plan.drainMs,
  };
  const recorded = new Set<string>();
  let lastRun: ScheduledRun | undefined;

  async function open(scope: Scope): Promise<void> {
    const job = (run: ScheduledRun): Promise<void> => perform(run, scope);
    if (!usesLayer) {
      const own = scope.own(new Schedule(state, SCHEDULE, options, job));
      return startRecipe(workload, 'schedule', own);
    }
    scope.own(
      await workload.abortably((wait) => storm.schedule('schedule', { ...options, ...wait }, job)),
    );
  }

  async function perform(holder: ScheduledRun, scope: Scope): Promise<void> {
    const { dueAt, attempt, signal } = holder;
    const [id, token] = [workload.nextSerial(), String(holder.token)];
    const run = { type: 'scheduled', id, dueAt, attempt, token } as const;
    recorder.write(run);
    lastRun = holder;
    const durationMs = workload.someMs(10, workload.oneIn(5) ? 3000 : 500);
    const spec = { resource: 'schedule', holder, scope, durationMs };
    // The schedule goes on while the worker settles, and a backlog could replace its whole ledger.
    if (workload.isSettling) await copyHistory().catch(ignoreExpected(workload.client));
    else await new Job(workload, { call: 'schedule', ...spec }).run();
    recorder.write({ ...run, isDone: !signal.aborted });
  }

  /** The ledger keeps only the last entries, so the workers copy them into the run's history. */
  async function copyHistory(): Promise<void> {
    for (const entry of (await readSchedule(state, SCHEDULE))?.history ?? []) {
      if (recorded.has(JSON.stringify(entry))) continue;
      recorded.add(JSON.stringify(entry));
      recorder.write({ type: 'accounted', entry });
    }
  }

  async function trigger(): Promise<void> {
    const tag = workload.nextTag();
    recorder.write({ type: 'trigger', tag, outcome: 'unknown' });
    const triggering = workload.abortably((wait) => triggerSchedule(state, SCHEDULE, wait));
    const outcome = await outcomeOf(triggering, workload.client).catch((error: unknown) => {
      if (error instanceof NoNodeError) return 'refused' as const;
      throw error;
    });
    recorder.write({ type: 'trigger', tag, outcome });
  }

  /** Most runners are replaced between two runs, so only a late write puts their fence to the test. */
  async function writeLate(): Promise<void> {
    if (!lastRun) return;
    const grant = { resource: 'schedule', shared: false, token: String(lastRun.token) };
    await whileWriting(workload, grant, lastRun, () => Promise.resolve());
  }

  workload.keepOpen('schedule', workload.parent, open);
  workload.reporters.push(({ places }) => places.push(SCHEDULE));
  workload.repeat(2000, () => (workload.oneIn(4) ? trigger() : copyHistory()));
  workload.repeat(5000, writeLate);
}
