import { spawnSync } from 'node:child_process';
import { ensureServer } from '../support/system-packages.js';

const runtime = await ensureServer();
console.log(`Testing against ZooKeeper (${runtime}).`);
const mocha = ['node_modules/mocha/bin/mocha.js', ...process.argv.slice(2)];
process.exitCode = spawnSync(process.execPath, mocha, { stdio: 'inherit' }).status ?? 1;
