import type { Upstream } from '../../../testing/embedded/server.js';
import type { Submission, Transaction } from '../../../testing/embedded/transaction.js';
import { Channel } from '../network/channel.js';
import type { World } from '../time/world.js';
import type { Epoch } from './epoch.js';
import type { Member } from './member.js';

type Message = () => void;

/** A server's connection to its leader. The leader's own server has one too, which never fails. */
export class Follower implements Upstream {
  readonly #toLeader: Channel<Message>;
  readonly #fromLeader: Channel<Message>;
  /** The sessions that have been active since the last report, with their timeouts. */
  #active = new Map<bigint, number>();
  #isSevered = false;

  constructor(
    { events, random }: World,
    readonly member: Member,
    readonly epoch: Epoch,
    latencyMs: number,
  ) {
    const channel = (lagMs: () => number): Channel<Message> =>
      new Channel(events, {
        isBlocked: () => !this.isReachable,
        arrivalOf: (_, sentAt) => sentAt + latencyMs * (0.5 + random.fraction()) + lagMs(),
        deliver: (message) => message(),
      });
    this.#toLeader = channel(() => 0);
    this.#fromLeader = channel(() => member.lagMs);
  }

  get isLeader(): boolean {
    return this.member === this.epoch.home;
  }

  get isReachable(): boolean {
    if (this.#isSevered) return false;
    return this.isLeader || !(this.member.isIsolated || this.epoch.home.isIsolated);
  }

  get isSevered(): boolean {
    return this.#isSevered;
  }

  submit(submission: Submission): void {
    this.#toLeader.send(() => this.epoch.propose(submission));
  }

  /** A leader answers this and `resume` by itself, even if it has been deposed. */
  sync(done: () => void): void {
    this.#toLeader.send(() => this.#fromLeader.send(done));
  }

  resume(sessionId: bigint, timeoutMs: number, done: (isLive: boolean) => void): void {
    this.#toLeader.send(() => {
      const isLive = this.epoch.leader.sessions.resume(sessionId, timeoutMs, this.member.id);
      this.#fromLeader.send(() => done(isLive));
    });
  }

  touch(sessionId: bigint, timeoutMs: number): void {
    if (this.isLeader) this.epoch.leader.sessions.touch(sessionId, timeoutMs);
    else this.#active.set(sessionId, timeoutMs);
  }

  /** Twice a tick. Until then, the leader knows nothing of a client's requests. */
  reportActivity(): void {
    const active = this.#active;
    if (active.size === 0) return;
    this.#active = new Map();
    this.#toLeader.send(() => {
      for (const [id, timeoutMs] of active) this.epoch.leader.sessions.touch(id, timeoutMs);
    });
  }

  commit(transaction: Transaction): void {
    if (!this.#isSevered) this.#fromLeader.send(() => this.member.apply(transaction));
  }

  /** Delivers what a partition has held back. */
  release(): void {
    this.#toLeader.resume();
    this.#fromLeader.resume();
  }

  /** Nothing passes any more. Its server may not know that yet. */
  close(): void {
    this.#isSevered = true;
  }
}
