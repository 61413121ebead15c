import type { Plan } from '../plan.js';
import { Random } from '../random.js';
import { type ApiCall, type Operation, READS, UNREADABLE } from './model.js';

/** One line of a program. A worker makes its calls in the order of their ids. */
export interface Step {
  id: number;
  worker: number;
  /** The earliest time, from the program's start. Calls of one time are made in one turn. */
  atMs: number;
  call: ApiCall;
  /** The worker makes its next call only once this one is answered. */
  isAwaited?: boolean;
  /** The data is padded, so that the call fills most of a batch. */
  isLarge?: boolean;
}

const PARENTS = ['/a', '/a/b', '/c'];
const LEAVES = ['/a/b/x', '/a/y', '/a/z', '/c/x', '/d', '/e', '/f'];
const KINDS = [
  ...['create', 'create', 'sequential', 'setData', 'setData', 'versioned setData'],
  ...['delete', 'delete', 'versioned delete', 'mkdirs', 'setAcl', 'transaction', 'sync'],
  ...READS,
];
const OPERATION_KINDS = [
  ...['create', 'create', 'sequential', 'setData', 'versioned setData'],
  ...['delete', 'versioned delete', 'check'],
];
const VERSIONS = [-1, 0, 0, 0, 1, 1, 2];

/**
 * Every worker draws the same program from its name. Each program has only some of the paths and of
 * the kinds of call, so that its calls meet. No two calls write the same data or ACL, so a
 * change in the servers' log tells which call made it.
 */
export function drawProgram(plan: Plan, name: string): Step[] {
  const random = new Random(`${plan.seed} ${name}`);
  const everyWorker = Array.from({ length: plan.workers }, (_, worker) => worker);
  const workers = random.sample(everyWorker, random.pick([1, 2, 2, 3, 4]));
  const kinds = random.sample(KINDS, random.pick([3, 4, 6, 10, KINDS.length]));
  const calls = new Calls(random, plan.remakesDirectories);
  const [pauseOneIn, awaitOneIn] = [random.pick([0, 2, 4, 10]), random.pick([0, 0, 3, 10])];
  const largeOneIn = random.pick([0, 0, 0, 0, 0, 2]);
  const length = largeOneIn === 0 && random.oneIn(20) ? 150 : random.between(2, 30);
  const steps: Step[] = [];
  let atMs = 0;
  while (steps.length < length) {
    const id = steps.length;
    if (random.oneIn(pauseOneIn)) atMs += random.pick([1, 1, 2, 5, 20]);
    const call = calls.draw(random.pick(kinds), String(id));
    const [isAwaited, isLarge] = [random.oneIn(awaitOneIn), random.oneIn(largeOneIn)];
    steps.push({
      id,
      worker: random.pick(workers),
      atMs,
      call,
      ...(isAwaited && { isAwaited }),
      ...(isLarge && 'data' in call && { isLarge }),
    });
  }
  for (const worker of workers.filter(() => random.oneIn(6))) {
    steps.push({ id: steps.length, worker, atMs, call: { type: 'close' } });
  }
  return steps;
}

class Calls {
  readonly #paths: string[];
  readonly #deletable: string[];

  /** A server can lose children of a directory that is made again, so some runs delete only leaves. */
  constructor(
    private readonly random: Random,
    mayDeleteParents: boolean,
  ) {
    const leaves = random.sample(LEAVES, random.pick([1, 1, 2, 3, 5]));
    this.#paths = [...random.sample(PARENTS, random.between(0, 2)), ...leaves];
    this.#deletable = mayDeleteParents ? this.#paths : leaves;
  }

  draw(kind: string, id: string): ApiCall {
    const { random } = this;
    const path = random.pick(this.#paths);
    const read = READS.find((type) => type === kind);
    if (read) return { type: read, path };
    switch (kind) {
      case 'sync':
        return { type: 'sync' };
      case 'mkdirs':
        return { type: 'mkdirs', path };
      case 'setAcl':
        return { type: 'setAcl', path, acl: this.#acl(id), ...this.#version(random.oneIn(2)) };
      case 'transaction': {
        const operations = Array.from({ length: random.between(1, 3) }, (_, index) =>
          this.#operation(random.pick(OPERATION_KINDS), `${id}.${index}`),
        );
        return { type: 'transaction', operations };
      }
      default:
        return this.#operation(kind, id);
    }
  }

  #operation(kind: string, id: string): Operation {
    const { random } = this;
    const [path, data] = [random.pick(this.#paths), `v${id}`];
    const version = this.#version(kind.startsWith('versioned'));
    switch (kind.replace('versioned ', '')) {
      case 'create':
        return { type: 'create', path, data, ...(random.oneIn(3) && { acl: this.#acl(id) }) };
      case 'sequential':
        return { type: 'create', path: `${random.pick(PARENTS)}/s-`, data, sequential: true };
      case 'setData':
        return { type: 'setData', path, data, ...version };
      case 'delete':
        return { type: 'delete', path: random.pick(this.#deletable), ...version };
      default:
        return { type: 'check', path, ...this.#version(random.oneIn(2)) };
    }
  }

  #acl(id: string): string {
    return `${this.random.oneIn(4) ? UNREADABLE : 'acl'}${id}`;
  }

  #version(isGiven: boolean): { version?: number } {
    return isGiven ? { version: this.random.pick(VERSIONS) } : {};
  }
}
