import type { ClusterState } from '../../index.js';
import type { TestZooKeeper } from '../../testing/index.js';
import type { Conversation } from '../support/conversation.js';
import { TREE } from './rows.js';
import type { Rounds } from './sampling.js';
import { PAYLOAD } from './work.js';

/** The servers of a benchmark run long enough to repay the optimising compiler. */
export const JVM_OPTIONS = ['-XX:TieredStopAtLevel=4'];

/** What every part of the benchmark works with. */
export interface Setting {
  readonly zk: TestZooKeeper;
  readonly state: ClusterState;
  readonly ours: Conversation;
  readonly rounds: Rounds;
  /** By how much sizes and waits are divided. */
  readonly shrink: number;
}

export async function plantTree(
  state: ClusterState,
  path: string,
  folders: number,
  leaves = TREE.leaves,
): Promise<void> {
  if (await state.exists(path)) return;
  for (let folder = 0; folder < folders; folder++) {
    await state.mkdirs(`${path}/${folder}`);
    await Promise.all(
      Array.from({ length: leaves }, (_, n) => state.create(`${path}/${folder}/${n}`, PAYLOAD)),
    );
  }
}
