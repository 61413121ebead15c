import { performance } from 'node:perf_hooks';
import { Lifetime, type Owner, Resource, whenEnded } from '../../lib/index.js';
import { isAbortOf, RestartPauses } from '../support/task-failures.js';
import type { Term } from '../tickets/term.js';
import { type Leadership, leadershipOf, type ResignOptions } from './leadership.js';

interface Latch extends Owner {
  readonly term: Term | undefined;
  nextLeadership(until: Lifetime): Promise<Leadership>;
  runTask(work: () => unknown): Promise<void>;
  resign(options: ResignOptions): Promise<void>;
}

/** What `whileLeader` returns. Closing it aborts the current run, and waits for that to end. */
export class LeaderTask extends Resource {
  readonly #running: Promise<void>;
  readonly #pauses = new RestartPauses();

  /** @internal */
  constructor(
    private readonly latch: Latch,
    private readonly task: (leadership: Leadership) => unknown,
  ) {
    super(latch, 'The leader task');
    this.#running = this.#runEachTerm().catch((error: unknown) => {
      if (!this.lifetime.isOver) this.report(error);
    });
  }

  protected override async shutDown(): Promise<void> {
    await this.#running;
  }

  async #runEachTerm(): Promise<void> {
    while (!this.lifetime.isOver) {
      await this.latch.nextLeadership(this.lifetime);
      const { term } = this.latch;
      if (!term) continue;
      const run = new Lifetime([term, this.lifetime]);
      if (!run.isOver) await this.#run(term, run);
      await whenEnded(run);
    }
  }

  async #run(term: Term, run: Lifetime): Promise<void> {
    const startedAt = performance.now();
    try {
      await this.latch.runTask(() => this.task(leadershipOf(term, run)));
    } catch (error) {
      if (isAbortOf(run, error)) return;
      if (run.isOver) return this.report(error);
      const resigned = this.latch.resign({
        rejoinAfterMs: this.#pauses.after(startedAt),
        signal: this.lifetime.signal,
      });
      this.report(error);
      await resigned;
    }
  }
}
