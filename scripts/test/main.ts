import { spawnSync } from 'node:child_process';
import { ensureServer, findOrInstallServer } from '../support/system-packages.js';

// A runtime that was asked for is never replaced by another.
const runtime = process.env.ZK_TEST_RUNTIME ? await ensureServer() : await findOrInstallServer();
if (!runtime) console.log('No real ZooKeeper could be found or installed.');
process.env.ZK_TEST_RUNTIME = runtime ?? 'embedded';
console.log(`Testing against ZooKeeper (${process.env.ZK_TEST_RUNTIME}).`);
// The tests mostly wait on timers, so five workers pay even on two cores.
const parallel = ['--parallel', '--jobs', process.env.TEST_JOBS || '5'];
// Those need Maven and PyPI, and `npm run test:systems` runs them.
const ignored = ['--ignore', 'test/systems/**'];
const mocha = [
  'node_modules/mocha/bin/mocha.js',
  ...parallel,
  ...ignored,
  ...process.argv.slice(2),
];
process.exitCode = spawnSync(process.execPath, mocha, { stdio: 'inherit' }).status ?? 1;
