// The rules that need only the clients' answers, and so also hold on real servers.
import { groupBy } from '../history.js';
import { type Appearance, checkAppearances } from './appearances.js';
import { type Finding, hasResolved, isSameAnswer, isServed, type Made, partsOf } from './calls.js';
import { describeAnswer, describeMade } from './describe.js';
import { type Answer, apply, EMPTY_TREE, isRead, run } from './model.js';

/** A node's data, as a `Stat` dates it. */
interface Sighting extends Appearance {
  path: string;
}

/** `calls` are all those of one program, and each client's are in order. */
export function* checkWithoutLog(calls: Made[]): Generator<Finding> {
  const sightings = calls.flatMap(sightingsOf);
  const clients = [...groupBy(calls, ({ process }) => process).values()];
  for (const own of clients) {
    yield* checkAppearances(own, sightings);
    yield* checkReads(own);
  }
  if (clients.length === 1) yield* checkLoneClient(calls);
}

/** What the results of `setData` and `getNode` show. */
function sightingsOf(made: Made): Sighting[] {
  if (!hasResolved(made)) return [];
  const { value } = made.answer!;
  const results = made.call.type === 'transaction' ? (value as unknown[]) : [value];
  return partsOf(made.call).flatMap((part, index) => {
    const result = results[index] as { data?: string; mzxid: string } | undefined;
    if (!result || (part.type !== 'setData' && part.type !== 'getNode')) return [];
    const tag = 'data' in part ? part.data : result.data!;
    return { path: part.path, tag, place: BigInt(result.mzxid) };
  });
}

/** A path's `mzxid` only grows, also if its node is made again. */
function* checkReads(calls: Made[]): Generator<Finding> {
  const newest = new Map<string, { made: Made; place: bigint }>();
  for (const [index, made] of calls.entries()) {
    for (const { path, tag, place } of sightingsOf(made)) {
      const earlier = newest.get(path);
      if (!earlier || place >= earlier.place) newest.set(path, { made, place });
      if (!isRead(made.call)) continue;
      if (earlier && place < earlier.place) {
        yield { rule: 'read', made, problem: `is older than ${describeMade(earlier.made)}` };
      }
      const writer = calls
        .slice(index + 1)
        .find(({ call }) => partsOf(call).some((part) => 'data' in part && part.data === tag));
      if (writer && !made.wasInterrupted) {
        yield { rule: 'read', made, problem: `shows the later ${describeMade(writer)}` };
      }
    }
  }
}

/** With nobody else on its nodes, a client's answers are the model's, until one of them is lost. */
function* checkLoneClient(calls: Made[]): Generator<Finding> {
  let tree = EMPTY_TREE;
  for (const made of calls) {
    if (isRead(made.call) && (made.wasInterrupted || !isServed(made))) continue;
    if (!isServed(made)) return;
    const { answer, changes } = run(tree, made.call);
    if (!isSameAnswer(withoutZxids(answer), withoutZxids(made.answer))) {
      const problem = `differs from the model's ${describeAnswer(withoutZxids(answer))}`;
      yield { rule: isRead(made.call) ? 'read' : 'result', made, problem };
      return;
    }
    for (const change of changes) tree = apply(tree, change, '');
  }
}

function withoutZxids(answer: Answer): Answer {
  const omit = (key: string, value: unknown): unknown => (key === 'mzxid' ? undefined : value);
  return JSON.parse(JSON.stringify(answer, omit)) as Answer;
}
