import { entriesOf, groupBy, type History, worksOf } from '../history.js';

/** One run completes each key, and none follows it. */
export function* checkRunOnce({ entries, stored }: History): Generator<string> {
  const runs = groupBy(worksOf(entries), ({ resource }) => resource);
  const calls = groupBy(entriesOf(entries, 'complete'), ({ key }) => key);
  for (const key of new Set([...calls.keys(), ...Object.keys(stored.completed)])) {
    const marked = stored.completed[key];
    const tokens = (runs.get(`job ${key}`) ?? []).map(({ token }) => token);
    if (marked === undefined || !tokens.includes(marked)) {
      yield `run once: ${key} counts as complete, without the marker of a run`;
      continue;
    }
    const told = (calls.get(key) ?? []).flatMap(({ token }) => token ?? []);
    if (told.length > 1 || told.some((token) => token !== marked)) {
      yield `run once: ${key} was marked complete twice`;
    } else if (tokens.some((token) => BigInt(token) > BigInt(marked))) {
      yield `run once: ${key} ran again after it was complete`;
    }
  }
}
