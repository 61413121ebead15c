import { groupBy } from '../history.js';
import { type Finding, type Made, mayBeApplied, partsOf, tagOf } from './calls.js';
import { describeMade } from './describe.js';

export const APPLIED_AGAIN = 'was applied more than once';
export const APPLIED_THOUGH_FAILED = 'was applied, though it certainly failed';

/** A write's data or ACL was stored. A higher `place` is later in the servers' order. */
export interface Appearance {
  tag: string;
  place: bigint;
}

/** One client's writes appear in order, at most once, and not at all if they certainly failed. */
export function* checkAppearances(calls: Made[], appearances: Appearance[]): Generator<Finding> {
  const byTag = groupBy(appearances, ({ tag }) => tag);
  let last: { made: Made; place: bigint } | undefined;
  for (const made of calls) {
    for (const tag of partsOf(made.call).flatMap((part) => tagOf(part) ?? [])) {
      const [place, ...others] = new Set(byTag.get(tag)?.map((each) => each.place));
      if (place === undefined) continue;
      if (others.length > 0) {
        yield { rule: 'once', made, problem: APPLIED_AGAIN };
      } else if (!mayBeApplied(made)) {
        yield { rule: 'once', made, problem: APPLIED_THOUGH_FAILED };
      } else if (last && place < last.place) {
        yield {
          rule: 'call order',
          made,
          problem: `took effect before ${describeMade(last.made)}`,
        };
      } else last = { made, place };
    }
  }
}
