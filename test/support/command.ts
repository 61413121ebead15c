import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { bundled } from './bundled.js';
import { runInProcess } from './command-in-process.js';
import { address, afterTest } from './context.js';
import { until } from './waiting.js';

export const COMMAND = [process.execPath, bundled('dist/cli/main.js')];

/** Of the variables that the command reads, it has only this test's ensemble and the given ones. */
function environment(env) {
  const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith('ZK_'));
  return { ...Object.fromEntries(inherited), ZK_CONNECT: address(), ...env };
}

class Output {
  bytes = Buffer.alloc(0);
  stderr = '';
  code = undefined;

  get stdout() {
    return this.bytes.toString();
  }

  get json() {
    return JSON.parse(this.stdout);
  }
}

/** Starts any program. */
export function launch([file, ...args], env = {}) {
  const child = spawn(file, args, { env: environment(env) });
  const running = Object.assign(new Output(), {
    child,
    ended: once(child, 'close').then(([code]) => Object.assign(running, { code })),
    shows: (pattern: RegExp) => until(() => pattern.exec(running.stdout)),
  });
  child.stdout.on('data', (chunk) => (running.bytes = Buffer.concat([running.bytes, chunk])));
  child.stderr.on('data', (chunk) => (running.stderr += chunk));
  afterTest(() => child.kill('SIGKILL'));
  return running;
}

/** Starts the command in a process of its own, for tests of signals, pipes and child processes. */
export const start = (args: string[], env = {}) => launch([...COMMAND, ...args], env);

/** Runs the command to its end, inside this process. */
export async function run(args: string[], env = {}, input?: string | Buffer) {
  return Object.assign(new Output(), await runInProcess(args, environment(env), input));
}

export const cli = (...args: string[]) => run(args);

/** Runs it with this on standard input. */
export const piped = (input: string | Buffer, ...args: string[]) => run(args, {}, input);

/** Asserts the exit code, and that the one line on standard error matches. */
export async function refused(running, code: number, message: RegExp) {
  const ended = await running;
  assert.match(ended.stderr, message);
  assert.match(ended.stderr, /^zk-cluster-state: .+\n$/);
  assert.equal(ended.code, code);
}

/** util-linux's `script` gives it a pseudo-terminal. Both outputs then arrive as `stdout`. */
export function onTerminal(test, ...args: string[]) {
  if (process.platform !== 'linux') test.skip();
  const line = [...COMMAND, ...args].map((word) => `'${word.replaceAll("'", `'\\''`)}'`).join(' ');
  return launch(['script', '-qefc', `exec ${line}`, '/dev/null'], { SHELL: '/bin/sh' });
}
