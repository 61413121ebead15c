/**
 * What the constructor of a {@link ClusterStateError} takes besides the message.
 *
 * @category Errors
 */
export interface ErrorDetails {
  /** The node concerned, without the chroot. */
  path?: string;
  /** In a transaction, the position of the operation that failed, from 0. */
  index?: number;
  /** The error that led to this one. */
  cause?: unknown;
}

/**
 * The base class of the errors of the client and its recipes. Match on the class or on `code`.
 *
 * @example
 * ```ts
 * try {
 *   await state.create('/jobs/nightly');
 * } catch (error) {
 *   if (!(error instanceof NodeExistsError)) throw error;
 * }
 * ```
 *
 * @category Errors
 */
export abstract class ClusterStateError extends Error {
  /** The name of the class. Each class spells it out, because a minifier renames classes. */
  abstract override name: string;
  /** Identifies the kind of error. It is stable across releases, unlike the message. */
  abstract readonly code: string;
  /** The node concerned, without the chroot, or `undefined` if the error is about no node. */
  readonly path: string | undefined;
  /** In a transaction, the position of the operation that failed, from 0. */
  declare readonly index?: number;

  /** Makes an error from a message and, optionally, its `path`, `index` and `cause`. */
  constructor(message: string, { path, index, cause }: ErrorDetails = {}) {
    super(message, cause === undefined ? undefined : { cause });
    this.path = path;
    if (index !== undefined) this.index = index;
  }
}

/**
 * A node already exists at the path.
 *
 * @category Errors
 */
export class NodeExistsError extends ClusterStateError {
  override name = 'NodeExistsError';
  readonly code = 'NODE_EXISTS';
}

/**
 * The node does not exist.
 *
 * @category Errors
 */
export class NoNodeError extends ClusterStateError {
  override name = 'NoNodeError';
  readonly code = 'NO_NODE';
}

/**
 * The node has children, and so cannot be deleted.
 *
 * @category Errors
 */
export class NotEmptyError extends ClusterStateError {
  override name = 'NotEmptyError';
  readonly code = 'NOT_EMPTY';
}

/**
 * The node does not have the version that was given.
 *
 * @category Errors
 */
export class BadVersionError extends ClusterStateError {
  override name = 'BadVersionError';
  readonly code = 'BAD_VERSION';
}

/**
 * An ACL denies access, or a login failed or is missing.
 *
 * @category Errors
 */
export class NoAuthError extends ClusterStateError {
  override name = 'NoAuthError';
  readonly code = 'NO_AUTH';
}

/**
 * The path is malformed, or the server does not allow the operation on that node.
 *
 * @category Errors
 */
export class InvalidPathError extends ClusterStateError {
  override name = 'InvalidPathError';
  readonly code = 'INVALID_PATH';
}

/**
 * An argument, option or connect string is wrong, or a method was called out of turn.
 *
 * @category Errors
 */
export class InvalidOptionError extends ClusterStateError {
  override name = 'InvalidOptionError';
  readonly code = 'INVALID_OPTION';
}

/**
 * A node or file holds bytes that are not in the expected format.
 *
 * @category Errors
 */
export class InvalidDataError extends ClusterStateError {
  override name = 'InvalidDataError';
  readonly code = 'INVALID_DATA';
}

/**
 * Something would exceed its limit: a request (`maxRequestBytes`), the paths of a session's
 * ephemeral nodes (1.8 times `maxRequestBytes`), or the backlog of `iterate` (`maxBuffered`).
 *
 * @category Errors
 */
export class DataTooLargeError extends ClusterStateError {
  override name = 'DataTooLargeError';
  readonly code = 'DATA_TOO_LARGE';
}

/**
 * A call ran out of time or retries before a server answered. The operation was certainly not
 * applied.
 *
 * @category Errors
 */
export class ConnectionError extends ClusterStateError {
  override name = 'ConnectionError';
  readonly code = 'CONNECTION';
}

/**
 * A write was sent, and the client cannot tell whether it was applied, usually because its reply
 * was lost. Read the node before you repeat a write that must not happen twice.
 *
 * @category Errors
 */
export class OutcomeUnknownError extends ClusterStateError {
  override name = 'OutcomeUnknownError';
  readonly code = 'OUTCOME_UNKNOWN';
}

/**
 * The session has expired, or no server has answered within the session timeout. Its ephemeral
 * nodes are lost, and so are the locks and leaderships that it held.
 *
 * @category Errors
 */
export class SessionLostError extends ClusterStateError {
  override name = 'SessionLostError';
  readonly code = 'SESSION_LOST';
}

/**
 * A lock, leadership or the like was given up because the lease ran out. The lease is the time for
 * which the ensemble certainly cannot expire the session, and each confirmation of the session by a
 * quorum extends it. The session itself may still be alive.
 *
 * @category Errors
 */
export class LeaseLapsedError extends ClusterStateError {
  override name = 'LeaseLapsedError';
  readonly code = 'LEASE_LAPSED';
}

/**
 * A leader or a lock's holder was asked to step down, by `requestResignation` or by Curator's
 * `Revoker`.
 *
 * @category Errors
 */
export class ResignationRequestedError extends ClusterStateError {
  override name = 'ResignationRequestedError';
  readonly code = 'RESIGNATION_REQUESTED';
}

/**
 * A callback that had to stop was still running after its `drainMs`. Its lock or leadership was
 * given up, so it may now overlap its successor. This error goes to `errors$`.
 *
 * @category Errors
 */
export class DrainTimeoutError extends ClusterStateError {
  override name = 'DrainTimeoutError';
  readonly code = 'DRAIN_TIMEOUT';
}

/**
 * A callback was still running after its `timeoutMs`. Its signal has aborted with this error.
 *
 * @category Errors
 */
export class HandlerTimeoutError extends ClusterStateError {
  override name = 'HandlerTimeoutError';
  readonly code = 'HANDLER_TIMEOUT';
}

/**
 * A callback that has no `timeoutMs` has been running for ten minutes, and may be hung. A scheduled
 * run that holds up the next is reported sooner. This error only goes to `errors$`: the callback
 * goes on.
 *
 * @category Errors
 */
export class OverrunError extends ClusterStateError {
  override name = 'OverrunError';
  readonly code = 'OVERRUN';
}

/**
 * The client, or the recipe or hold concerned, was closed or released.
 *
 * @category Errors
 */
export class ClosedError extends ClusterStateError {
  override name = 'ClosedError';
  readonly code = 'CLOSED';
}

/**
 * The server refused a request for a reason that has no class of its own, such as a quota.
 *
 * @category Errors
 */
export class ServerError extends ClusterStateError {
  override name = 'ServerError';
  readonly code = 'SERVER';
}

/**
 * A parent node has used up its 2^31 sequence numbers. Move to a new path.
 *
 * @category Errors
 */
export class SequenceOverflowError extends ClusterStateError {
  override name = 'SequenceOverflowError';
  readonly code = 'SEQUENCE_OVERFLOW';
}

/**
 * Another client deleted and recreated a node between the read and the write of an `update`, and
 * the write was applied to the new node. ZooKeeper compares only versions, and so cannot prevent
 * that.
 *
 * @category Errors
 */
export class NodeReplacedError extends ClusterStateError {
  override name = 'NodeReplacedError';
  readonly code = 'NODE_REPLACED';
}

/**
 * Other writers kept changing the node first, until the call's time was up. Nothing was written.
 *
 * @category Errors
 */
export class ContentionError extends ClusterStateError {
  override name = 'ContentionError';
  readonly code = 'CONTENTION';
}

/**
 * A leader or holder has lost its node. A write that had it as `fence` was certainly not applied. A
 * run under a hold also fails with this error if somebody deletes the hold's node.
 *
 * @category Errors
 */
export class FencedError extends ClusterStateError {
  override name = 'FencedError';
  readonly code = 'FENCED';
}

/**
 * The driver or the server lacks a feature. The message names the driver or release that has it.
 *
 * @category Errors
 */
export class UnsupportedError extends ClusterStateError {
  override name = 'UnsupportedError';
  readonly code = 'UNSUPPORTED';
}

/**
 * The other end sent what no ZooKeeper server would, or more than `maxReplyBytes`.
 *
 * @category Errors
 */
export class ProtocolError extends ClusterStateError {
  override name = 'ProtocolError';
  readonly code = 'PROTOCOL';
}

/**
 * A certificate was not accepted, or only one of the two ends speaks TLS.
 *
 * @category Errors
 */
export class TlsError extends ClusterStateError {
  override name = 'TlsError';
  readonly code = 'TLS';
}

/**
 * An optional native package did not load, or cannot run on this thread.
 *
 * @category Errors
 */
export class BindingError extends ClusterStateError {
  override name = 'BindingError';
  readonly code = 'BINDING';
}
