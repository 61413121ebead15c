import { ClusterState } from '../../index.js';
import { startEnsemble } from '../../testing/index.js';
import type { Conversation } from '../support/conversation.js';
import { type Clients, startPeers, startReferences } from './clients.js';
import { type Row, TREE } from './rows.js';
import { medians, repeated } from './sampling.js';
import { JVM_OPTIONS, plantTree, type Setting } from './setting.js';
import { printTable, withCommas } from './table.js';
import { type Figures, IN_FLIGHT } from './work.js';

const LONG_ROUNDS = 3;
const COUNTED = ['Ours', 'Rust', 'Go'];

const requestOf = ({ work, path, size }: Row, address: string): string =>
  `${work} ${address} ${path} ${size}`;

const inMs = (ms = NaN): string => (Number.isNaN(ms) ? 'none' : ms.toFixed(ms < 100 ? 1 : 0));

/** Prints the tables of time, CPU and requests. */
export async function compare(setting: Setting, rows: readonly Row[]): Promise<void> {
  const { state, ours, shrink } = setting;
  await plantTree(state, '/lanes', 1, IN_FLIGHT);
  await plantTree(state, '/tree', TREE.folders / shrink);
  await Promise.all(['/line', '/lock', '/value'].map((path) => state.setData(path, 'start')));
  const [peers, references] = [startPeers(), startReferences()];
  const clients: Clients = { Ours: ours, ...peers, ...references };
  const [times, cpuTimes]: [string[][], string[][]] = [[], []];
  try {
    for (const row of rows) {
      console.error(`Timing: ${row.label}`);
      const figures = await timeRow(setting, clients, row);
      const [own = NaN, ...others] = figures.map(([ms = NaN]) => ms);
      const fastest = Math.min(...others.slice(0, Object.keys(peers).length).filter(Boolean));
      times.push([row.label, ...[own, ...others].map(inMs), (own / fastest).toFixed(2)]);
      cpuTimes.push([row.label, ...figures.map(([, cpuMs]) => inMs(cpuMs))]);
    }
    printTable(['Time (ms)', ...Object.keys(clients), 'Ours over the fastest peer'], times);
    printTable(["The client's CPU (ms)", ...Object.keys(clients)], cpuTimes);
    await printRequests(setting, clients, rows);
  } finally {
    for (const client of Object.values({ ...peers, ...references })) client.close();
  }
}

async function timeRow({ zk, rounds }: Setting, clients: Clients, row: Row): Promise<Figures[]> {
  const timeOn = (address: string): Promise<Figures[]> =>
    medians(
      Object.values(clients).map((client) => repeated(client, requestOf(row, address))),
      row.isLong ? { ...rounds, count: Math.min(rounds.count, LONG_ROUNDS), warmUps: 0 } : rounds,
    );
  if (row.via === 'ensemble') return onEnsemble(timeOn);
  if (row.via === 'latency') {
    // It stays open, as the clients keep their sessions until the next row.
    const proxy = await zk.proxy();
    await proxy.delay(1);
    return timeOn(proxy.connectString);
  }
  return timeOn(zk.connectString);
}

/** All use one follower, as two clients in three do. */
async function onEnsemble<T>(use: (address: string) => Promise<T>): Promise<T> {
  await using ensemble = await startEnsemble({
    config: { forceSync: 'yes' },
    jvmOptions: JVM_OPTIONS,
  });
  const leader = await ensemble.leader();
  const address = ensemble.servers.find((server) => server !== leader)?.connectString ?? '';
  await using state = await ClusterState.connect(address);
  await plantTree(state, '/lanes', 1, IN_FLIGHT);
  return await use(address);
}

/** For one pass with its set-up, as a proxy counts them. */
async function printRequests({ zk }: Setting, all: Clients, rows: readonly Row[]): Promise<void> {
  const proxy = await zk.proxy();
  const counts = async (): Promise<[number, number]> => {
    const { requests, watchEvents } = await proxy.stats();
    const total = Object.values(requests).reduce((sum, count) => sum + count);
    return [total - requests.heartbeat, watchEvents];
  };
  const countFor = async (client: Conversation, row: Row): Promise<string> => {
    const before = await counts();
    if ((await client(requestOf(row, proxy.connectString))).startsWith('NaN')) return 'none';
    const [requests, events] = await counts();
    return `${withCommas(requests - before[0])} + ${withCommas(events - before[1])}`;
  };
  const clients = Object.entries(all).filter(([name]) => COUNTED.includes(name));
  const lines: string[][] = [];
  for (const row of rows.filter(({ via, isLong }) => !via && !isLong)) {
    const cells = [row.label];
    for (const [, client] of clients) cells.push(await countFor(client, row));
    lines.push(cells);
  }
  printTable(['Requests + events', ...clients.map(([name]) => name)], lines);
}
