import { connect, isIP } from 'node:net';
import { text } from 'node:stream/consumers';
import { connect as connectTls } from 'node:tls';
import type { Command } from 'commander';
import { ClusterState, NoAuthError } from '../../lib/index.js';
import { formatHost, type Host, ignoring, parseConnectString } from '../../lib/support/index.js';
import { type Target, targetOf, wantsJson } from '../connection.js';
import { uninterrupted } from '../exit.js';
import { describeError, printJson, printTable } from '../output.js';
import { examples } from '../usage.js';

interface Report {
  server: string;
  role: string | undefined;
  version: string | undefined;
  latencyMs: number | undefined;
  problem: string | undefined;
}

export function status(program: Command): void {
  const command = program
    .command('status')
    .description("show each server's role, version and latency, or why it does not serve")
    .addHelpText('after', examples('status --connect zk1,zk2,zk3', 'status --timeout 2s --json'));
  command.action(async () => {
    const { connectString, options } = targetOf(command);
    const { hosts } = parseConnectString(connectString);
    const reports = await Promise.all(hosts.map((host) => examine(host, options)));
    uninterrupted.throwIfOver();
    if (wantsJson(command)) printJson(reports);
    else {
      printTable(
        ['SERVER', 'ROLE', 'VERSION', 'LATENCY', 'STATUS'],
        reports.map(({ server, role, version, latencyMs, problem = 'ok' }) => {
          const latency = latencyMs === undefined ? undefined : `${latencyMs.toFixed(1)} ms`;
          return [server, role, version, latency, problem];
        }),
      );
    }
    const failing = reports.filter(({ problem }) => problem).length;
    if (failing > 0) throw new Error(`Not serving: ${failing} of ${reports.length} servers`);
  });
}

/** A server is fine only if it grants a session, which takes a quorum and any login. */
async function examine(host: Host, options: Target['options']): Promise<Report> {
  const server = formatHost(host);
  const report: Report = {
    server,
    role: undefined,
    version: undefined,
    latencyMs: undefined,
    problem: undefined,
  };
  try {
    const answer = await askSrvr(host, options);
    report.role = /^Mode: ([\w-]+)/m.exec(answer)?.[1];
    report.version = /version: (\d+\.\d+\.\d+)/.exec(answer)?.[1];
    if (answer.includes('not currently serving')) throw new Error('running, but without a quorum');
    await using state = await ClusterState.connect(server, options);
    report.latencyMs = await measureLatency(state);
  } catch (error) {
    report.problem = describeError(error);
  }
  return report;
}

/** Only `srvr` tells the role and the version. It is the one word that servers allow by default. */
async function askSrvr(
  { name, port }: Host,
  { tls: readTls, connectTimeoutMs }: Target['options'],
): Promise<string> {
  const tls = readTls?.();
  const address = { host: name, port };
  const servername = tls?.servername ?? (isIP(name) ? undefined : name);
  const socket = tls ? connectTls({ ...tls, ...address, servername }) : connect(address);
  const silence = new Error(`no answer within ${connectTimeoutMs} ms`);
  const timer = setTimeout(() => socket.destroy(silence), connectTimeoutMs);
  const stopListening = uninterrupted.onEnd(() => socket.destroy());
  let isReachable = false;
  socket.on('connect', () => (isReachable = true)).write('srvr');
  try {
    return await text(socket);
  } catch (error) {
    // The client explains a fault of TLS better.
    if (isReachable && error !== silence) return '';
    const { code } = error as NodeJS.ErrnoException;
    if (!code) throw error;
    const problem = code === 'ECONNREFUSED' ? 'refused the connection' : `unreachable: ${code}`;
    throw new Error(problem, { cause: error });
  } finally {
    clearTimeout(timer);
    stopListening();
  }
}

/** The quickest of a few reads, since the first ones also warm this process up. */
async function measureLatency(state: ClusterState): Promise<number> {
  let quickestMs = Infinity;
  for (let reads = 0; reads < 5; reads++) {
    const sentAt = performance.now();
    await state.exists('/').catch(ignoring(NoAuthError));
    quickestMs = Math.min(quickestMs, performance.now() - sentAt);
  }
  return Math.round(quickestMs * 100) / 100;
}
