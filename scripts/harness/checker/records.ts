import { entriesOf, groupBy, type History, TOTAL_CENTS } from '../history.js';

/** Transfers never change the total of the accounts. */
export function* checkTotals({ plan, entries, ending }: History): Generator<string> {
  if (!plan.workloads.includes('transfers')) return;
  for (const { process, cents } of entriesOf(entries, 'audit')) {
    if (cents !== TOTAL_CENTS) yield `total: ${process} read ${cents} of ${TOTAL_CENTS} cents`;
  }
  const left = Object.values(ending.server.accounts).reduce((sum, cents) => sum + cents, 0);
  if (left !== TOTAL_CENTS) yield `total: the server has ${left} of ${TOTAL_CENTS} cents`;
}

/** An ephemeral record counts each acknowledged update once, also across expiries. */
export function* checkCounts({ entries }: History): Generator<string> {
  for (const [process, updates] of groupBy(entriesOf(entries, 'count'), (each) => each.process)) {
    let [last, unknown] = [0, 0];
    for (const { outcome, count } of updates) {
      if (outcome === 'unknown') unknown++;
      if (count === undefined) continue;
      if (count <= last || count > last + unknown + 1) {
        yield `count: ${process} went from ${last} to ${count}, with ${unknown} unknown between`;
      }
      [last, unknown] = [count, 0];
    }
  }
}
