import {
  ClosedError,
  LeaseLapsedError,
  NoNodeError,
  ResignationRequestedError,
  SessionLostError,
} from '../errors.js';
import { type Names, REVOKE } from '../protocol/node.js';
import { parentPath } from '../protocol/paths.js';
import type { Session } from '../session/session.js';
import { type Cancellation, Lifetime, throwIfEnded } from '../support/lifetime.js';
import { Notifier, whenEnded } from '../support/waiting.js';
import { type HasView, VIEW } from '../view.js';
import { type Fence, FENCE_NODES, type FencedNode, FenceNodes } from '../writes/fence.js';
import { deleteOwnNode } from '../writes/versioned.js';
import { createOwnNode, type OwnNode, type OwnNodeRequest } from './create-own-node.js';
import { Hold, type HoldableNode, type HoldSettings } from './hold.js';
import { NodeGuard } from './node-guard.js';
import { announce, type Announcement } from './telemetry.js';

/**
 * An ephemeral node of the current session by which something is held or waited for: a latch, a lock, a
 * partition, an item or an instance id. As a `Lifetime`, it ends when its holder must stop. That may be
 * well before the node is deleted, which leaves time to drain: to finish running work.
 *
 * The lease is the time for which the ensemble certainly cannot expire the session. A `Hold` is an
 * unbroken stretch in which the node is known to exist and the lease has not run out.
 */
export class HeldNode extends Lifetime implements HoldableNode {
  readonly session: Session;
  /** Ends when the node has gone, or just before it is deleted. The lease is renewed until then. */
  readonly existence: Lifetime;
  /** The callbacks that are running under the node. */
  readonly runs = new Set<Lifetime>();
  /**
   * The fencing token, which is greater than that of every earlier holder. `undefined` until a reply
   * has given it.
   */
  token: bigint | undefined;
  /** Notified when the token or `isWatched` may have changed. */
  protected readonly changed = new Notifier();
  readonly #state: HasView;
  #guard: NodeGuard | undefined;
  #isAskedToResign = false;
  #releasing: Promise<void> | undefined;

  /**
   * Call this in the same turn of the event loop as the reply that showed the node. No new session can
   * have opened by then, so the current session is the node's owner.
   */
  constructor(
    state: HasView,
    readonly path: string,
    token: bigint | undefined,
  ) {
    const { session } = state[VIEW]().client.link;
    const existence = new Lifetime([session]);
    super([existence]);
    this.#state = state;
    this.session = session;
    this.existence = existence;
    this.token = token;
    existence.onEnd(() => {
      this.#guard?.stop();
      session.lease.release(this);
    });
  }

  /**
   * Creates an ephemeral sequential node. Unlike with a public `create`, later writes do not wait for
   * it.
   */
  protected static create(state: HasView, request: OwnNodeRequest): Promise<OwnNode> {
    return createOwnNode(state[VIEW](), request);
  }

  get isAskedToResign(): boolean {
    return this.#isAskedToResign;
  }

  /** Whether this lifetime ended against the holder's will, so that trying again makes sense. */
  get wasLost(): boolean {
    const { reason } = this;
    return (
      reason instanceof NoNodeError || reason instanceof SessionLostError || this.#isAskedToResign
    );
  }

  /**
   * The nodes that a fenced write checks. A check cannot tell a node from a later node of the same
   * name.
   */
  get fencedNodes(): readonly FencedNode[] {
    return [{ path: this.path }];
  }

  get fenceNodes(): FenceNodes {
    return new FenceNodes(this.#state[VIEW]().client, this);
  }

  /** A fence that checks only that the node exists, for a writer that does not wait for a `Hold`. */
  get fence(): Fence {
    const fence = { token: this.token ?? 0n, signal: this.signal, [FENCE_NODES]: this.fenceNodes };
    return fence;
  }

  /** Whether the node's deletion would be noticed. */
  protected get isWatched(): boolean {
    return this.#guard?.isCurrent === true;
  }

  /**
   * Starts watching the node, for a holder that does not share its watch with others. The holder
   * resigns when somebody writes `REVOKE` into the node.
   */
  watch(): this {
    this.#guard = new NodeGuard(this.#state, this.path, {
      seen: (stat, data) => {
        if (stat?.version && data?.equals(REVOKE)) this.resign();
        this.changed.notify();
      },
      gone: () => this.markDeleted(),
      failed: (error) => this.end(error),
    });
    return this;
  }

  /**
   * Waits until the node is known to exist and the lease is good, and returns a hold. The hold ends as
   * soon as either stops being true.
   */
  async nextHold(
    settings: HoldSettings & { readonly announcement?: Announcement },
    until?: Cancellation,
  ): Promise<Hold> {
    const { lease } = this.session;
    throwIfEnded(until, this);
    lease.retain(this);
    for (let isRenewed = false; ; throwIfEnded(until, this)) {
      if (this.token === undefined || !this.isWatched) await this.changed.wait(this, until);
      else if (lease.hasMargin || (isRenewed && lease.remainingMs > 0)) break;
      else isRenewed = await lease.nextRenewal(this, until);
    }
    const hold = new Hold(this, this.token, this.#startTerm(), settings);
    const owner = this.#state[VIEW]().innerOwner;
    if (owner && !settings.keepsNode) {
      this.existence.onEnd(owner.lifetime.onEnd(() => void owner.scope.track(this.release())));
    }
    if (settings.announcement) announce(hold, settings, settings.announcement);
    return hold;
  }

  /** Starts renewing the lease, so that a later hold can start without waiting for a renewal. */
  prepareLease(): void {
    this.session.lease.retain(this);
  }

  /**
   * Lists the children of the node's parent. It may leave out names that end in a number above
   * `lastSequence`.
   */
  listSiblings(lastSequence: number): Promise<Names | undefined> {
    const { client } = this.#state[VIEW]();
    const path = parentPath(this.path);
    return client.callThroughOutages('getChildren', path, { until: this.session }, (call) =>
      call.read((connection) => connection.listNames(path, lastSequence)),
    );
  }

  /** Ends any hold because somebody has asked the holder to resign. The node stays until `release`. */
  resign(): void {
    if (this.isOver) return;
    const path = parentPath(this.path);
    this.#isAskedToResign = true;
    this.end(new ResignationRequestedError(`Was asked to give up ${path}`, { path }));
  }

  /** Resolves once the runs under the node have ended or outlasted their drains, or the node has gone. */
  async drained(): Promise<void> {
    for (const run of this.runs) await whenEnded(run, this.existence);
  }

  /** Ends any hold at once, and only then deletes the node. In an outage, the node is deleted later. */
  release(): Promise<void> {
    this.existence.endLazily(() => {
      const path = parentPath(this.path);
      return new ClosedError(`Released ${path}`, { path });
    });
    return (this.#releasing ??= this.#state[VIEW]().client.link.waitUnlessOffline(this.remove()));
  }

  protected markDeleted(): void {
    const { path } = this;
    this.existence.endLazily(() => new NoNodeError(`Somebody deleted ${path}`, { path }));
  }

  /** Deletes the node, behind the writes that are already queued. */
  protected remove(): Promise<void> {
    const { client } = this.#state[VIEW]();
    const { path, session } = this;
    return client.callThroughOutages(
      'deleteNode',
      path,
      { until: session, isOrdered: true },
      (call) => deleteOwnNode(client, call, path),
    );
  }

  /**
   * Starts the lifetime of one hold, which ends when the lease lapses. Each read of that lifetime's
   * state compares the lease with the clock, because the lease's timer fires late after a pause of the
   * process.
   */
  #startTerm(): Lifetime {
    const { lease } = this.session;
    const term = new Lifetime([this], () => lease.check());
    const lapse = (): void => {
      const path = parentPath(this.path);
      const message = `Gave up ${path}: the ensemble has not confirmed the session in time`;
      term.end(new LeaseLapsedError(message, { path }));
    };
    term.onEnd(lease.hold(lapse));
    return term;
  }
}
