import { type Ownership, Partitioner } from '../../../index.js';
import { Job } from '../job.js';
import { SHARDS } from '../paths.js';
import { partitionsOf } from '../plan.js';
import type { Scope } from '../scope.js';
import type { Workload } from '../workload.js';
import type { WorkloadKind } from './kind.js';
import { startRecipe } from './starting.js';

export const partitions: WorkloadKind = {
  start: ownPartitions,
  roles: ['partition'],
  lines: () => [`${SHARDS}/locks/0`, `${SHARDS}/members`],
  places: [`${SHARDS}/members`],
};

function ownPartitions(workload: Workload): void {
  const { state, storm, plan, usesLayer } = workload;
  let member: Partitioner | undefined;

  async function open(scope: Scope): Promise<void> {
    const options = {
      partitions: partitionsOf(plan),
      id: workload.nextTag(),
      drainMs: plan.drainMs,
    };
    const shards = scope.own(
      usesLayer
        ? await workload.abortably((wait) => storm.partitioner('shards', { ...options, ...wait }))
        : new Partitioner(state, SHARDS, options),
    );
    member = shards;
    workload.keepOpen('owner task', scope, (task) =>
      task.own(shards.whileOwner((ownership) => own(shards, ownership, task))),
    );
    if (!usesLayer) await startRecipe(workload, 'partitioner', shards);
  }

  function own(shards: Partitioner, holder: Ownership, scope: Scope): Promise<boolean> {
    const { partition } = holder;
    const isHeld = (): boolean => shards.owned.has(partition);
    const spec = {
      resource: `partition ${partition}`,
      holder,
      scope,
      durationMs: Infinity,
      isHeld,
    };
    return new Job(workload, { call: 'whileOwner', ...spec }).run();
  }

  workload.keepOpen('partitioner', workload.parent, open);
  workload.reporters.push(({ owns }) => owns.push(...(member?.owned ?? [])));
}
