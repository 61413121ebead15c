import type { Plan } from '../plan.js';
import { barriers } from './barriers.js';
import { bursts } from './bursts.js';
import { ids } from './ids.js';
import type { WorkloadKind } from './kind.js';
import { leader, quietLeader } from './latches.js';
import { LOCKS } from './locks.js';
import { tree, updates } from './nodes.js';
import { partitions } from './partitions.js';
import { pipeline } from './pipeline.js';
import { presence } from './presence.js';
import { queue } from './queue.js';
import { jobs } from './run-once.js';
import { schedule } from './schedule.js';
import { transfers } from './transfers.js';

export const WORKLOADS: Readonly<Record<string, WorkloadKind>> = {
  leader,
  'quiet-leader': quietLeader,
  ...LOCKS,
  partitions,
  queue,
  pipeline,
  schedule,
  jobs,
  ids,
  updates,
  tree,
  presence,
  barriers,
  transfers,
  bursts,
};

export function workloadsOf(plan: Plan): WorkloadKind[] {
  return plan.workloads.flatMap((name) => WORKLOADS[name] ?? []);
}
