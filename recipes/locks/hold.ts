import { type Owner, Resource, sleep } from '../../lib/index.js';
import type { Term } from '../tickets/term.js';
import type { Ticket } from '../tickets/ticket.js';

/**
 * One acquisition of a lock. Once lost it stays lost, and its node is removed. Pass it whole as the
 * `fence` of a write.
 */
export class Hold extends Resource {
  /** Greater than that of every earlier hold which excluded this one. */
  readonly token: bigint;
  readonly #term: Term;
  readonly #ticket: Ticket;

  /** @internal */
  constructor(owner: Owner, ticket: Ticket, term: Term, drainMs: number) {
    super(owner, 'The hold');
    this.#ticket = ticket;
    this.token = term.token;
    this.#term = term;
    Object.assign(this, term.fence);
    term.onEnd(() => {
      if (this.isClosed) return;
      const leave = (): void => void ticket.leave().catch(this.report);
      // After a lapse the node may have survived, and would block everyone for a holder that left.
      if (ticket.mustResign) sleep(drainMs, this.lifetime).then(leave, () => {});
      else void Promise.resolve().then(leave);
    });
  }

  /** Aborts on release, on a request to resign, and on loss, before anybody else can hold. */
  get signal(): AbortSignal {
    return this.#term.signal;
  }

  /** Computed at each read, as `LeaderLatch.isLeader` is. */
  get isHeld(): boolean {
    return !this.#term.isOver;
  }

  release(): Promise<void> {
    return this.close();
  }

  /** @internal Calls `listener` once the deletion of its node has been asked for, or is needless. */
  onRelease(listener: () => void): void {
    this.#ticket.onLeave(listener);
  }

  protected override shutDown(): Promise<void> {
    return this.#ticket.leave();
  }
}
