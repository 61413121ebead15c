import { SnowflakeLayout } from '../../../index.js';
import { entriesOf, groupBy, type History } from '../history.js';

/** Stricter than "no id twice": the stretches of time that a machine id's holders stamp lie apart. */
export function* checkIds({ plan, entries }: History): Generator<string> {
  const layout = new SnowflakeLayout(undefined, plan.machineBits);
  const stretches = [];
  for (const [holder, reports] of groupBy(
    entriesOf(entries, 'ids'),
    (each) => `${each.process}/${each.holder}`,
  )) {
    const ids = reports.flatMap((each) => each.ids.map(BigInt));
    const wrong = ids.find((id, index) => id <= (ids[index - 1] ?? -1n));
    if (wrong !== undefined) yield `id: ${holder} repeated or went back at ${wrong}`;
    const rash = reports.find(
      (each) => layout.parse(each.ids.at(-1)!).timestamp > each.reservedUntil,
    );
    if (rash) yield `id: ${holder} stamped beyond its reservation at ${rash.at}`;
    const [first, last] = [layout.parse(ids[0]!), layout.parse(ids.at(-1)!)];
    stretches.push({
      holder,
      machineId: first.machineId,
      from: first.timestamp,
      to: last.timestamp,
    });
  }
  stretches.sort((a, b) => a.from - b.from);
  for (const [machineId, all] of groupBy(stretches, (each) => String(each.machineId))) {
    for (const [index, { holder, from }] of all.entries()) {
      const before = all[index - 1];
      if (!before || before.to < from) continue;
      yield `id: ${before.holder} and ${holder} both covered ${from} on machine id ${machineId}`;
    }
  }
}
