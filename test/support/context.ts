import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { ClusterState, type ConnectOptions } from 'zk-cluster-state';
import { startEnsemble, type TestEnsemble, type TestZooKeeper } from 'zk-cluster-state/testing';
import { hasInstalledServer } from '../../dist/testing/runtimes.js';

/** The session timeout of tests that wait for one to pass. */
export const T = 2000;

/** The driver of every client that a test does not give one. */
export const DRIVER = process.env.ZK_TEST_DRIVER ?? 'wire';

// On globalThis, because mocha may load its hooks and the tests through different module systems.
export const shared: {
  zk: TestZooKeeper;
  ensemble?: TestEnsemble;
  jvm?: ((line: string) => Promise<string>) & { close(): unknown };
  chroot: string;
  cleanUps: (() => unknown)[];
  warnings: Error[];
} = (globalThis[Symbol.for('test-context')] ??= createShared());

function createShared() {
  const warnings = [];
  process.removeAllListeners('warning');
  process.on('warning', (warning) => warnings.push(warning));
  return { chroot: `/test-${randomUUID()}`, cleanUps: [], warnings };
}

/** Also fails a test that made the library warn without taking the warning. */
export async function finishTest() {
  for (const cleanUp of shared.cleanUps.splice(0).reverse()) await cleanUp();
  shared.chroot = `/test-${randomUUID()}`;
  const unexpected = takeWarnings();
  if (unexpected.length > 0) this.test.error(unexpected[0]);
}

export function takeWarnings() {
  return shared.warnings.splice(0);
}

export function afterTest(cleanUp: () => unknown) {
  shared.cleanUps.push(cleanUp);
}

export function closing<C extends { close(): unknown }>(closeable: C): C {
  afterTest(() => closeable.close());
  return closeable;
}

/** Every test has a chroot of its own. */
export function address(via: { connectString: string } = shared.zk) {
  return via.connectString + shared.chroot;
}

export async function connect(options: ConnectOptions = {}, via?: { connectString: string }) {
  return closing(await ClusterState.connect(address(via), { driver: DRIVER, ...options }));
}

/** A client whose link can be broken. */
export async function connectViaProxy(options: ConnectOptions = {}, to = shared.zk) {
  const proxy = closing(await to.proxy());
  const state = await connect(options, proxy);
  afterTest(() => proxy.heal());
  return { state, proxy };
}

/** Ensembles need an installed server. Without one, these tests count as skipped. */
export async function useEnsemble(test) {
  needsInstalledServer(test);
  if (process.env.TEST_ONE_SERVER) test.skip();
  const ensemble = (shared.ensemble ??= await startEnsemble());
  assert.ok(await ensemble.leader());
  afterTest(() => ensemble.heal());
  return ensemble;
}

export function scratchFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'zk-cluster-state-test-'));
  afterTest(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** Skips the test on a server older than `version`, such as `'3.6'`. */
export function needsServer(test, version: string) {
  if (shared.zk.version.localeCompare(version, 'en', { numeric: true }) < 0) test.skip();
}

/** Skips a test of what the native driver lacks. */
export function needsWireDriver(test) {
  if (DRIVER !== 'wire') test.skip();
}

/** Skips a test that needs what the embedded server lacks, such as TLS, SASL or most settings. */
export function needsRealServer(test) {
  if (shared.zk.runtime === 'embedded') test.skip();
}

/** Skips a test that needs a server of its own with more than a container offers. */
export function needsInstalledServer(test) {
  needsRealServer(test);
  if (!hasInstalledServer()) test.skip();
}

export const as = (user: string) => ({
  auth: [{ scheme: 'digest', credentials: `${user}:pass:word` }],
});
