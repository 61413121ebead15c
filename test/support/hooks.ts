import { appendFileSync } from 'node:fs';
import { startZooKeeper } from 'zk-cluster-state/testing';
import { finishTest, shared } from './context.js';

export async function mochaGlobalSetup() {
  shared.zk = await startZooKeeper();
}

export async function mochaGlobalTeardown() {
  // CI adds up the lines of this file over its runs.
  const { passes, failures, pending } = this.stats;
  if (process.env.TEST_COUNTS)
    appendFileSync(process.env.TEST_COUNTS, `${passes} ${failures} ${pending}\n`);
  shared.jvm?.close();
  await shared.ensemble?.close();
  await shared.zk.close();
}

export const mochaHooks = { afterEach: finishTest };
