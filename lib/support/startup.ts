import { ClosedError } from '../errors.js';
import type { Report } from './error-stream.js';
import { perClient } from './per-client.js';
import type { Owner } from './resource.js';
import type { WaitOptions } from './waiting.js';

export const CONNECT_TIMEOUT_MS = 15_000;

/**
 * The options of {@link ClusterState.ready}.
 *
 * @category Clients
 */
export interface ReadyOptions extends WaitOptions {
  /**
   * How long to wait, in milliseconds. `ready` then throws `ConnectionError`, and the client keeps
   * trying. By default there is no limit.
   */
  timeoutMs?: number;
}

/** Reads on a new connection, before any call of the application is sent on it. */
export interface EarlyReader {
  /** Set if the server has no quorum. The check then runs again on one that has. */
  readonly isReadOnly?: boolean;
  getData(path: string): Promise<Buffer | undefined>;
  exists(path: string): Promise<boolean>;
}

/** What a layer that has just started a client can add to that client's first connection. */
export class Startup {
  /** Runs on each new connection until the client has had a session. If it throws, no call is sent. */
  check: ((reader: EarlyReader) => Promise<void>) | undefined;
  /** Receives a refusal of the first connection, in place of the client's `errors$`. */
  reportTo: Report | undefined;
}

/** Implements `connect` for a client that has just been started on `state`. */
export async function readyOrClosed<
  T extends { ready(options: ReadyOptions): Promise<void>; close(): Promise<void> },
>(client: T, state: Owner, options: WaitOptions & { connectTimeoutMs?: number }): Promise<T> {
  const { signal, connectTimeoutMs: timeoutMs = CONNECT_TIMEOUT_MS } = options;
  const startup = perClient(state, Startup);
  const { reportTo } = startup;
  // The caller gets a refusal as a rejection, and cannot have subscribed to `errors$` yet.
  startup.reportTo = () => {};
  try {
    await client.ready({ signal, timeoutMs });
    return client;
  } catch (error) {
    await client.close();
    throw error;
  } finally {
    startup.reportTo = reportTo;
  }
}

/**
 * Settles as `starting` does, but a `ClosedError` is no unhandled rejection. A service may start things
 * without awaiting them, and be shut down before any server has answered. A task may resign while
 * its latch is closing.
 */
export function quietOnClose<T>(starting: Promise<T>): Promise<T> {
  const result: Promise<T> = starting.catch((error: unknown) => {
    if (error instanceof ClosedError) result.catch(() => {});
    throw error;
  });
  return result;
}
