import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { resolve } from 'node:path';
import { address, afterTest } from './context.js';
import { until } from './waiting.js';

export const COMMAND = [process.execPath, resolve('dist/cli/main.js')];

/** Starts any program, with only this test's ensemble in its environment. */
export function launch([file, ...args], env = {}) {
  const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith('ZK_'));
  const child = spawn(file, args, {
    env: { ...Object.fromEntries(inherited), ZK_CONNECT: address(), ...env },
  });
  const chunks = [];
  const running = {
    child,
    stderr: '',
    get bytes() {
      return Buffer.concat(chunks);
    },
    get stdout() {
      return this.bytes.toString();
    },
    get json() {
      return JSON.parse(this.stdout);
    },
    code: undefined,
    ended: once(child, 'close').then(([code]) => Object.assign(running, { code })),
    shows: (pattern: RegExp) => until(() => pattern.exec(running.stdout)),
  };
  child.stdout.on('data', (chunk) => chunks.push(chunk));
  child.stderr.on('data', (chunk) => (running.stderr += chunk));
  afterTest(() => child.kill('SIGKILL'));
  return running;
}

export const start = (args: string[], env = {}) => launch([...COMMAND, ...args], env);

export const cli = (...args: string[]) => start(args).ended;

/** Runs it with this on standard input, of which it may read only a part. */
export function piped(input: string | Buffer, ...args: string[]) {
  const running = start(args);
  running.child.stdin.on('error', () => {}).end(input);
  return running.ended;
}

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
