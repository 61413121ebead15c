import { callsOf, groupBy, type History } from '../history.js';
import { checkAgainstLog } from '../oracle/against-log.js';
import type { Finding } from '../oracle/calls.js';
import { describeMade } from '../oracle/describe.js';
import { checkUnserved } from '../oracle/unserved.js';
import { checkWithoutLog } from '../oracle/without-log.js';
import { Circumstances } from './circumstances.js';

/** The first finding of each rule in each program, in the order of the programs' starts. */
export function judgePrograms(history: History, at = new Circumstances(history)): Finding[] {
  const logs = history.log && groupBy(history.log, ({ program }) => program);
  const calls = callsOf(history.entries);
  return [...groupBy(calls, ({ program }) => program)].flatMap(([program, all]) => {
    const findings = [...groupBy(all, ({ process }) => process).values()].flatMap((own) => [
      ...(logs ? checkAgainstLog(own, logs.get(program) ?? []) : []),
      ...checkUnserved(own, at),
    ]);
    findings.push(...checkWithoutLog(all));
    return [...groupBy(findings, ({ rule }) => rule).values()].map(([first]) => first!);
  });
}

export function describeFinding({ rule, made, problem }: Finding): string {
  return `${rule}: in ${made.program}, ${made.process}'s ${describeMade(made)} ${problem}`;
}

export function checkPrograms(history: History, at: Circumstances): string[] {
  return judgePrograms(history, at).map(describeFinding);
}
