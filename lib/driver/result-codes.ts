import {
  BadVersionError,
  type ClusterStateError,
  type ErrorDetails,
  InvalidOptionError,
  InvalidPathError,
  NoAuthError,
  NodeExistsError,
  NoNodeError,
  NotEmptyError,
  ServerError,
} from '../errors.js';

export const Code = {
  OK: 0,
  RUNTIME_INCONSISTENCY: -2,
  CONNECTION_LOSS: -4,
  UNIMPLEMENTED: -6,
  OPERATION_TIMEOUT: -7,
  BAD_ARGUMENTS: -8,
  /** The handle was closed, so the request was never sent. */
  INVALID_STATE: -9,
  NO_NODE: -101,
  NO_AUTH: -102,
  BAD_VERSION: -103,
  NO_CHILDREN_FOR_EPHEMERALS: -108,
  NODE_EXISTS: -110,
  NOT_EMPTY: -111,
  SESSION_EXPIRED: -112,
  AUTH_FAILED_STATE: -113,
  INVALID_ACL: -114,
  AUTH_FAILED: -115,
  CLOSING: -116,
  SESSION_MOVED: -118,
  THROTTLED: -127,
} as const;

/** Made up by the C client, after it has closed its socket. */
export const SOCKET_CLOSED: ReadonlySet<number> = new Set([
  Code.RUNTIME_INCONSISTENCY,
  Code.CONNECTION_LOSS,
  Code.OPERATION_TIMEOUT,
  Code.CLOSING,
]);

/** Sent by a server that no longer serves the session on this connection. */
export const SESSION_ELSEWHERE: ReadonlySet<number> = new Set([
  Code.SESSION_EXPIRED,
  Code.SESSION_MOVED,
]);

/** A write with one of these outcomes was committed by a quorum, if only as a failure. */
export const QUORUM_OUTCOMES: ReadonlySet<number> = new Set([
  Code.OK,
  Code.NO_NODE,
  Code.BAD_VERSION,
  Code.NODE_EXISTS,
  Code.NOT_EMPTY,
]);

/** A request got no verdict and may be tried again. It never reaches a user. */
export class ConnectionLoss extends Error {
  constructor(readonly perhapsApplied: boolean) {
    super('The connection was lost');
  }
}

type ErrorClass = new (message: string, details: ErrorDetails) => ClusterStateError;

const REFUSALS: Record<number, [ErrorClass, string]> = {
  [Code.NO_NODE]: [NoNodeError, 'No such node'],
  [Code.NO_AUTH]: [NoAuthError, 'An ACL denies this connection access'],
  [Code.BAD_VERSION]: [BadVersionError, 'The node has another version'],
  [Code.NODE_EXISTS]: [NodeExistsError, 'The node already exists'],
  [Code.NOT_EMPTY]: [NotEmptyError, 'The node has children'],
  [Code.NO_CHILDREN_FOR_EPHEMERALS]: [InvalidPathError, 'An ephemeral node cannot have children'],
  [Code.BAD_ARGUMENTS]: [InvalidPathError, 'The server does not allow this on the node'],
  [Code.INVALID_ACL]: [InvalidOptionError, 'The server does not accept the ACL'],
  [Code.UNIMPLEMENTED]: [ServerError, 'Not supported (TTL nodes need extendedTypesEnabled=true)'],
};

export function errorFor(code: number, path: string, isWrite: boolean): Error {
  if (code === Code.INVALID_STATE || code === Code.THROTTLED) return new ConnectionLoss(false);
  if (SOCKET_CLOSED.has(code) || SESSION_ELSEWHERE.has(code) || code === Code.AUTH_FAILED) {
    return new ConnectionLoss(isWrite);
  }
  const [Refusal, text] = REFUSALS[code] ?? [ServerError, `ZooKeeper error ${code}`];
  return new Refusal(`${text}: ${path}`, { path });
}
