// How long runOnce remembers, on an embedded server whose clock the tests move.
import assert from 'node:assert/strict';
import { runOnce } from 'zk-cluster-state';
import { startZooKeeper } from 'zk-cluster-state/testing';
import { address, closing, connect, connectViaProxy, DRIVER } from '../../support/context.js';
import { loadRelease } from '../../support/released.js';
import { range, until, untilEqual } from '../../support/waiting.js';

const DAY = 86_400_000;
const nothing = () => {};

(DRIVER === 'wire' ? describe : describe.skip)("runOnce's memory", () => {
  let zk;
  before(async () => (zk = await startZooKeeper({ runtime: 'embedded' })));
  after(() => zk.close());

  /** As a process does that starts, runs one key and exits. */
  async function runInNewClient(key, options = {}) {
    await using state = await connect({}, zk);
    return await runOnce(state, '/job', key, nothing, options);
  }

  async function storeMarkers(state, prefix, count, rememberMs = Number.MAX_SAFE_INTEGER) {
    const data = JSON.stringify({ version: 1, token: '1', rememberMs });
    await Promise.all(range(count).map((n) => state.create(`/job/done/${prefix}${n}`, data)));
  }

  const countMarkers = async (state) => (await state.getNode('/job/done')).stat.numChildren;

  it('runs a migration once, however often and late its service starts', async () => {
    const ran = [];
    for (const day of [0, 8, 16, 4000]) {
      await zk.advanceClock(day * DAY);
      ran.push(await runInNewClient('migration'));
      await runInNewClient(`day ${day}`);
    }
    assert.deepEqual(ran, [true, false, false, false]);
  });

  it('forgets a key after its rememberMs, and is swept by processes that exit at once', async () => {
    assert.equal(await runInNewClient('monday', { rememberMs: 6 * DAY }), true);
    await zk.advanceClock(5 * DAY);
    assert.equal(await runInNewClient('monday'), false);
    await zk.advanceClock(2 * DAY);
    await runInNewClient('other');
    assert.deepEqual(await (await connect({}, zk)).getChildren('/job/done'), ['other']);
    assert.equal(await runInNewClient('monday'), true);
  });

  it('forgets only the oldest keys beyond 10,000, and only after seven days @soak', async () => {
    const state = await connect({}, zk);
    await runOnce(state, '/job', 'explicit', nothing, { rememberMs: Number.MAX_SAFE_INTEGER });
    // That call's sweep must end before the clock moves, or it would count as a later one.
    await until(async () => (await state.getStat('/job/done')).version > 0);
    await storeMarkers(state, 'oldest', 20);
    await zk.advanceClock(DAY);
    await storeMarkers(state, 'newer', 9997);
    await zk.advanceClock(5 * DAY);
    const early = await connect({}, zk);
    const { version } = (await state.getNode('/job/done')).stat;
    await runOnce(early, '/job', 'a', nothing);
    await untilEqual(async () => (await state.getNode('/job/done')).stat.version, version + 1);
    assert.equal(await countMarkers(state), 10_019);
    await zk.advanceClock(30 * DAY);
    await runOnce(await connect({}, zk), '/job', 'b', nothing);
    await untilEqual(() => countMarkers(state), 10_000);
    const names = await state.getChildren('/job/done');
    assert.deepEqual(
      names.filter((name) => !name.startsWith('newer')),
      ['a', 'b', 'explicit'],
    );
  });

  it('sweeps after the call has returned, in batches, and goes on after a cut', async () => {
    const { state, proxy } = await connectViaProxy({}, zk);
    await storeMarkers(state, 'expired', 1000, 1);
    await zk.advanceClock(DAY);
    const requests = async () =>
      Object.values<number>((await proxy.stats()).requests).reduce((sum, each) => sum + each);
    const before = await requests();
    assert.equal(await runOnce(state, '/job', 'k', nothing), true);
    assert.equal(await countMarkers(state), 1001);
    await proxy.cut();
    const other = await connect({}, zk);
    await untilEqual(() => other.getChildren('/job/done'), ['k']);
    // A key's lock that is held for over 10 ms costs a watch, and all else travels in batches.
    assert.ok((await requests()) - before < 3000);
  });

  it('shares its markers with release 0.3.0, whose own keep their seven days', async function () {
    const old = (await loadRelease('0.3.0')) ?? this.skip();
    const theirs = closing(await old.ClusterState.connect(address(zk)));
    const runOld = (key) => old.runOnce(theirs, '/job', key, nothing);
    assert.deepEqual([await runOld('old'), await runInNewClient('new')], [true, true]);
    assert.deepEqual([await runOld('new'), await runInNewClient('old')], [false, false]);
    await zk.advanceClock(8 * DAY);
    // This also makes the old release sweep.
    await runOld('later');
    assert.deepEqual([await runOld('new'), await runInNewClient('old')], [false, true]);
  });
});
