import { ClusterStateError, type ErrorDetails } from '../../lib/errors.js';

/** Every machine id of the namespace is taken. */
export class MachineIdOverflowError extends ClusterStateError {
  readonly code = 'MACHINE_ID_OVERFLOW';

  constructor(
    readonly totalMachineIds: number,
    readonly instanceId: string,
    details: ErrorDetails,
  ) {
    super(`All ${totalMachineIds} machine ids of ${details.path} are taken`, details);
  }
}

/** The machine id may not be used: for good if `machine.signal` has aborted, else until renewed. */
export class MachineIdLostError extends ClusterStateError {
  readonly code = 'MACHINE_ID_LOST';
}

/** This distributor holds no machine id for the instance. */
export class MachineStateNotFoundError extends ClusterStateError {
  readonly code = 'MACHINE_STATE_NOT_FOUND';
}

/** Another live process uses the same instance id. */
export class InstanceInUseError extends ClusterStateError {
  readonly code = 'INSTANCE_IN_USE';
}

/** This host's clock disagrees with the server's, or with its own past. */
export class ClockSkewError extends ClusterStateError {
  readonly code = 'CLOCK_SKEW';
}

/** The namespace was created with another layout. Ids of two layouts could collide. */
export class LayoutMismatchError extends ClusterStateError {
  readonly code = 'LAYOUT_MISMATCH';
}

/** The layout's timestamp bits are used up. */
export class TimestampOverflowError extends ClusterStateError {
  readonly code = 'TIMESTAMP_OVERFLOW';
}

/** The local state could not be read or written. The machine id is not affected. */
export class LocalStateError extends ClusterStateError {
  readonly code = 'LOCAL_STATE';
}
