import { randomInt } from 'node:crypto';
import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { BindingError, ClusterState, StormClusterState } from '../../index.js';
import { checkInteger } from '../../lib/support/checks.js';
import { startEnsemble } from '../../testing/index.js';
import { ensureServer } from '../support/system-packages.js';
import { checkEnding } from './checker/ending.js';
import { check } from './checker/index.js';
import {
  type Ending,
  groupBy,
  type History,
  now,
  type Replica,
  SESSION_TIMEOUT_MS,
  TOTAL_CENTS,
  WORKERS,
} from './history.js';
import { Random } from './random.js';
import { compareReplicas, readReplica } from './replicas.js';
import { Schedule } from './schedule.js';
import { readEnding, readStored } from './server-side.js';
import { summarize } from './summary.js';
import { drawTimeline } from './timeline.js';
import { WorkerProcess } from './worker-process.js';
import { accountsOf } from './workload/transfers.js';

const HEALING_ROUNDS = 15;
const FINDINGS_SHOWN = 5;

const { values } = parseArgs({
  options: {
    seed: { type: 'string' },
    seconds: { type: 'string', default: '60' },
    pace: { type: 'string', default: '90' },
    'snap-count': { type: 'string', default: '100000' },
  },
});
const seed = String(checkInteger('--seed', Number(values.seed ?? randomInt(1e6)), 0));
const seconds = checkInteger('--seconds', Number(values.seconds), 10, 86_400);
const pace = checkInteger('--pace', Number(values.pace), 1, 600);
const snapCount = checkInteger('--snap-count', Number(values['snap-count']), 2);
const folder = join('reports', `faults-${seed}`);

async function nativeIfItLoads(connectString: string): Promise<'native' | 'wire'> {
  try {
    await (await ClusterState.connect(connectString, { driver: 'native' })).close();
    console.log(`Worker ${WORKERS - 1} is on the native driver.`);
    return 'native';
  } catch (error) {
    if (!(error instanceof BindingError)) throw error;
    console.log('No worker is on the native driver, as its addons do not load.');
    return 'wire';
  }
}

/** Waits a bounded time for all to come right, and returns how things then stand. */
async function awaitHealing(
  state: ClusterState,
  storm: StormClusterState,
  workers: WorkerProcess[],
): Promise<Ending> {
  for (let round = 1; ; round++) {
    const reports = (await Promise.all(workers.map((each) => each.report()))).filter(
      (each) => !!each,
    );
    const ending = await readEnding(state, storm, reports);
    const isHealed = [...checkEnding(ending)].length === 0;
    if (isHealed || round === HEALING_ROUNDS || reports.length < WORKERS) return ending;
  }
}

async function runFaults(): Promise<History & { replicas: Replica[]; from: number; to: number }> {
  await using ensemble = await startEnsemble({ config: { snapCount } });
  const connectString = `${ensemble.connectString}/faults`;
  await using operator = await ClusterState.connect(connectString, {
    sessionTimeoutMs: SESSION_TIMEOUT_MS,
  });
  await accountsOf(await StormClusterState.open(operator, { root: '/storm' })).set(
    'a',
    TOTAL_CENTS,
  );
  const lastDriver = await nativeIfItLoads(connectString);
  const workers: WorkerProcess[] = [];
  while (workers.length < WORKERS) {
    const driver = workers.length === WORKERS - 1 ? lastDriver : 'wire';
    workers.push(new WorkerProcess(workers.length, await ensemble.proxy(), folder, seed, driver));
  }
  const schedule = new Schedule(ensemble, workers, operator, new Random(seed));
  const from = now();
  const progress = setInterval(
    () => {
      console.log(
        `  ${Math.round((now() - from) / 1000)} of ${seconds} s, ${schedule.faults.length} faults`,
      );
    },
    Math.min(seconds * 100, 30_000),
  );
  const stop = new AbortController();
  const timer = setTimeout(() => stop.abort(), seconds * 1000);
  for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => stop.abort());
  try {
    await schedule.run(pace, stop.signal).finally(() => clearInterval(progress));
    const to = now();
    console.log('Healing.');
    await ensemble.heal();
    await using state = await ClusterState.connect(connectString);
    const storm = await StormClusterState.open(state, { root: '/storm' });
    const ending = await awaitHealing(state, storm, workers);
    return {
      entries: workers.flatMap((each) => each.entries()),
      faults: schedule.faults,
      ending,
      replicas: await Promise.all(ensemble.servers.map(readReplica)),
      stored: await readStored(state, storm),
      from,
      to,
    };
  } finally {
    clearTimeout(timer);
    await Promise.all(workers.map((each) => each.kill()));
  }
}

await ensureServer('installed');
rmSync(folder, { recursive: true, force: true });
mkdirSync(folder, { recursive: true });
console.log(
  `Seed ${seed}. To repeat: npm run faults -- --seed ${seed} --seconds ${seconds} --pace ${pace} --snap-count ${snapCount}`,
);
const history = await runFaults();
const { faults, ending, replicas, stored, from, to } = history;
const title = `Who led when: seed ${seed}, ${faults.length} faults`;
writeFileSync(join(folder, 'timeline.svg'), drawTimeline(history, title, from, to));
writeFileSync(
  join(folder, 'faults.json'),
  JSON.stringify({ faults, ending, replicas }, undefined, 1),
);
writeFileSync(join(folder, 'stored.json'), JSON.stringify(stored));
console.log(summarize(history));
console.log(compareReplicas(replicas));
const findings = check(history);
for (const group of groupBy(findings, (finding) => finding.split(/[ :]/, 1).join()).values()) {
  for (const finding of group.slice(0, FINDINGS_SHOWN)) console.error(`  ${finding}`);
}
console.log(`${findings.length} violations with seed ${seed}. History and timeline: ${folder}`);
process.exitCode = findings.length === 0 ? 0 : 1;
