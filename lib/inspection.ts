import type { Client } from './client.js';
import type { ConnectionState } from './diagnostics.js';

/** A snapshot that `JSON.stringify` accepts as it is. */
export interface Inspection {
  connection: ConnectionState;
  /** The address in use, or `undefined` during an outage. */
  server: string | undefined;
  /** In hex, as the server logs it. `undefined` between two sessions and after `close`. */
  sessionId: string | undefined;
  /** As negotiated. */
  sessionTimeoutMs: number;
  /** It is renewed only while the session holds something or writes, so 0 is normal when idle. */
  leaseLeftMs: number;
  /** Watched paths. A tree counts as one. */
  watches: number;
  keptNodes: number;
  requestsInFlight: number;
  requestsQueued: number;
}

export function inspectClient({ link, events }: Client, keptNodes: number): Inspection {
  const { session, connection } = link;
  const isLive = !session.signal.aborted;
  return {
    connection: link.state,
    server: connection?.server,
    sessionId: isLive ? `0x${session.id.toString(16)}` : undefined,
    sessionTimeoutMs: session.timeoutMs,
    leaseLeftMs: isLive ? Math.floor(session.lease.remainingMs) : 0,
    watches: events.watchedPaths,
    keptNodes,
    requestsInFlight: connection?.load.inFlight ?? 0,
    requestsQueued: connection?.load.queued ?? 0,
  };
}
