import { judgePrograms } from '../harness/checker/programs.js';
import type { History } from '../harness/history.js';
import type { Finding } from '../harness/oracle/calls.js';
import { drawProgram, type Step } from '../harness/oracle/program.js';
import { programPeriodOf } from '../harness/plan.js';
import type { Scenario } from './scenario.js';
import { simulate } from './simulation.js';

/** Each is a simulation up to the program's end, so this bounds the wait to about a minute. */
const MAX_TRIES = 250;

/** A run in which a program breaks a rule. */
export interface Failure {
  readonly history: History;
  readonly finding: Finding;
}

/**
 * Runs the scenario again with ever less of the failing program, for as long as it fails alike.
 * If the program fails without faults, it runs alone. Otherwise all that came before it stays as it
 * was, so that it meets the same faults.
 */
export async function shrink(scenario: Scenario, failure: Failure): Promise<Failure> {
  const { made } = failure.finding;
  const { program } = made;
  const { plan } = scenario;
  let steps = drawProgram(plan, program);
  let best = failure;
  let tries = 0;

  async function fails(candidate: Step[], isAlone: boolean): Promise<boolean> {
    if (++tries > MAX_TRIES) return false;
    const { history } = await simulate({
      ...scenario,
      plan: { ...plan, replacement: { program, steps: candidate, isAlone } },
      faults: isAlone ? [] : scenario.faults,
      durationMs: Math.min(scenario.durationMs, (made.to ?? made.from) + programPeriodOf(plan)),
    });
    const finding = judgePrograms(history).find(
      (each) => symptomOf(each) === symptomOf(failure.finding),
    );
    if (finding) [best, steps] = [{ history, finding }, candidate];
    return finding !== undefined;
  }

  let isAlone = false;
  for (let before; before !== steps;) {
    isAlone ||= await fails(steps, true);
    before = steps;
    for (let size = Math.ceil(steps.length / 2); size >= 1; size = Math.floor(size / 2)) {
      for (let end = steps.length; end > 0; end -= size) {
        const rest = steps.filter((_, index) => index < end - size || index >= end);
        if (rest.length > 0) await fails(rest, isAlone);
      }
    }
    for (let index = 0; index < steps.length; index++) {
      for (const simplify of SIMPLIFICATIONS) {
        const simpler = simplify(steps[index]!, steps[index - 1]);
        if (simpler) await fails(steps.with(index, simpler), isAlone);
      }
    }
  }
  return best;
}

/** Shrinking keeps this, so that it does not slip from one bug to a simpler one. */
function symptomOf({ rule, made }: Finding): string {
  return [made.program, rule, made.call.type, made.answer?.error].join();
}

/** Each gives a simpler step, if there is one. */
const SIMPLIFICATIONS: ((step: Step, previous?: Step) => Step | false | undefined)[] = [
  ({ isLarge, ...step }) => isLarge && step,
  ({ isAwaited, ...step }) => isAwaited && step,
  (step, previous) => previous && step.atMs > previous.atMs && { ...step, atMs: previous.atMs },
  ...[0, -1].map((end) => (step: Step): Step | false => {
    const { call } = step;
    if (call.type !== 'transaction' || call.operations.length === 1) return false;
    return { ...step, call: { ...call, operations: call.operations.toSpliced(end, 1) } };
  }),
];
