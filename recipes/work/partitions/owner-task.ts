import { performance } from 'node:perf_hooks';
import { Lifetime, type Owner, Resource, sleep } from '../../../lib/index.js';
import { isAbortOf, RestartPauses } from '../../support/task-failures.js';
import type { Term } from '../../tickets/term.js';

/** One unbroken stretch of owning a partition. Pass it whole as the `fence` of a write. */
export interface Ownership {
  readonly partition: string;
  /** Greater than that of every earlier owner of this partition. */
  readonly token: bigint;
  /** Aborts when the partition is to move, and on loss before anybody else can own it. */
  readonly signal: AbortSignal;
}

/** @internal An ownership as the partitioner sees it. It ends when its drain begins. */
export class Tenure extends Lifetime {
  /** What the drain waits for. */
  readonly runs = new Set<Promise<void>>();

  constructor(
    readonly partition: string,
    readonly term: Term,
    assigned: Lifetime,
  ) {
    super([term, assigned]);
  }

  get token(): bigint {
    return this.term.token;
  }
}

/** What `whileOwner` returns. Closing it aborts its runs, and waits for them to end. */
export class OwnerTask extends Resource {
  readonly #task: (ownership: Ownership) => unknown;
  readonly #runs = new Set<Promise<void>>();

  /** @internal */
  constructor(partitioner: Owner, task: (ownership: Ownership) => unknown) {
    super(partitioner, 'The owner task');
    this.#task = task;
  }

  /** @internal */
  runDuring(tenure: Tenure): void {
    const running = this.#runUntilDone(tenure).finally(() => {
      this.#runs.delete(running);
      tenure.runs.delete(running);
    });
    this.#runs.add(running);
    tenure.runs.add(running);
  }

  protected override async shutDown(): Promise<void> {
    await Promise.all(this.#runs);
  }

  async #runUntilDone(tenure: Tenure): Promise<void> {
    const { partition, term } = tenure;
    // The task may close the partitioner, whose drain must know of this run by then.
    await Promise.resolve();
    const pauses = new RestartPauses();
    for (;;) {
      const run = new Lifetime([tenure, this.lifetime]);
      if (run.isOver) return;
      const startedAt = performance.now();
      try {
        await this.#task({ partition, token: term.token, signal: run.signal, ...term.fence });
        return;
      } catch (error) {
        if (!isAbortOf(run, error)) this.report(error);
        run.end(error);
      }
      await sleep(pauses.after(startedAt), tenure, this.lifetime).catch(() => {});
    }
  }
}
