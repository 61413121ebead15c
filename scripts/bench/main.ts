import { execFile } from 'node:child_process';
import { availableParallelism } from 'node:os';
import { parseArgs, promisify } from 'node:util';
import { ClusterState, Snowflake, StormClusterState } from '../../index.js';
import { checkInteger } from '../../lib/checks.js';
import { startZooKeeper } from '../../lib/testing/index.js';
import { type Conversation, converse } from '../support/conversation.js';
import {
  CURATOR_CLASS_PATH,
  hasCurator,
  hasKazoo,
  PEER_PACKAGES,
  PYTHON,
} from '../support/peers.js';
import { ensureServer, installPackages } from '../support/system-packages.js';
import { IN_FLIGHT, PAYLOAD } from './work.js';

/** The short works need more turns before the JVM and V8 have compiled them. */
const warmUpsFor = (request: string): number => (/^(reads|writes|tree)/.test(request) ? 2 : 12);
const { values } = parseArgs({
  options: { rounds: { type: 'string', default: '7' }, only: { type: 'string', default: '' } },
});
const rounds = checkInteger('--rounds', Number(values.rounds), 1);
const isWanted = (label: string): boolean => label.includes(values.only);

if (!(hasCurator() && hasKazoo()) && !installPackages(PEER_PACKAGES)) {
  console.error(`The benchmark needs Debian's ${PEER_PACKAGES.join(', ')}.`);
  process.exit(1);
}
await ensureServer('installed');
await using zk = await startZooKeeper();
await using state = await ClusterState.connect(zk.connectString);
const slow = await zk.proxy();
await slow.delay(1);

const nodePeer = (name: string): Conversation =>
  converse(process.execPath, ['--expose-gc', 'dist/scripts/bench/node-peer.js', name]);
const ours = nodePeer('ours');
const peers = {
  Curator: converse('java', ['-cp', CURATOR_CLASS_PATH, 'scripts/bench/CuratorBench.java']),
  kazoo: converse(PYTHON, ['scripts/bench/kazoo_bench.py']),
  'node-zookeeper-client': nodePeer('pure'),
  'bare binding': nodePeer('binding'),
};

async function plantTree(path: string, folders: number, leaves: number): Promise<void> {
  if (await state.exists(path)) return;
  for (let folder = 0; folder < folders; folder++) {
    await state.mkdirs(`${path}/${folder}`);
    await Promise.all(
      Array.from({ length: leaves }, (_, n) => state.create(`${path}/${folder}/${n}`, PAYLOAD)),
    );
  }
}

/** Takes turns, each round starting with the next, and gives the median of each. */
async function medians(
  turns: (() => Promise<string>)[],
  count: number,
  warmUps: number,
): Promise<number[]> {
  const samples = turns.map((take) => ({ take, figures: [] as number[] }));
  for (let round = 0; round < warmUps + count; round++) {
    const first = round % samples.length;
    for (const { take, figures } of [...samples.slice(first), ...samples.slice(0, first)]) {
      const figure = Number(await take());
      if (round >= warmUps) figures.push(figure);
    }
  }
  return samples.map(({ figures }) => figures.sort((a, b) => a - b)[figures.length >> 1] ?? NaN);
}

const row = (...cells: string[]): void => console.log(`| ${cells.join(' | ')} |`);
const header = (...cells: string[]): void => {
  console.log();
  row(...cells);
  row(...cells.map(() => '---'));
};

async function compare(): Promise<void> {
  const [near, far] = [zk.connectString, slow.connectString];
  await plantTree('/lanes', 1, IN_FLIGHT);
  await plantTree('/tree', 100, 99);
  await Promise.all(['/line', '/lock', '/value'].map((path) => state.setData(path, 'start')));
  header('Work (ms)', 'Ours', ...Object.keys(peers), 'Ours over the fastest');
  for (const [label, request, ourRequest = request] of [
    ['20,000 reads', `reads ${near} /lanes/0 20000`],
    ['10,000 writes', `writes ${near} /lanes/0 10000`],
    ['500 writes, each until watched', `watch ${near} /value 500`],
    ['A tree of 10,000, until loaded', `tree ${near} /tree 0`],
    [
      'A tree of 10,000, until every watch is set',
      `tree ${near} /tree 0`,
      `treeArmed ${near} /tree 0`,
    ],
    ['Leadership down a line of 100', `handoff ${near} /line 100`],
    ['Leadership down a line of 100, with latency', `handoff ${far} /line 100`],
    ['300 lock cycles', `lock ${near} /lock 300`],
    ['300 lock cycles, with latency', `lock ${far} /lock 300`],
  ] satisfies [string, string, string?][]) {
    if (!isWanted(label)) continue;
    const turns = [
      () => ours(ourRequest),
      ...Object.values(peers).map((peer) => () => peer(request)),
    ];
    const [own = NaN, ...others] = await medians(
      turns,
      rounds,
      label.includes('latency') ? 0 : warmUpsFor(request),
    );
    const cells = [own, ...others].map((ms) => (Number.isNaN(ms) ? 'none' : ms.toFixed(0)));
    row(label, ...cells, (own / Math.min(...others.filter(Boolean))).toFixed(2));
  }
}

async function scale(): Promise<void> {
  await plantTree('/tree', 100, 99);
  await plantTree('/forest', 1000, 99);
  header('Ours', 'Size 1', 'Size 10', 'Growth');
  for (const [label, work, small, large, unit] of [
    ['Loading a tree of 10,000 or 100,000 (ms)', 'tree', '/tree 0', '/forest 0', 1],
    ['Its memory (MB)', 'treeBytes', '/tree 0', '/forest 0', 1e6],
    ['Leadership down a line of 100 or 1,000 (ms)', 'handoff', '/line 100', '/line 1000', 1],
    ['Its memory, with a session each (MB)', 'lineBytes', '/line 100', '/line 1000', 1e6],
  ] as const) {
    // Memory is measured in a new process, where no earlier run has left any to be freed.
    const isMemory = unit > 1;
    const turns = [small, large].map((size) => () => {
      const peer = isMemory ? nodePeer('ours') : ours;
      return peer(`${work} ${zk.connectString} ${size}`).finally(() => isMemory && peer.close());
    });
    const [one = NaN, ten = NaN] = await (isMemory ? medians(turns, 1, 0) : medians(turns, 3, 1));
    row(label, (one / unit).toFixed(1), (ten / unit).toFixed(1), (ten / one).toFixed(1));
  }
}

async function idle(): Promise<void> {
  const measure = async (...args: string[]): Promise<number[]> => {
    const { stdout } = await promisify(execFile)(process.execPath, [
      'dist/scripts/bench/idle.js',
      ...args,
    ]);
    return stdout.split(' ').map(Number);
  };
  const [[bareMb = NaN, bareCpu = NaN], [mb = NaN, cpu = NaN]] = await Promise.all([
    measure(),
    measure(zk.connectString),
  ]);
  console.log(
    `\nAn idle leader costs ${(mb - bareMb).toFixed(1)} MB over bare Node's ${bareMb.toFixed(1)}, ` +
      `and ${(cpu - bareCpu).toFixed(2)}% of a core.`,
  );
}

async function snowflakes(): Promise<void> {
  await using storm = await StormClusterState.open(state);
  const snowflake = new Snowflake(await storm.machineId('bench'));
  const perSecond = (): Promise<string> => {
    const [count, startedAt] = [4_096_000, performance.now()];
    for (let n = 0; n < count; n++) snowflake.next();
    const rate = (count * 1000) / (performance.now() - startedAt);
    return state.sync().then(() => String(rate));
  };
  const [rate = NaN] = await medians([perSecond], 5, 1);
  const share = (rate / 4_096_000).toFixed(3);
  console.log(
    `\nSnowflake.next() gives ${Math.round(rate).toLocaleString('en')} ids a second, ${share} of the layout's limit.`,
  );
}

console.log(
  `Node ${process.version}, ${process.platform} ${process.arch}, ${availableParallelism()} cores. Medians of ${rounds}.`,
);
try {
  await compare();
  if (isWanted('scale')) await scale();
  if (isWanted('idle')) await idle();
  if (isWanted('snowflake')) await snowflakes();
} finally {
  for (const peer of [ours, ...Object.values(peers)]) peer.close();
}
