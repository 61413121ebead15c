import { Closeable } from '../../lib/closeable.js';
import { onAbort, type WaitOptions, whenAborted } from '../../lib/waiting.js';
import { Lifetime } from '../support/lifetime.js';
import { Ending } from '../tickets/ending.js';
import type { Leadership, ResignOptions } from './leadership.js';

interface Latch {
  awaitLeadership(options: WaitOptions): Promise<Leadership>;
  resign(options: ResignOptions): Promise<void>;
}

/** A task that keeps failing rejoins ever later, or a lone contender would spin. */
const FIRST_PAUSE_MS = 50;
const LONGEST_PAUSE_MS = 5000;

/** What `whileLeader` returns. Closing it aborts the current run, and waits for that to end. */
export class LeaderTask extends Closeable {
  readonly #lifetime: Lifetime;
  readonly #running: Promise<void>;
  #pauseMs = FIRST_PAUSE_MS;

  /** @internal */
  constructor(
    private readonly latch: Latch,
    private readonly task: (leadership: Leadership) => unknown,
    private readonly report: (error: unknown) => void,
    latchClosed: AbortSignal,
  ) {
    super();
    this.#lifetime = new Lifetime(latchClosed);
    this.#running = this.#runEachTerm().catch((error: unknown) => {
      if (!this.#lifetime.signal.aborted) report(error);
    });
  }

  protected async shutDown(): Promise<void> {
    this.#lifetime.end('The leader task');
    await this.#running;
  }

  async #runEachTerm(): Promise<void> {
    const { signal: stopped } = this.#lifetime;
    while (!stopped.aborted) {
      const leadership = await this.latch.awaitLeadership({ signal: stopped });
      const run: Ending = new Ending(
        () => leadership.signal.aborted && run.end(leadership.signal.reason),
      );
      onAbort([leadership.signal, stopped], (reason) => run.end(reason));
      if (!run.isOver) await this.#run({ token: leadership.token, signal: run.signal });
      await whenAborted(run.signal);
    }
  }

  async #run(leadership: Leadership): Promise<void> {
    const { signal } = leadership;
    const startedAt = performance.now();
    try {
      await this.task(leadership);
    } catch (error) {
      const isAbort = error === signal.reason || (error as Error)?.name === 'AbortError';
      if (signal.aborted) return isAbort ? undefined : this.report(error);
      if (performance.now() - startedAt > LONGEST_PAUSE_MS) this.#pauseMs = FIRST_PAUSE_MS;
      const resigned = this.latch.resign({
        rejoinAfterMs: this.#pauseMs,
        signal: this.#lifetime.signal,
      });
      this.#pauseMs = Math.min(this.#pauseMs * 2, LONGEST_PAUSE_MS);
      this.report(error);
      await resigned;
    }
  }
}
