import type { ClusterState } from '../../lib/index.js';
import {
  checkOptions,
  normalizePath,
  protectedName,
  refuseOptions,
} from '../../lib/support/index.js';
import { checkPlainState } from '../support/client.js';
import { placeOfKey } from '../wait-queue/keys.js';
import { keyedMarker } from '../wait-queue/wait-queue.js';
import { type Lock, type LockQueue, lockQueue, type LockOptions, QueuedLock } from './lock.js';

/**
 * The options of a {@link KeyedMutex}, which apply to the locks of all its keys.
 *
 * @category Locks
 */
export type KeyedMutexOptions = Omit<LockOptions, 'removeWhenEmpty'>;

/**
 * A mutex for each of any number of keys, stored in at most 256 directories. Use it to lock each
 * order or user, where a {@link Mutex} would leave a directory behind for each.
 *
 * It does not exclude a Curator lock or a `Mutex` on the same path: neither of them waits for it.
 *
 * @example
 * ```ts
 * const orders = new KeyedMutex(state, '/locks/orders');
 * await orders.key(orderId).run((hold) => ship(orderId, hold.signal));
 * ```
 *
 * @category Locks
 */
export class KeyedMutex {
  readonly #state: ClusterState;
  readonly #queue: LockQueue;

  /**
   * Makes a keyed mutex. It sends no request.
   *
   * @param path The node below which the keys' directories are created.
   * @throws {@link InvalidOptionError} if an argument or option is wrong, or if `state` has a
   *   default `signal` or `fence`.
   * @throws {@link InvalidPathError} if the path is malformed.
   */
  constructor(state: ClusterState, path: string, options: KeyedMutexOptions = {}) {
    this.#state = checkPlainState(state);
    this.#queue = lockQueue(normalizePath(path), 'mutex', checkOptions(options, ['id', 'drainMs']));
  }

  /**
   * Returns the lock for a key. This sends no request, and keeps nothing in memory.
   *
   * @param key Any text.
   * @returns An exclusive lock, which is shared by all callers with the same path and key.
   * @throws {@link InvalidOptionError} if `key` is not a string, or options follow it.
   */
  key(key: string, ...extra: []): Lock {
    refuseOptions('key', extra);
    const place = placeOfKey(this.#queue.lockPath, key);
    const newName = (): string => protectedName(keyedMarker(place.key));
    return new QueuedLock(this.#state, { ...this.#queue, ...place, givenKey: key, newName });
  }
}
