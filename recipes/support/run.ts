import { performance } from 'node:perf_hooks';
import { clearTimeout } from 'node:timers';
import { ClosedError, DrainTimeoutError, type Hold } from '../../lib/index.js';
import {
  type Drainable,
  Lifetime,
  type Owner,
  startTimer,
  throwIfEnded,
} from '../../lib/support/index.js';

export interface RunSettings {
  /** What is held, for messages. */
  readonly path: string;
  readonly drainMs: number;
}

/**
 * One call of a user's callback, under something that is held. `close` waits until it has ended:
 * by `end`, once its outcome is stored, or because its drain has run out.
 */
export class Run extends Lifetime implements Drainable {
  #deadline = Infinity;
  #timer: NodeJS.Timeout | undefined;
  #isInCallback = false;

  /** `held` has the callback's signal. It is ended if the drain runs out. */
  constructor(
    private readonly owner: Owner,
    private readonly held: Lifetime,
    private readonly settings: RunSettings,
  ) {
    super();
    owner.scope.enter(this);
  }

  async call<T>(callback: () => T): Promise<Awaited<T>> {
    // A `close` that has finished draining would not wait for this callback, so it must not start.
    throwIfEnded(this.isOver ? this.held : undefined, this.owner.lifetime);
    this.#isInCallback = true;
    try {
      return await callback();
    } finally {
      this.#isInCallback = false;
    }
  }

  /** Whether the callback threw only because its signal had aborted, which is no failure. */
  isAbort(error: unknown): boolean {
    const { isOver, reason } = this.held;
    return isOver && (error === reason || (error as Error | undefined)?.name === 'AbortError');
  }

  /** Starts the drain for a resignation or a move. A `close` has set a deadline of its own. */
  giveWay(): void {
    if (!this.owner.scope.closing.isOver) this.drain(performance.now(), undefined);
  }

  drain(since: number, drainMs = this.settings.drainMs): void {
    if (this.isOver || since + drainMs >= this.#deadline) return;
    this.#deadline = since + drainMs;
    const leftMs = Math.ceil(this.#deadline - performance.now());
    clearTimeout(this.#timer);
    if (leftMs > 0) this.#timer = startTimer(() => this.#runOut(drainMs), leftMs);
    else this.#runOut(drainMs);
  }

  override end(): void {
    clearTimeout(this.#timer);
    super.end(null);
  }

  #runOut(drainMs: number): void {
    const { path } = this.settings;
    this.held.end(new ClosedError(`Gave up ${path} on close, after ${drainMs} ms`, { path }));
    if (this.#isInCallback && drainMs > 0) {
      const message =
        `A callback under ${path} was still running after its ${drainMs} ms to drain, and may now ` +
        'overlap its successor. If it awaits a close() that waits for it, write `void x.close()`';
      this.owner.report(new DrainTimeoutError(message, { path }));
    }
    this.end();
  }
}

/**
 * Runs finite work under a lock, then `complete`, and releases the lock. Work that returns after
 * its hold was cut short is not complete, and this rejects with the reason.
 */
export async function runUnder<T>(
  owner: Owner,
  hold: Hold,
  settings: RunSettings,
  work: (hold: Hold) => T,
  complete?: () => Promise<void>,
): Promise<Awaited<T>> {
  const { term } = hold;
  const run = new Run(owner, term, settings);
  term.onEnd(() => term.node.isAskedToResign && run.giveWay());
  try {
    const result = await run.call(() => work(hold));
    if (hold.wasCutShort) throw term.reason;
    if (complete) await complete();
    return result;
  } finally {
    const releasing = owner.scope.track(hold.release());
    run.end();
    await releasing;
  }
}
