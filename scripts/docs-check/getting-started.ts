// Does what docs/getting-started.md tells its reader to do.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { run } from '../support/commands.js';
import type { Project } from '../support/project.js';
import { codeBlocks } from './pages.js';

const PAGE = 'docs/getting-started.md';
const TIME_LIMIT_MS = 60_000;

/** A program that runs in a terminal of its own. */
class Terminal implements Disposable {
  output = '';
  complaints = '';
  readonly #child;

  constructor(project: Project, args: string[]) {
    this.#child = spawn(process.execPath, args, {
      cwd: project.folder,
      env: { PATH: project.folder },
    });
    this.#child.stdout.on('data', (chunk) => (this.output += String(chunk)));
    this.#child.stderr.on('data', (chunk) => (this.complaints += String(chunk)));
  }

  /** Waits until the program prints this, from now on. */
  async prints(pattern: RegExp): Promise<void> {
    const start = this.output.length;
    const deadline = Date.now() + TIME_LIMIT_MS;
    while (!pattern.test(this.output.slice(start))) {
      const isRunning = this.#child.exitCode === null && Date.now() < deadline;
      assert.ok(isRunning, `It never printed ${pattern}:\n${this.output}${this.complaints}`);
      await sleep(20);
    }
  }

  /** Sends the signal, and resolves with the exit code. */
  async end(signal: NodeJS.Signals): Promise<number | null> {
    this.#child.kill(signal);
    await once(this.#child, 'close');
    return this.#child.exitCode;
  }

  [Symbol.dispose](): void {
    this.#child.kill('SIGKILL');
  }
}

/** Starts the page's server on this port. */
export async function startServer(project: Project, port: string): Promise<Disposable> {
  const [code = ''] = codeBlocks(PAGE, 'js');
  const server = new Terminal(project, [
    project.write('server.mjs', code.replaceAll('2181', port)),
  ]);
  await server.prints(/serving/);
  return server;
}

/** Goes through the page's three failovers, and returns how many invoices were sent. */
export async function failOver(project: Project, port: string): Promise<number> {
  const [, code = ''] = codeBlocks(PAGE, 'js');
  const service = project.write('service.mjs', code.replaceAll('2181', port));
  using a = new Terminal(project, [service, 'a']);
  await a.prints(/a sent/);
  using b = new Terminal(project, [service, 'b']);
  await b.prints(/b has joined/);

  const commands = codeBlocks(PAGE, 'sh').at(-1)?.replaceAll('2181', port) ?? '';
  const typed = commands.replaceAll('npx ', join('node_modules', '.bin', '/'));
  assert.match(run('sh', ['-ec', typed], project.folder), /a stepped down\. b took over/);
  await b.prints(/b sent/);

  assert.equal(await b.end('SIGINT'), 0);
  await a.prints(/a sent/);

  using restarted = new Terminal(project, [service, 'b']);
  await restarted.prints(/b has joined/);
  await a.end('SIGKILL');
  await restarted.prints(/b sent/);
  assert.equal(await restarted.end('SIGINT'), 0);

  const terminals = [a, b, restarted];
  assert.equal(terminals.map(({ complaints }) => complaints).join(''), '');
  const invoices = terminals.flatMap(({ output }) => output.match(/(?<=invoice )\d+/g) ?? []);
  assert.equal(new Set(invoices).size, invoices.length, 'An invoice was sent twice');
  return invoices.length;
}
