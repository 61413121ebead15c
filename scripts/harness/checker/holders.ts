import { type EntryOf, groupBy, type History, termsOf } from '../history.js';
import type { Circumstances } from './circumstances.js';

type Term = EntryOf<'held'>;

/** No more hold a resource at once than it allows, and tokens only grow. One who drains still holds. */
export function* checkHolders({ plan, entries }: History, at: Circumstances): Generator<string> {
  // Once forced out, a holder may overlap with the next, and only tokens and fences protect.
  const terms = termsOf(entries)
    .map((term) => ({ ...term, to: Math.min(term.to, at.forcedAt(term)) }))
    .filter(({ from, to }) => from <= to);
  for (const [resource, grants] of groupBy(terms, (term) => term.resource)) {
    const sharers = resource === 'semaphore' ? plan.permits : Infinity;
    const fit = (holders: Term[]): boolean =>
      holders.length <= (holders.every(({ shared }) => shared) ? sharers : 1);
    let open: Term[] = [];
    let newest: Term | undefined;
    for (const term of grants) {
      open = [...open.filter(({ to }) => to > term.from), term];
      const isClosing = (each: Term): boolean => each.isDraining && at.closedAt(each) <= term.from;
      if (!fit(open)) {
        const rule = fit(open.filter((each) => !isClosing(each))) ? 'early successor' : 'overlap';
        yield `${rule}: ${open.map(({ process }) => process).join(' and ')} held ${resource} at ${term.from}`;
      }
      if (term.isDraining) continue;
      const isSameTicket = newest?.token === term.token && newest.session === term.session;
      if (newest && !isSameTicket && BigInt(term.token) <= BigInt(newest.token)) {
        yield `token: ${term.process} got ${term.token} for ${resource}, after ${newest.token}`;
      }
      if (!term.shared) newest = term;
    }
  }
}
