import { type Machine, MachineIdLostError, Snowflake } from '../../../index.js';
import { ignoreExpected } from '../errors.js';
import { INSTANCES } from '../paths.js';
import { scaled } from '../plan.js';
import type { Scope } from '../scope.js';
import type { Workload } from '../workload.js';
import type { WorkloadKind } from './kind.js';

/** Worker 0 is a stable instance, 1 is a named one, and the rest have no name. */
export const ids: WorkloadKind = { start: issueIds, places: [INSTANCES], demands: ['an id'] };

function issueIds(workload: Workload): void {
  const { storm, recorder, worker, plan, host } = workload;
  const options = {
    ...(worker < 2 && { instanceId: `worker-${worker}`, stable: worker === 0 }),
    machineBits: plan.machineBits,
    safeGuardMs: scaled(plan, 4000),
    onError: ignoreExpected(),
  };
  let current: { machine: Machine; holder: number; scope: Scope } | undefined;

  async function open(scope: Scope): Promise<void> {
    // The next holder then starts in time that the last has used, and only its floor protects.
    host.stepClockBack();
    const taking = workload.abortably((wait) => storm.machineId('ids', { ...options, ...wait }));
    const machine = scope.own(await taking);
    current = { machine, holder: workload.nextSerial(), scope };
    issue();
    if (machine.signal.aborted) return scope.close();
    machine.signal.addEventListener('abort', () => queueMicrotask(() => void scope.close()));
  }

  function issue(): void {
    if (!current?.scope.isOpen) return;
    const { machine, holder } = current;
    const snowflake = new Snowflake(machine);
    try {
      const ids = [snowflake.next(), snowflake.next()].map(String);
      recorder.write({ type: 'ids', holder, ids, reservedUntil: machine.reservedUntil });
    } catch (error) {
      if (!(error instanceof MachineIdLostError)) throw error;
    }
  }

  workload.keepOpen('machine', workload.layer, open);
  workload.repeat(50, () => Promise.resolve(issue()));
  workload.repeat(2000, async () => workload.oneIn(4) && current?.scope.close());
}
