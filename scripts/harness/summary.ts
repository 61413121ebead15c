import { ruleOf } from './checker/index.js';
import { accountsIn } from './checker/schedule.js';
import {
  callsOf,
  entriesOf,
  groupBy,
  type History,
  roleOf,
  termsOf,
  worksOf,
  WRITE_KINDS,
} from './history.js';

const FINDINGS_SHOWN = 5;

/** How much has been done, and so how much it proves. It adds up any number of histories. */
export class Summary {
  readonly #counts = new Map<string, Map<string, number>>();

  add(history: History): void {
    const { entries, faults, stored } = history;
    const writes = entriesOf(entries, 'write');
    const stopped = writes.flatMap(({ outcome, fence }) => (outcome === 'fenced' && fence) || []);
    const works = worksOf(entries);
    const outcomes = (all: { outcome: string }[]): string[] => all.map(({ outcome }) => outcome);
    this.#count(
      'Faults',
      faults.map(({ kind }) => kind),
    );
    this.#count(
      'Terms and holds',
      termsOf(entries)
        .filter((each) => !each.isDraining)
        .map(roleOf),
    );
    this.#count(
      'Work',
      works.map(({ ending = 'unfinished' }) => ending),
    );
    this.#count(
      'Aborted signals',
      works.flatMap(({ aborted }) => aborted?.error ?? []),
    );
    for (const kind of WRITE_KINDS) {
      this.#count(`Outcomes of ${kind}s`, outcomes(writes.filter((each) => each.kind === kind)));
    }
    this.#count('Landed under a fence', stored.log.filter(({ fenced }) => fenced).map(roleOf));
    this.#count('Stopped by a fence', stopped.map(roleOf));
    this.#count('Ephemeral counts', outcomes(entriesOf(entries, 'count')));
    this.#count('Puts', outcomes(entriesOf(entries, 'put')));
    this.#count(
      'At the barrier',
      entriesOf(entries, 'barrier').map(({ step }) => step),
    );
    this.#count(
      'Dead letters',
      stored.deadLetters.map(({ reason }) => reason),
    );
    this.#count('Due times and triggers', outcomes(accountsIn(history)));
    this.#count(
      'Calls of programs',
      callsOf(entries).map(({ answer }) => (answer ? (answer.error ?? 'resolved') : 'unanswered')),
    );
    this.#count('Also', [
      ...entriesOf(entries, 'delivery').map(() => 'deliveries'),
      ...Object.keys(stored.effects).map(() => 'steps of the pipeline'),
      ...Object.keys(stored.completed).map(() => 'completed keys'),
      ...entriesOf(entries, 'ids').flatMap(({ ids }) => ids.map(() => 'Snowflake ids')),
      ...entriesOf(entries, 'audit').map(() => 'readings of the total'),
    ]);
  }

  toString(): string {
    return [...this.#counts]
      .filter(([, counts]) => counts.size > 0)
      .map(
        ([heading, counts]) =>
          `${heading}: ${[...counts]
            .map((pair) => pair.join(' '))
            .sort()
            .join(', ')}`,
      )
      .join('\n');
  }

  #count(heading: string, names: string[]): void {
    const counts = this.#counts.get(heading) ?? new Map<string, number>();
    this.#counts.set(heading, counts);
    for (const name of names) counts.set(name, (counts.get(name) ?? 0) + 1);
  }
}

/** The first few of each rule, indented. */
export function listFindings(findings: string[]): string {
  return [...groupBy(findings, ruleOf).values()]
    .flatMap((group) => group.slice(0, FINDINGS_SHOWN).map((finding) => `  ${finding}`))
    .join('\n');
}
