import assert from 'node:assert/strict';
import { DataTooLargeError, Mutex, NoNodeError, Partitioner } from 'zk-cluster-state';
import { startZooKeeper } from 'zk-cluster-state/testing';
import { closing, connect, connectViaProxy, DRIVER, shared, T } from '../../support/context.js';
import {
  faultLasts,
  quiesce,
  range,
  reaches,
  record,
  text,
  until,
  untilEqual,
} from '../../support/waiting.js';

const EPHEMERAL = { mode: 'ephemeral' } as const;

async function expire(state, proxy) {
  await Promise.all([reaches(state, 'lost'), proxy.expireSession()]);
  await state.sync();
}

describe("the budget for a session's ephemeral nodes", () => {
  const SMALL = { maxRequestBytes: 10_000 };
  const FITTING = 18;
  /** Each takes 1,000 bytes of the budget, with its length and the chroot. */
  const pathOf = (n: number | string, length = 996) =>
    `/dir/${n}-`.padEnd(length - shared.chroot.length, 'x');
  const fill = (state, count = FITTING) =>
    Promise.all(range(count).map((n) => state.create(pathOf(n), '', EPHEMERAL)));
  const assertFull = (state) =>
    assert.rejects(state.create('/e', '', EPHEMERAL), {
      name: 'DataTooLargeError',
      message: /18000 bytes in all/,
    });

  it('leaves a server that restarts, after a session which used all of it @soak', async () => {
    const zk = closing(await startZooKeeper());
    const state = await connect({}, zk);
    await state.mkdirs('/dir');
    const outcomes = await Promise.allSettled(
      range(2400).map((n) => state.create(pathOf(n), '', EPHEMERAL)),
    );
    await state.close();
    await zk.restart();
    assert.deepEqual(await (await connect({}, zk)).getChildren('/dir'), []);
    const refusals = outcomes.flatMap(({ reason }) => reason ?? []);
    assert.equal(outcomes.length - refusals.length, 1887);
    assert.ok(refusals.every((error) => error instanceof DataTooLargeError));
  });

  it('covers every way to make one, and no persistent node', async () => {
    const state = await connect(SMALL);
    await fill(state);
    await assertFull(state);
    for (const make of [
      () => state.create('/e', '', { ...EPHEMERAL, sequential: true, protected: true }),
      () => state.setEphemeralNode('/e', ''),
      () => new Mutex(state, '/lock').acquire(),
      ...(DRIVER === 'wire'
        ? [() => state.transaction([{ type: 'create', path: '/e', ...EPHEMERAL }])]
        : []),
    ]) {
      await assert.rejects(make, DataTooLargeError);
    }
    await state.create('/persistent');
    assert.deepEqual(await state.getChildren('/'), ['dir', 'persistent']);
  });

  it('counts sequence numbers, and bytes rather than characters', async () => {
    const state = await connect(SMALL);
    await fill(state, FITTING - 1);
    const sequential = { ...EPHEMERAL, sequential: true };
    await assert.rejects(state.create(pathOf('é'), '', EPHEMERAL), DataTooLargeError);
    await assert.rejects(state.create(pathOf('s', 987), '', sequential), DataTooLargeError);
    await state.create(pathOf('s', 986), '', sequential);
  });

  it('has room again for what this client, another or an expiry has deleted', async () => {
    const { state, proxy } = await connectViaProxy(SMALL);
    await fill(state);
    for (const deleter of [state, await connect()]) {
      await deleter.deleteNode(pathOf(0));
      await state.create(pathOf(0), '', EPHEMERAL);
      await assertFull(state);
    }
    await expire(state, proxy);
    await fill(state);
    await assertFull(state);
  });

  it('lets a transaction replace a node when it is used up', async function () {
    if (DRIVER === 'native') this.skip();
    const state = await connect(SMALL);
    await fill(state);
    await state.transaction([
      { type: 'delete', path: pathOf(0) },
      { type: 'create', path: pathOf('new'), ...EPHEMERAL },
    ]);
    await assertFull(state);
  });

  it('counts a create whose reply was lost, and counts it once', async () => {
    const { state, proxy } = await connectViaProxy(SMALL);
    await fill(state, FITTING - 3);
    await proxy.loseReply({ operation: 'create' });
    await assert.rejects(state.create(pathOf('s', 986), '', { ...EPHEMERAL, sequential: true }), {
      name: 'OutcomeUnknownError',
    });
    for (const lose of ['loseReply', 'loseRequest']) {
      await proxy[lose]({ operation: 'create' });
      await state.create(pathOf(lose), '', EPHEMERAL);
    }
    await assertFull(state);
  });

  it('holds all kept nodes again after an expiry, and no more', async () => {
    const { state, proxy } = await connectViaProxy(SMALL);
    await Promise.all(range(FITTING).map((n) => state.setEphemeralNode(pathOf(n), '')));
    await expire(state, proxy);
    await untilEqual(async () => (await state.getChildren('/dir')).length, FITTING);
    await assertFull(state);
  });

  it('has a partitioner own what fits, say so once, and take more when there is room', async () => {
    const { state, proxy } = await connectViaProxy({ ...SMALL, sessionTimeoutMs: T });
    await fill(state, FITTING - 2);
    const shards = closing(new Partitioner(state, '/shards', { partitions: 60, id: 'only' }));
    const errors = record(shards.errors$);
    await shards.start();
    await until(() => errors.values.length > 0 && shards.owned.size > 5);
    await quiesce(state, state);
    assert.ok(shards.owned.size < 20);
    const before = (await proxy.stats()).bytesToClient;
    await faultLasts(T / 2);
    const bytes = (await proxy.stats()).bytesToClient - before;
    assert.ok(bytes < 60_000, `${bytes} bytes are more than three recounts`);
    await state.deleteNode('/dir', { recursive: true });
    await untilEqual(() => shards.owned.size, 60);
    assert.equal(errors.values.length, 1);
    assert.ok(errors.values[0] instanceof DataTooLargeError);
    assert.match(errors.values[0].message, /cannot own all its partitions of \/shards/);
  });
});

describe('a path that this client made ephemeral', () => {
  it('is not made persistent by a write after its node has gone', async () => {
    const { state, proxy } = await connectViaProxy();
    const other = await connect();
    const paths = [
      await state.create('/beat', '', EPHEMERAL),
      await state.create('/beat-', '', { ...EPHEMERAL, sequential: true }),
    ];
    await state.setData('/beat', 'alive');
    await expire(state, proxy);
    await state.create('/deleted', '', EPHEMERAL);
    await other.deleteNode('/deleted');
    for (const path of [...paths, '/deleted']) {
      await assert.rejects(state.setData(path, 'alive'), { name: 'NoNodeError', path });
      await assert.rejects(
        state.update(path, () => 'alive'),
        { name: 'NoNodeError', message: /setEphemeralNode/ },
      );
    }
    assert.deepEqual(await other.getChildren('/'), []);
  });

  it('is as any other once this client has deleted it', async () => {
    const { state, proxy } = await connectViaProxy();
    const paths = ['/deleted', '/tree/below', '/released'];
    for (const path of paths) await state.create(path, '', EPHEMERAL);
    await expire(state, proxy);
    await state.deleteNode('/deleted');
    await state.deleteNode('/tree', { recursive: true });
    await state.releaseEphemeralNode('/released');
    for (const path of paths) assert.equal((await state.setData(path, '')).ephemeralOwner, 0n);
  });
});

describe('version -1', () => {
  it('needs the node to exist, with any version', async () => {
    const state = await connect();
    const any = { version: -1 };
    await assert.rejects(state.setData('/n', 'x', any), NoNodeError);
    await assert.rejects(state.deleteNode('/n', any), NoNodeError);
    await assert.rejects(state.deleteNode('/n', { ...any, recursive: true }), NoNodeError);
    await state.create('/n');
    for (const data of ['a', 'b']) await state.setData('/n', data, any);
    assert.equal(text(await state.getData('/n')), 'b');
    await state.deleteNode('/n', any);
    assert.equal(await state.exists('/n'), false);
  });
});
