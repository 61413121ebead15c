import assert from 'node:assert/strict';
import { codeBlocks } from '../docs-check/pages.js';

const IMPORT = /^import (\{.*?\}) from ('.*?');$/gms;

/** The README's example, which starts a server of its own. */
export const [EXAMPLE = ''] = codeBlocks('README.md', 'js');
assert.match(EXAMPLE, /server\.connectString/, 'the README has no example to run');

/** What the README's example prints. */
export const EXAMPLE_OUTPUT = /a unique id: \d+/;

/** Starts a server through the second entry point. */
const KIT = `
import { InvalidOptionError } from 'zk-cluster-state';
import { startZooKeeper } from 'zk-cluster-state/testing';
import { ok } from 'node:assert';

const zk = await startZooKeeper();
const proxy = await zk.proxy();
const refusal = await proxy.delay(-1).catch((error) => error);
ok(refusal instanceof InvalidOptionError, 'the two entry points share their classes');
const client = await ClusterState.connect(proxy.connectString, zk.connectOptions);
await client.setData('/bytes', Buffer.from('x'));
await client.close();
await zk.close();
`;

/** It needs none of Node's modules, which CommonJS cannot load once it is bundled into an ES module. */
const ERROR_NAME = `
import { NoNodeError } from 'zk-cluster-state';

if (new NoNodeError('').name !== 'NoNodeError') throw new Error('an error has lost its name');
`;

/** Croner is loaded at first use, which must also work in a bundle and under a test runner. */
const CRON = `
import { ClusterState, Schedule } from 'zk-cluster-state';

const cronClient = ClusterState.start(String(process.env.ZK_CONNECT));
new Schedule(cronClient, '/cron', { cron: '@daily' }, () => {});
await cronClient.close();
`;

/** The record is a StormBase in plain Thrift, with a name and a status. */
const LIVE_STORM = `
import { ClusterState, NoNodeError } from 'zk-cluster-state';
import { LiveStorm } from 'zk-cluster-state/live-storm';

const state = await ClusterState.connect(process.env.ZK_CONNECT);
await state.setData('/storm/storms/1', Buffer.from('0b00010000000473686f700800020000000100', 'hex'));
const { name, status } = await (await LiveStorm.open(state)).topologies.get('1');
const refusal = await LiveStorm.open(state, { root: '/none' }).catch((error) => error);
console.log(name, status, String(refusal instanceof NoNodeError));
await state.close();
`;

export const TYPES = `
export async function typed(
  storm: import('zk-cluster-state').StormClusterState,
  server: import('zk-cluster-state/testing').TestZooKeeper,
  cluster: import('zk-cluster-state/live-storm').LiveStorm,
) {
  const token: bigint = (await (await storm.leaderLatch('x')).awaitLeadership()).token;
  // @ts-expect-error A supervisor needs a time.
  await storm.supervisors.set(server.connectString, { hostname: 'h' });
  // @ts-expect-error There may be no node.
  const data: Buffer = await storm.state.getData('/x');
  // @ts-expect-error A live Storm cannot be written.
  await cluster.topologies.delete('id');
  return [token, data, (await cluster.topologies.get('id'))?.topologyVersion];
}
`;

export const NATIVE = `
import { ClusterState } from 'zk-cluster-state';
try {
  const state = await ClusterState.connect(process.env.ZK_CONNECT, { driver: 'native' });
  console.log('connected', await state.exists('/zookeeper'));
  await state.close();
} catch (error) {
  console.log(String(error));
}
`;

/** What bundling could break unnoticed, through every entry point. */
export const BUNDLES = `
const assert = require('node:assert/strict');
const { Observable } = require('rxjs');
const entries = ['', '/testing', '/otel', '/live-storm'].map((path) => require('zk-cluster-state' + path));
const [{ ClusterState, InvalidOptionError }, { startZooKeeper }, , { LiveStorm }] = entries;

async function main() {
  for (const [name, value] of entries.flatMap(Object.entries)) {
    if (String(value).startsWith('class')) assert.equal(value.name, name);
  }
  const state = await ClusterState.connect(process.env.ZK_CONNECT);
  assert.ok(state.watchData('/') instanceof Observable);
  await assert.rejects(LiveStorm.open(state, { unknown: 1 }), InvalidOptionError);
  await assert.rejects(startZooKeeper({ unknown: 1 }), InvalidOptionError);
  await assert.rejects(state.setData('/x', 1), ({ stack }) => /lib.protocol.node\\.ts:\\d+/.test(stack));
  await state.close();
  console.log('checked');
}
void main();
`;

/** Prints which other packages are loaded after a read, after a watch, and after a cron expression. */
export const LATE_LOADING = `
const { ClusterState, Schedule } = require('zk-cluster-state');
const isLoaded = (name) => Object.keys(require.cache).some((file) => file.split(/[\\\\/]/).includes(name));
const printLoaded = () => console.log(['rxjs', 'croner'].filter(isLoaded).join() || 'none');

async function main() {
  const state = await ClusterState.connect(process.env.ZK_CONNECT);
  await state.getData('/zookeeper');
  printLoaded();
  state.watchData('/zookeeper');
  printLoaded();
  new Schedule(state, '/late', { cron: '@daily' }, () => {});
  printLoaded();
  await state.close();
}
void main();
`;

interface Form {
  modules: 'import' | 'require';
  /** Also uses the testing kit, which forks a file of its own and so cannot be bundled. */
  kit?: boolean;
  /** As a test, for a runner that has a global `test`. */
  test?: boolean;
}

/** The README's example, against the server in `ZK_CONNECT`. */
export function program({ modules, kit = false, test = false }: Form): string {
  const readme = EXAMPLE.replace('server.connectString', 'String(process.env.ZK_CONNECT)').replace(
    /^.*(startZooKeeper|server\.close).*\n/gm,
    '',
  );
  return inForm(readme + ERROR_NAME + CRON + (kit ? KIT : ''), { modules, test });
}

export function liveStormProgram(modules: Form['modules']): string {
  return inForm(LIVE_STORM, { modules });
}

function inForm(source: string, { modules, test }: Form): string {
  const imports = [...source.matchAll(IMPORT)].map(([statement, names, from]) =>
    modules === 'import' ? statement : `const ${names} = require(${from});`,
  );
  const start = test ? "test('the example', main, 60_000);" : 'void main();';
  return `${imports.join('\n')}\nasync function main() {${source.replace(IMPORT, '')}}\n${start}\n`;
}
