import { fork, spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { bundled } from './bundled.js';
import { afterTest } from './context.js';
import { until } from './waiting.js';

export const fixture = (name: string) =>
  fileURLToPath(new URL(`../fixtures/${name}`, import.meta.url));

function supervise(child, messages) {
  const exited = once(child, 'close').then(([code, signal]) => code ?? signal);
  const supervised = {
    child,
    messages,
    stderr: '',
    exited,
    /** The first message, old or new, that matches. */
    heard: (matches) =>
      until(() => messages.find(matches)).catch((error) => {
        throw new Error(`${error.message}\n${messages.slice(-9).join('\n')}${supervised.stderr}`);
      }),
    async kill() {
      child.kill('SIGKILL');
      await exited;
    },
  };
  child.stderr.on('data', (chunk) => (supervised.stderr += chunk));
  afterTest(supervised.kill);
  return supervised;
}

/** These are started many times, and do not depend on how the package is loaded. */
const BUNDLED_FIXTURES = ['member.js', 'contender.js', 'busy-client.js'];

/** Runs a file of test/fixtures, which gets `settings` and reports through `process.send`. */
export function startFixture(name: string, settings: object) {
  const messages = [];
  const file = BUNDLED_FIXTURES.includes(name) ? bundled(fixture(name)) : fixture(name);
  const child = fork(file, [JSON.stringify(settings)], {
    execArgv: [],
    serialization: 'advanced',
    stdio: ['ignore', 'inherit', 'pipe', 'ipc'],
  });
  child.on('message', (message) => messages.push(message));
  return supervise(child, messages);
}

/** Runs any program. Its messages are its lines of output. */
export function startProgram(command: string, args: string[], options = {}) {
  const lines = [];
  const child = spawn(command, args, options);
  createInterface(child.stdout).on('line', (line) => lines.push(line));
  return supervise(child, lines);
}

export function isRunning(pid: number) {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}
