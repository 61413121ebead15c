import assert from 'node:assert/strict';
import { WorkQueue } from 'zk-cluster-state';
import { address, closing, connect, DRIVER } from '../../support/context.js';
import { loadRelease } from '../../support/released.js';
import { quiesce, range, record, text, until, untilEqual } from '../../support/waiting.js';

const HOUR_MS = 3_600_000;

(DRIVER === 'wire' ? describe : describe.skip)('WorkQueue beside release 0.3.0', () => {
  let released, state, old, ours, theirs, errors;
  before(async function () {
    released = await loadRelease('0.3.0');
    if (!released) this.skip();
  });
  beforeEach(async () => {
    state = await connect();
    old = closing(await released.ClusterState.connect(address()));
    [ours, theirs] = [closing(new WorkQueue(state, '/q')), new released.WorkQueue(old, '/q')];
    errors = [record(state.errors$).values, record(old.errors$).values];
  });
  afterEach(() => assert.deepEqual(errors, [[], []]));

  const view = ({ id, attempt }) => [id, attempt];

  it('what it has stored opens whole, and keeps its ids', async () => {
    for (const data of ['dead', 'delayed', 'nacked', 'fresh']) await theirs.put(data);
    await theirs.put('later', { delayMs: HOUR_MS });
    const [dead, delayed, nacked] = [await theirs.take(), await theirs.take(), await theirs.take()];
    await Promise.all([dead.reject('no'), delayed.nack({ delayMs: HOUR_MS }), nacked.nack()]);
    await old.close();
    assert.deepEqual(
      (await ours.items())
        .map(({ data, state, attempts }) => `${data} ${state} ${attempts}`)
        .sort(),
      ['delayed delayed 1', 'fresh waiting 0', 'later delayed 0', 'nacked waiting 1'],
    );
    assert.equal(await ours.remove((await ours.items())[1].id), true);
    await ours.promote(delayed.id);
    await ours.retryDeadLetter(dead.id);
    assert.deepEqual([await ours.take(), await ours.take(), await ours.take()].map(view), [
      [nacked.id, 2],
      [delayed.id, 2],
      [dead.id, 1],
    ]);
  });

  it('both keep the order of puts, and agree on ids and attempts', async () => {
    for (const n of range(6)) await [ours, theirs][n % 2].put(String(n));
    for (const n of range(6)) {
      const item = await theirs.take();
      assert.equal(text(item.data), String(n));
      await item.ack();
    }
    const id = await ours.put('a', { key: 'k', delayMs: 1 });
    for (const n of range(6)) {
      const item = await [theirs, ours][n % 2].take();
      assert.deepEqual(view(item), [id, n + 1]);
      await item.nack({ delayMs: n % 3 });
    }
    await ours.remove(id);
    const [letter] = await theirs.deadLetters();
    assert.deepEqual([letter.id, letter.reason, letter.attempts], [id, 'rejected', 6]);
  });

  it('it ignores a pause, counts a close, and gives an item up after ten attempts', async () => {
    const id = await ours.put('a');
    const closed = new WorkQueue(state, '/q');
    await closed.take();
    await closed.close();
    await ours.pause();
    for (const n of range(9)) {
      const item = await theirs.take();
      assert.deepEqual(view(item), [id, n + 2]);
      await item.nack();
    }
    await ours.resume();
    assert.equal(await ours.retryDeadLetter(id), true);
    assert.deepEqual(view(await ours.take()), [id, 1]);
  });

  it('the failure records that it leaves behind are swept, and no others', async () => {
    const ids = [await ours.put('acked'), await ours.put('delayed')];
    await theirs.put('waiting');
    const items = [await ours.take(), await ours.take(), await ours.take()];
    await Promise.all(items.map((item, n) => item.nack({ delayMs: n === 1 ? HOUR_MS : 0 })));
    await (await theirs.take()).ack();
    const client = await connect();
    await closing(new WorkQueue(client, '/q')).take();
    await until(async () => !(await state.exists(`/q/failures/${ids[0]}`)));
    await quiesce(client);
    assert.deepEqual(await state.getChildren('/q/failures'), [ids[1], items[2].id].sort());
  });

  it('both produce and consume, and each item is completed once', async () => {
    const [queues, seen] = [[theirs, ours], []];
    const handle = (item) =>
      item.attempt < 3 ? item.nack({ delayMs: item.attempt - 1 }) : seen.push(Number(item.data));
    for (const queue of queues) queue.consume(handle, { concurrency: 2 });
    await Promise.all(range(60).map((n) => queues[n % 2].put(String(n), { delayMs: n % 3 })));
    await until(() => seen.length >= 60);
    await untilEqual(() => ours.size(), 0);
    assert.deepEqual(
      seen.sort((a, b) => a - b),
      range(60),
    );
  });
});
