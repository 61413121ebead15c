import assert from 'node:assert/strict';
import { connect, DRIVER, shared } from '../../support/context.js';
import { range, until, untilEqual } from '../../support/waiting.js';

describe('unregister', () => {
  const watch = { watch: true };
  const serverWatches = async () => (await shared.zk.metrics()).watch_count;

  it('of the last callback removes the watches that reads have left', async () => {
    const state = await connect();
    await state.setData('/there', '');
    const before = await serverWatches();
    const id = state.register(() => {});
    await Promise.all(range(20).map((index) => state.exists(`/missing-${index}`, watch)));
    await Promise.all([state.getData('/there', watch), state.getChildren('/there', watch)]);
    assert.equal(state.inspect().watches, 21);
    state.unregister(id);
    assert.equal(state.inspect().watches, 0);
    if (DRIVER !== 'native') await until(async () => (await serverWatches()) <= before);
  });

  it('also covers a read that is still under way', async () => {
    const state = await connect();
    const id = state.register(() => {});
    const reads = [state.exists, state.getData, state.getChildren].map((read) =>
      read.call(state, '/a', watch),
    );
    state.unregister(id);
    await Promise.all(reads);
    assert.equal(state.inspect().watches, 0);
  });

  it('leaves the watches to other callbacks, and to observables', async () => {
    const state = await connect();
    const [events, values] = [[], []];
    await state.exists('/before', watch);
    state.unregister('unknown');
    const first = state.register(() => {});
    await state.exists('/between', watch);
    const second = state.register(({ path }) => events.push(path));
    state.unregister(first);
    await state.create('/before');
    await state.create('/between');
    await untilEqual(() => events, ['/before', '/between']);

    state.watchData('/observed').subscribe((data) => values.push(data?.toString()));
    await state.exists('/observed', watch);
    state.unregister(second);
    await state.create('/observed', 'seen');
    await until(() => values.includes('seen'));
  });
});
