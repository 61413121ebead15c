import assert from 'node:assert/strict';
import { codecs, Collection, GroupMember, Mutex, SharedValue, WorkQueue } from 'zk-cluster-state';
import { closing, connect, DRIVER } from '../support/context.js';
import { range, record, until } from '../support/waiting.js';

const COUNT = 400;

/** Uses up the current pool, as an application's other buffers would. */
function usePool() {
  for (let left = 4; left > 0; left--) Buffer.allocUnsafe((Buffer.poolSize >>> 1) - 8);
}

async function bufferBytes() {
  // The memory of a dead buffer is freed some time after the collection that found it.
  for (let left = 3; left > 0; left--) {
    globalThis.gc();
    await new Promise(setImmediate);
  }
  return process.memoryUsage().arrayBuffers;
}

async function assertKeepsNoPools(keep: (index: number) => unknown) {
  const before = await bufferBytes();
  const kept = [];
  for (const index of range(COUNT)) {
    kept.push(await keep(index));
    usePool();
  }
  const bytes = ((await bufferBytes()) - before) / kept.length;
  assert.ok(bytes < Buffer.poolSize / 8, `Each keeps ${bytes} bytes of buffers`);
}

describe('one byte that is kept holds on to no buffer pool @soak', () => {
  it('in a tree cache, whether its node is added or changed', async () => {
    const state = await connect();
    const cache = await state.cache('/tree');
    for (const data of ['a', 'b']) {
      await assertKeepsNoPools(async (index) => {
        await state.setData(`/tree/${index}`, data);
        await until(() => String(cache.get(`/tree/${index}`)) === data);
      });
    }
  });

  it("in a collection's cache", async () => {
    const records = new Collection(await connect(), '/records', { codec: codecs.bytes });
    const cache = await records.cache();
    await assertKeepsNoPools(async (index) => {
      await records.set(`${index}`, Buffer.from('a'));
      await until(() => cache.get(`${index}`));
    });
  });

  it('in watches of one node', async () => {
    const state = await connect();
    const records = new Collection(state, '/records');
    await assertKeepsNoPools(async (index) => {
      const path = `/records/${index}`;
      await state.setData(path, '1');
      const value = new SharedValue(state, path, { seed: '0' });
      const watches = [state.watchData(path), records.watch(`${index}`), value.value$];
      const seen = watches.map((watch) => record(watch, String));
      await Promise.all(seen.map((each) => each.shows('1')));
    });
  });

  it('in kept nodes and group members', async () => {
    const state = await connect();
    await assertKeepsNoPools((index) => state.setEphemeralNode(`/kept/${index}`, 'a'));
    await assertKeepsNoPools((index) =>
      closing(new GroupMember(state, '/group', { id: `${index}`, payload: 'a' })).start(),
    );
  });

  it('in locks', async () => {
    const state = await connect();
    await assertKeepsNoPools((index) => new Mutex(state, `/locks/${index}`).acquire());
  });

  it('in queue items that are held', async function () {
    if (DRIVER === 'native') this.skip();
    const queue = closing(new WorkQueue(await connect(), '/queue'));
    await assertKeepsNoPools(async () => {
      await queue.put('a');
      return queue.take();
    });
  });
});
