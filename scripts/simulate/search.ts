import { inspect } from 'node:util';
import { sightings } from '../harness/checker/coverage.js';
import { check, ruleOf } from '../harness/checker/index.js';
import { Summary } from '../harness/summary.js';
import { type Choices, drawScenario } from './scenario.js';
import { simulate } from './simulation.js';
import { transcribe } from './transcript.js';

export interface Result {
  readonly violations: string[];
  transcript(): string;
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
    const { only } = this.choices;
    return {
      violations: only ? violations.filter((each) => only.includes(ruleOf(each))) : violations,
      transcript: () => transcribe(scenario, simulated),
    };
  }
}
