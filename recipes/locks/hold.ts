import { Closeable } from '../../lib/closeable.js';
import { warn } from '../../lib/diagnostics.js';
import { ClosedError } from '../../lib/errors.js';
import type { Term } from '../tickets/term.js';
import type { Ticket } from '../tickets/ticket.js';

/** One acquisition of a lock. Once lost it stays lost, and its node is removed. */
export class Hold extends Closeable {
  /** Greater than that of every earlier hold which excluded this one. */
  readonly token: bigint;
  readonly #term: Term;
  readonly #ticket: Ticket;

  /** @internal */
  constructor(ticket: Ticket, term: Term) {
    super();
    this.#ticket = ticket;
    this.token = term.token;
    this.#term = term;
    term.onEnd((reason) => {
      // After a lapse the node may have survived, and would block everyone for a holder that left.
      if (!(reason instanceof ClosedError)) queueMicrotask(() => void ticket.leave().catch(warn));
    });
  }

  /** Aborts on release, and on loss before anybody else can hold. */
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

  protected shutDown(): Promise<void> {
    return this.#ticket.leave();
  }
}
