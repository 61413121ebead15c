import assert from 'node:assert/strict';
import { Subject } from 'rxjs';
import { Barrier, Collection, InvalidOptionError, iterate, SharedCount } from 'zk-cluster-state';
import { connect } from '../../support/context.js';
import { range, record, text, untilEqual } from '../../support/waiting.js';

describe('a slow loop over iterate', () => {
  it('gets only the latest of a watch of values', async () => {
    const state = await connect();
    const records = new Collection(state, '/records');
    const count = new SharedCount(state, '/count');
    const barrier = new Barrier(state, '/barrier');
    const write = (n) => records.set('a', n);
    const add = (n) => records.set(`id${n}`, n);
    for (const [watch, change, view] of [
      [records.watchAll(), write, (all) => all.get('a')],
      [records.watch('a'), write, (value) => value],
      [records.watchVersioned('a'), write, ({ value }) => value],
      [state.watchData('/records/a'), write, (data) => Number(text(data))],
      [state.watchNode('/records/a'), write, ({ data }) => Number(text(data))],
      [count.value$, (n) => count.set(n), (value) => value],
      [barrier.isSet$, (n) => (n % 2 ? barrier.remove() : barrier.set()), undefined],
      [records.watchIds(), add, undefined],
      [state.watchChildren('/records'), (n) => add(n + 10), undefined],
    ]) {
      await change(0);
      const values = iterate(watch);
      await values.next();
      const seen = record(watch);
      await untilEqual(() => seen.values.length, 1);
      for (const n of [1, 2, 3, 4]) {
        await change(n);
        await untilEqual(() => seen.values.length, n + 1);
      }
      const { value } = await values.next();
      assert.deepEqual(value, seen.values.at(-1));
      if (view) assert.equal(view(value), 4);
      await values.return();
    }
  });

  it('gets every event of a tree, in order', async () => {
    const state = await connect();
    for (const n of range(5)) await state.create(`/tree/${n}`);
    const seen = [];
    for await (const event of iterate(state.watchTree('/tree'))) {
      if (event.type === 'synced') break;
      seen.push(event.path);
      await state.sync();
    }
    assert.deepEqual(seen, ['/tree', ...range(5).map((n) => `/tree/${n}`)]);
  });

  for (const [options, limit] of [
    [{}, 100_000],
    [{ maxBuffered: 3 }, 3],
  ]) {
    it(`gets ${limit} waiting events and then an error, and the rest are not kept`, async () => {
      const events = new Subject<number>();
      const values = iterate(events, options);
      const first = values.next();
      events.next(-1);
      await first;
      for (const n of range(limit + 5)) events.next(n);
      assert.equal(events.observed, false);
      let count = 0;
      const drain = async () => {
        for await (const n of values) assert.equal(n, count++);
      };
      await assert.rejects(drain, { name: 'DataTooLargeError', message: /maxBuffered/ });
      assert.equal(count, limit);
    });
  }

  it('is refused a limit that is no positive integer', async () => {
    await assert.rejects(iterate(new Subject(), { maxBuffered: 0 }).next(), InvalidOptionError);
  });
});
