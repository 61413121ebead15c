// Installs the package as users do, outside the checkout, and uses it. The git install takes HEAD.
import assert from 'node:assert/strict';
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { startZooKeeper } from '../../lib/testing/index.js';
import { run, tool, typeCheck } from '../support/commands.js';
import { ensureServer } from '../support/system-packages.js';

const USE = `
async function main() {
  const storm = await zk.StormClusterState.connect(String(process.argv[2]));
  const latch = await storm.leaderLatch('leader');
  await latch.awaitLeadership();
  const machine = await storm.machineId('ids');
  console.log(latch.isLeader, machine.id, typeof new zk.Snowflake(machine).next(), typeof kit.startZooKeeper);
  await storm.close();
}
main().catch((error) => console.log(String(error)));
`;

const TYPES = `
export async function typed(storm: zk.StormClusterState, server: kit.TestZooKeeper) {
  const token: bigint = (await (await storm.leaderLatch('x')).awaitLeadership()).token;
  // @ts-expect-error A supervisor needs a time.
  await storm.supervisors.set(server.connectString, { hostname: 'h' });
  // @ts-expect-error There may be no node.
  const data: Buffer = await storm.state.getData('/x');
  return [token, data];
}
`;

const IMPORT =
  "import * as zk from 'zk-cluster-state';\nimport * as kit from 'zk-cluster-state/testing';";
const REQUIRE =
  "const zk = require('zk-cluster-state');\nconst kit = require('zk-cluster-state/testing');";

const scratch = mkdtempSync(join(tmpdir(), 'zk-cluster-state-package-'));
process.on('exit', () => rmSync(scratch, { recursive: true, force: true }));

function install(name: string, ...args: string[]): string {
  const folder = join(scratch, name);
  mkdirSync(folder);
  writeFileSync(join(folder, 'package.json'), '{ "private": true }');
  writeFileSync(join(folder, 'use.mjs'), IMPORT + USE);
  writeFileSync(join(folder, 'use.cjs'), REQUIRE + USE);
  for (const file of ['use.mts', 'use.cts'])
    writeFileSync(join(folder, file), IMPORT + USE + TYPES);
  run('npm', ['install', '--no-audit', '--no-fund', '--prefer-offline', ...args], folder);
  return folder;
}

run('npm', ['pack', '--pack-destination', scratch]);
const tarball = join(scratch, readdirSync(scratch).join());
run(tool('publint'), ['--strict', tarball]);
// Node 20.19 and later can `require` an ES module, which the rule about that predates.
run(tool('attw'), [tarball, '--profile', 'node16', '--ignore-rules', 'cjs-resolves-to-esm']);
console.log('publint and attw find nothing.');

for (const file of readdirSync('dist', { recursive: true, encoding: 'utf8' })) {
  if (!file.endsWith('.d.ts') || file.startsWith('scripts')) continue;
  const code = readFileSync(join('dist', file), 'utf8').replace(/\/\*.*?\*\//gs, '');
  assert.doesNotMatch(code, /\bany\b|['"]zookeeper['"]/, `${file} shows \`any\` or the binding`);
}

await ensureServer();
await using server = await startZooKeeper();
const use = (file: string, folder: string): string =>
  run(process.execPath, [file, server.connectString], folder);
const WORKS = 'true 0 bigint function\n';

for (const [name, source] of [
  ['tarball', tarball],
  ['git', `git+${pathToFileURL('.').href}`],
] as const) {
  const folder = install(name, source);
  for (const file of ['use.mjs', 'use.cjs']) assert.equal(use(file, folder), WORKS);
  typeCheck(['use.mts', 'use.cts'], folder);
  console.log(
    `From ${name}: it leads and takes a machine id through import and require, with types.`,
  );
}

const denied = install('denied', tarball, '--ignore-scripts');
// Other systems get a prebuilt binding, which needs no script.
if (process.platform === 'linux') {
  assert.match(
    use('use.mjs', denied),
    /^BindingError: .*not built.*npm rebuild zookeeper --ignore-scripts=false/s,
  );
  run('npm', ['rebuild', 'zookeeper', '--ignore-scripts=false'], denied);
}
assert.equal(use('use.mjs', denied), WORKS);
console.log('With scripts denied: connect names the remedy, and the remedy works.');
