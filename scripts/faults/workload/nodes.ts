import { now } from '../history.js';
import type { Workload } from './workload.js';

/** Contended updates, and changes for the watches to follow. */
export function writeNodes(workload: Workload): void {
  const { state, random } = workload;
  const append = (tag: string): Promise<unknown> =>
    state.update(
      `/updates/${Math.floor(now() / 10_000)}`,
      (old) => `${old?.toString() ?? ''} ${tag}`,
    );
  workload.repeat(100, () => workload.write('update', append));
  workload.repeat(300, () => state.update('/setting', (old) => String(Number(old ?? 0) + 1)));
  workload.repeat(150, () => {
    const names = Array.from({ length: random.between(1, 3) }, () => random.pick([...'abc']));
    const path = `/tree/${names.join('/')}`;
    // Only leaves go: some servers lose children of a directory that is deleted and made again.
    return names.length === 3 && workload.oneIn(2)
      ? state.deleteNode(path, { recursive: true })
      : state.setData(path, workload.nextTag());
  });
}
