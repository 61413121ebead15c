import assert from 'node:assert/strict';
import {
  AtomicLong,
  Barrier,
  ClusterState,
  DoubleBarrier,
  GroupMember,
  LeaderLatch,
  Mutex,
  ReadWriteLock,
  requestResignation,
  ResignationRequestedError,
  ResignationTimeoutError,
  Semaphore,
  SequenceOverflowError,
  ServiceDiscovery,
  SharedCount,
  SharedValue,
} from 'zk-cluster-state';
import { startZooKeeper } from 'zk-cluster-state/testing';
import { fourLetterWord } from '../../dist/testing/four-letter-words.js';
import {
  closing,
  connect,
  needsInstalledServer,
  needsServer,
  scratchFolder,
  shared,
} from '../support/context.js';
import { useJvm, useKazoo } from '../support/peers.js';
import { countUnder, joinLatch } from '../support/recipes.js';
import {
  quiesce,
  range,
  record,
  text,
  track,
  until,
  untilEqual,
  whenAborted,
} from '../support/waiting.js';

/** How many sessions have a data watch on the node. */
async function watchersOf(path) {
  const report = await fourLetterWord(shared.zk.address, 'wchp');
  const entry = report
    .split(/^(?=\/)/m)
    .find((each) => each.startsWith(`${shared.chroot}${path}\n`));
  return entry?.match(/0x/g).length ?? 0;
}

describe('beside Curator', () => {
  let state, jvm;
  beforeEach(async function () {
    state = await connect();
    jvm = await useJvm(this);
  });

  it('shares a latch: each waits for the other, and names the same leader', async () => {
    const latch = await joinLatch(state, 'nöde');
    const leader = record(latch.leader$);
    await latch.awaitLeadership();
    await jvm('latch.start /leader');
    await untilEqual(() => jvm('latch.line /leader'), '[nöde, jvm]');
    assert.deepEqual(
      [await jvm('latch.leader /leader'), await jvm('latch.leads /leader')],
      ['nöde', 'false'],
    );
    await latch.resign();
    await jvm('latch.await /leader');
    await leader.shows('jvm');
    assert.deepEqual([await jvm('latch.leader /leader'), latch.isLeader], ['jvm', false]);
    await jvm('latch.close /leader');
    await latch.awaitLeadership();
  });

  for (const [kind, make] of [
    ['mutex', () => new Mutex(state, '/lock')],
    ['write', () => new ReadWriteLock(state, '/lock').write],
    ['semaphore', () => new Semaphore(state, '/lock', { permits: 1 })],
  ]) {
    it(`counts right under a shared ${kind} lock`, async () => {
      await state.setData('/counter', '0');
      const hold = await make().acquire();
      const theirs = jvm(`lock.count /lock ${kind}`);
      await until(
        async () =>
          (await state.getChildren(kind === 'semaphore' ? '/lock/leases' : '/lock')).length === 2,
      );
      assert.equal(text(await state.getData('/counter')), '0');
      await Promise.all([theirs, countUnder(make(), state, 100), hold.release()]);
      assert.equal(text(await state.getData('/counter')), '200');
    });
  }

  it("gives up a lock for Curator's Revoker, and revokes Curator's", async () => {
    const mutex = new Mutex(state, '/lock');
    const hold = await mutex.acquire();
    await jvm('lock.revocable /lock');
    await until(async () => (await mutex.participants()).length === 2);
    await jvm(`lock.revoke ${(await mutex.participants())[0].path}`);
    await whenAborted(hold.signal);
    assert.ok(hold.signal.reason instanceof ResignationRequestedError);
    await hold.release();
    // Curator notices only a write that comes after its watch, so the request may need repeating.
    await until(() => requestResignation(state, '/lock', { timeoutMs: 200 }));
    assert.deepEqual(await mutex.participants(), []);
  });

  it("times out on asking Curator's latch to resign, and leaves it its id", async () => {
    await jvm('latch.start /leader');
    await jvm('latch.await /leader');
    const request = requestResignation(state, '/leader', { timeoutMs: 100 });
    await assert.rejects(request, ResignationTimeoutError);
    assert.deepEqual(
      [await jvm('latch.leader /leader'), await jvm('latch.leads /leader')],
      ['jvm', 'true'],
    );
  });

  it("hands over to Curator's latch when asked to resign", async () => {
    const latch = closing(new LeaderLatch(state, '/leader', { id: 'node', drainMs: 60_000 }));
    await latch.start();
    const { signal } = await latch.awaitLeadership();
    const [ticket] = await state.getChildren('/leader');
    await jvm('latch.start /leader');
    // Curator sets this watch once, and a write to the ticket would use it up.
    await until(async () => (await watchersOf(`/leader/${ticket}`)) === 2);
    const request = requestResignation(state, '/leader');
    await whenAborted(signal);
    assert.deepEqual(
      [await jvm('latch.leader /leader'), await jvm('latch.leads /leader')],
      ['node', 'false'],
    );
    await Promise.all([latch.resign(), request]);
    await untilEqual(() => jvm('latch.leads /leader'), 'true');
    assert.equal(await jvm('latch.line /leader'), '[jvm, node]');
  });

  it('shares a mutex and a read-write lock in both directions', async () => {
    const { read, write } = new ReadWriteLock(state, '/rw');
    const ours = { mutex: new Mutex(state, '/mutex'), read, write };
    for (const [held, tried, isFree] of [
      ['mutex', 'mutex', false],
      ['read', 'read', true],
      ['read', 'write', false],
      ['write', 'read', false],
    ]) {
      const path = held === 'mutex' ? '/mutex' : '/rw';
      await ours[held].run(async () =>
        assert.equal(await jvm(`lock.try ${path} ${tried}`), String(isFree)),
      );
      if (isFree) await jvm(`lock.release ${path} ${tried}`);
      await jvm(`lock.acquire ${path} ${held}`);
      const hold = await ours[tried].tryAcquire();
      assert.equal(hold !== undefined, isFree);
      await Promise.all([hold?.release(), jvm(`lock.release ${path} ${held}`)]);
    }
  });

  it("shares a semaphore's permits", async () => {
    const semaphore = new Semaphore(state, '/pool', { permits: 2 });
    await semaphore.acquire();
    assert.equal(await jvm('semaphore.try /pool 2'), 'true');
    assert.equal(await semaphore.tryAcquire(), undefined);
    await jvm('semaphore.release');
    await semaphore.acquire();
    assert.equal(await jvm('semaphore.try /pool 2'), 'false');
  });

  it('shares a barrier', async () => {
    const barrier = new Barrier(state, '/gate');
    await barrier.set();
    assert.equal(await jvm('barrier.wait /gate 50'), 'false');
    await barrier.remove();
    assert.equal(await jvm('barrier.wait /gate 30000'), 'true');
    await jvm('barrier.set /gate');
    const waiting = track(barrier.wait());
    await quiesce(state);
    assert.equal(waiting.settled, false);
    await Promise.all([jvm('barrier.remove /gate'), waiting.promise]);
  });

  it('shares a double barrier, whichever side comes first', async () => {
    for (const round of range(6)) {
      const path = `/round${round}`;
      const ours = closing(new DoubleBarrier(state, path, { size: 2 }));
      for (const step of ['enter', 'leave']) {
        const sides = [() => ours[step](), () => jvm(`double.${step} ${path} 2`)];
        const first = track(sides[round % 2]());
        await until(async () => (await state.getChildren(path)).length > 0);
        await quiesce(state);
        assert.equal(first.settled, false);
        await Promise.all([first.promise, sides[1 - (round % 2)]()]);
      }
      assert.deepEqual(await state.getChildren(path), []);
    }
  });

  it("stays in a double barrier until Curator's member has left, which may count again", async () => {
    const second = await connect();
    const theirs = jvm('double.enter /round 3');
    await until(async () => (await state.getChildren('/round')).length === 1);
    const ours = [state, second].map((each) =>
      closing(new DoubleBarrier(each, '/round', { size: 3 })),
    );
    await Promise.all([theirs, ...ours.map((each) => each.enter())]);
    const leaving = Promise.all(ours.map((each) => each.leave()));
    await quiesce(state, second);
    assert.equal((await state.getChildren('/round')).filter((name) => name !== 'ready').length, 3);
    await Promise.all([jvm('double.leave /round 3'), leaving]);
    assert.deepEqual(await state.getChildren('/round'), []);
  });

  it('shares values, counts and longs', async () => {
    const [value, count, long] = [
      new SharedValue(state, '/v'),
      new SharedCount(state, '/c'),
      new AtomicLong(state, '/l'),
    ];
    await Promise.all([
      value.set(Buffer.from('00ff', 'hex')),
      count.set(1234),
      long.set(-(2n ** 62n)),
    ]);
    assert.deepEqual([await jvm('value.get /v'), await jvm('count.get /c')], ['00ff', '1234']);
    await Promise.all([jvm('value.set /v 0100'), jvm('count.set /c -7')]);
    await Promise.all(range(30).flatMap(() => [jvm('long.add /l 100'), long.increment()]));
    assert.deepEqual([(await value.get()).toString('hex'), await count.get()], ['0100', -7]);
    assert.equal(await jvm('long.add /l 0'), String(3030n - 2n ** 62n));
    assert.equal(await long.get(), 3030n - 2n ** 62n);
  });

  it('shares a group', async function () {
    needsServer(this, '3.6'); // For Curator's own cache.
    const member = closing(new GroupMember(state, '/group', { id: 'node', payload: 'ours' }));
    await Promise.all([member.start(), jvm('group.join /group theirs')]);
    await untilEqual(() => jvm('group.members /group'), '[jvm=theirs, node=ours]');
    await record(member.members$, (all) => text(all.get('jvm'))).shows('theirs');
  });

  it('shares service instances', async () => {
    const discovery = closing(new ServiceDiscovery(state, '/services'));
    await jvm('discovery.register /services');
    const [{ address, port, payload, uriSpec, enabled }] = await discovery.instances('api');
    assert.deepEqual(
      [address, port, payload, enabled],
      ['127.0.0.2', 81, { '@class': 'java.util.HashMap', zone: 'b' }, true],
    );
    const details = { name: 'api', address: '127.0.0.3', port: 82 };
    await discovery.register({
      ...details,
      id: 'n1',
      uriSpec,
      payload: { zone: 'a', '@class': 'java.util.HashMap' },
    });
    await discovery.register({ ...details, id: 'n2', enabled: false });
    assert.equal(
      await jvm('discovery.list /services'),
      'jvm http://127.0.0.2 81 {zone=b} true; n1 http://127.0.0.3 82 {zone=a} true; n2  82 null false',
    );
  });

  it('keeps the holder, and refuses newcomers, when sequence numbers run out @soak', async function () {
    needsInstalledServer(this);
    const dataDir = scratchFolder();
    await jvm(`snapshot ${dataDir} ${2 ** 31 - 3}`);
    await using zk = await startZooKeeper({ runtime: 'installed', config: { dataDir } });
    await using worn = await ClusterState.connect(zk.connectString);
    const mutex = new Mutex(worn, '/worn');
    const hold = await mutex.acquire();
    const waiter = track(mutex.acquire());
    await quiesce(worn);
    await Promise.all(range(3).map(() => assert.rejects(mutex.acquire(), SequenceOverflowError)));
    await Promise.all(
      range(3).map((n) =>
        worn.transaction([
          { type: 'create', path: `/worn/${n}-lock-`, mode: 'ephemeral', sequential: true },
        ]),
      ),
    );

    assert.deepEqual([hold.isHeld, waiter.settled], [true, false]);
    await hold.release();
    assert.ok((await waiter.promise).token > hold.token);
  });
});

describe('beside kazoo', () => {
  it('waits for its lock under either naming, and is waited for under its own', async function () {
    const state = await connect();
    const kazoo = useKazoo(this);
    const mutex = new Mutex(state, '/lock', { naming: 'kazoo' });
    assert.equal(await kazoo('try /lock'), 'True');
    assert.deepEqual(
      [await mutex.tryAcquire(), await new Mutex(state, '/lock').tryAcquire()],
      [undefined, undefined],
    );
    await kazoo('release /lock');
    await mutex.run(async () => assert.equal(await kazoo('try /lock'), 'False'));
    await state.setData('/counter', '0');
    await Promise.all([kazoo('count /lock'), countUnder(mutex, state, 100)]);
    assert.equal(text(await state.getData('/counter')), '200');
  });

  it('keeps its directory when that empties, which its Lock relies on', async function () {
    const state = await connect();
    const kazoo = useKazoo(this);
    const hold = await new Mutex(state, '/lock', { naming: 'kazoo' }).acquire();
    assert.equal(await kazoo('try /lock'), 'False');
    await hold.release();
    await new Mutex(state, '/container', { removeWhenEmpty: true }).run(() => {});
    await untilEqual(() => state.getChildren('/'), ['lock']);
    assert.equal(await kazoo('try /lock'), 'True');
  });
});
