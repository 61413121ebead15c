// `npm run test:systems -- [part…] [mocha's options]` tests beside other systems' own code, and
// first fetches what is missing.
import { spawnSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { fetchServer, fetchSystem, releaseLines, SERVERS_POM } from '../servers/downloads.js';
import { hasJdk } from '../support/peers.js';

interface Part {
  readonly tests: readonly string[];
  /** Folders of test/systems. */
  readonly needs: readonly string[];
}

const INTEROP = ['test/recipes/interop.test.ts', 'test/recipes/work/curator-queue.test.ts'];
const OTHER_CLIENTS = [...INTEROP, 'test/systems/curator.test.ts', 'test/systems/kazoo.test.ts'];
const MOCHA = 'node_modules/mocha/bin/mocha.js';

const parts = new Map<string, Part>([
  ['servers', { tests: [], needs: [] }],
  ['interop', { tests: INTEROP, needs: ['curator', 'kazoo'] }],
  ['embedded', { tests: [], needs: ['curator', 'kazoo'] }],
]);
for (const file of readdirSync('test/systems').sort()) {
  const [, name] = /^(.+)\.test\.ts$/.exec(file) ?? [];
  // kazoo's tests also have it contend with Curator.
  const needs = name === 'kazoo' ? ['curator'] : [];
  if (name) parts.set(name, { tests: [`test/systems/${file}`], needs: [name, ...needs] });
}

function fail(message: string): never {
  console.error(message);
  process.exit(1);
}

const args = process.argv.slice(2);
const firstOption = args.findIndex((arg) => arg.startsWith('-'));
const mochaOptions = firstOption < 0 ? [] : args.splice(firstOption);
const names = args.length > 0 ? args : [...parts.keys()];
const chosen = names.map(
  (name) =>
    parts.get(name) ??
    fail(`There is no part "${name}". Choose from ${[...parts.keys()].join(', ')}.`),
);
if (!hasJdk()) fail('These tests need a JDK, 17 or later, and there is no javac on the PATH.');

const olderHomes = releaseLines(SERVERS_POM).map(fetchServer);
const newestHome = olderHomes.pop();
for (const { needs } of chosen) needs.forEach(fetchSystem);

function test(command: string[], variables: NodeJS.ProcessEnv): void {
  console.log(`Testing against ${variables.ZOOKEEPER_HOME ?? 'the embedded server'}.`);
  const env = { ...process.env, ZK_TEST_RUNTIME: 'installed', ...variables };
  const options = { stdio: 'inherit', env } as const;
  const { status } = spawnSync(process.execPath, [...command, ...mochaOptions], options);
  if (status !== 0) process.exitCode = 1;
}

const files = chosen.flatMap(({ tests }) => tests);
if (files.length > 0) {
  const home = process.env.ZOOKEEPER_HOME || newestHome;
  test([MOCHA, ...files], { ZOOKEEPER_HOME: home });
}
if (names.includes('embedded')) test([MOCHA, ...OTHER_CLIENTS], { ZK_TEST_RUNTIME: 'embedded' });
for (const home of names.includes('servers') ? olderHomes : []) {
  // The simulation uses no server.
  test(['dist/scripts/test/main.js', '--ignore', 'test/scripts/simulate.test.ts'], {
    ZOOKEEPER_HOME: home,
    TEST_ONE_SERVER: '1',
  });
}
