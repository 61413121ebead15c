import { appendFileSync } from 'node:fs';
import { relative } from 'node:path';
import { startZooKeeper } from 'zk-cluster-state/testing';
import { isAllowedSkip } from './allowed-skips.js';
import { finishTest, shared } from './context.js';

const { TEST_COUNTS, TEST_FAILURES, TEST_FORBID_SKIPS } = process.env;

/**
 * Each parallel worker has a server of its own, since some tests read server-wide metrics. It serves
 * all of that worker's files, and ends with the worker.
 */
async function startServer() {
  shared.zk ??= await startZooKeeper();
}

/** Even an idle ensemble costs CPU, which the worker's later files need. */
async function stopEnsemble() {
  await shared.ensemble?.close();
  shared.ensemble = undefined;
}

const skipped: { file: string; title: string }[] = [];

/** CI ends its log with this file, where a viewer that shows only the end still has it. */
function recordFailure(text: string) {
  if (TEST_FAILURES) appendFileSync(TEST_FAILURES, `${text}\n\n`);
}

export function mochaGlobalSetup() {
  this.on('pending', (test) => skipped.push({ file: test.file, title: test.fullTitle() }));
  this.on('fail', (test, error) => recordFailure(`${test.fullTitle()}\n${error.stack}`));
}

/** So that nobody takes a run without a real server, or without a tool, for the whole suite. */
function reportSkipped() {
  const counts = new Map<string, number>();
  for (const { file } of skipped) counts.set(file, (counts.get(file) ?? 0) + 1);
  console.log('Skipped, as they need another server, driver, tool or version of Node:');
  for (const [file, count] of [...counts].sort()) {
    console.log(`${String(count).padStart(5)} in ${relative('.', file)}`);
  }
}

function refuseUnlistedSkips() {
  const titles = skipped.map(({ title }) => title).filter((title) => !isAllowedSkip(title));
  if (titles.length === 0) return;
  const message = `Skipped, but not in test/support/allowed-skips.ts:\n${titles.join('\n')}`;
  console.error(message);
  recordFailure(message);
  // Mocha sets its own exit code in a listener that it has yet to add.
  process.once('beforeExit', () => process.on('exit', () => (process.exitCode ||= 1)));
}

/** Runs in the main process only, whose counts include those of the workers. */
export async function mochaGlobalTeardown() {
  // CI adds up the lines of this file over its runs.
  const { passes, failures, pending } = this.stats;
  if (TEST_COUNTS) appendFileSync(TEST_COUNTS, `${passes} ${failures} ${pending}\n`);
  if (skipped.length > 0) reportSkipped();
  if (TEST_FORBID_SKIPS) refuseUnlistedSkips();
  shared.jvm?.close();
  await shared.zk?.close();
}

export const mochaHooks = { beforeAll: startServer, afterEach: finishTest, afterAll: stopEnsemble };
