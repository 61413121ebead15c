import { entriesOf, type EntryOf, groupBy, type History, termsOf } from '../history.js';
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

/** No session expires while its lease runs, whether or not anybody is there to take over. */
export function* checkLeases(
  { entries, expiredAt = {} }: History,
  at: Circumstances,
): Generator<string> {
  for (const { process, session, until } of entriesOf(entries, 'lease')) {
    const end = expiredAt[session] ?? Infinity;
    if (end >= until || at.forcedAt({ session }) <= end) continue;
    yield `lease: ${session} of ${process} expired at ${end}, with a lease until ${until}`;
  }
}
