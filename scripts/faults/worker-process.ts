import { type ChildProcess, fork } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { FaultProxy } from '../../testing/index.js';
import { RESTARTING_FAULTS } from '../harness/faults.js';
import { type Entry, type FinalReport, now } from '../harness/history.js';
import type { Plan } from '../harness/plan.js';
import type { WorkerHandle } from '../harness/targets.js';
import type { Command } from '../harness/worker.js';
import { kill } from '../support/playground.js';
import type { Message, Question, Setup } from './worker.js';

const ANSWER_TIMEOUT_MS = 60_000;

/** A worker in a real process, with the proxy that it reaches the ensemble by. */
export class WorkerProcess implements WorkerHandle {
  readonly grantedAt = new Map<string, number>();
  readonly #names: string[] = [];
  readonly #troubles: Entry[] = [];
  #child!: ChildProcess;
  #questions = 0;

  constructor(
    readonly index: number,
    readonly link: FaultProxy,
    private readonly folder: string,
    private readonly plan: Plan,
    private readonly driver: 'wire' | 'native',
  ) {
    this.#start();
  }

  kill(): Promise<void> {
    return kill(this.#child);
  }

  async restart(): Promise<void> {
    await this.kill();
    this.#start();
  }

  async pause(durationMs: number): Promise<void> {
    this.#child.kill('SIGSTOP');
    await sleep(durationMs);
    this.#child.kill('SIGCONT');
  }

  async block(blockMs: number): Promise<void> {
    await this.#ask({ blockMs });
  }

  async keepBusy(busyMs: number): Promise<void> {
    await this.#ask({ busyMs });
  }

  async command(command: Command): Promise<boolean> {
    const hasHit = (await this.#ask({ command })) === true;
    if (hasHit && RESTARTING_FAULTS.includes(command)) await this.restart();
    return hasHit;
  }

  async report(): Promise<FinalReport | undefined> {
    return (await this.#ask({ report: true })) as FinalReport | undefined;
  }

  entries(): Entry[] {
    const read = (process: string): Entry[] =>
      readFileSync(this.#fileOf(process), 'utf8')
        .split('\n')
        .slice(0, -1)
        .map((line) => ({ ...(JSON.parse(line) as Entry), process }));
    return [
      ...this.#names.filter((name) => existsSync(this.#fileOf(name))).flatMap(read),
      ...this.#troubles,
    ];
  }

  #start(): void {
    const { plan, driver } = this;
    const name = `${this.index}.${this.#names.length}`;
    const connectString = `${this.link.connectString}/faults`;
    const setup: Setup = { plan, name, connectString, driver, file: this.#fileOf(name) };
    const child = fork(new URL('./worker.js', import.meta.url), [JSON.stringify(setup)], {
      execArgv: ['--expose-gc'],
    });
    child.on('error', () => {});
    child.on('message', (message: Message) => {
      if ('granted' in message) this.grantedAt.set(message.granted, now());
    });
    child.on('exit', (code, signal) => {
      if (signal !== 'SIGKILL' || !child.killed) this.#trouble(name, `crashed: ${code ?? signal}`);
    });
    this.#names.push(name);
    this.#child = child;
  }

  /** `undefined` from a process that has crashed or is stuck. */
  #ask(question: Question): Promise<unknown> {
    const [child, name, id] = [this.#child, this.#names.at(-1)!, this.#questions++];
    if (!child.connected) return Promise.resolve();
    return new Promise((resolve) => {
      const finish = (answer?: unknown): void => {
        clearTimeout(timer);
        child.off('message', onMessage).off('exit', onExit);
        resolve(answer);
      };
      const onMessage = (message: Message): void => {
        if ('id' in message && message.id === id) finish(message.answer);
      };
      const onExit = (): void => finish();
      const timer = setTimeout(() => {
        this.#trouble(name, `never answered ${JSON.stringify(question)}`);
        finish();
      }, ANSWER_TIMEOUT_MS);
      child.on('message', onMessage).on('exit', onExit).send({ id, question });
    });
  }

  #trouble(process: string, message: string): void {
    this.#troubles.push({ type: 'trouble', process, at: now(), message });
  }

  #fileOf(name: string): string {
    return join(this.folder, `${name}.jsonl`);
  }
}
