import { converse } from '../../dist/scripts/support/conversation.js';
import {
  CURATOR_CLASS_PATH,
  hasCurator,
  hasKazoo,
  PYTHON,
} from '../../dist/scripts/support/peers.js';
import { address, afterTest, shared } from './context.js';
import { fixture } from './processes.js';

/** One JVM serves all tests. Without Debian's Curator, they count as skipped. */
export async function useJvm(test) {
  if (!shared.jvm && !hasCurator()) test.skip();
  const jvm = (shared.jvm ??= converse('java', [
    '-cp',
    CURATOR_CLASS_PATH,
    fixture('CuratorPeer.java'),
  ]));
  await jvm(`connect ${address()}`);
  afterTest(() => jvm('disconnect'));
  return jvm;
}

export function useKazoo(test) {
  if (!hasKazoo()) test.skip();
  const kazoo = converse(PYTHON, [fixture('kazoo_peer.py'), address()]);
  afterTest(kazoo.close);
  return kazoo;
}
