import assert from 'node:assert/strict';
import * as current from 'zk-cluster-state';
import { address, closing, DRIVER } from '../support/context.js';
import { countUnder } from '../support/recipes.js';
import { loadRelease } from '../support/released.js';
import { quiesce, range, record, text, track, until, untilEqual } from '../support/waiting.js';

(DRIVER === 'wire' ? describe : describe.skip)('beside release 0.2.0', () => {
  let released, old, ours;
  before(async function () {
    released = await loadRelease('0.2.0');
    if (!released) this.skip();
  });
  beforeEach(async () => {
    old = closing(await released.StormClusterState.connect(address()));
    ours = closing(await current.StormClusterState.connect(address()));
  });

  const QUEUE = '/cluster-state/@queues/q';
  const view = ({ data, attempt }) => [text(data), attempt];

  it('a latch has one leader, and each answers the other a request to resign', async () => {
    const [first, second] = [await old.leaderLatch('l'), await ours.leaderLatch('l')];
    const { token } = await first.awaitLeadership();
    await quiesce(ours.state);
    assert.equal(second.isLeader, false);
    await current.requestResignation(ours.state, first.path);
    assert.ok((await second.awaitLeadership()).token > token && !first.isLeader);
    await until(async () => (await first.participants()).length === 2);
    await released.requestResignation(old.state, first.path);
    await first.awaitLeadership();
    assert.equal(second.isLeader, false);
  });

  it('a mutex excludes', async () => {
    await ours.state.setData('/counter', '0');
    await Promise.all([
      countUnder(new released.Mutex(old.state, '/lock'), old.state, 25),
      countUnder(new current.Mutex(ours.state, '/lock'), ours.state, 25),
    ]);
    assert.equal(text(await ours.state.getData('/counter')), '50');
  });

  it('partitions are shared, whichever writes the plan', async () => {
    const join = (storm) => storm.partitioner('p', { partitions: 4 });
    const shared = (...members) =>
      until(
        () =>
          members.every(({ owned }) => owned.size === 2) &&
          new Set(members.flatMap(({ owned }) => [...owned])).size === 4,
      );
    const [first, second] = [await join(old), await join(ours)];
    await shared(first, second);
    await first.close();
    await shared(second, await join(old));
  });

  it('a key runs once, whichever comes first', async () => {
    for (const [key, first, second] of [
      ['a', old, ours],
      ['b', ours, old],
    ]) {
      let waiter;
      const work = async () => {
        waiter = track(second.runOnce('job', key, () => assert.fail('It ran again')));
        await until(
          async () =>
            (await ours.state.getChildren(`/cluster-state/@jobs/job/locks/${key}`)).length === 2,
        );
      };
      assert.deepEqual(
        [await first.runOnce('job', key, work), await waiter.promise],
        [true, false],
      );
    }
  });

  it('machine ids differ, and a stable one goes on where it stopped', async () => {
    const pod = { instanceId: 'pod-0', stable: true };
    const [before, beside] = [await old.machineId('ids', pod), await ours.machineId('ids')];
    const last = new released.Snowflake(before).next();
    await before.close();
    const after = await ours.machineId('ids', pod);
    assert.deepEqual([before.id, beside.id, after.id], [0, 1, 0]);
    assert.ok(new current.Snowflake(after).next() > last);
  });

  it('its items, attempts and dead letters open whole, and its nacks are no crashes', async () => {
    const theirs = old.workQueue('q', { maxAttempts: 6 });
    await Promise.all([theirs.put('dead'), theirs.put('tried')]);
    for (let left = 11; left > 0; left--) await (await theirs.take()).nack();
    await old.close();
    const queue = ours.workQueue('q');
    const [{ id, data, reason, attempts, failedAt }] = await queue.deadLetters();
    assert.deepEqual(
      [text(data), reason, attempts, failedAt > 0],
      ['dead', 'attempts', undefined, true],
    );
    await queue.retryDeadLetter(id);
    assert.deepEqual(
      [view(await queue.take()), view(await queue.take())],
      [
        ['tried', 6],
        ['dead', 1],
      ],
    );
  });

  it('it consumes what was delayed or given back, and what it leaves behind is swept', async () => {
    const [queue, theirs] = [ours.workQueue('q'), old.workQueue('q')];
    await Promise.all(['rejected', 'delayed', 'nacked'].map((data) => queue.put(data)));
    await (await queue.take()).reject('no');
    await (await queue.take()).nack({ delayMs: 1 });
    for (const item of [await queue.take(), await queue.take()]) await item.nack();
    const seen = [];
    theirs.consume((item) => seen.push(text(item.data)));
    await untilEqual(() => queue.size(), 0);
    assert.deepEqual(seen, ['nacked', 'delayed']);
    await theirs.dropDeadLetter((await theirs.deadLetters())[0].id);
    const left = async () =>
      [
        ...(await ours.state.getChildren(`${QUEUE}/claims`)),
        ...(await ours.state.getChildren(`${QUEUE}/reasons`)),
      ].length;
    assert.equal(await left(), 3);
    await old.close();
    closing(await current.StormClusterState.connect(address()))
      .workQueue('q')
      .consume(() => {});
    await untilEqual(left, 0);
  });

  it('both produce and consume, and each item is handled once', async () => {
    const [queues, seen] = [[old, ours].map((storm) => storm.workQueue('q')), []];
    const errors = record(ours.errors$);
    for (const queue of queues)
      queue.consume((item) => seen.push(Number(item.data)), { concurrency: 2 });
    await Promise.all(
      range(100).map((n) => queues[n % 2].put(String(n), n % 4 === 1 ? { delayMs: 5 } : {})),
    );
    await untilEqual(() => queues[1].size(), 0);
    assert.deepEqual([seen.sort((a, b) => a - b), errors.values], [range(100), []]);
  });
});
