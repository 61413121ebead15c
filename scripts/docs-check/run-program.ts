import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Project } from '../support/project.js';

const TIME_LIMIT_MS = 120_000;
const READY_WITHIN_MS = 20_000;

/**
 * Runs a program as its reader would, and returns what it printed. It must print something, warn of
 * nothing and exit with 0. One that handles SIGTERM is a service, and gets that after its first line.
 */
export async function runProgram(
  project: Project,
  name: string,
  code: string,
  env: NodeJS.ProcessEnv = process.env,
): Promise<string> {
  const child = spawn(process.execPath, [project.write(name, code)], {
    cwd: project.folder,
    env: { ...env, ZK_CONNECT: undefined, HOST: '127.0.0.1', PORT: '0' },
    timeout: TIME_LIMIT_MS,
    killSignal: 'SIGKILL',
  });
  const closed = once(child, 'close');
  const complaints = text(child.stderr);
  let output = '';
  child.stdout.setEncoding('utf8').on('data', (chunk: string) => (output += chunk));
  if (code.includes("'SIGTERM'")) {
    await Promise.race([once(child.stdout, 'data'), closed]);
    try {
      await probe(output);
    } finally {
      child.kill('SIGTERM');
    }
  }
  await closed;
  const outcome = { exitCode: child.exitCode, complaints: await complaints };
  assert.deepEqual(
    outcome,
    { exitCode: 0, complaints: '' },
    `${name}:\n${output}${outcome.complaints}`,
  );
  assert.notEqual(output, '', `${name} printed nothing`);
  return output;
}

async function probe(greeting: string): Promise<void> {
  const port = /on port (\d+)/.exec(greeting)?.[1];
  if (port === undefined) return;
  const ask = (path: string): Promise<Response> => fetch(`http://127.0.0.1:${port}${path}`);
  // A service listens before it has connected.
  const deadline = Date.now() + READY_WITHIN_MS;
  while (!(await ask('/ready')).ok && Date.now() < deadline) await sleep(50);
  for (const path of ['/live', '/ready']) {
    const response = await ask(path);
    assert.equal(response.status, 200, path);
    assert.match(await response.text(), /"healthy":true/);
  }
}
