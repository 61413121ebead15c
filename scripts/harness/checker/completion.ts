import { entriesOf, type EntryOf, groupBy, type History, tagsLeft, worksOf } from '../history.js';

/** No work is recorded as complete that was cut short, or that threw. */
export function* checkCompletion(history: History): Generator<string> {
  const { entries, stored } = history;
  const resolved = new Set(
    entriesOf(entries, 'ran').map((each) => `${each.resource} ${each.token}`),
  );
  const acks = groupBy(entriesOf(entries, 'ack'), ({ tag }) => tag);
  const left = new Set(tagsLeft(history));
  const countsAsComplete = ({ call, resource, token }: EntryOf<'work'>): boolean => {
    const name = resource.replace(/^\S+ /, '');
    if (call === 'runOnce') return stored.completed[name] === token;
    if (call === 'run') return resolved.has(`${resource} ${token}`);
    return call === 'consume' && !left.has(name) && !acks.has(name);
  };
  for (const work of worksOf(entries)) {
    if (!work.ending || work.ending === 'done' || !countsAsComplete(work)) continue;
    const [rule, verb] = work.ending === 'threw' ? ['threw', 'threw'] : ['cut short', 'stopped'];
    yield `${rule}: ${work.call} of ${work.resource} counts as complete, though ${work.process} ${verb} at ${work.to}`;
  }
}
