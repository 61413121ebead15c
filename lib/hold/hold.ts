import { InvalidOptionError } from '../errors.js';
import type { RunOptions } from '../options.js';
import type { Session } from '../session/session.js';
import { checkFunction, checkInteger, checkOptions, refuseOptions } from '../support/checks.js';
import { type Cancellation, Lifetime } from '../support/lifetime.js';
import { type Owner, Resource } from '../support/resource.js';
import { sleep, whenEnded } from '../support/waiting.js';
import { type Fence, FENCE_NODES, type FenceNodes } from '../writes/fence.js';
import { type Outcome, Run, type RunPlan } from './run.js';

const TERM = Symbol('term');

/** A signal is made only if it is read. All grants share this getter, as V8 is slow to add a new one. */
const LAZY_SIGNAL = {
  enumerable: true,
  get(this: { [TERM]: Lifetime }): AbortSignal {
    return this[TERM].signal;
  },
};

/** @internal What a hold needs of the `HeldNode` that it is on. */
export interface HoldableNode {
  readonly session: Session;
  readonly existence: Lifetime;
  readonly isAskedToResign: boolean;
  /** The runs of callbacks under the node that have yet to end. */
  readonly runs: Set<Lifetime>;
  readonly fenceNodes: FenceNodes;
  release(): Promise<void>;
}

/** @internal */
export interface HoldSettings extends Pick<RunPlan, 'kind' | 'path' | 'key' | 'drainMs'> {
  readonly owner: Owner;
  /**
   * Set if the end of the hold must not delete the node. A latch's node, for example, is held again and
   * again.
   */
  readonly keepsNode?: boolean;
}

/** @internal What a recipe adds to `run`. */
export interface RunExtras extends Omit<Partial<RunPlan>, 'timeoutMs' | 'drainMs'> {
  /**
   * Stores the run's outcome, before the hold is released. `until` ends if `close` stops waiting for
   * that write.
   */
  readonly settle?: (outcome: Outcome, until: Lifetime) => Promise<unknown> | void;
  /** Called when the run has ended, even if its callback has not. */
  readonly onEnd?: () => void;
}

/**
 * One acquisition of a lock, or of a node of your own (see {@link ClusterState.hold}). A hold is
 * lost when its node is deleted, or when its session can no longer be proved alive. It then stays
 * lost, and its node is removed. Pass the whole object as the `fence` of a write.
 *
 * A hold's own `close` is the same as `release`: it takes effect at once, and does not wait for the
 * work of `run`.
 *
 * @example
 * ```ts
 * await using hold = await new Mutex(state, '/locks/report').acquire();
 * await state.setData('/report', 'done', { fence: hold });
 * ```
 *
 * @category Locks
 */
export class Hold extends Resource {
  /**
   * The fencing token, which is greater than that of every earlier hold that excluded this one.
   * Send it with writes to other systems, so that they can refuse a former holder.
   */
  readonly token: bigint;
  /** @internal The unbroken stretch for which the node is certainly held. */
  readonly term: Lifetime;
  /** @internal */
  readonly node: HoldableNode;
  /** @internal */
  readonly [FENCE_NODES]: FenceNodes;
  readonly #settings: HoldSettings;
  #run: Run<unknown> | undefined;
  #wasHeldUntilReleased = false;

  /** @internal */
  constructor(node: HoldableNode, token: bigint, term: Lifetime, settings: HoldSettings) {
    super(settings.owner, 'The hold');
    this.token = token;
    this.term = term;
    this.node = node;
    this[FENCE_NODES] = node.fenceNodes;
    this.#settings = settings;
    if (!settings.keepsNode) term.onEnd(() => this.#releaseAfterTerm());
  }

  /**
   * Aborts when the hold is released or lost, when its holder is asked to resign, or when its `run`
   * times out. That is before anybody else can acquire the lock, unless somebody deletes the node
   * or ends the session by force.
   */
  get signal(): AbortSignal {
    return this.term.signal;
  }

  /**
   * Whether the hold is still good. Each read checks the clock, so it is right even just after a
   * pause of the process.
   */
  get isHeld(): boolean {
    return !this.term.isOver;
  }

  /**
   * Runs `work`, and then releases the hold. Closing the client waits for the work, for up to
   * `drainMs`. A hold can run only once.
   *
   * If the hold ends first, another holder may have overlapped the work, so the call rejects even
   * if the work returns. It still waits for the work to end, unless it has a `timeoutMs`. Work that
   * releases the hold itself counts as complete.
   *
   * @param work Gets this hold, and should stop when the hold's signal aborts.
   * @returns The work's result, once the hold is released.
   * @throws Whatever `work` throws.
   * @throws {@link FencedError} if somebody deleted the hold's node.
   * @throws {@link SessionLostError} if the session was lost.
   * @throws {@link LeaseLapsedError} if the session could no longer be proved alive.
   * @throws {@link ResignationRequestedError} if somebody asked the holder to resign.
   * @throws {@link HandlerTimeoutError} if the work outlasted `timeoutMs`.
   * @throws {@link ClosedError} if the hold was released before the call, or the client was closed
   * and stopped waiting for the work.
   * @throws {@link InvalidOptionError} if an argument is wrong, or the hold has run before.
   * @throws The errors of {@link Hold.release}.
   */
  run<T>(work: (hold: Hold) => T | PromiseLike<T>, options?: RunOptions): Promise<T>;
  /** @internal */
  run<T>(
    work: (hold: Hold) => T | PromiseLike<T>,
    options: RunOptions | undefined,
    extras: RunExtras | undefined,
  ): Promise<T>;
  async run<T>(
    work: (hold: Hold) => T | PromiseLike<T>,
    options: RunOptions = {},
    extras: RunExtras = {},
  ): Promise<T> {
    const { owner, kind, path } = this.#settings;
    const { timeoutMs, drainMs = this.#settings.drainMs } = checkRunOptions(options);
    checkFunction('work', work);
    if (this.#run) throw new InvalidOptionError(`The hold of ${path} has had its run`, { path });
    // A queue makes a plan for each item, and V8 is several times slower at a spread than at this.
    const run = new Run<T>(owner, this.term, {
      kind: extras.kind ?? kind,
      path: extras.path ?? path,
      key: extras.key ?? this.#settings.key,
      timeoutMs,
      drainMs,
      overrunMs: extras.overrunMs,
      isEndless: extras.isEndless,
      isUnattended: extras.isUnattended,
      skipsDrain: extras.skipsDrain,
      wasEndedByHolder: extras.wasEndedByHolder ?? (() => this.#wasHeldUntilReleased),
    });
    const { runs } = this.node;
    runs.add((this.#run = run as Run<unknown>));
    run.onEnd(() => {
      runs.delete(run);
      extras.onEnd?.();
    });
    run.start(() => work(this));
    const outcome = await run.outcome;
    try {
      if (extras.settle) await extras.settle(outcome, run);
    } finally {
      const releasing = owner.scope.track(this.close());
      run.end();
      await releasing;
    }
    if (outcome.type === 'returned') return outcome.value;
    // A caller must be able to rely on the work having ended, unless it has set a time limit.
    if (!run.callback.isOver) await whenEnded(run.callback);
    throw outcome.error;
  }

  /**
   * Ends the hold at once, and deletes its node. It may be called more than once.
   *
   * @returns A promise that resolves once the node is deleted. It does not wait out an outage: the
   * node is then deleted once the client has reconnected.
   * @throws {@link NoAuthError} if an ACL forbids the delete.
   * @throws {@link InvalidOptionError} if it is given options.
   */
  async release(...extra: []): Promise<void> {
    refuseOptions('release', extra);
    return this.close();
  }

  /**
   * @internal Returns a hold for one callback. That hold ends with this hold or with `until`, and never
   * deletes the node.
   */
  forOneRun(owner: Owner, until?: Cancellation): Hold {
    const term = new Lifetime([this.term, until]);
    return new Hold(this.node, this.token, term, { ...this.#settings, owner, keepsNode: true });
  }

  /**
   * @internal Makes the object that a user gets in place of the hold, such as a `Leadership` or a
   * `WorkItem`. It adds the token and the signal to the details, which then work as a fence.
   */
  grant<Details extends object>(details: Details): Details & Fence {
    const fence = { token: this.token, [FENCE_NODES]: this[FENCE_NODES] };
    Object.defineProperty(Object.assign(details, fence), TERM, { value: this.term });
    return Object.defineProperty(details, 'signal', LAZY_SIGNAL) as Details & Fence;
  }

  /** @internal Refuses further writes under this hold and its grants, although its node stays. */
  revokeFence(): void {
    this[FENCE_NODES].revoke();
  }

  protected override shutDown(): Promise<void> {
    this.#wasHeldUntilReleased = this.isHeld;
    return this.#settings.keepsNode ? Promise.resolve() : this.node.release();
  }

  #releaseAfterTerm(): void {
    const { node } = this;
    // Work that was asked to stop, or has timed out, keeps the node while it drains.
    if (this.isClosed || (this.#run && (node.isAskedToResign || this.#run.hasTimedOut))) return;
    // After a lapse of the lease, the session and the node may have survived. The node must be deleted,
    // or it would block everyone for a holder that has left.
    const { drainMs } = this.#settings;
    const due = node.isAskedToResign ? sleep(drainMs, node.existence) : Promise.resolve();
    const release = (): Promise<void> => node.release();
    due.then(release, release).catch((error: unknown) => this.isClosed || this.report(error));
  }
}

function checkRunOptions(options: RunOptions): RunOptions {
  const { timeoutMs, drainMs } = checkOptions(options, ['timeoutMs', 'drainMs']);
  if (timeoutMs !== undefined) checkInteger('timeoutMs', timeoutMs, 1);
  if (drainMs !== undefined) checkInteger('drainMs', drainMs, 0);
  return options;
}
