import { randomInt } from 'node:crypto';
import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { BindingError, ClusterState } from '../../index.js';
import { startEnsemble, type TestEnsemble } from '../../testing/index.js';
import { checkCoverage, sightings } from '../harness/checker/coverage.js';
import { check } from '../harness/checker/index.js';
import { judgePrograms } from '../harness/checker/programs.js';
import {
  LINK_FAULTS,
  PROCESS_FAULTS,
  PROGRAM_FAULTS,
  RESTARTING_FAULTS,
} from '../harness/faults.js';
import { type History, now } from '../harness/history.js';
import { wholeNumber } from '../harness/options.js';
import { listProgram } from '../harness/oracle/listing.js';
import { type Plan, runsPrograms } from '../harness/plan.js';
import { Schedule, type Source } from '../harness/schedule.js';
import {
  commandFaults,
  linkFaults,
  operatorFaults,
  processFaults,
  serverFaults,
} from '../harness/sources.js';
import { listFindings, Summary } from '../harness/summary.js';
import { prepare, runTrial } from '../harness/trial.js';
import { DEFAULT_WORKLOADS, workloadsNamed, workloadsOf } from '../harness/workloads/index.js';
import { ensureInstalledServer } from '../support/system-packages.js';
import { compareReplicas, readReplica, type Replica } from './replicas.js';
import { drawTimeline } from './timeline.js';
import { WorkerProcess } from './worker-process.js';

/** Stranding is the hardest on the lease. */
const SERVER_TURNS = ['strand', 'kill server', 'strand', 'cut off'];

const { values } = parseArgs({
  options: {
    seed: { type: 'string' },
    seconds: { type: 'string', default: '60' },
    pace: { type: 'string', default: '90' },
    'snap-count': { type: 'string', default: '100000' },
    workloads: { type: 'string' },
  },
});
const seed = String(wholeNumber('--seed', values.seed ?? String(randomInt(1e6)), 0));
const seconds = wholeNumber('--seconds', values.seconds, 10, 86_400);
const pace = wholeNumber('--pace', values.pace, 1, 600);
const snapCount = wholeNumber('--snap-count', values['snap-count'], 2);
const folder = join('reports', `faults-${seed}`);

const plan: Plan = {
  seed,
  workloads: workloadsNamed(values.workloads) ?? DEFAULT_WORKLOADS,
  workers: 5,
  sessionTimeoutMs: 2000,
  operationTimeoutMs: 30_000,
  retries: 10,
  drainMs: 5000,
  permits: 2,
  barrierSize: 3,
  partitions: 7,
  machineBits: 3,
  concurrency: 2,
  // With few attempts, some items end as dead letters.
  maxAttempts: 3,
  idleness: 1,
  throwOneIn: 10,
  hangOneIn: 0,
  poisonOneIn: 0,
  poisonUntil: 0,
  hasHungItems: true,
  hasHungRuns: false,
  hasTwoSchemas: true,
  periodsMs: [1000, 2000],
  catchUps: ['latest', 'all', 'none'],
  hasLongBackoff: false,
  outage: { from: now() + 500 * seconds, to: now() + 700 * seconds },
  // Some servers lose children of a directory that is deleted and made again.
  remakesDirectories: false,
  clockDrift: 0,
  isSimulated: false,
};

async function nativeIfItLoads(connectString: string): Promise<'native' | 'wire'> {
  try {
    await (await ClusterState.connect(connectString, { driver: 'native' })).close();
    console.log(`Worker ${plan.workers - 1} is on the native driver.`);
    return 'native';
  } catch (error) {
    if (!(error instanceof BindingError)) throw error;
    console.log('No worker is on the native driver, as its addons do not load.');
    return 'wire';
  }
}

function sourcesOf(
  ensemble: TestEnsemble,
  workers: WorkerProcess[],
  operator: ClusterState,
): Source[] {
  const faultsThat = (restart: boolean): typeof PROCESS_FAULTS =>
    Object.fromEntries(
      Object.entries(PROCESS_FAULTS).filter(
        ([kind]) => RESTARTING_FAULTS.includes(kind) === restart,
      ),
    );
  return [
    // Worker 0 keeps its process, so that a leak has the whole run in which to show.
    processFaults(10, workers.slice(1), faultsThat(true)),
    processFaults(26, workers, faultsThat(false)),
    linkFaults(38, workers, LINK_FAULTS),
    linkFaults(runsPrograms(plan) ? 38 : 0, workers, PROGRAM_FAULTS),
    operatorFaults(18, operator, plan),
    commandFaults(6, operator, plan),
    serverFaults(8, ensemble, SERVER_TURNS),
  ];
}

async function runFaults(): Promise<{ history: History; replicas: Replica[] }> {
  // A server purges old snapshots whenever it starts. Without that, a long run fills any disk.
  const config = { snapCount, 'autopurge.purgeInterval': 1, 'autopurge.snapRetainCount': 10 };
  await using ensemble = await startEnsemble({ config });
  const connectString = `${ensemble.connectString}/faults`;
  await using operator = await prepare(plan, connectString);
  const lastDriver = await nativeIfItLoads(connectString);
  const workers: WorkerProcess[] = [];
  while (workers.length < plan.workers) {
    const driver = workers.length === plan.workers - 1 ? lastDriver : 'wire';
    workers.push(new WorkerProcess(workers.length, await ensemble.proxy(), folder, plan, driver));
  }
  const schedule = new Schedule(plan, 60_000 / pace, sourcesOf(ensemble, workers, operator));
  const stop = new AbortController();
  const { signal } = stop;
  const from = now();
  const showProgress = (): void =>
    console.log(
      `  ${Math.round((now() - from) / 1000)} of ${seconds} s, ${schedule.faults.length} faults`,
    );
  const progress = setInterval(showProgress, Math.min(seconds * 100, 30_000));
  const timer = setTimeout(() => stop.abort(), seconds * 1000);
  for (const name of ['SIGINT', 'SIGTERM']) process.on(name, () => stop.abort());
  signal.addEventListener('abort', () => {
    clearInterval(progress);
    clearTimeout(timer);
    console.log('Healing.');
  });
  try {
    const history = await runTrial({ plan, connectString, ensemble, workers, schedule, signal });
    return { history, replicas: await Promise.all(ensemble.servers.map(readReplica)) };
  } finally {
    stop.abort();
    await Promise.all(workers.map((each) => each.kill()));
  }
}

ensureInstalledServer();
rmSync(folder, { recursive: true, force: true });
mkdirSync(folder, { recursive: true });
const repeat = [...(values.seed ? [] : ['--seed', seed]), ...process.argv.slice(2)];
console.log(`Seed ${seed}. To repeat: npm run faults -- ${repeat.join(' ')}`);
const { history, replicas } = await runFaults();
const { faults, ending, stored } = history;
writeFileSync(join(folder, 'timeline.svg'), drawTimeline(history));
writeFileSync(
  join(folder, 'faults.json'),
  JSON.stringify({ faults, ending, replicas }, undefined, 1),
);
writeFileSync(join(folder, 'stored.json'), JSON.stringify(stored));
const listings = judgePrograms(history).map((finding) => listProgram(history, finding));
if (listings.length > 0) writeFileSync(join(folder, 'programs.txt'), listings.join('\n\n'));
const violations = check(history);
violations.push(...checkCoverage(workloadsOf(plan), sightings(history)));
const summary = new Summary();
summary.add(history);
console.log(`${String(summary)}\n${compareReplicas(replicas)}`);
if (violations.length > 0) console.error(listFindings(violations));
console.log(
  `${faults.length} faults and ${violations.length} violations with seed ${seed}. History and timeline: ${folder}`,
);
process.exitCode = violations.length === 0 ? 0 : 1;
