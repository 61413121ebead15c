import { entriesOf, groupBy, type History, latest, tagsLeft, worksOf } from '../history.js';
import type { Circumstances } from './circumstances.js';

/** Each item that was put is in the end acknowledged once, or a dead letter, or still queued. */
export function* checkQueue(history: History, at: Circumstances): Generator<string> {
  const { entries } = history;
  const byTag = <T extends { tag: string }>(items: T[]): Map<string, T[]> =>
    groupBy(items, ({ tag }) => tag);
  const puts = new Map(entriesOf(entries, 'put').map((put) => [put.tag, put]));
  const works = groupBy(worksOf(entries), ({ resource }) => resource);
  const deliveries = byTag(entriesOf(entries, 'delivery'));
  const acks = byTag(latest(entriesOf(entries, 'ack'), ({ tag, token }) => `${tag} ${token}`));
  const left = groupBy(tagsLeft(history), String);
  for (const tag of new Set([...puts.keys(), ...deliveries.keys(), ...left.keys()])) {
    const { outcome: put = 'unknown', ids: given = [] } = puts.get(tag) ?? {};
    const ids = new Set([...given, ...(deliveries.get(tag) ?? []).map(({ id }) => id)]);
    const attempts = (deliveries.get(tag) ?? []).map(({ attempt }) => attempt);
    // An attempt that a `close` cuts short does not count, so its number comes again.
    const closed = (works.get(`item ${tag}`) ?? []).filter(
      (work) => at.closedAt(work) < Infinity && at.closedAt(work) <= (work.to ?? Infinity),
    );
    // A number also comes again if a claim that reached no handler is taken back after the next claim
    // has counted it. So only more deliveries than their numbers allow show a second copy.
    const hasTooManyDeliveries = attempts
      .sort((a, b) => a - b)
      .some((attempt, earlier) => attempt + closed.length <= earlier);
    const outcomes = (acks.get(tag) ?? []).map(({ outcome }) => outcome);
    const acknowledged = outcomes.filter((outcome) => outcome === 'applied').length;
    const copies = acknowledged + (left.get(tag)?.length ?? 0);
    const wasAdded = put === 'applied' || attempts.length > 0 || copies > 0;
    if (acknowledged > 1) yield `queue: ${tag} was acknowledged ${acknowledged} times`;
    else if (copies > 1 || hasTooManyDeliveries) {
      yield `queue: ${tag} was doubled`;
    } else if (wasAdded && copies === 0 && !outcomes.includes('unknown')) {
      yield `queue: ${tag} was lost`;
    }
    if (ids.size > 1) yield `queue: ${tag} had the ids ${[...ids].join(' and ')}`;
    if (wasAdded && put === 'refused') yield `queue: ${tag} was refused, and yet added`;
  }
}
