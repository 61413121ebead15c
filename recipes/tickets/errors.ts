import { ClusterStateError } from '../../lib/errors.js';

/** A lock's or latch's directory holds a node that is no contender and will not go by itself. */
export class ForeignNodeError extends ClusterStateError {
  readonly code = 'FOREIGN_NODE';
}

/** A directory has used up its 2^31 sequence numbers. They start again once it has been empty. */
export class SequenceOverflowError extends ClusterStateError {
  readonly code = 'SEQUENCE_OVERFLOW';
}
