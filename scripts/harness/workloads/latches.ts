import { LeaderLatch, type Leadership } from '../../../index.js';
import { ignoreExpected } from '../errors.js';
import { Job } from '../job.js';
import { LEADER, QUIET_LEADER } from '../paths.js';
import type { Scope } from '../scope.js';
import type { Workload } from '../workload.js';
import type { WorkloadKind } from './kind.js';
import { startRecipe } from './starting.js';

export const leader: WorkloadKind = {
  start: (workload) => contend(workload, 'leader'),
  roles: ['leader'],
  resignable: () => [LEADER],
  lines: () => [LEADER],
  places: [LEADER],
};

/** It is held on a connection with no other traffic, where only heartbeats can tell. */
export const quietLeader: WorkloadKind = {
  start: (workload) => contend(workload, 'quiet-leader'),
  resignable: () => [QUIET_LEADER],
  lines: () => [QUIET_LEADER],
  places: [QUIET_LEADER],
  demands: ['a holder of quiet-leader'],
};

function contend(workload: Workload, resource: 'leader' | 'quiet-leader'): void {
  const { state, storm, host, plan } = workload;
  const quiet = resource === 'quiet-leader' ? workload.quiet : undefined;
  const isNamed = workload.usesLayer && !quiet;
  const options = { id: host.name, drainMs: plan.drainMs };
  let current: { latch: LeaderLatch; scope: Scope } | undefined;
  let resignations = 0;

  async function open(scope: Scope): Promise<void> {
    const latch = scope.own(
      isNamed
        ? await workload.abortably((wait) => storm.leaderLatch('leader', { ...options, ...wait }))
        : new LeaderLatch(quiet ?? state, quiet ? QUIET_LEADER : LEADER, options),
    );
    current = { latch, scope };
    workload.keepOpen('leader task', scope, (task) =>
      task.own(latch.whileLeader((term) => lead(latch, term, task))),
    );
    if (!isNamed) await startRecipe(workload, 'latch', latch);
  }

  async function lead(latch: LeaderLatch, term: Leadership, scope: Scope): Promise<void> {
    const before = resignations;
    const hasLetGo = (): boolean => resignations > before;
    const durationMs = workload.someMs(4000, 20_000);
    const isHeld = (): boolean => latch.isLeader;
    const spec = { resource, holder: term, scope, durationMs, isHeld, hasLetGo, quiet };
    const isDone = await new Job(workload, { call: 'whileLeader', ...spec }).run();
    if (isDone && !workload.isSettling) resign();
  }

  function resign(): boolean {
    if (!current?.scope.isOpen) return false;
    const { latch, scope } = current;
    resignations++;
    workload.inBackground(() =>
      workload.abortably((wait) => latch.resign(wait)).catch(ignoreExpected(scope)),
    );
    return true;
  }

  workload.keepOpen('latch', quiet ? workload.quietClient : workload.parent, open);
  workload.resigners.push(resign);
  workload.reporters.push(({ leads }) => current?.latch.isLeader && leads.push(resource));
}
