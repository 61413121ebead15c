export interface ErrorDetails {
  path?: string;
  cause?: unknown;
}

/** The base of every error that this package makes. Match on the class or on `code`. */
export abstract class ClusterStateError extends Error {
  /** Stable across releases, unlike the message. */
  abstract readonly code: string;
  /** The node concerned, without the chroot. */
  readonly path: string | undefined;

  constructor(message: string, { path, cause }: ErrorDetails = {}) {
    super(message, cause === undefined ? undefined : { cause });
    this.name = new.target.name;
    this.path = path;
  }
}

export class NodeExistsError extends ClusterStateError {
  readonly code = 'NODE_EXISTS';
}

export class NoNodeError extends ClusterStateError {
  readonly code = 'NO_NODE';
}

export class NotEmptyError extends ClusterStateError {
  readonly code = 'NOT_EMPTY';
}

export class BadVersionError extends ClusterStateError {
  readonly code = 'BAD_VERSION';
}

export class NoAuthError extends ClusterStateError {
  readonly code = 'NO_AUTH';
}

export class InvalidPathError extends ClusterStateError {
  readonly code = 'INVALID_PATH';
}

/** An argument, option or connect string is wrong, or a method was called out of turn. */
export class InvalidOptionError extends ClusterStateError {
  readonly code = 'INVALID_OPTION';
}

/** A node or file holds bytes that are not in the expected format. */
export class InvalidDataError extends ClusterStateError {
  readonly code = 'INVALID_DATA';
}

/** The request would exceed `maxRequestBytes`. Nothing was sent. */
export class DataTooLargeError extends ClusterStateError {
  readonly code = 'DATA_TOO_LARGE';
}

/** No server answered in time. The operation was certainly not applied. */
export class ConnectionError extends ClusterStateError {
  readonly code = 'CONNECTION';
}

/** A write was sent and its reply was lost. It may or may not have been applied. */
export class OutcomeUnknownError extends ClusterStateError {
  readonly code = 'OUTCOME_UNKNOWN';
}

/** The session ended, and with it whatever was held on it. */
export class SessionLostError extends ClusterStateError {
  readonly code = 'SESSION_LOST';
}

/** The session went unconfirmed for so long that the ensemble could soon expire it. */
export class LeaseLapsedError extends ClusterStateError {
  readonly code = 'LEASE_LAPSED';
}

/** The client or handle was closed or released by its owner. */
export class ClosedError extends ClusterStateError {
  readonly code = 'CLOSED';
}

/** The server refused a request for a reason that has no class of its own, such as a quota. */
export class ServerError extends ClusterStateError {
  readonly code = 'SERVER';
}

/** The native binding is not built, or cannot run on this thread. */
export class BindingError extends ClusterStateError {
  readonly code = 'BINDING';
}

export function asError(thrown: unknown): Error {
  return thrown instanceof Error ? thrown : new Error(String(thrown), { cause: thrown });
}

/** A `catch` handler that turns the given kinds of error into `undefined`. */
export function ignoring(
  ...kinds: (abstract new (...args: never[]) => Error)[]
): (error: unknown) => undefined {
  return (error) => {
    if (kinds.some((kind) => error instanceof kind)) return undefined;
    throw error;
  };
}
