import { DoubleBarrier } from '../../../index.js';
import { scaled } from '../plan.js';
import type { Scope } from '../scope.js';
import type { Workload } from '../workload.js';
import type { WorkloadKind } from './kind.js';

const GATHERING_MS = 5000;

/** Members arrive apart, so that one who passes too early is seen to. */
export const barriers: WorkloadKind = {
  start: meetAtBarriers,
  demands: ['a round of the barrier that all its members left'],
};

function meetAtBarriers(workload: Workload): void {
  const { state, recorder, plan } = workload;
  let lastRound = 0;

  /** The round that is gathering members, which is never one that this process has entered. */
  async function openRound(): Promise<number> {
    const advance = (old?: Buffer): string | undefined =>
      Number(old ?? 0) > lastRound ? undefined : String(lastRound + 1);
    return Number(await state.update('/round', advance));
  }

  async function meet(scope: Scope): Promise<void> {
    const round = (lastRound = await openRound());
    const record = (step: 'entering' | 'passed' | 'left'): void =>
      recorder.write({ type: 'barrier', round, step });
    const barrier = scope.own(
      new DoubleBarrier(state, `/barriers/${round}`, { size: plan.barrierSize }),
    );
    const signal = AbortSignal.timeout(scaled(plan, GATHERING_MS));
    record('entering');
    try {
      await barrier.enter({ signal });
    } catch (error) {
      if (error === signal.reason) return;
      throw error;
    }
    record('passed');
    await openRound();
    await workload.rest(workload.someMs(10, 300));
    if (!scope.isOpen) return;
    await workload.abortably((wait) => barrier.leave(wait));
    if (scope.isOpen) record('left');
  }

  workload.repeat(500, () => workload.withScope('barrier', workload.client, meet));
}
