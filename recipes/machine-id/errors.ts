import { ClusterStateError, type ErrorDetails } from '../../lib/index.js';

/**
 * A machine id could not be claimed, because every id of the namespace is taken.
 *
 * @category Errors
 */
export class MachineIdOverflowError extends ClusterStateError {
  override name = 'MachineIdOverflowError';
  readonly code = 'MACHINE_ID_OVERFLOW';

  /**
   * Creates the error.
   *
   * @param details Its `path` is that of the namespace, or of CosId's counter.
   */
  constructor(
    /** The number of machine ids in the namespace: 2 to the power of `machineBits`. */
    readonly totalMachineIds: number,
    /** The instance that asked for an id. */
    readonly instanceId: string,
    details: ErrorDetails,
  ) {
    super(`All ${totalMachineIds} machine ids of ${details.path} are taken`, details);
  }
}

/**
 * A machine id must not be used. If the `signal` of its {@link Machine} has aborted, the id is lost
 * for good. Otherwise it can be used again once its reservation is renewed.
 *
 * @category Errors
 */
export class MachineIdLostError extends ClusterStateError {
  override name = 'MachineIdLostError';
  readonly code = 'MACHINE_ID_LOST';
}

/**
 * A {@link MachineIdDistributor} was asked to guard or revert the machine id of an instance for
 * which it holds none.
 *
 * @category Errors
 */
export class MachineStateNotFoundError extends ClusterStateError {
  override name = 'MachineStateNotFoundError';
  readonly code = 'MACHINE_STATE_NOT_FOUND';
}

/**
 * A machine id could not be claimed, because another live process uses the same instance id.
 *
 * @category Errors
 */
export class InstanceInUseError extends ClusterStateError {
  override name = 'InstanceInUseError';
  readonly code = 'INSTANCE_IN_USE';
}

/**
 * This host's clock is more than a minute from the server's, or is behind a time in the local
 * state. A claim or a renewal of a machine id fails with this error. A clock that is merely behind
 * that of the last run is only reported, and the claim goes on.
 *
 * @category Errors
 */
export class ClockSkewError extends ClusterStateError {
  override name = 'ClockSkewError';
  readonly code = 'CLOCK_SKEW';
}

/**
 * A namespace of machine ids was created with another layout or another `cosid` option than the
 * claim has. The claim is refused, because ids could collide.
 *
 * @category Errors
 */
export class LayoutMismatchError extends ClusterStateError {
  override name = 'LayoutMismatchError';
  readonly code = 'LAYOUT_MISMATCH';
}

/**
 * No more Snowflake ids can be generated, because the time no longer fits the layout's timestamp
 * bits.
 *
 * @category Errors
 */
export class TimestampOverflowError extends ClusterStateError {
  override name = 'TimestampOverflowError';
  readonly code = 'TIMESTAMP_OVERFLOW';
}

/**
 * The local state of a machine id could not be read, written or removed. This error is reported,
 * never thrown, and the machine id is not affected. Its `cause` is the storage's error.
 *
 * @category Errors
 */
export class LocalStateError extends ClusterStateError {
  override name = 'LocalStateError';
  readonly code = 'LOCAL_STATE';
}
