import assert from 'node:assert/strict';
import {
  AtomicLong,
  ClusterState,
  Mutex,
  OutcomeUnknownError,
  Partitioner,
  StormClusterState,
} from 'zk-cluster-state';
import { startZooKeeper } from 'zk-cluster-state/testing';
import { closing, connect, connectViaProxy, DRIVER } from '../../support/context.js';
import { openStorm } from '../../support/recipes.js';
import { losingCreate, until } from '../../support/waiting.js';

describe('a persistent create whose reply is lost', () => {
  let state, proxy, other;
  beforeEach(async () => {
    ({ state, proxy } = await connectViaProxy());
    other = await connect();
    await state.mkdirs('/dir');
  });

  const losing = (lose: string, write, meanwhile, path = '/dir/') =>
    losingCreate({ state, proxy }, lose, path, write, meanwhile);

  const consume = async () => {
    const name = await until(async () => (await other.getChildren('/dir'))[0]);
    await other.deleteNode(`/dir/${name}`);
  };
  const churn = async (directory = '/dir') => {
    await other.create(`${directory}/passing`);
    await other.deleteNode(`${directory}/passing`);
  };

  const WRITES = {
    create: () => state.create('/dir/job'),
    'a protected create': () => state.create('/dir/job', '', { protected: true, sequential: true }),
    update: () => state.update('/dir/job', () => 'once'),
    'an increment': () => new AtomicLong(state, '/dir/job').increment(),
    ...(DRIVER === 'wire' && {
      'a transaction': () => state.transaction([{ type: 'create', path: '/dir/job' }]),
    }),
  };

  for (const [name, write] of Object.entries(WRITES)) {
    it(`is not repeated by ${name} once another client has used the node`, async () => {
      await assert.rejects(losing('loseReply', write, consume), OutcomeUnknownError);
      assert.deepEqual(await other.getChildren('/dir'), []);
    });

    it(`is repeated by ${name} if its parent has only gained children since`, async () => {
      await churn();
      await state.sync();
      if (name !== 'update') await state.getChildren('/dir');
      await losing('loseRequest', write, () => other.create('/dir/unrelated'));
      assert.equal((await other.getChildren('/dir')).length, 2);
    });
  }

  it('is repeated if its parent has never lost a child, or is untouched', async () => {
    await losing('loseRequest', WRITES.create, () => other.create('/dir/unrelated'));
    await state.deleteNode('/dir/job');
    await state.exists('/dir');
    await losing(
      'loseRequest',
      () => state.createSequential('/dir/n-'),
      () => {},
    );
    assert.equal((await other.getChildren('/dir')).length, 2);
  });

  for (const isRemade of [false, true]) {
    it(`is not repeated if its parent was ${isRemade ? 'made again' : 'deleted'}`, async () => {
      const replace = async () => {
        await consume();
        await other.deleteNode('/dir');
        if (isRemade) await other.create('/dir');
      };
      await assert.rejects(losing('loseReply', WRITES.create, replace), OutcomeUnknownError);
      assert.equal(await other.exists('/dir/job'), false);
    });
  }

  it("is not repeated under a new server's root, whose count of deletions starts at -1", async () => {
    const zk = closing(await startZooKeeper());
    proxy = closing(await zk.proxy());
    state = closing(await ClusterState.connect(proxy.connectString, { driver: DRIVER }));
    other = closing(await ClusterState.connect(zk.connectString));
    const use = () => until(() => other.deleteNode('/job', { version: 0 }).then(() => true));
    const creating = losing('loseReply', () => state.create('/job'), use, '/job');
    await assert.rejects(creating, OutcomeUnknownError);
  });

  it('leaves a setData and a mkdirs unknown, as another client may have deleted their node', async () => {
    for (const write of [() => state.setData('/dir/set', 'x'), () => state.mkdirs('/dir/made')]) {
      await assert.rejects(losing('loseRequest', write, churn), OutcomeUnknownError);
    }
  });

  it('stays no obstacle to writes that are safe to repeat', async () => {
    const lose = (write) => losing('loseRequest', write, churn);
    await lose(() => state.create('/dir/ephemeral', '', { mode: 'ephemeral' }));
    await lose(() => state.setEphemeralNode('/dir/kept', ''));
    await lose(() => StormClusterState.open(state, { root: '/dir' }));
    const names = await other.getChildren('/dir');
    assert.deepEqual(names, ['@format', 'ephemeral', 'kept']);

    const shards = closing(new Partitioner(state, '/dir', { partitions: 1 }));
    await lose(() => shards.start());
    // It goes on to create its locks, and one of those could take the next loss.
    await shards.close();
    if (DRIVER === 'native') return;

    await using fence = await new Mutex(state, '/lock').acquire();
    await assert.rejects(
      lose(() => state.mkdirs('/dir/fenced', { fence })),
      OutcomeUnknownError,
    );
    await lose(() => state.transaction([{ type: 'create', path: '/dir/e', mode: 'ephemeral' }]));
  });

  it("stays no obstacle to a queue's put or a collection's transaction", async function () {
    if (DRIVER === 'native') this.skip();
    const storm = await openStorm(state);
    const jobs = storm.collection('jobs');
    await jobs.set('gone', 0);
    await jobs.delete('gone');
    const insert = () =>
      storm.transaction(async (tx) => tx.set(jobs, 'a', (await tx.get(jobs, 'a')) ?? 1));
    await losing('loseRequest', insert, () => other.create(`${jobs.path}/b`, '2'), jobs.path);
    assert.equal(await jobs.get('a'), 1);

    const queue = storm.workQueue('mail');
    await queue.put('first');
    const churnAll = async () => {
      for (const name of await other.getChildren(queue.path)) await churn(`${queue.path}/${name}`);
    };
    await losing('loseRequest', () => queue.put('second'), churnAll, queue.path);
    assert.equal(await queue.size(), 2);
  });
});
