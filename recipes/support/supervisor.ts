import { performance } from 'node:perf_hooks';
import { ClosedError, type Fence, type Term } from '../../lib/index.js';
import {
  checkFunction,
  Lifetime,
  type Owner,
  Resource,
  sleep,
  whenEnded,
} from '../../lib/support/index.js';
import { stayInLine, type Ticket } from '../tickets/ticket.js';
import { Run, type RunSettings } from './run.js';

const FIRST_PAUSE_MS = 50;
const LONGEST_PAUSE_MS = 5000;

/** What `whileLeader` and `whileOwner` return. Closing it aborts its runs, and drains them. */
export class Task<Given = never> extends Resource {
  /** @internal */
  readonly callback: (given: Given) => unknown;

  /** @internal It is one of `tasks` until it is closed. */
  constructor(owner: Owner, tasks: Set<Task<Given>>, callback: (given: Given) => unknown) {
    super(owner, 'The task');
    this.callback = checkFunction('task', callback);
    owner.scope.closing.throwIfOver();
    tasks.add(this);
    this.scope.closing.onEnd(() => tasks.delete(this));
  }
}

/** @internal Something that is held again and again, such as a latch's lead or a partition. */
export interface Role<Details> extends RunSettings {
  readonly owner: Owner;
  readonly tasks: ReadonlySet<Task<Details & Fence>>;
  /** What tasks are given besides the token and the signal. */
  readonly details: Details;
  /** How long a holder without a running task keeps its node after a request to resign. */
  readonly idleDrainMs?: number;
  join(until: Lifetime): Promise<Ticket>;
  onTerm(term: Term, waitingSince: number): void;
  /** If given, a task that throws costs the role, and `join` must wait this long. Else it runs again. */
  pauseJoining?(pauseMs: number): void;
}

/** @internal Waits in line for a role, runs its tasks in each term, drains them, and rejoins. */
export class Supervisor<Details extends object> {
  readonly #runs = new Set<Run>();
  readonly #progress = new WeakMap<object, { latest?: Promise<void>; pauseMs: number }>();
  #term: Term | undefined;
  #waitingSince = 0;

  constructor(private readonly role: Role<Details>) {}

  /** Computed at each read. */
  get term(): Term | undefined {
    return this.#term?.isOver ? undefined : this.#term;
  }

  get isBusy(): boolean {
    return this.#runs.size > 0;
  }

  /** Resolves once `until` has ended, the tasks have drained, and the node is released. */
  supervise(until: Lifetime, first?: Ticket, since = performance.now()): Promise<void> {
    const { role } = this;
    const serve = (ticket: Ticket): Promise<void> => this.#serve(ticket, until);
    this.#waitingSince = since;
    return role.owner.scope.track(
      stayInLine(role.owner, until, () => role.join(until), serve, first),
    );
  }

  /** Runs a task in the current term, if there is one, as soon as its last run has returned. */
  start(task: Task<Details & Fence>): void {
    const { term } = this;
    if (!term) return;
    const progress = this.#progress.get(task) ?? { pauseMs: FIRST_PAUSE_MS };
    this.#progress.set(task, progress);
    progress.latest = Promise.resolve(progress.latest).then(() =>
      this.#runTask(task, term, progress),
    );
  }

  /** A ticket that survives a lapse of the lease starts another term. */
  async #serve(ticket: Ticket, until: Lifetime): Promise<void> {
    let draining: Run[] = [];
    ticket.onEnd(() => (draining = [...this.#runs]));
    await ticket.waitForTurn();
    try {
      while (!until.isOver) {
        const term = await ticket.nextTerm();
        if (term.isOver) continue;
        this.#term = term;
        for (const task of this.role.tasks) this.start(task);
        this.role.onTerm(term, this.#waitingSince);
        await whenEnded(term);
        this.#waitingSince = performance.now();
      }
    } finally {
      if (!ticket.presence.isOver) await this.#drain(ticket, draining);
    }
  }

  /** The term is over, but the node still keeps the successor waiting. */
  async #drain({ presence, isAskedToResign }: Ticket, runs: Run[]): Promise<void> {
    const { idleDrainMs, owner } = this.role;
    if (runs.length === 0 && isAskedToResign && idleDrainMs) {
      await sleep(idleDrainMs, presence, owner.lifetime).catch(() => {});
    }
    for (const run of runs) run.giveWay();
    for (const run of runs) await whenEnded(run, presence);
  }

  /** Never rejects. A task that keeps failing starts again ever later, or it would spin. */
  async #runTask(
    task: Task<Details & Fence>,
    term: Term,
    progress: { pauseMs: number },
  ): Promise<void> {
    const { role } = this;
    const { closing } = task.scope;
    while (!term.isOver && !closing.isOver) {
      const [held, startedAt] = [new Lifetime([term, closing]), performance.now()];
      const run = new Run(task, held, role);
      this.#runs.add(run);
      run.onEnd(() => this.#runs.delete(run));
      try {
        await run.call(() => task.callback(term.grant(role.details, held)));
        return;
      } catch (error) {
        if (!run.isAbort(error)) task.report(error);
        if (held.isOver) return;
        if (!role.pauseJoining) held.end(error);
      } finally {
        run.end();
      }
      const hasRunLong = performance.now() - startedAt > LONGEST_PAUSE_MS;
      const pauseMs = hasRunLong ? FIRST_PAUSE_MS : progress.pauseMs;
      progress.pauseMs = Math.min(2 * pauseMs, LONGEST_PAUSE_MS);
      if (role.pauseJoining) {
        const { path } = role;
        role.pauseJoining(pauseMs);
        return term.node.end(new ClosedError(`Gave up ${path}, as a task has failed`, { path }));
      }
      await sleep(pauseMs, term, closing).catch(() => {});
    }
  }
}
