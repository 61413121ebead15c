// Runs the services of the guides as their readers would, and starts them during an outage.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { Ports } from '../../testing/host/ports.js';
import type { FaultProxy, TestZooKeeper } from '../../testing/index.js';
import { codeBlocks } from '../docs-check/pages.js';
import type { Project } from '../support/project.js';

const TIME_LIMIT_MS = 60_000;

/** Resolves once a path of the service answers with this status, and with a body that matches. */
type Answers = (path: string, status: number, body?: RegExp) => Promise<void>;

/** Saves each program of a page under the name in its first line. */
export function writeFilesOf(page: string, project: Project): void {
  for (const code of codeBlocks(page, 'js')) {
    project.write(/^\/\/ (\S+)/.exec(code)?.[1] ?? assert.fail('a block names no file'), code);
  }
}

export async function checkFastifyService(project: Project, zk: TestZooKeeper): Promise<void> {
  writeFilesOf('docs/guides/fastify-service.md', project);
  assert.match(project.bareNode('--test', '--test-reporter=tap', 'app.test.mjs'), /^# pass [1-9]/m);
  await using link = await zk.proxy();
  // The first run leaves the cache's file.
  await serve(project, 'server.mjs', link, (answers) => answers('/ready', 200));
  await startDuringOutage(project, 'server.mjs', link, /"healthy":true/);
}

export async function checkDeployedService(project: Project, zk: TestZooKeeper): Promise<void> {
  const [code = ''] = codeBlocks('docs/guides/deploying.md', 'js');
  await using link = await zk.proxy();
  await startDuringOutage(project, project.write('service.mjs', code), link, /"holding":\["/);
}

/** Starts the service twice. It is stopped before the outage ends, and then after that. */
async function startDuringOutage(
  project: Project,
  file: string,
  link: FaultProxy,
  recovered: RegExp,
): Promise<void> {
  await link.refuse();
  for (const heals of [false, true]) {
    await serve(project, file, link, async (answers) => {
      await answers('/live', 200);
      await answers('/ready', 503);
      if (!heals) return;
      await link.heal();
      await answers('/ready', 200, recovered);
    });
  }
}

/** Runs a service for as long as `probe` takes. On SIGTERM it must then exit with 0. */
async function serve(
  project: Project,
  file: string,
  link: FaultProxy,
  probe: (answers: Answers) => Promise<void>,
): Promise<void> {
  const port = await new Ports().take();
  const child = spawn(process.execPath, [file], {
    cwd: project.folder,
    env: { ZK_CONNECT: link.connectString, HOST: '127.0.0.1', PORT: String(port) },
    stdio: ['ignore', 'ignore', 'pipe'],
    timeout: TIME_LIMIT_MS,
    killSignal: 'SIGKILL',
  });
  const closed = once(child, 'close');
  const complaints = text(child.stderr);
  try {
    await probe(async (path, status, body = /./) => {
      for (; child.exitCode === null && child.signalCode === null; await sleep(50)) {
        const response = await fetch(`http://127.0.0.1:${port}${path}`).catch(() => undefined);
        if (response && body.test(await response.text()) && response.status === status) return;
      }
      assert.fail(`${file} never answered ${path} with ${status}:\n${await complaints}`);
    });
  } finally {
    child.kill('SIGTERM');
    await closed;
  }
  assert.equal(child.exitCode, 0, await complaints);
}
