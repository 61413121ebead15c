import { describeFinding } from '../checker/programs.js';
import { callsOf, groupBy, type History } from '../history.js';
import type { Finding } from './calls.js';
import { describeAnswer, describeCall, describeChange } from './describe.js';

/** The program of a finding, with its answers, the faults that it met and the servers' log. */
export function listProgram({ entries, faults, log = [] }: History, finding: Finding): string {
  const { program } = finding.made;
  const calls = callsOf(entries).filter((each) => each.program === program);
  const start = calls[0]!.from;
  const end = Math.max(...calls.map(({ from, to = from }) => to));
  const time = (at: number): string => `${(at - start).toFixed(1)} ms`;
  const line = (at: number, who: string, what: string): string =>
    `    ${time(at).padStart(10)}  ${who.padEnd(8)}  ${what}`;
  const isFelt = (target: string): boolean =>
    !target.startsWith('worker') || calls.some(({ worker }) => target === `worker ${worker}`);
  const changes = log.filter((each) => each.program === program);
  const sections = {
    Calls: calls.map(({ id, worker, call, from, answer, isAwaited, isLarge, wasInterrupted }) => {
      const notes = [isLarge && 'large data', wasInterrupted && 'lost its connection'];
      const answered = [describeAnswer(answer), ...notes.filter(Boolean)].join('; ');
      const called = `#${id} ${isAwaited ? 'await ' : ''}${describeCall(call)}`;
      return line(from, `worker ${worker}`, `${called} -> ${answered}`);
    }),
    Faults: faults
      .filter(({ target, from, to }) => from <= end && to >= start && isFelt(target))
      .map(({ kind, target, from, to }) => line(from, target, `${kind}, until ${time(to)}`)),
    Log: [...groupBy(changes, ({ zxid }) => zxid).values()].map((all) =>
      line(all[0]!.at, `worker ${all[0]!.worker}`, all.map(describeChange).join(', ')),
    ),
  };
  return [
    `  ${describeFinding(finding)}`,
    ...Object.entries(sections).flatMap(([heading, lines]) =>
      lines.length > 0 ? [`  ${heading}:`, ...lines] : [],
    ),
  ].join('\n');
}
