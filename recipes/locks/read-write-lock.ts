import { checkOptions } from '../../lib/checks.js';
import { clientOf, type ClusterState } from '../../lib/cluster-state.js';
import { normalizePath } from '../../lib/paths.js';
import { exclusiveLine } from '../tickets/line.js';
import { type Lock, lockData, type LockOptions, QueuedLock } from './lock.js';

/** Curator's and kazoo's readers. Any other ticket counts as a writer, which is the safe guess. */
const READER = /__(?:READ|rlock)__-?\d+$/;

/** Curator's `InterProcessReadWriteLock`. Readers and writers are served in order of arrival. */
export class ReadWriteLock {
  /** Shared with other readers. */
  readonly read: Lock;
  /** Exclusive. */
  readonly write: Lock;

  constructor(state: ClusterState, path: string, options: LockOptions = {}) {
    path = normalizePath(path);
    const data = lockData(checkOptions(options, ['id']));
    this.write = new QueuedLock(clientOf(state), exclusiveLine(path, '__WRIT__', data));
    this.read = new QueuedLock(clientOf(state), {
      ...exclusiveLine(path, '__READ__', data),
      isBlockedBy: (name) => !READER.test(name),
    });
  }
}
