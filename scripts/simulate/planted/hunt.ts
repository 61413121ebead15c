import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { PLANTED_BUGS } from './bugs.js';
import { changedSources, plant } from './plant.js';

/** About a minute of CPU. The seeds start from 1, as in CI, where the client passes them. */
const FAULTS = 10_000;

/** The bugs that `--plant` names. It throws if the text of one is no longer in the source. */
export function bugsNamed(list: string): string[] {
  const known = Object.keys(PLANTED_BUGS);
  const names = list === 'all' ? known : list.split(',');
  for (const name of names) {
    const bug = PLANTED_BUGS[name];
    if (!bug) throw new Error(`--plant takes 'all' or some of ${known.join(', ')}, not '${name}'`);
    changedSources(name, bug);
  }
  return names;
}

/** Plants each bug in turn, and tells whether the simulation has caught them all. */
export function huntPlantedBugs(names: string[], moreArgs: string[]): boolean {
  const missed = names.filter((name) => !isCaught(name, moreArgs));
  console.log(`${names.length - missed.length} of ${names.length} planted bugs were caught.`);
  return missed.length === 0;
}

function isCaught(name: string, moreArgs: string[]): boolean {
  const bug = PLANTED_BUGS[name]!;
  using copy = plant(name, bug);
  const main = join(copy.folder, 'scripts/simulate/main.js');
  const args = [
    '--seed',
    '1',
    '--faults',
    String(FAULTS),
    '--only',
    bug.breaks.join(),
    ...(bug.workload ? ['--workloads', bug.workload] : []),
    ...moreArgs,
  ];
  const { stdout, stderr } = spawnSync(process.execPath, [main, ...args], { encoding: 'utf8' });
  const [, seed, rule] = /^Seed (\d+) fails.*\n +([^:]+):/m.exec(stdout) ?? [];
  const [faults] = /^\d+ faults/m.exec(stdout) ?? [];
  const [cpu] = /^[\d.]+ s of CPU/m.exec(stderr) ?? [];
  if (!faults || !cpu) throw new Error(`The simulation of ${name} broke down:\n${stderr}`);
  const verdict = seed ? `caught as '${rule}' with seed ${seed}, after` : 'MISSED in';
  console.log(`${name}: ${verdict} ${faults} and ${cpu}`);
  return seed !== undefined;
}
