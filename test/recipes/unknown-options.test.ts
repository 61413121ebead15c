import assert from 'node:assert/strict';
import * as zk from 'zk-cluster-state';
import { closing, connect, DRIVER } from '../support/context.js';
import { openStorm } from '../support/recipes.js';

/** For each method, the arguments that come before its options. */
type Calls = Record<string, unknown[]>;

const nothing = () => {};
const worker = { node: 'n', port: 1 };

async function assertRefusals(target, calls: Calls) {
  for (const [method, args] of Object.entries(calls)) {
    const refusal = { name: 'InvalidOptionError', message: /'unheardOf'/ };
    await assert.rejects(async () => target[method](...args, { unheardOf: 1 }), refusal, method);
  }
}

/** The methods that take the same arguments. */
const each = (methods: string, ...args: unknown[]): Calls =>
  Object.fromEntries(methods.split(' ').map((method) => [method, args]));

describe('an unknown option', () => {
  it('is refused by the client, its caches and its holds', async () => {
    const state = await connect();
    await assertRefusals(state, {
      ...each('watchData watchNode watchChildren watchTree cache hold unregister', '/a'),
      ...each('getData getNode getChildren exists sync mkdirs deleteNode', '/a'),
      ...each('create createSequential setData setEphemeralNode', '/a', ''),
      ...each('inspect close'),
      releaseEphemeralNode: ['/a'],
      register: [nothing],
      update: ['/a', nothing],
    });
    await assertRefusals(await state.cache('/a'), each('get children', '/a'));
    const hold = await new zk.Mutex(state, '/lock').acquire();
    await assertRefusals(hold, each('release close'));
    assert.ok(hold.isHeld);
  });

  it('is refused as a bare signal or a callback too, but what `map` adds passes', async () => {
    const state = await connect();
    const watchData = state.watchData.bind(state) as (...args: unknown[]) => unknown;
    assert.throws(() => watchData('/a', new AbortController().signal), /an AbortSignal/);
    assert.throws(() => watchData('/a', nothing), /takes no callback/);
    assert.equal(['/a', '/b'].map(watchData).length, 2);
    watchData('/a', {});
    watchData('/a', undefined);
  });

  it('is refused by the Storm layer and its collections', async () => {
    const storm = await openStorm();
    const records = storm.collection('records');
    await assertRefusals(storm, {
      ...each('watchLeader currentLeader leaderLatch machineId machineIds removeTopology', 'a'),
      schedule: ['a', { everyMs: 1000 }, nothing],
      runOnce: ['a', 'key', nothing],
    });
    await assertRefusals(records, {
      ...each('watch watchVersioned get getVersioned delete', 'a'),
      ...each('watchIds watchAll ids getAll cache'),
    });
    await assertRefusals(await records.cache(), { get: ['a'] });
    await assertRefusals(storm.backpressure, {
      ...each('watch isActive', 'a', 1000),
      ...each('set delete', 'a', worker),
      ...each('watchIds ids'),
      ...each('setUp tearDown', 'a'),
    });
    await assertRefusals(storm.blobs, { replicas: ['a'], announce: ['a', 'b', 1] });
    await assertRefusals(storm.workerHeartbeats, { of: ['a'], executorBeats: ['a', {}] });
    await assertRefusals(storm.errors, each('list last', 'a', 'b'));
    await assertRefusals(storm.workerKeys, { nextVersion: ['a', 'b'], removeExpired: ['a'] });
  });

  it('is refused by transactions and queue items', async function () {
    if (DRIVER === 'native') this.skip();
    const storm = await openStorm();
    const [records, queue] = [storm.collection('records'), storm.workQueue('queue')];
    await queue.put('item');
    const item = await queue.take();
    await assertRefusals(item, { ...each('ack nack'), reject: [new Error()] });
    await storm.transaction((tx) =>
      assertRefusals(tx, {
        ...each('get delete', records, 'a'),
        set: [records, 'a', 1],
        put: [queue, 'item'],
        ack: [item],
      }),
    );
    await item.ack();
  });

  it('is refused by the recipes', async () => {
    const state = await connect();
    const latch = closing(new zk.LeaderLatch(state, '/latch'));
    await assertRefusals(latch, { whileLeader: [nothing], ...each('start participants resign') });
    await assert.rejects(latch.participants({ watch: true } as never), /'watch'/);
    const shards = closing(new zk.Partitioner(state, '/shards', { partitions: 1 }));
    await assertRefusals(shards, { whileOwner: [nothing], partitionFor: ['a'], start: [] });
    await assertRefusals(new zk.KeyedMutex(state, '/keys'), { key: ['a'] });
    await assertRefusals(zk, { partitionFor: ['a', 1] });
    const discovery = closing(new zk.ServiceDiscovery(state, '/services'));
    await assertRefusals(discovery, { ...each('watch instances provider', 'a'), names: [] });
    await assertRefusals(discovery.provider('a'), { noteError: [{ id: 'a' }], get: [] });
    await assertRefusals(await discovery.register({ name: 'a' }), { unregister: [] });
    const election = closing(new zk.DefaultLeaderElectionService(state, '/flink'));
    for (const service of [election, new zk.StandaloneLeaderElectionService()]) {
      const calls = { start: [{}], stop: [], hasLeadership: ['a'], confirmLeadership: ['a', 'b'] };
      await assertRefusals(service, calls);
    }
  });

  it('is refused by machine ids', async () => {
    const distributor = closing(new zk.MachineIdDistributor(await connect()));
    const who = ['namespace', { instanceId: 'a' }] as const;
    const machine = await distributor.distribute(who[0], undefined, who[1]);
    await assertRefusals(distributor, each('revert find guard evict', ...who));
    await assertRefusals(closing(new zk.DefaultMachineIdGuarder(distributor)), {
      ...each('start stop guardNow getGuardianStates'),
      ...each('unregister getLease', ...who),
      register: [...who, 0],
    });
    await assertRefusals(new zk.Snowflake(machine), each('next nextNumber'));
    await assertRefusals(new zk.MemoryLocalState(), each('get remove exists', ...who));
  });

  it('is refused by constructors', async () => {
    const state = await connect();
    const calls = {
      ...each('Barrier AtomicLong ServiceDiscovery Mutex Collection', state, '/a'),
      Schedule: [state, '/a', { everyMs: 1000 }, nothing],
      FileLocalState: ['/unused'],
      MemoryLocalState: [],
    };
    const constructors = Object.keys(calls).map((name) => [
      name,
      (...args) => new zk[name](...args),
    ]);
    await assertRefusals(Object.fromEntries(constructors), calls);
  });
});
