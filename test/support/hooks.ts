import { appendFileSync } from 'node:fs';
import { relative } from 'node:path';
import { startZooKeeper } from 'zk-cluster-state/testing';
import { finishTest, shared } from './context.js';

/**
 * Each parallel worker has a server of its own, since some tests read server-wide metrics. It serves
 * all of that worker's files, and ends with the worker.
 */
async function startServer() {
  shared.zk ??= await startZooKeeper();
}

const skippedByFile = new Map<string, number>();

export function mochaGlobalSetup() {
  this.on('pending', ({ file }) => skippedByFile.set(file, (skippedByFile.get(file) ?? 0) + 1));
  // CI ends its log with this file, where a viewer that shows only the end still has it.
  const { TEST_FAILURES } = process.env;
  if (TEST_FAILURES) {
    this.on('fail', (test, error) =>
      appendFileSync(TEST_FAILURES, `${test.fullTitle()}\n${error.stack}\n\n`),
    );
  }
}

/** So that nobody takes a run on the embedded server for the whole suite. */
function reportSkipped() {
  console.log('This ran on the embedded server. Skipped, for want of a real one or of a tool:');
  for (const [file, count] of [...skippedByFile].sort()) {
    console.log(`${String(count).padStart(5)} in ${relative('.', file)}`);
  }
}

/** Runs in the main process only, whose counts include those of the workers. */
export async function mochaGlobalTeardown() {
  // CI adds up the lines of this file over its runs.
  const { passes, failures, pending } = this.stats;
  if (process.env.TEST_COUNTS)
    appendFileSync(process.env.TEST_COUNTS, `${passes} ${failures} ${pending}\n`);
  if (process.env.ZK_TEST_RUNTIME === 'embedded' && pending > 0) reportSkipped();
  shared.jvm?.close();
  await shared.ensemble?.close();
  await shared.zk?.close();
}

export const mochaHooks = { beforeAll: startServer, afterEach: finishTest };
