import { startZooKeeper } from 'zk-cluster-state/testing';
import { finishTest, shared } from './context.js';

export async function mochaGlobalSetup() {
  shared.zk = await startZooKeeper();
}

export async function mochaGlobalTeardown() {
  shared.jvm?.close();
  await shared.ensemble?.close();
  await shared.zk.close();
}

export const mochaHooks = { afterEach: finishTest };
