import { spawnSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { sep } from 'node:path';
import { preferredRuntime, SERVER_NAMES } from './runtime.js';

/**
 * A test with this in its title is not in `npm test`, as it costs too much CPU: it is a load test,
 * or a long random one, or it starts several JVMs.
 */
const SOAK_TAG = '@soak';
const SELECTS_BY_TITLE = /^(-[gf]|--f?grep)(=|$)/;

/**
 * Each worker has a server of its own. The quick tests mostly wait on timers, so more workers than
 * cores pay. The soak tests keep a core busy each, and would starve each other's sessions.
 */
const SUITES = {
  quick: { titles: `^(?!.*${SOAK_TAG})`, workers: 6 },
  soak: { titles: SOAK_TAG, workers: 3 },
};

/** These mostly wait, and for long. If they started late, the other workers would end up idle. */
const LONGEST_FILES = [
  'test/lib/driver/flow-control.test.ts',
  'test/recipes/leader/never-two.test.ts',
  'test/recipes/machine-id/never-twice.test.ts',
  'test/recipes/contract.test.ts',
];

function allFiles(): string[] {
  const files = readdirSync('test', { recursive: true, encoding: 'utf8' })
    .filter((file) => file.endsWith('.test.ts'))
    .map((file) => `test/${file.replaceAll(sep, '/')}`);
  return [...new Set([...LONGEST_FILES, ...files.sort()])];
}

export function runMocha(args: readonly string[], env = process.env): void {
  const command = ['node_modules/mocha/bin/mocha.js', ...args];
  const { status } = spawnSync(process.execPath, command, { stdio: 'inherit', env });
  if (status !== 0) process.exitCode = 1;
}

/** Passes the script's own arguments on to mocha. */
export async function runSuite(name: keyof typeof SUITES): Promise<void> {
  const { titles, workers } = SUITES[name];
  const given = process.argv.slice(2);
  const runtime = await preferredRuntime();
  console.log(`Testing against ${SERVER_NAMES[runtime]}.`);
  runMocha(
    [
      ...['--parallel', '--jobs', process.env.TEST_JOBS || String(workers)],
      // Those need Maven and PyPI, and `npm run test:systems` runs them.
      ...['--ignore', 'test/systems/**'],
      ...(given.some((arg) => SELECTS_BY_TITLE.test(arg)) ? [] : ['--grep', titles]),
      ...given,
      ...(given.some((arg) => /^(\.\/)?test\b/.test(arg)) ? [] : allFiles()),
    ],
    { ...process.env, ZK_TEST_RUNTIME: runtime },
  );
}
