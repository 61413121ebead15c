import { type Owner, Resource } from '../support/resource.js';
import { sleep } from '../support/waiting.js';
import type { Term } from './term.js';
import { refuseOptions } from '../support/checks.js';

/**
 * One acquisition of a lock. Once lost it stays lost, and its node is removed. Pass it whole as the
 * `fence` of a write.
 */
export class Hold extends Resource {
  /** Greater than that of every earlier hold which excluded this one. */
  readonly token: bigint;
  readonly #term: Term;
  #wasHeldToTheEnd = false;

  /** @internal */
  constructor(owner: Owner, term: Term, drainMs: number) {
    super(owner, 'The hold');
    const { node } = term;
    this.token = term.token;
    this.#term = term;
    Object.assign(this, term.fence);
    term.onEnd(() => {
      if (this.isClosed) return;
      // After a lapse the node may have survived, and would block everyone for a holder that left.
      const due = node.isAskedToResign ? sleep(drainMs, node.presence) : Promise.resolve();
      const release = (): Promise<void> => node.release();
      due.then(release, release).catch((error: unknown) => this.isClosed || this.report(error));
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

  /** @internal */
  get term(): Term {
    return this.#term;
  }

  /** @internal Whether anything but its holder's own `release` has ended it. */
  get wasCutShort(): boolean {
    return !this.#wasHeldToTheEnd && !this.isHeld;
  }

  async release(...extra: []): Promise<void> {
    refuseOptions('release', extra);
    return this.close();
  }

  protected override shutDown(): Promise<void> {
    this.#wasHeldToTheEnd = this.isHeld;
    return this.#term.node.release();
  }
}
