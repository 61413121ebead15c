import { randomUUID } from 'node:crypto';
import { type ClusterState, InvalidOptionError } from '../../lib/index.js';
import { checkChoice, checkOptions, normalizePath } from '../../lib/support/index.js';
import { LOCK_OPTIONS, lockQueue, type LockOptions, QueuedLock } from './lock.js';

/**
 * The options of a {@link Mutex}.
 *
 * @category Locks
 */
export interface MutexOptions extends LockOptions {
  /**
   * Which library's node names to write. Default `'curator'`. This mutex waits for nodes of both
   * kinds, but Curator and kazoo each wait only for nodes that are named their way.
   */
  naming?: 'curator' | 'kazoo';
}

const kazooName = (): string => `${randomUUID().replaceAll('-', '')}__lock__`;

/**
 * An exclusive lock, compatible with Curator's `InterProcessMutex` or with kazoo's `Lock`. Callers
 * get it in the order in which they asked. Unlike Curator's, it is not reentrant.
 *
 * @example
 * ```ts
 * await using hold = await new Mutex(state, '/locks/report').acquire();
 * ```
 *
 * @category Locks
 */
export class Mutex extends QueuedLock {
  /**
   * Makes a mutex. It sends no request.
   *
   * @param path The lock's directory. It is created on first use, and by default it stays.
   * @throws {@link InvalidOptionError} if an argument or option is wrong, if `removeWhenEmpty` is
   *   combined with `naming: 'kazoo'`, or if `state` has a default `signal` or `fence`.
   * @throws {@link InvalidPathError} if the path is malformed.
   */
  constructor(state: ClusterState, path: string, options: MutexOptions = {}) {
    const { naming = 'curator' } = checkOptions(options, [...LOCK_OPTIONS, 'naming']);
    const queue = lockQueue(normalizePath(path), 'mutex', options);
    const isKazoo = checkChoice('naming', naming, ['curator', 'kazoo']) === 'kazoo';
    if (isKazoo && options.removeWhenEmpty) {
      const message = "removeWhenEmpty would break kazoo's Lock, which needs its directory to stay";
      throw new InvalidOptionError(message, { path });
    }
    super(state, isKazoo ? { ...queue, newName: kazooName } : queue);
  }
}
