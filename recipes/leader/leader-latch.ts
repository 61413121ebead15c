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
import { type ClusterState, type Hold, InvalidOptionError } from '../../lib/index.js';
import {
  abortable,
  checkInteger,
  checkOptions,
  checkString,
  DRAIN_MS,
  Lifetime,
  normalizePath,
  Notifier,
  ofValues,
  quietOnClose,
  refuseOptions,
  Resource,
  sleep,
  throwIfEnded,
  type WaitOptions,
  withLifetime,
} from '../../lib/support/index.js';
import { checkPlainState } from '../support/client.js';
import { Role, Task } from '../support/role.js';
import { Starter } from '../support/starter.js';
import { hostAndPid } from '../wait-queue/defaults.js';
import { LockNode } from '../wait-queue/lock-node.js';
import { curatorWaitQueue, type WaitQueue } from '../wait-queue/wait-queue.js';
import type { Leadership, ResignOptions } from './leadership.js';
import { readParticipants, watchLeader } from './participants.js';

const START_REMINDER_MS = 1000;

/**
 * The options of a {@link LeaderLatch}.
 *
 * @category Leadership
 */
export interface LatchOptions {
  /** The id under which others see this participant. Default `<hostname>:<pid>`. */
  id?: string;
  /**
   * The longest time, in milliseconds, for which the latch keeps its successor waiting while
   * `whileLeader` tasks finish, on `close` or after a {@link requestResignation}. Default 20,000.
   *
   * If no task is running, the latch cannot tell when the application has stopped acting as the
   * leader. By default it then deletes its node at once after a `requestResignation`. Giving this
   * option says that the application will call `resign` when it has stopped, and the latch waits up
   * to this long for that call.
   */
  drainMs?: number;
}

/**
 * A task that {@link LeaderLatch.whileLeader} has registered. Closing it aborts the signal of the
 * current run, and waits up to `drainMs` for that run to finish. The latch keeps the lead.
 *
 * @category Leadership
 */
export type LeaderTask = Task<Leadership>;

/**
 * Elects one leader among all latches on a path, Curator's included. Latches lead in the order in
 * which they joined.
 *
 * A term, which is one unbroken stretch of leading, ends before the ensemble could expire the
 * session, even if the process is paused or cut off. A process can still be paused between a check
 * and a write, so pass the term as the `fence` of each write.
 *
 * @example
 * ```ts
 * await using latch = new LeaderLatch(state, '/app/leader', { id: 'worker-1' });
 * await latch.start();
 * const { token, signal } = await latch.awaitLeadership();
 * ```
 *
 * @category Leadership
 */
export class LeaderLatch extends Resource {
  /** The id under which others see this participant. */
  readonly id: string;
  /** The election's directory, in which each participant has an ephemeral node. */
  readonly path: string;
  readonly #state: ClusterState;
  readonly #queue: WaitQueue;
  readonly #announced = new BehaviorSubject<Leadership | undefined>(undefined);
  readonly #changed = new Notifier();
  readonly #tasks = new Set<LeaderTask>();
  readonly #role: Role<object>;
  readonly #starter: Starter;
  /** Ends when the latch leaves the election for good. */
  readonly #contending = new Lifetime([this.lifetime]);
  #node: LockNode | undefined;
  #leadership: Leadership | undefined;
  /** The time, by `performance.now()`, before which the latch does not join the election again. */
  #rejoinAt = 0;

  /**
   * Makes a latch. It does not join the election until {@link start}.
   *
   * @param path The election's directory. It is created if it is missing, and stays.
   * @throws {@link InvalidOptionError} if an argument or option is wrong, or if `state` has a
   *   default `signal` or `fence`.
   * @throws {@link InvalidPathError} if the path is malformed.
   */
  constructor(state: ClusterState, path: string, options: LatchOptions = {}) {
    super(checkPlainState(state), `The latch on ${path}`, path);
    const { id = hostAndPid(), drainMs } = checkOptions(options, ['id', 'drainMs']);
    this.id = checkString('id', id);
    this.path = normalizePath(path);
    this.#state = state;
    const queue = curatorWaitQueue(this.path, 'latch-', Buffer.from(id));
    this.#queue = { ...queue, watchesTwoAhead: true, resignsOn: 'request-node' };
    this.#starter = new Starter(state, this, this.path);
    this.#role = new Role({
      owner: this,
      kind: 'leadership',
      path: this.path,
      details: {},
      drainMs: checkInteger('drainMs', drainMs === undefined ? DRAIN_MS : drainMs, 0),
      idleDrainMs: drainMs,
      until: this.#contending,
      join: () => this.#rejoin(),
      onHold: (hold) => this.#lead(hold),
      pauseJoining: (pauseMs) => (this.#rejoinAt = performance.now() + pauseMs),
    });
  }

  /**
   * Whether this latch leads. It is computed on each read, and turns false before the ensemble
   * could have expired the session.
   */
  get isLeader(): boolean {
    return this.leadership !== undefined;
  }

  /** The current term, or `undefined` if this latch does not lead. */
  get leadership(): Leadership | undefined {
    return this.#role.hold && this.#leadership;
  }

  /**
   * Emits the current term or `undefined`, then each new term, and `undefined` at the end of each.
   * It completes when the latch or its client is closed, and never fails.
   */
  get leadership$(): Observable<Leadership | undefined> {
    return defer(() => {
      // The `hold` getter is read for its side effect. It ends the term if the lease, the time for
      // which the session certainly lasts, has run out before its timer could fire. So a new subscriber
      // is never given a term that is already over.
      void this.#role.hold;
      // The stream must complete only after the end of the last term has been announced.
      const closed$ = this.lifetime.ended$.pipe(
        tap(() => this.#node?.end(this.lifetime.reason)),
        observeOn(queueScheduler),
      );
      return this.#announced.pipe(takeUntil(closed$));
    });
  }

  /**
   * Emits the id at the front of the wait queue, now and after each change. It works without
   * {@link start}, and is for display. To decide whether to act as the leader, use
   * {@link isLeader}.
   *
   * It emits `undefined` while the queue is empty, the session is lost or the server is read-only,
   * and `''` for an id that an ACL hides. It completes when the latch or its client is closed. It
   * fails with {@link NoAuthError} if an ACL denies reading the directory.
   */
  get leader$(): Observable<string | undefined> {
    return ofValues(watchLeader(this.#state, this.path).pipe(takeUntil(this.lifetime.ended$)));
  }

  /**
   * Joins the election. From then on, the latch rejoins by itself whenever it loses its place. A
   * call after a successful one does nothing. If the client has never been connected, the call
   * first waits for that, with no time limit.
   *
   * @returns Resolves once the latch is in the wait queue, whether or not it leads.
   * @throws {@link SequenceOverflowError} if the directory has used up its sequence numbers.
   * @throws The errors of any write: see {@link ClusterState}.
   */
  start(options: WaitOptions = {}): Promise<void> {
    return this.#starter.start(options, async (until) => {
      const since = performance.now();
      this.#node = await LockNode.join(this.#state, this.#queue, until);
      this.#changed.notify();
      this.scope.closing.onEnd(this.#stopIfClosing);
      void this.#role.keep(this.#node, since);
    });
  }

  /**
   * Waits until this latch leads, through any outage. It may be called before {@link start}, but if
   * no `start` follows within a second, an error is reported on `errors$`.
   *
   * @returns The current term, or else the next.
   * @throws {@link ClosedError} if the latch or its client is closed first.
   * @throws {@link InvalidOptionError} if an option is wrong.
   * @throws The signal's reason, if it aborts first.
   */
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

  /**
   * Reads the ids of all participants. It works without {@link start}.
   *
   * @returns The ids in the order of the wait queue, so the leader's comes first. An id that an ACL
   *   hides is `''`.
   * @throws The errors of any read: see {@link ClusterState}.
   */
  participants(options?: WaitOptions): Promise<string[]> {
    return readParticipants(this.#state, this.path, options);
  }

  /**
   * Stops leading at once, without waiting for a running task, and goes to the back of the wait
   * queue. A latch that is only waiting goes to the back too.
   *
   * @returns Resolves when the latch has rejoined, which waits out any outage. Before
   *   {@link start}, it resolves at once.
   * @throws {@link ClosedError} if the latch or its client is closed first. If you do not await
   *   the call, that is not an unhandled rejection.
   * @throws {@link NoAuthError} if an ACL denies deleting the latch's node.
   * @throws {@link InvalidOptionError} if an option is wrong.
   * @throws The signal's reason, if it aborts first. The latch still resigns and rejoins.
   */
  resign(options: ResignOptions = {}): Promise<void> {
    return quietOnClose(this.#resign(options));
  }

  async #resign(options: ResignOptions): Promise<void> {
    const { signal, rejoinAfterMs = 0 } = checkOptions(options, ['rejoinAfterMs', 'signal']);
    this.#rejoinAt = performance.now() + checkInteger('rejoinAfterMs', rejoinAfterMs, 0);
    this.lifetime.throwIfOver();
    const { attempt } = this.#starter;
    if (!attempt) return;
    const oldNode = this.#node;
    await abortable(oldNode?.release() ?? attempt, signal);
    while (!this.#node || this.#node === oldNode) {
      await this.#changed.wait(signal, this.#contending);
    }
  }

  /**
   * Runs `task` once in each term, including the current one, and never twice at the same time.
   *
   * If the task returns, the latch keeps the lead. If it throws, the error is reported on
   * `errors$`, and the latch leaves the election. It rejoins at the back of the wait queue, after a
   * pause that grows from 50 ms to 5 s.
   *
   * @param task The leader's work. It must stop when the signal of its argument aborts.
   * @returns The registered task. Close it to stop the task without closing the latch.
   * @throws {@link ClosedError} if `close` has been called on the latch or its client.
   * @throws {@link InvalidOptionError} if `task` is not a function, or options follow it.
   *
   * @example
   * ```ts
   * latch.whileLeader(async (leadership) => {
   *   await state.setData('/app/plan', 'new plan', { fence: leadership });
   * });
   * ```
   */
  whileLeader(task: (leadership: Leadership) => unknown, ...extra: []): LeaderTask {
    refuseOptions('whileLeader', extra);
    const started = new Task(this, this.#tasks, task);
    this.#role.run(started);
    return started;
  }

  /**
   * Leaves the election once `close` has begun. `close` first waits for running callbacks, and then
   * ends `lifetime` and releases the nodes. A latch that leads without a running `whileLeader` task
   * keeps leading through that first step, and leaves when `lifetime` ends.
   */
  readonly #stopIfClosing = (): void => {
    const { closing } = this.scope;
    const leadsWithoutTask = this.isLeader && !this.#role.hasRunningTask;
    if (closing.isOver && !leadsWithoutTask) this.#contending.endAs(closing);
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

  async #rejoin(): Promise<LockNode> {
    const until = this.#contending;
    while (performance.now() < this.#rejoinAt) {
      await sleep(this.#rejoinAt - performance.now(), until);
    }
    this.#node = await LockNode.join(this.#state, this.#queue, until, { outlastsOutages: true });
    this.#changed.notify();
    return this.#node;
  }

  /**
   * Emits a new term on `leadership$`, and arranges for its end to be emitted too. `hold` stands for
   * the time in which the latch is certainly first in the wait queue.
   */
  #lead(hold: Hold): void {
    const leadership = (this.#leadership = Object.freeze(hold.grant({})));
    // Emissions are queued. If one subscriber ends the term, the other subscribers must still see the
    // term's start before its end.
    const emit = (value?: Leadership): unknown =>
      queueScheduler.schedule(() => this.#announced.next(value));
    hold.term.onEnd(() => {
      emit(undefined);
      this.#stopIfClosing();
    });
    emit(leadership);
    this.#changed.notify();
  }
}
