import { inspect } from 'node:util';
import { sightings } from '../harness/checker/coverage.js';
import { check, ruleOf } from '../harness/checker/index.js';
import { judgePrograms } from '../harness/checker/programs.js';
import { listProgram } from '../harness/oracle/listing.js';
import { Summary } from '../harness/summary.js';
import { type Choices, drawScenario } from './scenario.js';
import { shrink } from './shrink.js';
import { simulate } from './simulation.js';
import { transcribe } from './transcript.js';

export interface Result {
  readonly violations: string[];
  transcript(): string;
  /** The listing of the first program that breaks a rule, if one does. It takes many more runs. */
  shrunkProgram?(): Promise<string | undefined>;
}

/** Simulates and checks one seed after another, and adds up what they have done. */
export class Search {
  readonly summary = new Summary();
  readonly seen = new Set<string>();
  seeds = 0;
  faults = 0;

  constructor(private readonly choices: Choices) {}

  async run(seed: number): Promise<Result> {
    const scenario = drawScenario(seed, this.choices);
    this.seeds++;
    let simulated;
    try {
      simulated = await simulate(scenario);
    } catch (error) {
      return {
        violations: [`unfinished: ${inspect(error)}`],
        transcript: () => JSON.stringify(scenario),
      };
    }
    const { history } = simulated;
    const violations = check(history);
    this.faults += history.faults.length;
    this.summary.add(history);
    for (const sighting of sightings(history)) this.seen.add(sighting);
    const counts = (rule: string): boolean => this.choices.only?.includes(rule) ?? true;
    return {
      violations: violations.filter((each) => counts(ruleOf(each))),
      transcript: () => transcribe(scenario, simulated),
      async shrunkProgram() {
        const finding = judgePrograms(history).find(({ rule }) => counts(rule));
        const shrunk = finding && (await shrink(scenario, { history, finding }));
        return shrunk && listProgram(shrunk.history, shrunk.finding);
      },
    };
  }
}
