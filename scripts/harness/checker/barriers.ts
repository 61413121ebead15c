import { entriesOf, groupBy, type History } from '../history.js';

/** Each round has a path of its own, which a process enters at most once. */
export function* checkBarriers({ plan, entries, stored }: History): Generator<string> {
  for (const [round, steps] of groupBy(entriesOf(entries, 'barrier'), (each) => `${each.round}`)) {
    const [entering, passed, left] = ['entering', 'passed', 'left'].map((wanted) =>
      steps.filter(({ step }) => step === wanted),
    ) as [typeof steps, typeof steps, typeof steps];
    for (const { process, at } of passed) {
      const members = entering.filter((each) => each.at <= at).length;
      if (members < plan.barrierSize) {
        yield `barrier: ${process} passed round ${round} with ${members} of ${plan.barrierSize} members`;
      }
    }
    // A member that dies or gives up may leave `ready` behind, for the path's next user to remove.
    if (left.length < entering.length) continue;
    if (stored.rounds.includes(Number(round))) {
      yield `barrier: all left round ${round}, and a node is still there`;
    }
  }
}
