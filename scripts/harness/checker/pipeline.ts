import { entriesOf, type History, STAGES } from '../history.js';

/** An order that entered a stage has had its effect there once, or is still there or a dead letter. */
export function* checkPipeline({ entries, ending, stored }: History): Generator<string> {
  const orders = new Map(entriesOf(entries, 'order').map(({ tag, outcome }) => [tag, outcome]));
  const counts = new Map(Object.entries(stored.effects));
  for (const id of [...stored.stranded, ...ending.queued]) {
    if (STAGES.some((stage) => id.startsWith(`${stage} `)))
      counts.set(id, (counts.get(id) ?? 0) + 1);
  }
  const tags = new Set([...orders.keys(), ...[...counts.keys()].map((id) => id.split(' ')[1])]);
  for (const tag of tags) {
    let entered = { applied: [1], unknown: [0, 1], refused: [0], fenced: [0] }[
      orders.get(tag as string) ?? 'unknown'
    ];
    for (const stage of STAGES) {
      const count = counts.get(`${stage} ${tag}`) ?? 0;
      if (!entered.includes(count)) {
        yield `pipeline: ${tag} reached ${stage} ${count} times, and not ${entered.join(' or ')}`;
      }
      entered = [stored.effects[`${stage} ${tag}`] ?? 0];
    }
  }
}
