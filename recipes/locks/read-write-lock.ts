import type { ClusterState } from '../../lib/index.js';
import { checkOptions, normalizePath, type WaitOptions } from '../../lib/support/index.js';
import type { Participant } from '../wait-queue/participants.js';
import { type Lock, LOCK_OPTIONS, lockQueue, type LockOptions, QueuedLock } from './lock.js';

/**
 * A lock for many readers or one writer, compatible with Curator's `InterProcessReadWriteLock`.
 * Readers and writers are served in order of arrival. It is not reentrant, so a writer that also
 * acquires the read lock waits for itself.
 *
 * @example
 * ```ts
 * const catalog = new ReadWriteLock(state, '/locks/catalog');
 * await using reading = await catalog.read.acquire();
 * ```
 *
 * @category Locks
 */
export class ReadWriteLock {
  /** The read lock, which any number of readers can hold together. */
  readonly read: Lock;
  /** The write lock, which excludes both readers and other writers. */
  readonly write: Lock;

  /**
   * Makes a read-write lock. It sends no request.
   *
   * @param path The directory that readers and writers share. It is created on first use.
   * @throws {@link InvalidOptionError} if an argument or option is wrong, or if `state` has a
   *   default `signal` or `fence`.
   * @throws {@link InvalidPathError} if the path is malformed.
   */
  constructor(state: ClusterState, path: string, options: LockOptions = {}) {
    path = normalizePath(path);
    checkOptions(options, LOCK_OPTIONS);
    this.write = new QueuedLock(state, lockQueue(path, 'write', options));
    this.read = new QueuedLock(state, lockQueue(path, 'read', options));
  }

  /**
   * Reads the readers and writers that hold the lock or wait for it, in any process.
   *
   * @returns The participants, in order of arrival.
   * @throws The errors of any read: see {@link ClusterState}.
   */
  participants(options?: WaitOptions): Promise<Participant[]> {
    return this.write.participants(options);
  }
}
