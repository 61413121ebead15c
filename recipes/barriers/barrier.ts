import { distinctUntilChanged, map, type Observable } from 'rxjs';
import type { ClusterState } from '../../lib/index.js';
import {
  checkOptions,
  either,
  normalizePath,
  ofValues,
  refuseOptions,
  type WaitOptions,
} from '../../lib/support/index.js';
import { checkState, patient, quorumOnly } from '../support/client.js';
import { waitForDeletion } from '../support/deletion.js';
import { localAddress } from '../support/local-address.js';

/**
 * A barrier that blocks all waiters while it is set, compatible with Curator's
 * `DistributedBarrier`. It is a persistent node, so it stays set if the process that set it dies.
 *
 * @example
 * ```ts
 * const barrier = new Barrier(state, '/migration');
 * await barrier.wait(); // while another process is between set() and remove()
 * ```
 *
 * @category Barriers and shared values
 */
export class Barrier {
  readonly #state: ClusterState;
  readonly #path: string;

  /**
   * Makes a barrier object. It sends no request.
   *
   * @param path The node that exists while the barrier is set.
   * @throws {@link InvalidOptionError} if `state` is not a `ClusterState`, or options follow the
   *   path.
   * @throws {@link InvalidPathError} if the path is malformed.
   */
  constructor(state: ClusterState, path: string, ...extra: []) {
    refuseOptions('new Barrier', extra);
    this.#state = checkState(state);
    this.#path = normalizePath(path);
  }

  /**
   * Emits whether the barrier is set, now and after each change. It completes when the client is
   * closed. It fails with {@link NoAuthError} if an ACL denies reading the node.
   */
  get isSet$(): Observable<boolean> {
    return ofValues(
      this.#state.watchData(this.#path).pipe(
        map((data) => data !== undefined),
        distinctUntilChanged(),
      ),
    );
  }

  /**
   * Sets the barrier, by creating its node and any missing parents. It is no error if the barrier
   * is already set.
   *
   * @returns Resolves once the barrier is set.
   * @throws The errors of any write: see {@link ClusterState}.
   */
  async set(options: WaitOptions = {}): Promise<void> {
    await this.#state.setData(
      this.#path,
      localAddress(this.#state),
      checkOptions(options, ['signal']),
    );
  }

  /**
   * Removes the barrier, which lets all waiters through. It is no error if the barrier is not set.
   *
   * @returns Resolves once the node has gone.
   * @throws {@link NotEmptyError} if the barrier's node has children.
   * @throws The errors of any write: see {@link ClusterState}.
   */
  async remove(options: WaitOptions = {}): Promise<void> {
    await this.#state.deleteNode(this.#path, checkOptions(options, ['signal']));
  }

  /**
   * Waits for the barrier to be removed, through any outage.
   *
   * @returns Resolves once the barrier is not set, or has been removed and set again.
   * @throws The errors of any read: see {@link ClusterState}.
   */
  async wait(options: WaitOptions = {}): Promise<void> {
    const { signal } = checkOptions(options, ['signal']);
    // A lagging server might not yet know of a barrier that another client has set.
    await patient(this.#state, signal).sync(this.#path);
    await waitForDeletion(
      quorumOnly(this.#state),
      this.#path,
      either(signal, this.#state.defaults.signal),
    );
  }
}
