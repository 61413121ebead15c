import { randomInt } from 'node:crypto';
import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { ClusterState } from '../../index.js';
import { checkInteger } from '../../lib/checks.js';
import { startEnsemble } from '../../lib/testing/index.js';
import { ensureServer } from '../support/system-packages.js';
import { check, checkEnding, checkNodes } from './checker.js';
import { type Ending, groupBy, type History, now, termsOf, WORKERS } from './history.js';
import { Random } from './random.js';
import { Schedule } from './schedule.js';
import { drawTimeline } from './timeline.js';
import { readEnding } from './views.js';
import { WorkerProcess } from './worker-process.js';

const HEALING_ROUNDS = 15;
const FINDINGS_SHOWN = 5;

const { values } = parseArgs({
  options: { seed: { type: 'string' }, seconds: { type: 'string', default: '60' } },
});
const seed = String(checkInteger('--seed', Number(values.seed ?? randomInt(1e6)), 0));
const seconds = checkInteger('--seconds', Number(values.seconds), 10, 86_400);
const folder = join('reports', `faults-${seed}`);

/** Waits a bounded time for all to come right, and returns how things then stand. */
async function awaitHealing(state: ClusterState, workers: WorkerProcess[]): Promise<Ending> {
  for (let round = 1; ; round++) {
    const reports = (await Promise.all(workers.map((each) => each.report()))).filter(
      (each) => !!each,
    );
    const ending = await readEnding(state, reports);
    const isHealed = [...checkEnding(ending), ...checkNodes(ending)].length === 0;
    if (isHealed || round === HEALING_ROUNDS || reports.length < WORKERS) return ending;
  }
}

async function runFaults(): Promise<History & { from: number; to: number }> {
  await using ensemble = await startEnsemble();
  const workers: WorkerProcess[] = [];
  while (workers.length < WORKERS) {
    workers.push(new WorkerProcess(workers.length, await ensemble.proxy(), folder, seed));
  }
  const schedule = new Schedule(ensemble, workers, new Random(seed));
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
    await schedule.run(stop.signal).finally(() => clearInterval(progress));
    const to = now();
    console.log('Healing.');
    await ensemble.heal();
    await using state = await ClusterState.connect(`${ensemble.connectString}/faults`);
    const ending = await awaitHealing(state, workers);
    return {
      entries: workers.flatMap((each) => each.entries()),
      faults: schedule.faults,
      ending,
      from,
      to,
    };
  } finally {
    clearTimeout(timer);
    await Promise.all(workers.map((each) => each.kill()));
  }
}

function summarize({ entries, faults, ending }: History): void {
  const tally = (groups: Map<string, unknown[]>): string =>
    [...groups]
      .map(([name, items]) => `${name} ${items.length}`)
      .sort()
      .join(', ');
  const ids = entries.reduce(
    (sum, entry) => sum + (entry.type === 'ids' ? entry.ids.length : 0),
    0,
  );
  console.log(`${faults.length} faults: ${tally(groupBy(faults, ({ kind }) => kind))}`);
  console.log(`Terms and holds: ${tally(groupBy(termsOf(entries), ({ resource }) => resource))}`);
  console.log(`${ids} Snowflake ids, ${ending.updateTags.length} updates`);
}

await ensureServer('installed');
rmSync(folder, { recursive: true, force: true });
mkdirSync(folder, { recursive: true });
console.log(`Seed ${seed}. To repeat: npm run faults -- --seed ${seed} --seconds ${seconds}`);
const history = await runFaults();
const { faults, ending, from, to } = history;
const title = `Who led when: seed ${seed}, ${faults.length} faults`;
writeFileSync(join(folder, 'timeline.svg'), drawTimeline(history, title, from, to));
writeFileSync(join(folder, 'faults.json'), JSON.stringify({ faults, ending }, undefined, 1));
summarize(history);
const findings = check(history);
for (const group of groupBy(findings, (finding) => finding.split(/[ :]/, 1).join()).values()) {
  for (const finding of group.slice(0, FINDINGS_SHOWN)) console.error(`  ${finding}`);
}
console.log(`${findings.length} violations with seed ${seed}. History and timeline: ${folder}`);
process.exitCode = findings.length === 0 ? 0 : 1;
