import { distinctUntilChanged, filter, map, type Observable } from 'rxjs';
import { checkOptions } from '../../lib/checks.js';
import { clientOf, type ClusterState } from '../../lib/cluster-state.js';
import { normalizePath } from '../../lib/paths.js';
import { firstValue, type WaitOptions } from '../../lib/waiting.js';
import { localAddress } from '../support/local-address.js';

/** Curator's `DistributedBarrier`: a persistent node that holds everybody back while it exists. */
export class Barrier {
  readonly #state: ClusterState;
  readonly #path: string;

  constructor(state: ClusterState, path: string) {
    clientOf(state);
    this.#state = state;
    this.#path = normalizePath(path);
  }

  get isSet$(): Observable<boolean> {
    return this.#state.watchData(this.#path).pipe(
      map((data) => data !== undefined),
      distinctUntilChanged(),
    );
  }

  async set(options: WaitOptions = {}): Promise<void> {
    await this.#state.setData(this.#path, localAddress(), checkOptions(options, ['signal']));
  }

  async remove(options: WaitOptions = {}): Promise<void> {
    await this.#state.deleteNode(this.#path, checkOptions(options, ['signal']));
  }

  /** Resolves once the barrier is not set, or has been removed and set anew. */
  async wait(options: WaitOptions = {}): Promise<void> {
    const { signal } = checkOptions(options, ['signal']);
    // A lagging server might not yet know of a barrier that another client has set.
    await this.#state.sync(this.#path, options);
    let first: bigint | undefined;
    const lifted$ = this.#state
      .watchNode(this.#path)
      .pipe(filter((node) => !node || node.stat.czxid !== (first ??= node.stat.czxid)));
    await firstValue(lifted$, signal);
  }
}
