import { channel } from 'node:diagnostics_channel';
import createDebug from 'debug';
import { asError } from './errors.js';

export type ConnectionState = 'connected' | 'suspended' | 'reconnected' | 'lost' | 'closed';

/** Published on `zk-cluster-state:operation` when a call has ended. */
export interface OperationMessage {
  readonly operation: string;
  readonly path: string;
  readonly durationMs: number;
  readonly error?: unknown;
}

/** Published on `zk-cluster-state:retry` before a request is repeated. */
export interface RetryMessage {
  readonly operation: string;
  readonly path: string;
  /** 1 for the first repetition. */
  readonly retry: number;
}

/** Published on `zk-cluster-state:session` with each change of `connection$`. */
export interface SessionMessage {
  readonly connection: ConnectionState;
  readonly sessionId: bigint;
  readonly server: string | undefined;
}

export const operationChannel = channel('zk-cluster-state:operation');
export const retryChannel = channel('zk-cluster-state:retry');
export const sessionChannel = channel('zk-cluster-state:session');

/** Log lines name paths, servers and sessions, but never data or credentials. */
export function logger(topic: string): (format: string, ...values: unknown[]) => void {
  return createDebug(`zk-cluster-state:${topic}`);
}

/** The way out for an error that has no caller to go to. */
export function warn(error: unknown): void {
  process.emitWarning(asError(error));
}

/** Runs user code so that neither a throw nor a rejection reaches ours. */
export function shield(callback: () => unknown, report: (error: Error) => void = warn): void {
  const fail = (error: unknown): void => report(asError(error));
  try {
    Promise.resolve(callback()).catch(fail);
  } catch (error) {
    fail(error);
  }
}
