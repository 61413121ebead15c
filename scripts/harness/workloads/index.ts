import { namesIn } from '../options.js';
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
import { programs, serialPrograms } from './programs.js';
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
  programs,
  'serial-programs': serialPrograms,
};

/** These test the oracle and not the client, so they run only if they are named. */
const OPT_IN_WORKLOADS = ['serial-programs'];

export const DEFAULT_WORKLOADS = Object.keys(WORKLOADS).filter(
  (name) => !OPT_IN_WORKLOADS.includes(name),
);

/** The names in the value of `--workloads`. */
export function workloadsNamed(list: string | undefined): string[] | undefined {
  return namesIn('--workloads', list, DEFAULT_WORKLOADS, OPT_IN_WORKLOADS);
}

export function workloadsOf(plan: Pick<Plan, 'workloads'>): WorkloadKind[] {
  return plan.workloads.flatMap((name) => WORKLOADS[name] ?? []);
}
