import assert from 'node:assert/strict';
import {
  AtomicLong,
  InvalidDataError,
  InvalidOptionError,
  SharedCount,
  SharedValue,
} from 'zk-cluster-state';
import { connect } from '../support/context.js';
import { range, record, text, until } from '../support/waiting.js';

describe('shared values', () => {
  let state;
  beforeEach(async () => (state = await connect()));

  it('get, set, compare and watch bytes, from a seed', async () => {
    const value = new SharedValue(state, '/v', { seed: 'seed' });
    const seen = record(value.value$, text);
    await seen.shows('seed');
    assert.equal(await value.compareAndSet('other', 'a'), false);
    assert.equal(await state.exists('/v'), false);
    assert.equal(await value.compareAndSet('seed', 'a'), true);
    await seen.shows('a');
    await value.set('');
    assert.equal(text(await value.get()), '');
  });

  it('let one of many equal compare-and-sets win', async () => {
    const counts = [state, await connect(), await connect()].map(
      (each) => new SharedCount(each, '/n'),
    );
    const won = await Promise.all(range(9).map((n) => counts[n % 3].compareAndSet(0, n + 1)));
    assert.equal(won.filter(Boolean).length, 1);
    assert.equal(await counts[0].get(), won.indexOf(true) + 1);
  });

  it('count exactly, beyond 2^53', async () => {
    const longs = [state, await connect()].map((each) => new AtomicLong(each, '/n'));
    await longs[0].set(2n ** 62n);
    const results = await Promise.all(range(40).map((n) => longs[n % 2].increment()));
    assert.equal(new Set(results).size, 40);
    assert.equal(await longs[0].decrement(), 2n ** 62n + 39n);
    await assert.rejects(longs[0].add(2n ** 62n), InvalidOptionError);
    await assert.rejects(longs[0].add(2 ** 53), InvalidOptionError);
    assert.equal(await longs[0].get(), 2n ** 62n + 39n);
  });

  it('refuse a count that does not fit', async () => {
    const count = new SharedCount(state, '/n');
    for (const bad of [2 ** 31, 1.5, NaN, '1'])
      await assert.rejects(count.set(bad), InvalidOptionError);
    await count.set(-(2 ** 31));
    assert.equal(await count.get(), -(2 ** 31));
  });

  it('make no number of bytes of the wrong length, and watch on', async () => {
    await state.setData('/n', '12345');
    const [count, long] = [new SharedCount(state, '/n'), new AtomicLong(state, '/n')];
    const [errors, seen] = [record(count.errors$), record(count.value$)];
    await assert.rejects(count.get(), /holds 5 bytes, not a 4-byte integer/);
    await assert.rejects(long.increment(), InvalidDataError);
    assert.equal(text(await state.getData('/n')), '12345');
    await until(() => errors.values.length === 1);
    await count.set(7);
    await seen.shows(7);
    assert.deepEqual(seen.values, [7]);
  });
});
