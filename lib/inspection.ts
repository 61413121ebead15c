import { performance } from 'node:perf_hooks';
import { type RunningCallback, RunningCallbacks } from './hold/running.js';
import type { Link } from './session/link.js';
import { wallTime } from './support/clock.js';
import { type ConnectionState, type Holding, Holdings } from './support/diagnostics.js';
import { perClient } from './support/per-client.js';
import type { View } from './view.js';

/**
 * A snapshot of a client's state, from {@link ClusterState.inspect}. `JSON.stringify` accepts it as
 * it is.
 *
 * @category Monitoring
 */
export interface Inspection {
  /**
   * Whether the session is connected, and a server has answered a request that was sent within the
   * session timeout. If the session holds something or is waiting to, its lease must also have time
   * left. It is false as soon as `close` is called, so that a process which is shutting down
   * attracts no traffic.
   */
  healthy: boolean;
  /** The connection state, as `connection$` last emitted it. */
  connection: ConnectionState;
  /**
   * The address of the connected server, which may be read-only, or `undefined` if there is none.
   */
  server: string | undefined;
  /** The session's id in hex, as the server logs it, or `undefined` while there is no session. */
  sessionId: string | undefined;
  /** The session timeout in milliseconds, as negotiated with the server. */
  sessionTimeoutMs: number;
  /**
   * The milliseconds left on the lease, for which the ensemble certainly cannot expire the session.
   * The lease is renewed only while the session holds something or writes, so 0 is normal for an
   * idle client.
   */
  leaseLeftMs: number;
  /** The number of watched paths, those of recipes included. A tree counts as one. */
  watches: number;
  /** The number of ephemeral nodes that the client restores, as after `setEphemeralNode`. */
  keptNodes: number;
  /** The leaderships, locks, partitions and machine ids that the client holds. */
  holding: Holding[];
  /**
   * The callbacks that a recipe or `hold.run` has started and that have not ended, oldest first.
   */
  running: RunningCallback[];
  /** The number of requests that have been sent and not yet answered. */
  requestsInFlight: number;
  /** The number of calls that wait to be sent, behind other requests or for a connection. */
  requestsQueued: number;
}

/** @internal Whether the session is in good order, which is `healthy` but for a `close` under way. */
export function isServed({ session, connection }: Link): boolean {
  const { lease } = session;
  const hasLapsed = lease.isRetained ? lease.remainingMs === 0 : lease.hasLapsed;
  return !session.isOver && connection !== undefined && session.isRecentlyAnswered && !hasLapsed;
}

/** Implements `ClusterState.inspect`. */
export function inspectClient({ client, owner }: View, keptNodes: number): Inspection {
  const { link, pipeline, watches } = client;
  const { session, connection } = link;
  const isLive = !session.isOver;
  // If the lease has run out and its timer has not fired yet, this ends the holds before they are
  // listed.
  session.lease.check();
  return {
    healthy: !owner.scope.closing.isOver && isServed(link),
    connection: link.state,
    server: link.server,
    sessionId: isLive ? `0x${session.id.toString(16)}` : undefined,
    sessionTimeoutMs: session.timeoutMs,
    leaseLeftMs: isLive ? Math.floor(session.lease.remainingMs) : 0,
    watches: watches.watchedPaths,
    keptNodes,
    holding: [...perClient(owner, Holdings)].map((each) => ({
      ...each,
      token: String(each.token),
    })),
    running: [...perClient(owner, RunningCallbacks)].map(({ kind, path, key, since }) => {
      const runningMs = Math.floor(performance.now() - since);
      return {
        kind,
        path,
        ...(key !== undefined && { key }),
        startedAt: wallTime() - runningMs,
        runningMs,
      };
    }),
    requestsInFlight: (connection ?? link.readOnly?.connection)?.inFlight ?? 0,
    requestsQueued: pipeline.queued,
  };
}
