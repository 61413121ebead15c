import {
  combineLatest,
  defer,
  filter,
  type Observable,
  queueScheduler,
  startWith,
  Subject,
  takeUntil,
} from 'rxjs';
import type { ClusterState } from '../../lib/index.js';
import {
  checkNonEmpty,
  checkOptions,
  firstValue,
  frozen,
  refuse,
  quietOnClose,
  Resource,
  type WaitOptions,
} from '../../lib/support/index.js';
import { checkPlainState } from '../support/client.js';
import { afterFirstSession } from '../support/outages.js';
import { LeaderLatch } from './leader-latch.js';

/**
 * A message on {@link Election.messages$}. `IAmLeader` and `IAmFollower` give this process's new
 * role. `TheLeaderIs` names the new leader, or has `undefined` if none is known.
 *
 * @category Leadership
 */
export type RoleMessage =
  | { readonly type: 'IAmLeader' }
  | { readonly type: 'IAmFollower' }
  | { readonly type: 'TheLeaderIs'; readonly leader: string | undefined };

/**
 * The options of an {@link Election}.
 *
 * @category Leadership
 */
export interface ElectionOptions {
  /** This process's name, such as `host:port`. Give each process a different one. */
  self: string;
  /**
   * The names of the processes that may lead. If `self` is not among them, this process only
   * follows. By default, this process may lead.
   */
  nodes?: readonly string[];
}

interface Status {
  readonly leads: boolean;
  readonly leader: string | undefined;
}

/**
 * A leader election that reports each change of leader as a message, even to processes that may not
 * lead. It uses the same nodes as a {@link LeaderLatch}.
 *
 * @example
 * ```ts
 * await using election = new Election(state, '/app/roles', { self: 'a:1' });
 * election.messages$.subscribe((message) => console.log(message.type));
 * await election.start();
 * ```
 *
 * @category Leadership
 */
export class Election extends Resource {
  readonly #state: ClusterState;
  readonly #latch: LeaderLatch;
  readonly #mayLead: boolean;
  readonly #messages = new Subject<RoleMessage>();
  /** The id at the front of the latch's wait queue. */
  #frontId: string | undefined;
  /** The status that `messages$` announced last. */
  #announced: Status | undefined;
  #isFollowing = false;

  /**
   * Makes an election. It sends no request until {@link start}.
   *
   * @param path The election's directory, which all its processes share.
   * @throws {@link InvalidOptionError} if an argument or option is wrong, or if `state` has a
   *   default `signal` or `fence`.
   * @throws {@link InvalidPathError} if the path is malformed.
   */
  constructor(state: ClusterState, path: string, options: ElectionOptions) {
    super(checkPlainState(state), `The election on ${path}`, path);
    const { self, nodes = [self] } = checkOptions(options, ['self', 'nodes']);
    this.#state = state;
    this.#latch = new LeaderLatch(state, path, { id: checkNonEmpty('self', self) });
    if (!Array.isArray(nodes) || nodes.length === 0) refuse('nodes', 'a non-empty array', nodes);
    this.#mayLead = (nodes as string[])
      .map((node) => checkNonEmpty('Each of nodes', node).trim())
      .includes(self.trim());
  }

  /**
   * Whether this process leads. It is computed on each read, and turns false before the ensemble
   * could have expired the session.
   */
  get isLeader(): boolean {
    return this.#latch.isLeader;
  }

  /**
   * The leader's name, or `undefined` if none is known. It names this process only while
   * {@link isLeader} is true.
   */
  get currentLeader(): string | undefined {
    if (this.isLeader) return this.#latch.id;
    return this.#mayLead && this.#frontId === this.#latch.id ? undefined : this.#frontId;
  }

  /**
   * Emits this process's role and the leader's name once the election has started, and then a
   * message whenever either changes. A late subscriber first gets the current role and leader.
   *
   * It completes when the election or its client is closed. It fails
   * with {@link NoAuthError} if an ACL denies reading the election's directory.
   */
  get messages$(): Observable<RoleMessage> {
    return defer(() => {
      // `isLeader` is read for its side effect. It ends the term if the lease, the time for which the
      // session certainly lasts, has run out before its timer could fire. So a new subscriber is never
      // told that a former leader leads.
      void this.isLeader;
      return this.#messages.pipe(
        startWith(...(this.#announced ? changes(undefined, this.#announced) : [])),
        // Once it follows the latch, the messages end with that, after the last change of role.
        takeUntil(this.lifetime.ended$.pipe(filter(() => !this.#isFollowing))),
      );
    });
  }

  /**
   * Joins the election if this process may lead, and starts to follow who leads. If the client has
   * never been connected, the call first waits for that, with no time limit.
   *
   * @returns Resolves once the process has joined, and has read who leads.
   * @throws {@link SequenceOverflowError} if the directory has used up its sequence numbers.
   * @throws The errors of any write: see {@link ClusterState}.
   */
  start(options: WaitOptions = {}): Promise<void> {
    return quietOnClose(this.#start(options));
  }

  async #start(options: WaitOptions): Promise<void> {
    const latch = this.#latch;
    options = { ...checkOptions(options, ['signal']) };
    await (this.#mayLead
      ? latch.start(options)
      : afterFirstSession(this.#state, [options.signal, this.lifetime], () =>
          latch.participants(options),
        ));
    const front = await firstValue(latch.leader$, options.signal);
    if (this.#isFollowing) return;
    this.#isFollowing = true;
    latch.errors$.subscribe(this.report);
    combineLatest([latch.leader$.pipe(startWith(front)), latch.leadership$]).subscribe({
      next: ([leader]) => this.#update(leader),
      error: (error) => this.#messages.error(error),
      complete: () => {
        this.#frontId = undefined;
        queueScheduler.schedule(() => this.#messages.complete());
      },
    });
  }

  protected override async shutDown(): Promise<void> {
    await this.#latch.close();
    this.#messages.complete();
  }

  #update(front: string | undefined): void {
    this.#frontId = front;
    queueScheduler.schedule(() => {
      const before = this.#announced;
      this.#announced = { leads: this.isLeader, leader: this.currentLeader };
      for (const message of changes(before, this.#announced)) this.#messages.next(message);
    });
  }
}

/** Returns the messages that announce the change from `before` to the new status. */
function changes(before: Status | undefined, { leads, leader }: Status): RoleMessage[] {
  const messages: RoleMessage[] = [];
  if (leads !== before?.leads) messages.push({ type: leads ? 'IAmLeader' : 'IAmFollower' });
  if (leader !== before?.leader) messages.push({ type: 'TheLeaderIs', leader });
  return frozen(messages);
}
