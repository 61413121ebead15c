import assert from 'node:assert/strict';
import fc from 'fast-check';
import { InvalidOptionError, partitionFor } from 'zk-cluster-state';
import { assign as assignOn } from '../../../dist/recipes/work/partitions/assignment.js';
import { decodePlan, encodePlan } from '../../../dist/recipes/work/partitions/plan.js';
import { range } from '../../support/waiting.js';

const assign = (...rest) => assignOn('/shards', ...rest);
const IDS = [...'abcdefgh', '__proto__', 'ü/%'];
const names = (count) => range(count).map(String);
const members = fc.shuffledSubarray(IDS, { minLength: 1 });
const partitions = fc.integer({ min: 1, max: 60 }).map(names);
const earlier = fc
  .array(fc.constantFrom(...IDS), { maxLength: 70, size: 'max' })
  .map((owners) => new Map(owners.map((id, index) => [String(index), id])));

const check = (...parts) => fc.assert(fc.property(...parts), { seed: 16, numRuns: 300 });
const counts = (assignment, ids) =>
  ids.map((id) => [...assignment.values()].filter((owner) => owner === id).length);
const moved = (before, after) => [...after].filter(([name, id]) => before.get(name) !== id);

describe('the assignment', () => {
  it('gives every partition to a member, evenly, whatever came before', () =>
    check(partitions, members, earlier, (all, ids, before) => {
      const after = assign(all, ids, before);
      assert.deepEqual([...after.keys()].sort(), [...all].sort());
      assert.ok([...after.values()].every((id) => ids.includes(id)));
      assert.ok(Math.max(...counts(after, ids)) - Math.min(...counts(after, ids)) <= 1);
    }));

  it('moves no more than its counts need, and on a join at most one more than any even ones', () =>
    check(partitions, members, earlier, (all, ids, before) => {
      const after = assign(all, ids, before);
      const held = counts(new Map([...before].filter(([name]) => all.includes(name))), ids);
      const kept = counts(after, ids).reduce((sum, count, n) => sum + Math.min(count, held[n]), 0);
      assert.equal(moved(before, after).length, all.length - kept);
      const fewest = Math.floor(all.length / (ids.length + 1));
      assert.ok(moved(after, assign(all, [...ids, 'new'], after)).length <= fewest + 1);
    }));

  it('is settled at once, and ignores the order of members', () =>
    check(partitions, members, earlier, (all, ids, before) => {
      const after = assign(all, ids, before);
      assert.deepEqual(assign(all, ids, after), after);
      assert.deepEqual(assign(all, ids.toReversed(), before), after);
    }));

  it('moves partitions only to a newcomer, and only from a leaver', () =>
    check(partitions, members, (all, ids) => {
      const before = assign(all, ids, new Map());
      const joined = assign(all, [...ids, 'new'], before);
      assert.ok(moved(before, joined).every(([, id]) => id === 'new'));
      const left = assign(all, ids.slice(1), before);
      assert.ok(moved(before, left).every(([name]) => before.get(name) === ids[0]));
    }));

  it('is stored without loss', () =>
    check(partitions, members, (all, ids) => {
      const plan = { partitions: [...all, 'unassigned'], assignment: assign(all, ids, new Map()) };
      assert.deepEqual(decodePlan(encodePlan(plan), '/shards'), plan);
    }));
});

describe('partitionFor', () => {
  it('never changes', () => {
    // The hashes start with e3b0c442, ba7816bf and 607474ca, as `sha256sum` shows.
    const keys = ['', 'abc', 'ü'];
    assert.deepEqual(
      keys.map((key) => partitionFor(key, 1000)),
      ['610', '319', '810'],
    );
    assert.equal(partitionFor(Buffer.from('ü'), 1000), '810');
    assert.equal(partitionFor('abc', ['w', 'x', 'y', 'z']), 'z');
  });

  it('refuses a key that is no text or bytes, and no partitions', () => {
    assert.throws(() => partitionFor(7, 4), InvalidOptionError);
    for (const none of [0, [], '4'])
      assert.throws(() => partitionFor('k', none), InvalidOptionError);
  });
});
