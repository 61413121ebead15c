import { ClusterStateError } from '../../lib/index.js';

/**
 * Others still held the lock, or were ahead in its wait queue, when `timeoutMs` had passed.
 *
 * @category Errors
 */
export class LockTimeoutError extends ClusterStateError {
  override name = 'LockTimeoutError';
  readonly code = 'LOCK_TIMEOUT';
}

/**
 * The node of a lock or latch exists, but the server leaves it out of its directory's listing, so
 * others would not wait for it. The client gives the node up, and reports this on `errors$`.
 * ZooKeeper 3.8.5, 3.9.4 and later can do that to a directory that was deleted and created again.
 *
 * @category Errors
 */
export class UnlistedNodeError extends ClusterStateError {
  override name = 'UnlistedNodeError';
  readonly code = 'UNLISTED_NODE';
}

/**
 * One client has created 10,000 lock directories, each of which stays on the server. For a lock on
 * each of many keys, use a {@link KeyedMutex}. This is reported once on `errors$`, and never
 * thrown.
 *
 * @category Errors
 */
export class TooManyLocksError extends ClusterStateError {
  override name = 'TooManyLocksError';
  readonly code = 'TOO_MANY_LOCKS';
}

/**
 * A leader or a lock's holder still had its node when the `timeoutMs` of {@link requestResignation}
 * had passed.
 *
 * @category Errors
 */
export class ResignationTimeoutError extends ClusterStateError {
  override name = 'ResignationTimeoutError';
  readonly code = 'RESIGNATION_TIMEOUT';
}
