import type { WaitOptions } from '../../../index.js';
import { now } from '../history.js';
import type { Workload } from '../workload.js';
import type { WorkloadKind } from './kind.js';

const TREE_DEPTH = 3;

/** Contended updates, one of which a watch follows. */
export const updates: WorkloadKind = {
  start(workload) {
    const { state } = workload;
    const append = (tag: string, wait: WaitOptions): Promise<unknown> =>
      state.update(
        `/updates/${Math.floor(now() / 10_000)}`,
        (old) => `${old?.toString() ?? ''} ${tag}`,
        wait,
      );
    workload.repeat(150, () => workload.write('update', append));
    workload.repeat(300, () => state.update('/setting', (old) => String(Number(old ?? 0) + 1)));
  },
  demands: ['an applied update'],
};

/** Changes for a tree's watches to follow. */
export const tree: WorkloadKind = {
  start: (workload) => workload.repeat(200, () => changeTree(workload)),
};

function changeTree(workload: Workload): Promise<unknown> {
  const { state, random, plan } = workload;
  const names = Array.from({ length: random.between(1, TREE_DEPTH) }, () =>
    random.pick([...'abc']),
  );
  const path = `/tree/${names.join('/')}`;
  const mayDelete = plan.remakesDirectories || names.length === TREE_DEPTH;
  return workload.abortably<unknown>((wait) =>
    mayDelete && workload.oneIn(3)
      ? state.deleteNode(path, { recursive: true, ...wait })
      : state.setData(path, workload.nextTag(), wait),
  );
}
