import { takeUntil } from 'rxjs';
import {
  type ClusterState,
  FencedError,
  internalsOf,
  type KeepOptions,
  type Term,
} from '../../lib/index.js';
import {
  Lifetime,
  type Owner,
  type Report,
  retryUntilEnded,
  shield,
} from '../../lib/support/index.js';
import { decodeConnectionInfo } from './connection-info.js';

/**
 * Keeps a leader's address in `connection_info`, as a kept node of each term. Nothing is sent after
 * the term, and every write is fenced where the driver can, so a deposed leader cannot touch its
 * successor's node. The node outlives its term, as clearing it then might erase a successor's.
 */
export class Publication implements Owner {
  readonly lifetime = new Lifetime();
  readonly scope: Owner['scope'];
  readonly report: Report;
  readonly #state: ClusterState;
  readonly #path: string;
  #term: Term | undefined;
  /** Ends when a newer address replaces the one being published, or on `withdraw`. */
  #attempt: Lifetime | undefined;

  constructor(state: ClusterState, path: string, report: Report) {
    this.scope = internalsOf(state).scope;
    this.#state = state;
    this.#path = path;
    // A refusal by the fence is no failure: the revocation is on its way.
    this.report = (error) => void (error instanceof FencedError || report(error));
  }

  /** Resolves once the data is there, the term is over, or a first try has failed. */
  async publish(data: Buffer, term: Term): Promise<void> {
    const internals = internalsOf(this.#state);
    if (term !== this.#term) this.#reportUndecodable(term);
    this.#term = term;
    this.#attempt?.end(null);
    const attempt = (this.#attempt = new Lifetime([term, this.lifetime]));
    const keep = { owner: this, term, checks: this.#checksOf(term) };
    const write = (): Promise<unknown> =>
      internals.writes.setData(this.#path, data, {}, { until: term, keep });
    await write().catch(() => void retryUntilEnded(write, this.report, attempt).catch(() => {}));
  }

  /**
   * Deletes the node if it is still this service's. The fence is that of the current term, which
   * need not have published, or else of the last one that did.
   */
  withdraw(term = this.#term): Promise<void> {
    this.lifetime.end(null);
    return internalsOf(this.#state).releaseKept(this, this.#path, term && this.#checksOf(term));
  }

  #checksOf({ token, signal, fence }: Term): KeepOptions['checks'] {
    return internalsOf(this.#state).checksOf({ token, signal, ...fence });
  }

  #reportUndecodable(term: Term): void {
    const path = this.#path;
    const next = (data: Buffer | undefined): void =>
      shield(() => data && decodeConnectionInfo(data, path), this.report);
    this.#state
      .watchData(path)
      .pipe(takeUntil(new Lifetime([term, this.lifetime]).ended$))
      .subscribe({ next, error: this.report });
  }
}
