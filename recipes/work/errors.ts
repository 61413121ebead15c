import { ClusterStateError } from '../../lib/index.js';

/**
 * A queue has reached its `maxSize` of items or dead letters, or a schedule already has 100
 * triggers waiting. Nothing was added.
 *
 * @category Errors
 */
export class QueueFullError extends ClusterStateError {
  override name = 'QueueFullError';
  readonly code = 'QUEUE_FULL';
}

/**
 * Another live member of a {@link Partitioner} has the same id.
 *
 * @category Errors
 */
export class DuplicateMemberError extends ClusterStateError {
  override name = 'DuplicateMemberError';
  readonly code = 'DUPLICATE_MEMBER';
}

/**
 * A {@link Partitioner} was given other partitions than the stored ones. It uses the stored ones.
 * This is reported on `errors$`, and never thrown.
 *
 * @category Errors
 */
export class PartitionMismatchError extends ClusterStateError {
  override name = 'PartitionMismatchError';
  readonly code = 'PARTITION_MISMATCH';
}
