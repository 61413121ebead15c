import { channel } from 'node:diagnostics_channel';
import createDebug from 'debug';

/**
 * The state of a client's connection, as {@link ClusterState.connection$} emits it.
 *
 * - `'connecting'`: the client has not had a session yet. Calls wait.
 * - `'connected'`: the client has its first connection to a server that is part of a quorum.
 * - `'suspended'`: the connection is gone, and the session may still be alive. Calls wait.
 * - `'reconnected'`: the client is connected again, on the same session or on a new one.
 * - `'lost'`: the session has expired, or no server has answered within the session timeout. A new
 *   session follows by itself.
 * - `'read-only'`: the client has no session, and reads from a server that has no quorum. Writes
 *   wait. This needs `allowReadOnly`.
 * - `'closed'`: `close` has finished.
 *
 * @category Clients
 */
export type ConnectionState =
  'connecting' | 'connected' | 'suspended' | 'reconnected' | 'lost' | 'read-only' | 'closed';

/**
 * The message on the diagnostics channel `zk-cluster-state:operation`, published when a call has
 * ended. The calls that recipes and watches make are published too.
 *
 * @category Monitoring
 */
export interface OperationMessage {
  /** The name of the call, such as `'setData'`. A `getData` is published as `'getNode'`. */
  readonly operation: string;
  /** The call's path, without the chroot. */
  readonly path: string;
  /** How long the call took in milliseconds, with all its waiting and retries. */
  readonly durationMs: number;
  /** What the call threw, or `undefined` if it succeeded. */
  readonly error?: unknown;
}

/**
 * The message on the diagnostics channel `zk-cluster-state:retry`, published before a request is
 * repeated.
 *
 * @category Monitoring
 */
export interface RetryMessage {
  /** The name of the call, such as `'setData'`. */
  readonly operation: string;
  /** The call's path, without the chroot. */
  readonly path: string;
  /** The number of this retry, from 1. */
  readonly retry: number;
}

/**
 * The message on the diagnostics channel `zk-cluster-state:session`, published with each change of
 * a client's `connection$`.
 *
 * @category Monitoring
 */
export interface SessionMessage {
  /** The new state. */
  readonly connection: ConnectionState;
  /** The id of the current or latest session, or `0n` before the first. */
  readonly sessionId: bigint;
  /** The address of the connected server, or `undefined` if there is none. */
  readonly server: string | undefined;
}

/**
 * The message on the diagnostics channel `zk-cluster-state:lapse`, published when a lease has run
 * out while something was held. The lease is the time for which the session certainly lasts. The
 * message comes before the holders of locks and leaderships are told.
 *
 * @category Monitoring
 */
export interface LapseMessage {
  /** The id of the session whose lease has run out. */
  readonly sessionId: bigint;
  /** How many leaderships, locks and the like the lapse ends. */
  readonly holders: number;
}

export const lapseChannel = channel('zk-cluster-state:lapse');
export const operationChannel = channel('zk-cluster-state:operation');
export const retryChannel = channel('zk-cluster-state:retry');
export const sessionChannel = channel('zk-cluster-state:session');

/**
 * Makes a `debug` logger for a topic. Log lines name paths, servers and sessions, but never data or
 * credentials.
 */
export function logger(topic: string): (format: string, ...values: unknown[]) => void {
  return createDebug(`zk-cluster-state:${topic}`);
}

/**
 * A leadership, lock, partition or machine id that a client holds, as `inspect()` lists it.
 *
 * @category Monitoring
 */
export interface Holding {
  /** What is held. */
  kind: 'leadership' | 'lock' | 'partition' | 'machine-id';
  /** The path of the latch, lock or other recipe. */
  path: string;
  /** The fencing token in decimal, or the machine id. */
  token: string;
  /** The partition's name, if `kind` is `'partition'`. */
  partition?: string;
}

/** What one client holds now, for `inspect()`. */
export class Holdings extends Set<Omit<Holding, 'token'> & { token: bigint | number }> {}
