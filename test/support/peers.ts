import { spawn } from 'node:child_process';
import { createInterface } from 'node:readline';
import {
  CURATOR_CLASS_PATH,
  hasCurator,
  hasKazoo,
  PYTHON,
} from '../../dist/scripts/support/peers.js';
import { address, afterTest, shared } from './context.js';
import { fixture } from './processes.js';

/** A program that answers each line with one line, and ends with its input. */
function converse(command, args) {
  const child = spawn(command, args, { stdio: ['pipe', 'pipe', 'inherit'] });
  const answers = createInterface(child.stdout)[Symbol.asyncIterator]();
  async function ask(line: string) {
    child.stdin.write(`${line}\n`);
    const { value = 'threw: it has exited' } = await answers.next();
    if (value.startsWith('threw')) throw new Error(`${line.slice(0, 80)}: ${value}`);
    return value;
  }
  return Object.assign(ask, { close: () => child.kill() });
}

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
