import assert from 'node:assert/strict';
import { ValidationError } from 'zk-cluster-state';
import { z } from 'zod';
import { connect, needsWireDriver } from '../../support/context.js';
import { openStorm } from '../../support/recipes.js';

const seconds = z.number().transform((s) => s * 1000);
const Timed = z.object({ ttl: seconds, name: z.string().trim().optional() });
const Renaming = z
  .object({ secs: z.number(), name: z.string() })
  .transform(({ secs, name }) => ({ ms: secs * 1000, name }));
const Limits = z.object({ limits: z.object({ rate: z.number() }), name: z.string() });
const Rate = z
  .object({ rate: z.number(), name: z.string() })
  .transform(({ rate, name }) => ({ limits: { rate }, name }));
const Tags = z.object({
  tags: z.string().transform((all) => new Set(all.split(','))),
  n: z.number(),
});
const Sorted = z.array(z.number()).transform((all) => all.toSorted());
const Versions = z.union([
  z.object({ v: z.literal(2), ttl: z.number() }),
  z.object({ v: z.literal(1), ttl: seconds }).transform(({ ttl }) => ({ v: 2, ttl })),
]);
class Secret {
  #value;
  constructor(value) {
    this.#value = value;
  }
  toJSON() {
    return this.#value;
  }
}

const same = (old) => old;
const merging = (fields) => (old) => ({ ...old, ...fields });

/** The schema, what is stored, the change, and then what is stored afterwards or the error. */
// prettier-ignore
const CASES = {
  'nothing changes': [Timed, { ttl: 5 }, same, { ttl: 5 }],
  'the whole record is transformed': [seconds, 5, same, 5],
  'another field changes': [Timed, { ttl: 5, new: 1 }, merging({ name: 'a' }), { ttl: 5, new: 1, name: 'a' }],
  'the record is changed in place': [Timed, { ttl: 5 }, (old) => Object.assign(old, { name: 'a' }), { ttl: 5, name: 'a' }],
  'a changed value is trimmed': [Timed, { ttl: 5 }, merging({ name: ' a ' }), { ttl: 5, name: 'a' }],
  'an unchanged value is not trimmed': [z.object({ a: z.string().trim(), n: z.number() }), { a: ' a ', n: 1 }, merging({ n: 2 }), { a: ' a ', n: 2 }],
  'a changed value is multiplied': [Timed, { ttl: 5 }, merging({ ttl: 6000 }), /ttl: .* anew at each parse/],
  'a product is out of range': [z.number().max(9000).transform((s) => s * 1000), 5, () => 6000, /anew/],
  'a changed text grows': [z.string().transform((s) => `${s}!`), 'a', (old) => `b${old}`, /anew/],
  'a new record is multiplied': [Timed, undefined, () => ({ ttl: 1000 }), /anew/],
  'a default is multiplied': [z.object({ ttl: seconds.prefault(5), n: z.number().default(1), m: z.number() }), { m: 1 }, merging({ m: 2 }), { m: 2, n: 1 }],
  'elements move and change': [z.array(Timed), [{ ttl: 1, new: 1 }, { ttl: 2, new: 2 }], ([a, b]) => [b, { ...a, name: 'a' }], [{ ttl: 2, new: 2 }, { ttl: 1, name: 'a' }]],
  'multiplied elements are removed': [z.array(seconds), [1, 2, 3], (old) => old.slice(1), [2, 3]],
  'a multiplied element is added': [z.array(seconds), [1], (old) => [...old, 2000], /1: .* anew/],
  'the schema sorts': [Sorted, [3, 1, 2], (old) => old.slice(0, 2), [1, 2]],
  'a renamed field is left alone': [Renaming, { secs: 5, name: 'a' }, merging({ name: 'b' }), { secs: 5, name: 'b' }],
  'a renamed field is changed': [Renaming, { secs: 5, name: 'a' }, merging({ ms: 1 }), /ms: .* from others/],
  'a renamed field is given as stored': [Renaming, { secs: 5, name: 'a' }, () => ({ secs: 6, name: 'a' }), { secs: 6, name: 'a' }],
  'a migrated field is left alone': [z.union([Limits, Rate]), { rate: 5, name: 'a' }, merging({ name: 'b' }), { rate: 5, name: 'b' }],
  'a migrated field is changed, as the guide warns': [z.union([Limits, Rate]), { rate: 5, name: 'a' }, merging({ limits: { rate: 6 } }), { rate: 5, name: 'a', limits: { rate: 6 } }],
  'a changed value is trimmed to its default': [z.object({ a: z.string().trim().default('a') }), {}, merging({ a: ' a' }), { a: 'a' }],
  'the old shape would hide a change': [z.union([Rate, Limits]), { rate: 5, name: 'a' }, merging({ limits: { rate: 6 } }), { limits: { rate: 6 }, name: 'a' }],
  'only the old version is multiplied': [Versions, { v: 1, ttl: 5 }, merging({ ttl: 6000 }), { v: 2, ttl: 6000 }],
  'JSON cannot hold an unchanged value': [Tags, { tags: 'a,b', n: 1 }, merging({ n: 2 }), { tags: 'a,b', n: 2 }],
  'JSON cannot hold a changed value': [Tags, { tags: 'a', n: 1 }, merging({ tags: new Set('b') }), /tags: JSON cannot/],
  'a value of another type is given as stored': [Tags, { tags: 'a', n: 1 }, merging({ tags: 'b,c' }), { tags: 'b,c', n: 1 }],
  'a date changes': [z.object({ at: z.coerce.date() }), { at: 0 }, merging({ at: new Date(1000) }), { at: '1970-01-01T00:00:01.000Z' }],
  'only a private field differs': [z.string().transform((s) => new Secret(s)), 'a', () => new Secret('b'), 'b'],
  'the value is not valid': [Timed, { ttl: 5 }, merging({ name: 1 }), /name: Invalid input/],
};

describe('a record that is read, changed and written', () => {
  let state, storm;
  beforeEach(async () => {
    state = await connect();
    storm = await openStorm(state);
  });

  const ways = {
    update: (records, id, change) => records.update(id, change),
    'a transaction': (records, id, change) =>
      storm.transaction(async (tx) => tx.set(records, id, change(await tx.get(records, id)))),
  };
  for (const [way, write] of Object.entries(ways)) {
    for (const isAsync of [false, true]) {
      it(`reads back as it was meant, after ${way} under ${isAsync ? 'an a' : 'a '}synchronous schema`, async function () {
        if (way !== 'update') needsWireDriver(this);
        for (const [id, [schema, stored, change, expected]] of Object.entries(CASES)) {
          const records = storm.collection('r', isAsync ? schema.refine(async () => true) : schema);
          const path = `${records.path}/${id}`;
          if (stored !== undefined) await state.setData(path, JSON.stringify(stored));
          const isRefused = expected instanceof RegExp;
          const writing = write(records, id, change);
          if (!isRefused) await assert.doesNotReject(writing, id);
          else await assert.rejects(writing, { name: ValidationError.name, message: expected }, id);
          const data = await state.getData(path);
          assert.deepEqual(data && JSON.parse(data), isRefused ? stored : expected, id);
        }
      });
    }
  }

  it('keeps its very bytes if nothing changes, and fixes a default that differs at each parse', async () => {
    const timed = storm.collection('r', Timed);
    const bytes = '{ "ttl": 5.0, "id": 9007199254740993 }';
    await state.setData(`${timed.path}/a`, bytes);
    assert.deepEqual(await timed.update('a', same), { ttl: 5000 });
    assert.equal(String(await state.getData(`${timed.path}/a`)), bytes);
    const numbered = storm.collection('r', Timed.extend({ n: z.number().default(Math.random) }));
    assert.deepEqual(await numbered.update('a', same), await numbered.get('a'));
  });

  it("is not transformed twice when a transaction reads the transaction's own write", async function () {
    needsWireDriver(this);
    const timed = storm.collection('r', Timed);
    await storm.transaction(async (tx) => {
      tx.set(timed, 'a', { ttl: 5 });
      for (const name of 'xy') tx.set(timed, 'a', { ...(await tx.get(timed, 'a')), name });
    });
    assert.deepEqual(await timed.get('a'), { ttl: 5000, name: 'y' });
  });
});
