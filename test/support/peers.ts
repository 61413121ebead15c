import assert from 'node:assert/strict';
import { join } from 'node:path';
import { converse } from '../../dist/scripts/support/conversation.js';
import {
  CURATOR_CLASS_PATH,
  fetched,
  hasCurator,
  hasKazoo,
  pythonWithKazoo,
} from '../../dist/scripts/support/peers.js';
import { address, afterTest, shared } from './context.js';
import { fixture } from './processes.js';

/** These JVMs live for seconds, which the optimising compiler would only lengthen. */
export function startJava(classPath: string, args: string[]) {
  return converse('java', [
    '-XX:TieredStopAtLevel=1',
    '-XX:+UseSerialGC',
    '-cp',
    classPath,
    ...args,
  ]);
}

/** One JVM serves all tests. Without Curator, they count as skipped. */
export async function useJvm(test) {
  if (!shared.jvm && !hasCurator()) test.skip();
  const jvm = (shared.jvm ??= startJava(CURATOR_CLASS_PATH, [fixture('CuratorPeer.java')]));
  await jvm(`connect ${address()}`);
  afterTest(() => jvm('disconnect'));
  return jvm;
}

export function useKazoo(test) {
  if (!hasKazoo()) test.skip();
  const kazoo = converse(...pythonWithKazoo(fixture('kazoo_peer.py'), address()));
  afterTest(kazoo.close);
  return kazoo;
}

/** Runs a source file of test/systems on a fetched system's jars. The caller closes it. */
export function startJavaPeer(system: string, source: string, jvmOptions = [], args = []) {
  const folder = fetched(system);
  assert.ok(folder, `${system} has not been fetched: use npm run test:systems`);
  return startJava(join(folder, '*'), [...jvmOptions, join('test', 'systems', source), ...args]);
}
