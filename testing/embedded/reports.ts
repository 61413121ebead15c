import type { Server } from './server.js';

/** The release whose behaviour the differential test holds this server to. */
export const VERSION = '3.10.0';

/** The answers to the four-letter words that the kit and the command line use. */
export const REPORTS: Readonly<Partial<Record<string, (server: Server) => string>>> = {
  ruok: () => 'imok',

  srvr: ({ tree }) =>
    lines([
      `Zookeeper version: ${VERSION}-embedded`,
      `Zxid: 0x${tree.lastZxid.toString(16)}`,
      'Mode: standalone',
    ]),

  mntr: (server) =>
    lines(Object.entries(metricsOf(server)).map(([name, value]) => `zk_${name}\t${value}`)),

  wchp: ({ watches }) =>
    lines(
      watches
        .onData()
        .flatMap(([path, watchers]) => [
          path,
          ...watchers.map(({ sessionId }) => `\t0x${sessionId.toString(16)}`),
        ]),
    ),
};

function metricsOf({ tree, watches, connections, packets }: Server): Record<string, number> {
  const sessions = [...tree.sessions.values()];
  return {
    // ZooKeeper counts the root twice, and the connection that asks.
    znode_count: tree.nodes.size + 1,
    num_alive_connections: connections.size + 1,
    ephemerals_count: sessions.reduce((sum, { ephemerals }) => sum + ephemerals.size, 0),
    global_sessions: sessions.length,
    watch_count: watches.count,
    packets_received: packets.received,
    packets_sent: packets.sent,
  };
}

function lines(texts: readonly string[]): string {
  return texts.map((text) => `${text}\n`).join('');
}
