// `npm run test:systems -- [part…] [mocha's options]` tests beside other systems' own code, and
// first fetches what is missing.
import { readdirSync } from 'node:fs';
import type { Runtime } from '../../testing/index.js';
import { fetchServer, fetchSystem, releaseLines, SERVERS_POM } from '../servers/downloads.js';
import { runMocha } from '../support/mocha.js';
import { hasJdk } from '../support/peers.js';

interface Part {
  readonly tests: readonly string[];
  /** Folders of test/systems. */
  readonly needs: readonly string[];
}

const INTEROP = ['test/recipes/interop.test.ts', 'test/recipes/work/curator-queue.test.ts'];
const OTHER_CLIENTS = [...INTEROP, 'test/systems/curator.test.ts', 'test/systems/kazoo.test.ts'];
/** The tests of ensembles take one through these release lines. */
const UPGRADED_LINES = ['3.8', '3.9', '3.10'];

const parts = new Map<string, Part>([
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

const newest = releaseLines(SERVERS_POM).at(-1) as string;
const home = process.env.ZOOKEEPER_HOME || fetchServer(newest);
if (names.includes('ensembles')) UPGRADED_LINES.forEach(fetchServer);
for (const { needs } of chosen) needs.forEach(fetchSystem);

function test(files: readonly string[], runtime: Runtime): void {
  console.log(`Testing against ${runtime === 'embedded' ? 'the embedded server' : home}.`);
  const env = { ...process.env, ZK_TEST_RUNTIME: runtime, ZOOKEEPER_HOME: home };
  runMocha([...files, ...mochaOptions], env);
}

const files = chosen.flatMap(({ tests }) => tests);
if (files.length > 0) test(files, 'installed');
if (names.includes('embedded')) test(OTHER_CLIENTS, 'embedded');
