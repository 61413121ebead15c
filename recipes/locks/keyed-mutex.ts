import { type ClusterState, internalsOf } from '../../lib/index.js';
import {
  checkOptions,
  normalizePath,
  protectedName,
  refuseOptions,
} from '../../lib/support/index.js';
import { placeOfKey } from '../tickets/keys.js';
import { keyedMarker } from '../tickets/line.js';
import { type Lock, type LockLine, lockLine, type LockOptions, QueuedLock } from './lock.js';

export type KeyedMutexOptions = Omit<LockOptions, 'removeWhenEmpty'>;

/**
 * A mutex for each of any number of keys, in at most 256 directories. Neither Curator nor a `Mutex`
 * waits for it.
 *
 * @example
 * ```ts
 * const orders = new KeyedMutex(state, '/locks/orders');
 * await orders.key(orderId).run((hold) => ship(orderId, hold.signal));
 * ```
 */
export class KeyedMutex {
  readonly #state: ClusterState;
  readonly #line: LockLine;

  constructor(state: ClusterState, path: string, options: KeyedMutexOptions = {}) {
    internalsOf(state);
    this.#state = state;
    this.#line = lockLine(normalizePath(path), 'mutex', checkOptions(options, ['id', 'drainMs']));
  }

  /** The lock on a key, which may be any text. This sends nothing, and keeps nothing. */
  key(key: string, ...extra: []): Lock {
    refuseOptions('key', extra);
    const place = placeOfKey(this.#line.lockPath, key);
    const newName = (): string => protectedName(keyedMarker(place.key));
    return new QueuedLock(this.#state, { ...this.#line, ...place, newName });
  }
}
