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
  announce,
  type ClusterState,
  type Internals,
  internalsOf,
  InvalidOptionError,
  ofValues,
  type Term,
} from '../../lib/index.js';
import {
  abortable,
  checkInteger,
  checkOptions,
  checkString,
  DRAIN_MS,
  Lifetime,
  normalizePath,
  Notifier,
  type Owner,
  refuseOptions,
  Resource,
  sleep,
  throwIfEnded,
  type WaitOptions,
  withLifetime,
} from '../../lib/support/index.js';
import { Starter } from '../support/starter.js';
import { Supervisor, Task } from '../support/supervisor.js';
import { processId } from '../tickets/defaults.js';
import { exclusiveLine, type Line } from '../tickets/line.js';
import { Ticket } from '../tickets/ticket.js';
import type { Leadership, ResignOptions } from './leadership.js';
import { readParticipants, watchLeader } from './participants.js';

const START_REMINDER_MS = 1000;

export interface LatchOptions {
  /** What others see as this participant. Default `<hostname>:<pid>`. */
  id?: string;
  /**
   * How long the latch at most keeps its successor waiting for `whileLeader` tasks, on `close` or
   * after a `requestResignation`. Default 20 s. If it is given and no task is running, the latch
   * waits that long for `resign` after such a request.
   */
  drainMs?: number;
}

/** What `whileLeader` returns. Closing it aborts the current run, and drains that. */
export type LeaderTask = Task<Leadership>;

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
  readonly #tasks = new Set<LeaderTask>();
  readonly #supervisor: Supervisor<object>;
  readonly #starter: Starter;
  /** Ends when the latch is to lead no more. */
  readonly #contending = new Lifetime([this.lifetime]);
  #ticket: Ticket | undefined;
  #leadership: Leadership | undefined;
  #rejoinAt = 0;

  constructor(
    state: ClusterState,
    path: string,
    options: LatchOptions = {},
    /** @internal */ owner: Owner = internalsOf(state),
  ) {
    super(owner, `The latch on ${path}`, path);
    const { id = processId(), drainMs } = checkOptions(options, ['id', 'drainMs']);
    this.id = checkString('id', id);
    this.path = normalizePath(path);
    this.#state = state;
    this.#internals = internalsOf(state);
    const line = exclusiveLine(this.path, 'latch-', Buffer.from(id));
    this.#line = { ...line, standsBy: true, resignsOn: 'request' };
    this.#starter = new Starter(state, this, this.path);
    this.#supervisor = new Supervisor({
      owner: this,
      path: this.path,
      drainMs: checkInteger('drainMs', drainMs === undefined ? DRAIN_MS : drainMs, 0),
      idleDrainMs: drainMs,
      tasks: this.#tasks,
      details: {},
      join: (until) => this.#rejoin(until),
      onTerm: (term, waitingSince) => this.#lead(term, waitingSince),
      pauseJoining: (pauseMs) => (this.#rejoinAt = performance.now() + pauseMs),
    });
  }

  /** Computed at each read. It is false before the ensemble could have expired the session. */
  get isLeader(): boolean {
    return this.leadership !== undefined;
  }

  /** The current term, if this latch leads. */
  get leadership(): Leadership | undefined {
    return this.term && this.#leadership;
  }

  /** @internal */
  get term(): Term | undefined {
    return this.#supervisor.term;
  }

  /** The current term or `undefined`, then each change. */
  get leadership$(): Observable<Leadership | undefined> {
    return defer(() => {
      this.#internals.session.lease.check();
      // Completes only after the end of the last term has been announced.
      const closed$ = this.lifetime.ended$.pipe(
        tap(() => this.#ticket?.end(this.lifetime.reason)),
        observeOn(queueScheduler),
      );
      return this.#announced.pipe(takeUntil(closed$));
    });
  }

  /** The id at the front of the line. It needs no `start`. To act as leader, use `isLeader`. */
  get leader$(): Observable<string | undefined> {
    return ofValues(watchLeader(this.#state, this.path).pipe(takeUntil(this.lifetime.ended$)));
  }

  /** Resolves once in line. From then on, the latch rejoins by itself whenever it must. */
  start(options: WaitOptions = {}): Promise<void> {
    return this.#starter.start(options, async (until) => {
      const since = performance.now();
      this.#ticket = await Ticket.join(this.#internals, this.#line, until);
      this.#changed.notify();
      this.scope.closing.onEnd(this.#stopIfClosing);
      void this.#supervisor.supervise(this.#contending, this.#ticket, since);
    });
  }

  /** It may be called before `start`. If no `start` follows within a second, `errors$` is told. */
  async awaitLeadership(options: WaitOptions = {}): Promise<Leadership> {
    const { signal } = checkOptions(options, ['signal']);
    throwIfEnded(signal);
    return withLifetime([signal, this.scope.closing], async (waiting) => {
      if (!this.#starter.attempt) this.#remindToStart(waiting);
      for (;;) {
        const { leadership } = this;
        if (leadership) return leadership;
        await this.#changed.wait(waiting);
      }
    });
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
    const { attempt } = this.#starter;
    if (!attempt) return;
    const left = this.#ticket;
    await abortable(left?.release() ?? attempt, signal);
    while (!this.#ticket || this.#ticket === left) {
      await this.#changed.wait(signal, this.#contending);
    }
  }

  /**
   * Runs `task` once in each term, never two runs at a time. A task that throws is reported on
   * `errors$`, and the latch goes to the back of the line.
   */
  whileLeader(task: (leadership: Leadership) => unknown, ...extra: []): LeaderTask {
    refuseOptions('whileLeader', extra);
    const started = new Task(this, this.#tasks, task);
    this.#supervisor.start(started);
    return started;
  }

  /** A term that is used by hand has nothing to drain, and so lasts until the last step of `close`. */
  readonly #stopIfClosing = (): void => {
    const { closing } = this.scope;
    const isLedByHand = this.isLeader && !this.#supervisor.isBusy;
    if (closing.isOver && !isLedByHand) this.#contending.endAs(closing);
  };

  #remindToStart(waiting: Lifetime): void {
    const { path } = this;
    const remind = (): void => {
      if (this.#starter.attempt) return;
      const message = `Waiting to lead ${path}, but the latch's start() has not been called`;
      this.report(new InvalidOptionError(message, { path }));
    };
    sleep(START_REMINDER_MS, waiting).then(remind, () => {});
  }

  async #rejoin(until: Lifetime): Promise<Ticket> {
    while (performance.now() < this.#rejoinAt) {
      await sleep(this.#rejoinAt - performance.now(), until);
    }
    this.#ticket = await Ticket.join(this.#internals, this.#line, until, true);
    this.#changed.notify();
    return this.#ticket;
  }

  #lead(term: Term, waitingSince: number): void {
    const leadership = (this.#leadership = Object.freeze(term.grant({})));
    // Queued: if one subscriber ends the term, the others must still see its start before its end.
    const emit = (value?: Leadership): unknown =>
      queueScheduler.schedule(() => this.#announced.next(value));
    term.onEnd(() => {
      emit(undefined);
      this.#stopIfClosing();
    });
    emit(leadership);
    announce(term, 'leadership', leadership, this.path, waitingSince);
    this.#changed.notify();
  }
}
