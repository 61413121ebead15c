import { entriesOf, groupBy, type History, WRITE_KINDS } from '../history.js';

/** Each acknowledged write is on the server, no refused one is, and none is there twice. */
export function* checkWrites({ entries, stored }: History): Generator<string> {
  const writes = groupBy(entriesOf(entries, 'write'), ({ kind }) => kind);
  for (const kind of WRITE_KINDS) {
    const applied = groupBy(stored.tags[kind], String);
    for (const [tag, copies] of applied) {
      if (copies.length > 1) yield `${kind}: ${tag} was applied twice`;
    }
    for (const { tag, outcome } of writes.get(kind) ?? []) {
      if (outcome === 'unknown' || applied.has(tag) === (outcome === 'applied')) continue;
      yield `${kind}: ${tag} was ${outcome}, but the server says otherwise`;
    }
  }
}
