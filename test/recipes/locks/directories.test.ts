import assert from 'node:assert/strict';
import {
  DefaultLeaderElectionService,
  DoubleBarrier,
  GroupMember,
  InvalidOptionError,
  KeyedMutex,
  Mutex,
  Partitioner,
  ReadWriteLock,
  Semaphore,
  ServiceDiscovery,
  TooManyLocksError,
} from 'zk-cluster-state';
import { closing, connect } from '../../support/context.js';
import { assertKeepsNothing } from '../../support/memory.js';
import { inLanes, joinLatch, openStorm } from '../../support/recipes.js';
import { record, until, untilEqual } from '../../support/waiting.js';

const nothing = () => {};

describe('directories', () => {
  let state, other;
  beforeEach(async () => ([state, other] = [await connect(), await connect()]));

  const useOnce = (options) => [
    new Mutex(state, '/app/mutex', options).run(nothing),
    new ReadWriteLock(state, '/app/read-write', options).read.run(nothing),
    new Semaphore(state, '/app/semaphore', { permits: 2, ...options }).run(nothing),
    closing(new DoubleBarrier(state, '/app/barrier', { size: 1, ...options })),
  ];
  async function useLocksAndBarrier(options = {}) {
    const barrier = (await Promise.all(useOnce(options))).at(-1);
    await barrier.enter();
    await barrier.leave();
  }

  it('of every recipe stay after their last use, and after their client has closed', async () => {
    await useLocksAndBarrier();
    await joinLatch(state, 'a', '/app/latch');
    await new GroupMember(state, '/app/group', { id: 'a' }).start();
    await new ServiceDiscovery(state, '/app/services').register({ name: 'api', port: 80 });
    const shards = new Partitioner(state, '/app/shards', { partitions: 1 });
    await shards.start();
    await until(() => shards.owned.size === 1);
    const flink = new DefaultLeaderElectionService(state, '/app/flink', { latchPath: '/app/l' });
    await flink.start({
      grantLeadership: (id) => flink.confirmLeadership(id, 'here'),
      revokeLeadership: nothing,
      handleError: assert.ifError,
    });
    await until(() => other.exists('/app/flink/connection_info'));
    const storm = await openStorm(state);
    await storm.machineId('ids', { instanceId: 'named' });
    await storm.machineId('ids');
    const instances = '/cluster-state/@machine-ids/ids/instances';
    await new Mutex(state, '/canary', { removeWhenEmpty: true }).acquire();
    await storm.close();
    await state.close();

    await untilEqual(() => other.exists('/canary'), false);
    await untilEqual(() => other.getChildren(instances), ['unstable-named']);
    const directories =
      'mutex read-write semaphore/locks semaphore/leases barrier latch group services/api ' +
      'shards/members shards/locks/0 flink';
    for (const name of directories.split(' ')) assert.ok(await other.exists(`/app/${name}`), name);
    assert.deepEqual(await new ServiceDiscovery(other, '/app/services').names(), []);
  });

  it('stay when another client has asked for them', async () => {
    await new Mutex(state, '/app/locks/x').run(nothing);
    await other.mkdirs('/app/locks');
    await state.close();
    assert.equal(await other.exists('/app/locks'), true);
  });

  it('go with `removeWhenEmpty`, which leaves their parents', async () => {
    await useLocksAndBarrier({ removeWhenEmpty: true });
    await untilEqual(() => other.getChildren('/app'), []);
    assert.equal(await other.exists('/app'), true);
    for (const options of [
      { removeWhenEmpty: 'yes' },
      { removeWhenEmpty: true, naming: 'kazoo' },
    ]) {
      assert.throws(() => new Mutex(state, '/lock', options), InvalidOptionError);
    }
  });

  it('of 10,000 locks make their client point to KeyedMutex, once @soak', async function () {
    // On the native driver and a busy machine, so many locks can take over a minute.
    this.timeout(180_000);
    const errors = record(state.errors$);
    const lock = (n) => new Mutex(state, `/orders/${n}`).run(nothing);
    await inLanes(9_999, lock);
    await Promise.all([lock(0), new KeyedMutex(state, '/keyed').key('a').run(nothing)]);
    assert.deepEqual(errors.values, []);
    await Promise.all([lock('a'), lock('b'), lock('c')]);
    assert.equal(errors.values.length, 1);
    assert.ok(errors.values[0] instanceof TooManyLocksError);
    assert.match(errors.values[0].message, /KeyedMutex/);
  });
});

describe('tries that fail while the same client holds the lock', () => {
  for (const side of ['read', 'write']) {
    it(`keep no memory, on the ${side} side @soak`, async () => {
      const lock = new ReadWriteLock(await connect(), '/lock');
      await lock.write.acquire();
      await assertKeepsNothing(async () => assert.equal(await lock[side].tryAcquire(), undefined));
    });
  }
});
