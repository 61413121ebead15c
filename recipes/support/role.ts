import { performance } from 'node:perf_hooks';
import { runLoop } from '../../lib/for-recipes.js';
import { ClosedError, type Fence, type Hold } from '../../lib/index.js';
import {
  checkFunction,
  Lifetime,
  Notifier,
  type Owner,
  Resource,
  sleep,
  whenEnded,
} from '../../lib/support/index.js';
import { type LockNode, stayInQueue } from '../wait-queue/lock-node.js';

/**
 * A callback that {@link LeaderLatch.whileLeader} or {@link Partitioner.whileOwner} has registered.
 * Closing a task aborts the signals of its runs, waits up to `drainMs` for them to finish, and
 * starts no more. What the callback throws is reported on the task's `errors$`.
 *
 * @typeParam Given The callback's argument: a {@link Leadership} or an {@link Ownership}.
 * @category Running work
 */
export class Task<Given = never> extends Resource {
  /** @internal */
  readonly callback: (given: Given) => unknown;

  /** @internal The new task adds itself to `tasks`, and removes itself when it is closed. */
  constructor(owner: Owner, tasks: Set<Task<Given>>, callback: (given: Given) => unknown) {
    super(owner, 'The task');
    this.callback = checkFunction('task', callback);
    owner.scope.closing.throwIfOver();
    tasks.add(this);
    this.scope.closing.onEnd(() => tasks.delete(this));
  }
}

/** @internal */
export interface RoleSettings<Details> {
  readonly owner: Owner;
  readonly kind: 'leadership' | 'partition';
  readonly path: string;
  /** What tasks are given besides the token and the signal. */
  readonly details: Details;
  readonly drainMs: number;
  /** How long a holder without a running task keeps its node after a request to resign. */
  readonly idleDrainMs?: number;
  /** Ends when the role is wanted no more. */
  readonly until: Lifetime;
  join(): Promise<LockNode>;
  onHold?(hold: Hold): void;
  /**
   * If this is given, a task that throws makes the holder give up the role, and the next `join` must
   * wait `pauseMs`. Without it, the holder keeps the role, and the task runs again after that pause.
   */
  pauseJoining?(pauseMs: number): void;
}

/**
 * @internal Something that is held again and again: a latch's lead, or a partition. A role keeps a
 * place in the wait queue, and runs each task once in each term. A term is one `Hold`: an unbroken
 * stretch in which our node is first and the session is certainly alive.
 */
export class Role<Details extends { partition?: string }> {
  readonly #termStarted = new Notifier();
  #current: { hold: Hold; node: LockNode } | undefined;
  #waitingSince = 0;

  constructor(private readonly settings: RoleSettings<Details>) {}

  /**
   * The hold of the current term, if any. Reading this ends the term if the lease, the time for which
   * the session certainly lasts, has run out.
   */
  get hold(): Hold | undefined {
    return this.#current?.hold.isHeld ? this.#current.hold : undefined;
  }

  get hasRunningTask(): boolean {
    return Boolean(this.#current?.node.runs.size);
  }

  /**
   * Stays in the wait queue, and rejoins it whenever the node is lost. Resolves once `until` has ended,
   * the tasks have drained, and the node is released.
   */
  keep(first?: LockNode, since = performance.now()): Promise<void> {
    const { settings } = this;
    const { owner, until } = settings;
    const serve = (node: LockNode): Promise<void> => this.#serve(node);
    this.#waitingSince = since;
    return owner.scope.track(stayInQueue(owner, until, () => settings.join(), serve, first));
  }

  /** Runs the task in the current term and in each later one, as soon as its last run has returned. */
  run(task: Task<Details & Fence>): void {
    const { settings } = this;
    const { closing } = task.scope;
    const until = new Lifetime([settings.until, closing]);
    /** The term in which the task has had its run. */
    let served: { hold: Hold; node: LockNode } | undefined;
    const nextTerm = async (): Promise<Hold> => {
      while (!this.hold || this.#current === served) await this.#termStarted.wait(until);
      served = this.#current;
      return this.hold;
    };
    const backOff = async (pauseMs: number): Promise<void> => {
      const { path } = settings;
      const { hold, node } = served as NonNullable<typeof served>;
      if (settings.pauseJoining) {
        settings.pauseJoining(pauseMs);
        return node.end(new ClosedError(`Gave up ${path}, as a task has failed`, { path }));
      }
      served = undefined;
      await sleep(pauseMs, hold.term, until).catch(() => {});
    };
    void runLoop({
      async acquire() {
        const hold = (await nextTerm()).forOneRun(task, closing);
        return {
          hold,
          work: () => task.callback(hold.grant({ ...settings.details })),
          isEndless: true,
          // Whatever a failed run has left going must stop before the task runs again.
          settle: (outcome) => void (outcome.type === 'threw' && hold.term.end(outcome.error)),
        };
      },
      background: { until, report: task.report, goesOnWhen: 'callback-ended', backOff },
    });
  }

  /**
   * Waits for the node's turn, and starts a term. If the lease lapses but the node survives, another
   * term starts on the same node.
   */
  async #serve(node: LockNode): Promise<void> {
    const { settings } = this;
    const { owner, kind, path, drainMs, details, until } = settings;
    let wasBusy = false;
    node.onEnd(() => (wasBusy = node.runs.size > 0));
    await node.waitForTurn();
    try {
      while (!until.isOver) {
        const announcement = { as: kind, askedAt: this.#waitingSince, details };
        const key = details.partition;
        const hold = await node.nextHold({
          owner,
          kind,
          path,
          key,
          drainMs,
          keepsNode: true,
          announcement,
        });
        if (!hold.isHeld) continue;
        this.#current = { hold, node };
        this.#termStarted.notify();
        settings.onHold?.(hold);
        await whenEnded(hold.term);
        this.#waitingSince = performance.now();
      }
    } finally {
      // The term is over, but the node still keeps the successor waiting.
      if (!wasBusy && node.isAskedToResign && settings.idleDrainMs) {
        await sleep(settings.idleDrainMs, node.existence, owner.lifetime).catch(() => {});
      }
      if (node.runs.size > 0) await node.drained();
    }
  }
}
