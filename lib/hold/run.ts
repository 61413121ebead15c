import { performance } from 'node:perf_hooks';
import { clearTimeout } from 'node:timers';
import {
  ClosedError,
  DrainTimeoutError,
  FencedError,
  HandlerTimeoutError,
  NoNodeError,
  OverrunError,
  ResignationRequestedError,
} from '../errors.js';
import { quote } from '../support/checks.js';
import { startTimer } from '../support/clock.js';
import { Lifetime } from '../support/lifetime.js';
import { perClient } from '../support/per-client.js';
import type { Owner } from '../support/resource.js';
import type { Drainable } from '../support/scope.js';
import { whenEnded } from '../support/waiting.js';
import { callbackChannel, runChannel, type RunKind, RunningCallbacks } from './running.js';

/** How long a finite callback without a time limit may run before it is reported. */
const OVERRUN_MS = 600_000;

/** How a run has ended. It is `'cut-short'` if its hold ended first, whatever the callback then did. */
export type Outcome<T = unknown> =
  | { readonly type: 'returned'; readonly value: T }
  | { readonly type: 'threw' | 'timed-out' | 'cut-short'; readonly error: unknown };

/**
 * Describes a run: the recipe, path and key that it belongs to, its time limits, and how it differs
 * from a run under a plain lock.
 */
export interface RunPlan {
  readonly kind: RunKind;
  readonly path: string;
  readonly key?: string;
  readonly drainMs: number;
  readonly timeoutMs?: number;
  /** Reports the run with `OverrunError` after this long, if that is sooner than the default. */
  readonly overrunMs?: number;
  /**
   * Set if the callback is meant to last as long as its hold. It is then never reported as overrunning.
   */
  readonly isEndless?: boolean;
  /**
   * Set if no caller awaits the run. The callback's error, a timeout and the loss of the hold then go
   * to `errors$`.
   */
  readonly isUnattended?: boolean;
  /** Whether a callback whose signal aborts for this reason is left behind at once, with no time to drain. */
  readonly skipsDrain?: (reason: unknown) => boolean;
  /**
   * Whether the holder has ended the hold itself, as by `release` or `ack`. The run then does not count
   * as cut short.
   */
  readonly wasEndedByHolder?: () => boolean;
}

/**
 * One client's runs whose holds have ended while their callbacks are still running. The key is a run's
 * `#subject`.
 */
class DrainingRuns extends Map<string, Run<unknown>> {}

/**
 * One call of a user's callback under a hold, which is one acquisition of a lock, a leadership or an
 * item. If the hold ends first, the callback gets a limited time to finish, which is called its drain.
 *
 * As a `Lifetime`, the run is what `close` waits for. It ends once its outcome is stored or its drain
 * has run out.
 */
export class Run<T> extends Lifetime implements Drainable {
  /** Resolves when the callback has ended, or when the run has stopped waiting for it. */
  readonly outcome: Promise<Outcome<T>>;
  /** Ends when the callback has ended, or has outlasted its time limit. */
  readonly callback = new Lifetime();
  #resolveOutcome!: (outcome: Outcome<T>) => void;
  #hasOutcome = false;
  #startedAt: number | undefined;
  #isInCallback = false;
  #timeout: HandlerTimeoutError | undefined;
  #drainDeadline = Infinity;
  #drainTimer: NodeJS.Timeout | undefined;
  #stopListening: (() => void) | undefined;

  /**
   * `term` is the lifetime of the hold, whose signal the callback is given. The run ends `term` on a
   * timeout, and if `close` stops waiting.
   */
  constructor(
    private readonly owner: Owner,
    private readonly term: Lifetime,
    private readonly plan: RunPlan,
  ) {
    super();
    this.outcome = new Promise((resolve) => (this.#resolveOutcome = resolve));
    owner.scope.enter(this);
  }

  get hasTimedOut(): boolean {
    return this.#timeout !== undefined;
  }

  /** Calls the callback, once any earlier run of the same work in this client has stopped or been given up. */
  start(callback: () => T | PromiseLike<T>): void {
    const { owner, term } = this;
    // A `close` that has finished draining would not wait for this callback, so it must not start.
    if (owner.lifetime.isOver) term.endAs(owner.lifetime);
    if (term.isOver) {
      this.callback.end(null);
      return this.#conclude({ type: 'cut-short', error: this.#whyCutShort() });
    }
    const draining = perClient(owner, DrainingRuns);
    const earlier = draining.size > 0 ? draining.get(this.#subject) : undefined;
    if (!earlier) return void this.#call(callback);
    // A recipe starts no work by itself after `close`, so that ends the wait, and the run with it.
    const closing = this.plan.isUnattended ? owner.scope.closing : term;
    void whenEnded(earlier, term, closing).then(() => {
      if (closing.isOver) term.endAs(closing);
      this.start(callback);
    });
  }

  drain(since: number, drainMs = this.plan.drainMs): void {
    if (this.isOver || since + drainMs >= this.#drainDeadline) return;
    this.#drainDeadline = since + drainMs;
    const leftMs = Math.ceil(this.#drainDeadline - performance.now());
    clearTimeout(this.#drainTimer);
    if (leftMs > 0) this.#drainTimer = startTimer(() => this.#endDrain(drainMs), leftMs);
    else this.#endDrain(drainMs);
  }

  override end(): void {
    clearTimeout(this.#drainTimer);
    super.end(null);
  }

  /** Identifies the work, so that two runs of the same work can be kept from overlapping. */
  get #subject(): string {
    const { kind, path, key = '' } = this.plan;
    return `${kind} ${path}//${key}`;
  }

  /** Starts a sentence, as in "A callback under /jobs, for 'monday',". */
  get #description(): string {
    const { path, key } = this.plan;
    return `A callback under ${path}${key === undefined ? '' : `, for ${quote(key)},`}`;
  }

  get #isCutShort(): boolean {
    return this.term.isOver && !this.plan.wasEndedByHolder?.();
  }

  async #call(callback: () => T | PromiseLike<T>): Promise<void> {
    const { kind, path, key } = this.plan;
    const listing = { kind, path, key, since: (this.#startedAt = performance.now()) };
    const running = perClient(this.owner, RunningCallbacks).add(listing);
    const timer = this.#startTimeLimit();
    this.#isInCallback = true;
    this.#stopListening = this.term.onEnd(() => this.#onTermEnded());
    this.#publish('started');
    let outcome: Outcome<T>;
    try {
      outcome = { type: 'returned', value: await callback() };
    } catch (error) {
      outcome = { type: 'threw', error };
    }
    // Reading `term` ends it if the process was paused until its lease ran out. So read it before
    // `#stopListening`, or `#onTermEnded` would miss that.
    const isCutShort = this.#isCutShort;
    this.#isInCallback = false;
    this.#stopListening();
    clearTimeout(timer);
    running.delete(listing);
    this.#publish('ended');
    this.#judge(outcome, isCutShort);
    this.callback.end(null);
  }

  /**
   * Decides the run's outcome once the callback has ended, and reports an error that no caller will
   * get.
   */
  #judge(outcome: Outcome<T>, isCutShort: boolean): void {
    const failure = outcome.type === 'threw' && !this.#isAbort(outcome.error) ? outcome : undefined;
    const hasCaller = !this.plan.isUnattended && !this.#hasOutcome && !this.#timeout;
    if (failure && !hasCaller) this.owner.report(failure.error);
    if (this.#timeout) this.#conclude({ type: 'timed-out', error: this.#timeout });
    else if (!isCutShort) this.#conclude(outcome);
    else
      this.#conclude({ type: 'cut-short', error: failure ? failure.error : this.#whyCutShort() });
  }

  /**
   * Whether the callback threw only because its signal had aborted, or because `close` had stopped
   * waiting for it. Neither is a failure of its own. A callback outlives its owner only if it was left
   * behind, and any `ClosedError` that it then meets is taken for a result of that shutdown.
   */
  #isAbort(error: unknown): boolean {
    const { isOver, reason } = this.term;
    if (error instanceof ClosedError && this.owner.lifetime.isOver) return true;
    return isOver && (error === reason || (error as Error | undefined)?.name === 'AbortError');
  }

  #whyCutShort(): unknown {
    const { reason: cause } = this.term;
    if (!(cause instanceof NoNodeError)) return cause;
    const message = `${this.#description} lost its hold, and is not complete: ${cause.message}`;
    return new FencedError(message, { path: this.plan.path, cause });
  }

  #onTermEnded(): void {
    if (this.isOver || !this.#isCutShort) return;
    const { reason } = this.term;
    if (this.plan.skipsDrain?.(reason)) return this.#conclude({ type: 'cut-short', error: reason });
    const wasAskedFor =
      reason instanceof ClosedError || reason instanceof ResignationRequestedError;
    const [draining, subject] = [perClient(this.owner, DrainingRuns), this.#subject];
    draining.set(subject, this as Run<unknown>);
    this.onEnd(() => draining.get(subject) === this && draining.delete(subject));
    if (this.plan.isUnattended && !wasAskedFor && !this.#timeout)
      this.owner.report(this.#whyCutShort());
    // Start the drain, unless a `close` is under way and has already set a deadline.
    if (!this.owner.scope.closing.isOver) this.drain(performance.now());
  }

  #startTimeLimit(): NodeJS.Timeout | undefined {
    const { path, timeoutMs, isEndless } = this.plan;
    if (timeoutMs !== undefined)
      return startTimer(() => this.#timeOut(timeoutMs), timeoutMs).unref();
    if (isEndless) return undefined;
    const overrunMs = Math.min(this.plan.overrunMs ?? OVERRUN_MS, OVERRUN_MS);
    const report = (): void => {
      const message =
        `${this.#description} has been running for ${Math.round(overrunMs / 1000)} s, and may be ` +
        'hung. It is left running. Give it a time limit, to have it stopped or to say that it may take so long';
      if (!this.owner.lifetime.isOver) this.owner.report(new OverrunError(message, { path }));
    };
    return startTimer(report, overrunMs).unref();
  }

  #timeOut(timeoutMs: number): void {
    const { path, isUnattended, skipsDrain } = this.plan;
    if (this.#isCutShort) {
      this.#conclude({ type: 'cut-short', error: this.#whyCutShort() });
      return this.callback.end(null);
    }
    const message = `${this.#description} was still running after ${timeoutMs} ms`;
    const error = (this.#timeout = new HandlerTimeoutError(message, { path }));
    if (isUnattended) this.owner.report(error);
    if (skipsDrain?.(error)) {
      this.#stopListening?.();
      this.#conclude({ type: 'timed-out', error });
    } else if (this.term.isOver) this.drain(performance.now());
    this.term.end(error);
    this.callback.end(null);
  }

  #endDrain(drainMs: number): void {
    const { path } = this.plan;
    const isCutShort = !this.plan.wasEndedByHolder?.();
    const isLeftBehind = this.#isInCallback && !this.#hasOutcome;
    this.term.end(new ClosedError(`Gave up ${path} on close, after ${drainMs} ms`, { path }));
    if (isLeftBehind && drainMs > 0) {
      const message =
        `${this.#description} was still running after its ${drainMs} ms to drain, and may now ` +
        'overlap its successor. Pass its signal to all that it waits for, also to fenced writes. ' +
        'If it awaits a close() that waits for it, write `void x.close()`';
      this.owner.report(new DrainTimeoutError(message, { path }));
    }
    if (this.#timeout) this.#conclude({ type: 'timed-out', error: this.#timeout });
    else if (isLeftBehind && isCutShort)
      this.#conclude({ type: 'cut-short', error: this.#whyCutShort() });
    this.end();
  }

  #conclude(outcome: Outcome<T>): void {
    if (this.#hasOutcome) return;
    this.#hasOutcome = true;
    this.#resolveOutcome(outcome);
    const { kind, path } = this.plan;
    if (this.#startedAt === undefined || !runChannel.hasSubscribers) return;
    if (kind !== 'queue' && kind !== 'schedule') return;
    const durationMs = performance.now() - this.#startedAt;
    runChannel.publish({ kind, path, durationMs, outcome: outcome.type });
  }

  #publish(event: 'started' | 'ended'): void {
    const { kind, path } = this.plan;
    if (callbackChannel.hasSubscribers)
      callbackChannel.publish({ event, id: this.callback, kind, path });
  }
}
