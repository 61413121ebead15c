import {
  ClosedError,
  NoNodeError,
  ResignationRequestedError,
  SessionLostError,
} from '../errors.js';
import { parentPath } from '../protocol/paths.js';
import type { Session } from '../session.js';
import { type Cancellation, Lifetime, throwIfEnded } from '../support/lifetime.js';
import { Notifier } from '../support/waiting.js';
import type { FencedNode } from '../writes/fence.js';
import { NodeGuard } from './node-guard.js';
import { Term } from './term.js';

/** What Curator's `Revoker` writes to a lock's node, to ask its holder to step down. */
export const REVOKE = Buffer.from('__REVOKE__');

/**
 * An ephemeral node of this session by which something is held: a latch, a lock, a partition, an
 * item or an instance id. As a lifetime, it ends when its holder must stop. That may be well before
 * the node goes, which leaves the time to drain.
 */
export class HeldNode extends Lifetime {
  /** Ends when the node has gone, or just before it is deleted. The lease is renewed until then. */
  readonly presence: Lifetime;
  /** Greater than that of every earlier holder. `undefined` until a reply has told it. */
  token: bigint | undefined;
  /** Notified when the token or `isWatched` may have changed. */
  protected readonly changed = new Notifier();
  #guard: NodeGuard | undefined;
  #isAskedToResign = false;
  #releasing: Promise<void> | undefined;

  constructor(
    readonly session: Session,
    readonly path: string,
    token: bigint | undefined,
  ) {
    const presence = new Lifetime([session]);
    super([presence]);
    this.presence = presence;
    this.token = token;
    presence.onEnd(() => {
      this.#guard?.stop();
      session.lease.unwant(this);
    });
  }

  get isAskedToResign(): boolean {
    return this.#isAskedToResign;
  }

  /** Whether it ended against its holder's will, so that trying again makes sense. */
  get wasLost(): boolean {
    const { reason } = this;
    return (
      reason instanceof NoNodeError || reason instanceof SessionLostError || this.#isAskedToResign
    );
  }

  /** What a fenced write checks. A check cannot tell a node from a later one of the same name. */
  get fencedNodes(): readonly FencedNode[] {
    return [{ path: this.path }];
  }

  /** Whether the node's deletion would be noticed. */
  protected get isWatched(): boolean {
    return this.#guard?.isCurrent === true;
  }

  /** Starts watching the node, for a holder that does not share its watch with others. */
  watch(isRevocable: boolean): this {
    this.#guard = new NodeGuard(this.session, this.path, {
      seen: (stat, data) => {
        if (isRevocable && stat?.version && data?.equals(REVOKE)) this.resign();
        this.changed.notify();
      },
      gone: () => this.markDeleted(),
      failed: (error) => this.end(error),
    });
    return this;
  }

  /** Waits until the node and the lease are both known to be good. */
  async nextTerm(until?: Cancellation): Promise<Term> {
    const { lease } = this.session;
    throwIfEnded(until, this);
    lease.want(this);
    for (let isRenewed = false; ; throwIfEnded(until, this)) {
      if (this.token === undefined || !this.isWatched) await this.changed.wait(this, until);
      else if (lease.isComfortable || (isRenewed && lease.remainingMs > 0)) {
        return new Term(this, this.token);
      } else isRenewed = await lease.nextRenewal(this, until);
    }
  }

  /** Ends any term, on somebody's request. The node stays until `release`. */
  resign(): void {
    if (this.isOver) return;
    const path = parentPath(this.path);
    this.#isAskedToResign = true;
    this.end(new ResignationRequestedError(`Was asked to give up ${path}`, { path }));
  }

  /** Ends any term at once, and only then deletes the node. In an outage, that happens later. */
  release(): Promise<void> {
    this.presence.endLazily(() => {
      const path = parentPath(this.path);
      return new ClosedError(`Released ${path}`, { path });
    });
    return (this.#releasing ??= this.session.waitUnlessOffline(this.remove()));
  }

  protected markDeleted(): void {
    const { path } = this;
    this.presence.endLazily(() => new NoNodeError(`Somebody deleted ${path}`, { path }));
  }

  protected remove(): Promise<void> {
    return this.session.deleteNode(this.path);
  }
}
