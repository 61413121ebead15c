import assert from 'node:assert/strict';
import { firstValueFrom } from 'rxjs';
import { ClosedError, InvalidDataError, ValidationError } from 'zk-cluster-state';
import { z } from 'zod';
import {
  afterTest,
  connect,
  connectViaProxy,
  DRIVER,
  needsServer,
  T,
} from '../../support/context.js';
import { joinLatch, openStorm } from '../../support/recipes.js';
import {
  blockEventLoop,
  quiesce,
  range,
  reaches,
  record,
  until,
  untilEqual,
} from '../../support/waiting.js';

/** Another client's view of `count` new records. */
async function fill(count) {
  const counts = (await openStorm()).collection('counts');
  await counts.set('0', 0);
  await Promise.all(range(count - 1).map((n) => counts.set(`${n + 1}`, n + 1)));
  return counts;
}

function inEachTurn(work) {
  const turn = () => {
    work();
    next = setImmediate(turn);
  };
  let next = setImmediate(turn);
  afterTest(() => clearImmediate(next));
}

describe('reads of many records', () => {
  it('cost no term to a leader whose event loop works 25 ms in each turn', async () => {
    await fill(500);
    const storm = await openStorm(await connect({ sessionTimeoutMs: T }));
    const term = await (await joinLatch(storm.state, 'a')).awaitLeadership();
    let mostInFlight = 0;
    inEachTurn(() => {
      mostInFlight = Math.max(mostInFlight, storm.state.inspect().requestsInFlight);
      blockEventLoop(25);
    });
    assert.equal((await storm.collection('counts').getAll()).size, 500);
    assert.equal(term.signal.aborted, false);
    // The C client reads one reply in each turn, so a heartbeat waits a turn for each request ahead.
    if (DRIVER === 'native') assert.ok(mostInFlight <= 20, `${mostInFlight} were in flight`);
  });

  it('may take longer than operationTimeoutMs, and stop when they reject', async () => {
    await fill(2000);
    const { state, proxy } = await connectViaProxy({ operationTimeoutMs: 1000 });
    const counts = (await openStorm(state)).collection('counts');
    await proxy.delay(50);
    assert.equal((await counts.getAll()).size, 2000);
    await proxy.heal();

    const controller = new AbortController();
    const aborting = z.number().refine(() => !controller.abort(new Error('enough')));
    const storm = await openStorm(state);
    const bytes = async () => (await proxy.stats()).bytesToServer;
    const before = await bytes();
    const { signal } = controller;
    await assert.rejects(storm.collection('counts', aborting).getAll({ signal }), /enough/);
    await quiesce(state);
    const stopped = (await bytes()) - before;
    await proxy.loseReply({ operation: 'getData', skip: 3 });
    assert.equal((await counts.getAll()).size, 2000);
    assert.ok(stopped < ((await bytes()) - before - stopped) / 4, `${stopped} bytes`);
  });

  it('let the event loop turn while they decode, also for a second subscriber', async () => {
    await fill(150);
    let [inThisTurn, most] = [0, 0];
    inEachTurn(() => (inThisTurn = 0));
    const slow = z.number().refine(() => {
      most = Math.max(most, ++inThisTurn);
      blockEventLoop(1);
      return true;
    });
    const counts = (await openStorm()).collection('counts', slow);
    await record(counts.watchAll(), ({ size }) => size).shows(150);
    assert.equal((await firstValueFrom(counts.watchAll())).size, 150);
    assert.equal((await counts.getAll()).size, 150);
    assert.ok(most < 50, `${most} records in one turn`);
  });

  it('pay a few hundred bytes for a record that is added, changed or deleted', async function () {
    if (DRIVER === 'native') this.skip();
    needsServer(this, '3.6');
    const theirs = await fill(500);
    const { state, proxy } = await connectViaProxy({ sessionTimeoutMs: 60_000 });
    await using cache = await (await openStorm(state)).collection('counts').cache();
    for (const value of [1, 2, undefined]) {
      const before = (await proxy.stats()).bytesToClient;
      await (value ? theirs.set('new', value) : theirs.delete('new'));
      await until(() => cache.get('new') === value);
      assert.ok((await proxy.stats()).bytesToClient - before < 600);
    }
  });
});

describe('what is no valid record', () => {
  let state, jobs, errors;
  beforeEach(async () => {
    const storm = await openStorm();
    [state, jobs] = [storm.state, storm.collection('jobs', z.number())];
    errors = record(jobs.errors$);
  });

  it('gives a watch undefined, and a report', async () => {
    await state.setData(`${jobs.path}/a`, '"x"');
    assert.equal(await firstValueFrom(jobs.watch('a')), undefined);
    assert.equal(await firstValueFrom(jobs.watchVersioned('a')), undefined);
    assert.deepEqual(
      errors.values.map((error) => error instanceof ValidationError),
      [true, true],
    );
  });

  it('leaves a cache, unless that keeps the last valid value', async () => {
    await jobs.set('a', 1);
    await using dropping = await jobs.cache();
    await using keeping = await jobs.cache({ keepLastValid: true });
    const reports = record(keeping.errors$);
    await state.setData(`${jobs.path}/a`, '{oops');
    await until(() => dropping.get('a') === undefined && reports.values.length === 1);
    assert.equal(keeping.get('a'), 1);
    await jobs.set('a', 2);
    await untilEqual(() => keeping.get('a'), 2);
    await jobs.delete('a');
    await untilEqual(() => keeping.get('a'), undefined);
  });

  it('is reported if its name is no escaped id', async () => {
    const path = `${jobs.path}/http%3A%2F%2Fa`;
    await state.setData(path, '1');
    assert.deepEqual([await jobs.ids(), (await jobs.getAll()).size], [[], 0]);
    const ids = record(jobs.watchIds());
    await ids.shows([]);
    await jobs.set('a', 1);
    await ids.shows(['a']);
    assert.deepEqual(
      errors.values.map((error) => error instanceof InvalidDataError && error.path),
      [path, path, path],
    );
  });
});

describe("a collection's cache", () => {
  it('has the last known values in an outage, and catches up after an expiry', async () => {
    const theirs = await fill(3);
    const { state, proxy } = await connectViaProxy();
    const storm = await openStorm(state);
    const cache = await storm.collection('counts', z.number()).cache();
    const [errors, changes] = [record(cache.errors$), record(cache.changes$)];
    const loaded = cache.all;
    const down = reaches(state, 'suspended');
    await proxy.refuse();
    await down;
    await Promise.all([theirs.set('0', 'bad'), theirs.delete('1'), theirs.set('a/b', 7)]);
    await proxy.expireSession();
    assert.deepEqual(
      [cache.get('1'), cache.get('a/b'), cache.all === loaded],
      [1, undefined, true],
    );
    await proxy.heal();
    await untilEqual(() => Object.fromEntries(cache.all), { 2: 2, 'a/b': 7 });
    assert.deepEqual(
      [loaded.size, changes.values.length, errors.values.map(({ path }) => path)],
      [3, 1, [`${theirs.path}/0`]],
    );
    await storm.close();
    assert.throws(() => cache.get('2'), ClosedError);
    await until(() => state.inspect().watches === 0);
  });

  it('leaves no watch when its loading is aborted', async () => {
    const { state, proxy } = await connectViaProxy();
    const counts = (await openStorm(state)).collection('counts');
    await assert.rejects(counts.cache({ signal: AbortSignal.abort() }), { name: 'AbortError' });
    await proxy.silence();
    await assert.rejects(counts.cache({ signal: AbortSignal.timeout(20) }), {
      name: 'TimeoutError',
    });
    await proxy.heal();
    await quiesce(state);
    assert.equal(state.inspect().watches, 0);
  });
});
