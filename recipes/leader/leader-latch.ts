import { performance } from 'node:perf_hooks';
import {
  BehaviorSubject,
  defer,
  type Observable,
  observeOn,
  queueScheduler,
  takeUntil,
  tap,
} from 'rxjs';
import {
  abortable,
  checkFunction,
  checkInteger,
  checkOptions,
  checkString,
  ClosedError,
  type ClusterState,
  type Ender,
  type Internals,
  internalsOf,
  InvalidOptionError,
  Lifetime,
  normalizePath,
  Notifier,
  ofValues,
  Resource,
  retryUntilEnded,
  sleep,
  throwIfEnded,
  type WaitOptions,
  whenEnded,
  withLifetime,
} from '../../lib/index.js';
import { DRAIN_MS, processId } from '../tickets/defaults.js';
import { exclusiveLine, type Line } from '../tickets/line.js';
import { publishTerm } from '../tickets/telemetry.js';
import type { Term } from '../tickets/term.js';
import { Ticket } from '../tickets/ticket.js';
import { LeaderTask } from './leader-task.js';
import { type Leadership, leadershipOf, type ResignOptions } from './leadership.js';
import { readParticipants, watchLeader } from './participants.js';

const START_REMINDER_MS = 1000;

export interface LatchOptions {
  /** What others see as this participant. Default `<hostname>:<pid>`. */
  id?: string;
  /**
   * After a `requestResignation`, how long the latch at most keeps its successor waiting: for its
   * `whileLeader` tasks to end or, if none is running, for `resign`. By default it waits 20 s for
   * tasks, and not at all without one.
   */
  drainMs?: number;
}

/**
 * Elects one leader among all latches on a path, Curator's included.
 *
 * @example
 * ```ts
 * await using latch = new LeaderLatch(state, '/app/leader', { id: 'worker-1' });
 * await latch.start();
 * const { token, signal } = await latch.awaitLeadership();
 * ```
 */
export class LeaderLatch extends Resource {
  readonly id: string;
  readonly path: string;
  readonly #state: ClusterState;
  readonly #internals: Internals;
  readonly #line: Line;
  readonly #announced = new BehaviorSubject<Leadership | undefined>(undefined);
  readonly #changed = new Notifier();
  readonly #drainMs: number | undefined;
  readonly #runningTasks = new Set<Promise<unknown>>();
  #draining: Lifetime | undefined;
  #ticket: Ticket | undefined;
  #current: { term: Term; leadership: Leadership } | undefined;
  #starting: Promise<void> | undefined;
  #contending: Promise<void> | undefined;
  #rejoinAt = 0;
  #waitingSince = 0;

  constructor(state: ClusterState, path: string, options: LatchOptions = {}) {
    super(internalsOf(state), `The latch on ${path}`, path);
    const { id = processId(), drainMs } = checkOptions(options, ['id', 'drainMs']);
    this.#drainMs = drainMs === undefined ? undefined : checkInteger('drainMs', drainMs, 0);
    this.id = checkString('id', id);
    this.path = normalizePath(path);
    this.#state = state;
    this.#internals = internalsOf(state);
    const line = exclusiveLine(this.path, 'latch-', Buffer.from(id));
    this.#line = { standsBy: true, ...line };
  }

  /** Computed at each read. It is false before the ensemble could have expired the session. */
  get isLeader(): boolean {
    return this.leadership !== undefined;
  }

  /** The current term, if this latch leads. */
  get leadership(): Leadership | undefined {
    return this.term && this.#current?.leadership;
  }

  /** @internal */
  get term(): Term | undefined {
    const term = this.#current?.term;
    return term?.isOver ? undefined : term;
  }

  /** The current term or `undefined`, then each change. */
  get leadership$(): Observable<Leadership | undefined> {
    return defer(() => {
      this.#internals.session.lease.check();
      // Completes only after the end of the last term has been announced.
      const closed$ = this.lifetime.ended$.pipe(tap(this.#leaveLine), observeOn(queueScheduler));
      return this.#announced.pipe(takeUntil(closed$));
    });
  }

  /** The id at the front of the line. It needs no `start`. To act as leader, use `isLeader`. */
  get leader$(): Observable<string | undefined> {
    return ofValues(watchLeader(this.#state, this.path).pipe(takeUntil(this.lifetime.ended$)));
  }

  /** Resolves once in line. From then on, the latch rejoins by itself whenever it must. */
  async start(options: WaitOptions = {}): Promise<void> {
    const { signal } = checkOptions(options, ['signal']);
    this.lifetime.throwIfOver();
    this.#starting ??= withLifetime([signal, this.lifetime], async (scope) => {
      this.#waitingSince = performance.now();
      this.#ticket = await Ticket.join(this.#internals, this.#line, scope);
      this.#contending = this.#contend();
    }).catch((error: unknown) => {
      this.#starting = undefined;
      throw error;
    });
    await this.#starting;
  }

  /** It may be called before `start`. If no `start` follows within a second, `errors$` is told. */
  async awaitLeadership(options: WaitOptions = {}): Promise<Leadership> {
    const { signal } = checkOptions(options, ['signal']);
    if (this.#starting) return this.nextLeadership(signal);
    return withLifetime([signal], (waiting) => {
      this.#remindToStart(waiting);
      return this.nextLeadership(waiting);
    });
  }

  /** @internal */
  async nextLeadership(until: Ender): Promise<Leadership> {
    throwIfEnded(until);
    for (;;) {
      const { leadership } = this;
      if (leadership) return leadership;
      await this.#changed.wait(until, this.lifetime);
    }
  }

  /** The ids in line, the leader's first. */
  participants(options?: WaitOptions): Promise<string[]> {
    return readParticipants(this.#state, this.path, options);
  }

  /** Stops leading at once, and resolves when the latch stands at the back of the line. */
  async resign(options: ResignOptions = {}): Promise<void> {
    const { signal, rejoinAfterMs = 0 } = checkOptions(options, ['rejoinAfterMs', 'signal']);
    this.#rejoinAt = performance.now() + checkInteger('rejoinAfterMs', rejoinAfterMs, 0);
    this.lifetime.throwIfOver();
    if (!this.#starting) return;
    const left = this.#ticket;
    this.#draining?.end(null);
    await abortable(left?.leave() ?? this.#starting, signal);
    while (!this.#ticket || this.#ticket === left) {
      await this.#changed.wait(signal, this.lifetime);
    }
  }

  /**
   * Runs `task` once in each term, never two runs at a time. A task that throws is reported on
   * `errors$`, and the latch goes to the back of the line.
   */
  whileLeader(task: (leadership: Leadership) => unknown): LeaderTask {
    checkFunction('task', task);
    this.lifetime.throwIfOver();
    return new LeaderTask(this, task);
  }

  /** @internal A requested resignation waits for the work. */
  async runTask(work: () => unknown): Promise<void> {
    const running = Promise.resolve(work());
    this.#runningTasks.add(running);
    await running.finally(() => this.#runningTasks.delete(running));
  }

  /** Stops leading at once, then leaves the line. */
  protected override async shutDown(): Promise<void> {
    const ticket = this.#ticket;
    await this.#starting?.catch(() => {});
    await this.#contending;
    await ticket?.leave();
  }

  /** A failure to delete the node reaches `close`, which waits for the same deletion. */
  readonly #leaveLine = (): void => void this.#ticket?.leave().catch(() => {});

  #remindToStart(waiting: Lifetime): void {
    const { path } = this;
    const remind = (): void => {
      if (this.#starting) return;
      const message = `Waiting to lead ${path}, but the latch's start() has not been called`;
      this.report(new InvalidOptionError(message, { path }));
    };
    sleep(START_REMINDER_MS, waiting).then(remind, () => {});
  }

  async #contend(): Promise<void> {
    const { lifetime } = this;
    const serve = (): Promise<void> => this.#serveOneTicket();
    lifetime.onEnd(this.#leaveLine);
    while (!lifetime.isOver) {
      // The first try bypasses the backoff, whose set-up costs more than a handover.
      await serve()
        .catch((error: unknown) => {
          const failures = [error];
          const again = (): Promise<void> =>
            failures.length > 0 ? Promise.reject(failures.pop()) : serve();
          return retryUntilEnded(again, this.report, lifetime);
        })
        .catch((error: unknown) => lifetime.isOver || this.report(error));
    }
  }

  async #serveOneTicket(): Promise<void> {
    const { lifetime } = this;
    while (!this.#ticket && performance.now() < this.#rejoinAt) {
      await sleep(this.#rejoinAt - performance.now(), lifetime);
    }
    this.#ticket ??= await Ticket.join(this.#internals, this.#line, lifetime, true);
    const ticket = this.#ticket;
    this.#changed.notify();
    try {
      await ticket.waitForTurn(lifetime);
      ticket.resignOnRequest();
      do await this.#lead(await ticket.nextTerm(lifetime));
      while (!ticket.isOver);
      if (!ticket.hasLeft) throw ticket.reason;
    } catch (error) {
      if (!ticket.wasLost && !(error instanceof ClosedError)) throw error;
    } finally {
      if (ticket.mustResign && !ticket.hasLeft) await this.#drain();
      this.#ticket = undefined;
      await ticket.leave();
    }
  }

  /** The term is over, but the node still keeps the successor waiting. */
  async #drain(): Promise<void> {
    const tasks = [...this.#runningTasks];
    const draining = (this.#draining = new Lifetime([this.lifetime]));
    const finish = (): void => draining.end(null);
    if (tasks.length > 0) void Promise.allSettled(tasks).then(finish);
    await sleep(this.#drainMs ?? (tasks.length > 0 ? DRAIN_MS : 0), draining).catch(finish);
  }

  async #lead(term: Term): Promise<void> {
    if (term.isOver) return;
    const leadership = leadershipOf(term);
    // Queued, so that a subscriber which ends the term cannot make the next see the end first.
    const announce = (value?: Leadership): unknown =>
      queueScheduler.schedule(() => this.#announced.next(value));
    this.#current = { term, leadership };
    term.onEnd(() => announce(undefined));
    announce(leadership);
    publishTerm(this.#internals, term, leadership, this.path, this.#waitingSince);
    this.#changed.notify();
    await whenEnded(term);
    this.#waitingSince = performance.now();
  }
}
