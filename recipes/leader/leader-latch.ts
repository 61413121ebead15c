import { hostname } from 'node:os';
import { BehaviorSubject, defer, type Observable, queueScheduler, takeUntil } from 'rxjs';
import { retryUntilAborted } from '../../lib/background-retry.js';
import { checkFunction, checkInteger, checkOptions, checkString } from '../../lib/checks.js';
import type { Client } from '../../lib/client.js';
import { Closeable } from '../../lib/closeable.js';
import { clientOf, type ClusterState } from '../../lib/cluster-state.js';
import { ClosedError } from '../../lib/errors.js';
import { normalizePath } from '../../lib/paths.js';
import {
  abortable,
  Notifier,
  onAbort,
  sleep,
  type WaitOptions,
  withScope,
} from '../../lib/waiting.js';
import { ErrorStream } from '../support/error-stream.js';
import { Lifetime } from '../support/lifetime.js';
import { exclusiveLine, type Line } from '../tickets/line.js';
import type { Term } from '../tickets/term.js';
import { Ticket } from '../tickets/ticket.js';
import { LeaderTask } from './leader-task.js';
import type { Leadership, ResignOptions } from './leadership.js';
import { readParticipants, watchLeader } from './participants.js';

export interface LatchOptions {
  /** What others see as this participant. Default `<hostname>:<pid>`. */
  id?: string;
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
export class LeaderLatch extends Closeable {
  readonly id: string;
  readonly path: string;
  readonly #state: ClusterState;
  readonly #client: Client;
  readonly #line: Line;
  readonly #lifetime: Lifetime;
  readonly #errors = new ErrorStream();
  readonly #announced = new BehaviorSubject<Leadership | undefined>(undefined);
  readonly #changed = new Notifier();
  #ticket: Ticket | undefined;
  #current: { term: Term; leadership: Leadership } | undefined;
  #starting: Promise<void> | undefined;
  #contending: Promise<void> | undefined;
  #rejoinAt = 0;

  constructor(state: ClusterState, path: string, options: LatchOptions = {}) {
    super();
    const { id = `${hostname()}:${process.pid}` } = checkOptions(options, ['id']);
    this.id = checkString('id', id);
    this.path = normalizePath(path);
    this.#state = state;
    this.#client = clientOf(state);
    this.#line = { ...exclusiveLine(this.path, 'latch-', Buffer.from(id)), standsBy: true };
    this.#lifetime = new Lifetime(this.#client.link.closed);
    onAbort([this.#lifetime.signal], () => {
      // A failure to delete the node reaches `close`, through `#contending`.
      this.#ticket?.leave().catch(() => {});
      queueScheduler.schedule(() => this.#announced.complete());
    });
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
      this.#client.link.session.lease.check();
      return this.#announced;
    });
  }

  /** The id at the front of the line. It needs no `start`. To act as leader, use `isLeader`. */
  get leader$(): Observable<string | undefined> {
    return watchLeader(this.#state, this.path).pipe(takeUntil(this.#lifetime.ended$));
  }

  /** What a task threw, and what keeps the latch from rejoining. Unobserved, they are warnings. */
  get errors$(): Observable<Error> {
    return this.#errors.errors$.pipe(takeUntil(this.#lifetime.ended$));
  }

  /** Resolves once in line. From then on, the latch rejoins by itself whenever it must. */
  async start(options: WaitOptions = {}): Promise<void> {
    const { signal } = checkOptions(options, ['signal']);
    this.#lifetime.signal.throwIfAborted();
    this.#starting ??= withScope([signal, this.#lifetime.signal], async (scope) => {
      this.#ticket = await Ticket.join(this.#client, this.#line, scope.signal);
      this.#contending = this.#contend();
    }).catch((error: unknown) => {
      this.#starting = undefined;
      throw error;
    });
    await this.#starting;
  }

  async awaitLeadership(options: WaitOptions = {}): Promise<Leadership> {
    const { signal } = checkOptions(options, ['signal']);
    signal?.throwIfAborted();
    for (;;) {
      const { leadership } = this;
      if (leadership) return leadership;
      await this.#changed.wait(signal, this.#lifetime.signal);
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
    this.#lifetime.signal.throwIfAborted();
    if (!this.#starting) return;
    const left = this.#ticket;
    await abortable(left?.leave() ?? this.#starting, signal);
    while (!this.#ticket || this.#ticket === left) {
      await this.#changed.wait(signal, this.#lifetime.signal);
    }
  }

  /**
   * Runs `task` once in each term, never two runs at a time. A task that throws is reported on
   * `errors$`, and the latch goes to the back of the line.
   */
  whileLeader(task: (leadership: Leadership) => unknown): LeaderTask {
    checkFunction('task', task);
    this.#lifetime.signal.throwIfAborted();
    return new LeaderTask(this, task, this.#errors.report, this.#lifetime.signal);
  }

  /** Stops leading at once, then leaves the line. */
  protected async shutDown(): Promise<void> {
    const ticket = this.#ticket;
    this.#lifetime.end(`The latch on ${this.path}`, this.path);
    await this.#starting?.catch(() => {});
    await this.#contending;
    await ticket?.leave();
  }

  async #contend(): Promise<void> {
    const { signal } = this.#lifetime;
    do {
      await retryUntilAborted(() => this.#serveOneTicket(), this.#errors.report, signal).catch(
        (error: unknown) => signal.aborted || this.#errors.report(error),
      );
    } while (!signal.aborted);
    await this.#ticket?.leave().catch(this.#errors.report);
  }

  async #serveOneTicket(): Promise<void> {
    const { signal } = this.#lifetime;
    while (!this.#ticket && performance.now() < this.#rejoinAt) {
      await sleep(this.#rejoinAt - performance.now(), signal);
    }
    const ticket = (this.#ticket ??= await Ticket.join(
      this.#client,
      this.#line,
      signal,
      'persist',
    ));
    this.#changed.notify();
    try {
      await ticket.waitForTurn(signal);
      for (;;) await this.#lead(await ticket.nextTerm(signal));
    } catch (error) {
      if (!ticket.wasLost && !(error instanceof ClosedError)) throw error;
    } finally {
      this.#ticket = undefined;
      await ticket.leave();
    }
  }

  async #lead(term: Term): Promise<void> {
    if (term.isOver) return;
    const leadership = Object.freeze({ token: term.token, signal: term.signal });
    // Queued, so that a subscriber which ends the term cannot make the next see the end first.
    const announce = (value?: Leadership): unknown =>
      queueScheduler.schedule(() => this.#announced.next(value));
    this.#current = { term, leadership };
    term.onEnd(() => announce(undefined));
    announce(leadership);
    this.#changed.notify();
    await new Promise((resolve) => term.onEnd(resolve));
  }
}
