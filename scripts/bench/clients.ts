import { spawnSync } from 'node:child_process';
import { resolve } from 'node:path';
import { run } from '../support/commands.js';
import { type Conversation, converse } from '../support/conversation.js';
import { CURATOR_CLASS_PATH, pythonWithKazoo } from '../support/peers.js';

const BUILT = resolve('.servers', 'bench');

/** By name. Each answers a line `work address path size` with its figures. */
export type Clients = Readonly<Record<string, Conversation>>;

export function nodeClient(name: string): Conversation {
  return converse(process.execPath, ['--expose-gc', 'dist/scripts/bench/node-peer.js', name]);
}

/** The other clients, of which the fastest is picked. */
export function startPeers(): Clients {
  const rust = ['build', '--release', '--quiet', '--target-dir', resolve(BUILT, 'rust')];
  const go = ['build', '-o', resolve(BUILT, 'go-peer'), '.'];
  return {
    ...compiled('Rust', 'cargo', rust, 'rust/release/rust-peer'),
    ...compiled('Go', 'go', go, 'go-peer'),
    Curator: converse('java', ['-cp', CURATOR_CLASS_PATH, 'scripts/bench/CuratorBench.java']),
    kazoo: converse(...pythonWithKazoo('scripts/bench/kazoo_bench.py')),
    'node-zookeeper-client': nodeClient('pure'),
    'Bare binding': nodeClient('binding'),
  };
}

/** Shown for comparison only. */
export function startReferences(): Clients {
  return { 'Native driver': nodeClient('native'), 'Bare socket': nodeClient('bareSocket') };
}

function compiled(name: string, compiler: string, args: string[], program: string): Clients {
  if (spawnSync(compiler, ['version']).status !== 0) {
    console.log(`${name} is skipped, as there is no \`${compiler}\`.`);
    return {};
  }
  run('nice', ['-n', '19', compiler, ...args], `scripts/bench/${name.toLowerCase()}`);
  return { [name]: converse(resolve(BUILT, program), []) };
}
