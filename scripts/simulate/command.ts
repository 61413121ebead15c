import { randomInt } from 'node:crypto';
import { parseArgs } from 'node:util';
import { checkCoverage } from '../harness/checker/coverage.js';
import { RULES } from '../harness/checker/index.js';
import { namesIn, wholeNumber } from '../harness/options.js';
import { listFindings } from '../harness/summary.js';
import { DEFAULT_WORKLOADS, workloadsNamed, workloadsOf } from '../harness/workloads/index.js';
import { Search } from './search.js';

/** About a minute. */
const DEFAULT_FAULTS = '10000';
const CI = { seed: '1', faults: DEFAULT_FAULTS };
const FAULTS_BETWEEN_NOTICES = 10_000;

const OPTIONS = {
  seed: { type: 'string' },
  faults: { type: 'string' },
  ci: { type: 'boolean' },
  print: { type: 'boolean' },
  'keep-going': { type: 'boolean' },
  only: { type: 'string' },
  workloads: { type: 'string' },
  plant: { type: 'string' },
} as const;

type Values = ReturnType<typeof parseArgs<{ options: typeof OPTIONS }>>['values'];

/** Returns the exit code: 1 for a violation, and 2 for a mistake in the arguments. */
export async function runCommand(args: string[]): Promise<number> {
  let run;
  try {
    run = await prepare(parseArgs({ args, options: OPTIONS }).values);
  } catch (error) {
    console.error((error as Error).message);
    return 2;
  }
  return (await run()) ? 0 : 1;
}

async function prepare(given: Values): Promise<() => boolean | Promise<boolean>> {
  if (given.plant !== undefined) {
    const { bugsNamed, huntPlantedBugs } = await import('./planted/hunt.js');
    const { plant, workloads, ...others } = given;
    const [other] = Object.keys(others);
    if (other)
      throw new Error(`--plant chooses its own seeds and rules, so it takes no --${other}`);
    const names = bugsNamed(plant);
    workloadsNamed(workloads);
    return () => huntPlantedBugs(names, workloads ? ['--workloads', workloads] : []);
  }
  const values = { ...(given.ci && CI), ...given };
  const firstSeed = wholeNumber('--seed', values.seed ?? String(randomInt(1e9)), 0);
  const isOneSeed = values.seed !== undefined && values.faults === undefined;
  const faults = isOneSeed ? 0 : wholeNumber('--faults', values.faults ?? DEFAULT_FAULTS, 1);
  const search = new Search({
    workloads: workloadsNamed(values.workloads),
    only: namesIn('--only', values.only, RULES),
  });
  // Stack traces are slow, and only a replay needs them.
  Error.stackTraceLimit = isOneSeed ? 20 : 0;
  return () => searchFrom(firstSeed, faults, search, values);
}

async function searchFrom(
  firstSeed: number,
  faults: number,
  search: Search,
  values: Values,
): Promise<boolean> {
  const choices = (['only', 'workloads'] as const).flatMap((name) =>
    values[name] ? ` --${name} '${values[name]}'` : [],
  );
  let [failures, notices] = [0, 0];
  do {
    const seed = firstSeed + search.seeds;
    const result = await search.run(seed);
    if (values.print) console.log(result.transcript());
    if (result.violations.length > 0) {
      failures++;
      console.log(
        `Seed ${seed} fails. To replay: npm run simulate -- --seed ${seed}${choices.join('')} --print`,
      );
      console.log(listFindings(result.violations));
      const shrunk = values['keep-going'] ? undefined : await result.shrunkProgram?.();
      if (shrunk) console.log(`The first failing program, shrunk:\n${shrunk}`);
    }
    if (search.faults >= (notices + 1) * FAULTS_BETWEEN_NOTICES && search.faults < faults) {
      console.error(`  ${++notices * FAULTS_BETWEEN_NOTICES} of ${faults} faults`);
    }
  } while (search.faults < faults && (failures === 0 || values['keep-going']));

  const workloads = workloadsNamed(values.workloads) ?? DEFAULT_WORKLOADS;
  const untested =
    values.ci && failures === 0 ? checkCoverage(workloadsOf({ workloads }), search.seen) : [];
  const seeds =
    search.seeds > 1
      ? `seeds ${firstSeed} to ${firstSeed + search.seeds - 1}`
      : `seed ${firstSeed}`;
  console.log([String(search.summary), ...untested].join('\n'));
  console.log(`${search.faults} faults with ${seeds}: ${failures} failed.`);
  // Apart from the rest, which is the same on every run.
  const { user, system } = process.cpuUsage();
  const cpuSeconds = (user + system) / 1e6;
  console.error(
    `${cpuSeconds.toFixed(1)} s of CPU, ${Math.round((60 * search.faults) / cpuSeconds)} faults a CPU-minute.`,
  );
  return failures === 0 && untested.length === 0;
}
