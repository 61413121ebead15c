import assert from 'node:assert/strict';
import {
  BadVersionError,
  ClosedError,
  ClusterState,
  ClusterStateError,
  InvalidPathError,
  NodeExistsError,
  NoNodeError,
  NotEmptyError,
} from 'zk-cluster-state';
import { getEventListeners } from 'node:events';
import { promisify } from 'node:util';
import otherClient from 'node-zookeeper-client';
import { closing, connect, connectViaProxy, shared } from '../support/context.js';
import { range, text, until } from '../support/waiting.js';

describe('ClusterState', () => {
  let state: ClusterState;
  beforeEach(async () => (state = await connect()));

  it('reads a missing node as nothing', async () => {
    assert.equal(await state.getData('/none'), undefined);
    assert.equal(await state.getNode('/none'), undefined);
    assert.equal(await state.exists('/none'), false);
    assert.deepEqual(await state.getChildren('/none'), []);
    await state.deleteNode('/none');
  });

  it('creates missing parents, and lists names sorted', async () => {
    assert.equal(await state.create('/a/b/z', 'é中'), '/a/b/z');
    await state.setData('/a/b/m/deep', 'x');
    await state.mkdirs('/a/b/é/中');
    await state.mkdirs('/a/b');
    assert.deepEqual(await state.getChildren('/a/b'), ['m', 'z', 'é']);
    assert.equal(text(await state.getData('/a/b/z')), 'é中');
  });

  it('drops redundant slashes', async () => {
    assert.equal(await state.create('//a///b/', 'x'), '/a/b');
    assert.deepEqual(await state.getChildren('//'), ['a']);
  });

  it('gives zxids and the owner as bigint, and times in milliseconds', async () => {
    await state.create('/e', 'abc', { mode: 'ephemeral' });
    const { stat } = await state.getNode('/e');
    assert.equal(stat.ephemeralOwner, BigInt(state.inspect().sessionId));
    assert.ok(stat.czxid > 0n && stat.czxid === stat.mzxid);
    assert.ok(Math.abs(stat.ctime - Date.now()) < 60_000);
    assert.equal(stat.dataLength, 3);
  });

  it('checks versions, and creates nothing when given one', async () => {
    assert.equal((await state.setData('/v', 'a')).version, 0);
    assert.equal((await state.setData('/v', 'b', { version: 0 })).version, 1);
    await assert.rejects(state.setData('/v', 'c', { version: 0 }), BadVersionError);
    await assert.rejects(state.setData('/w', 'c', { version: 0 }), NoNodeError);
    await assert.rejects(state.deleteNode('/v', { version: 0 }), BadVersionError);
    await state.deleteNode('/v', { version: 1 });
    assert.deepEqual(await state.getChildren('/'), []);
  });

  it('gives errors a name, a code and the path without the chroot', async () => {
    await state.create('/x');
    const error = await state.create('/x').catch((thrown) => thrown);
    assert.ok(error instanceof NodeExistsError && error instanceof ClusterStateError);
    assert.deepEqual(
      [error.name, error.code, error.path],
      ['NodeExistsError', 'NODE_EXISTS', '/x'],
    );
  });

  it('numbers sequential nodes, and protects names as Curator does', async () => {
    assert.equal(await state.createSequential('/q/n-', 'x'), '/q/n-0000000000');
    assert.equal(await state.createSequential('/q/'), '/q/0000000001');
    assert.equal(await state.createSequential('/'), '/0000000001');
    const name = await state.create('/q/p-', '', { sequential: true, protected: true });
    assert.match(name, /^\/q\/_c_[0-9a-f-]{36}-p-0000000002$/);
  });

  it('ends ephemeral nodes with the session, and gives them no children', async () => {
    const other = await connect();
    await other.create('/e', '', { mode: 'ephemeral' });
    await assert.rejects(state.setData('/e/child', ''), InvalidPathError);
    await other.close();
    assert.equal(await state.exists('/e'), false);
  });

  it('makes containers and TTL nodes, which the server removes', async () => {
    await state.create('/box', '', { mode: 'container' });
    await state.create('/box/item');
    await state.deleteNode('/box/item');
    await state.create('/brief', '', { ttlMs: 50 });
    await state.create('/brief-', '', { ttlMs: 50, sequential: true });
    await state.create('/lasting', '', { ttlMs: 600_000 });
    await until(async () => (await state.getChildren('/')).join() === 'lasting');
  });

  it('deletes a tree only when asked, and not at all on a wrong version', async () => {
    await Promise.all(range(300).map((n) => state.setData(`/t/${n % 3}/${n}`, '')));
    await assert.rejects(state.deleteNode('/t'), NotEmptyError);
    await assert.rejects(state.deleteNode('/t', { recursive: true, version: 7 }), BadVersionError);
    assert.equal((await state.getChildren('/t/0')).length, 100);
    await assert.rejects(state.deleteNode('/', { recursive: true }), InvalidPathError);
    await state.deleteNode('/t', { recursive: true });
    assert.equal(await state.exists('/t'), false);
  });

  it('loses no concurrent update', async () => {
    const clients = [state, await connect(), await connect()];
    const increment = (old) => String(Number(old ?? 0) + 1);
    await Promise.all(range(150).map((n) => clients[n % 3].update('/count/n', increment)));
    await state.sync();
    assert.equal(text(await state.getData('/count/n')), '150');
  });

  it('passes on what an updater throws, and writes nothing', async () => {
    const failure = new Error('no');
    await assert.rejects(
      state.update('/u', () => Promise.reject(failure)),
      failure,
    );
    assert.equal(await state.exists('/u'), false);
  });

  it('is not held up by an updater that never settles', async () => {
    const stuck = state.update('/u', () => new Promise(() => {}), {
      signal: AbortSignal.timeout(50),
    });
    await Promise.all([
      assert.rejects(stuck, { name: 'TimeoutError' }),
      state.update('/u', () => 'next'),
    ]);
    assert.equal(text(await state.getData('/u')), 'next');
  });

  it('lets the later of two writes win, also on a missing node', async () => {
    await Promise.all(range(50).map((n) => state.setData('/deep/er/x', String(n))));
    assert.equal(text(await state.getData('/deep/er/x')), '49');
    await Promise.all([state.setData('/gone/x', ''), state.deleteNode('/gone/x')]);
    assert.equal(await state.exists('/gone/x'), false);
  });

  it('sends the bytes that it was given, though the buffer is reused', async () => {
    const buffer = Buffer.from('first');
    const writing = state.setData('/missing/parent', buffer);
    buffer.write('other');
    await writing;
    assert.equal(text(await state.getData('/missing/parent')), 'first');
  });

  it('reads null, empty and binary data, each distinct from no node', async () => {
    const binary = Uint8Array.from(range(256));
    await state.setData('/binary', binary);
    await state.setData('/empty', '');
    assert.deepEqual(await state.getData('/binary'), Buffer.from(binary));
    assert.deepEqual(await state.getData('/empty'), Buffer.alloc(0));
    await createWithNullData(`${shared.chroot}/null`);
    assert.deepEqual(await state.getData('/null'), Buffer.alloc(0));
    assert.equal(text(await state.update('/null', (old) => `${old.length}`)), '0');
  });

  it('creates a chroot of several levels', async () => {
    const nested = `${shared.zk.connectString}${shared.chroot}/a/b`;
    await closing(await ClusterState.connect(nested)).setData('/', 'root');
    assert.equal(text(await state.getData('/a/b')), 'root');
  });

  it('finishes requests in flight at close, refuses later ones, and closes twice', async () => {
    const writes = range(1000).map((n) => state.create(`/n${n}`));
    await Promise.all([state.close(), state.close()]);
    assert.equal((await Promise.all(writes)).length, 1000);
    await assert.rejects(state.getData('/n1'), ClosedError);
  });

  it('bounds the requests in flight', async () => {
    const reads = range(5000).map(() => state.exists('/'));
    assert.ok(state.inspect().requestsInFlight <= 256);
    assert.ok(state.inspect().requestsQueued >= 4744);
    assert.ok((await Promise.all(reads)).every(Boolean));
  });

  it('sends nothing for a signal that has aborted, and shares one among many calls', async () => {
    const { state: watched, proxy } = await connectViaProxy();
    const before = (await proxy.stats()).requests.create;
    const reason = new Error('stop');
    await assert.rejects(watched.create('/x', '', { signal: AbortSignal.abort(reason) }), reason);
    assert.equal((await proxy.stats()).requests.create, before);
    const { signal } = new AbortController();
    await Promise.all(range(100).map(() => watched.exists('/', { signal })));
    assert.equal(getEventListeners(signal, 'abort').length, 0);
  });
});

/** The binding cannot write null, so another client does. */
async function createWithNullData(path: string) {
  const client = otherClient.createClient(shared.zk.connectString);
  client.connect();
  await promisify(client.create.bind(client))(path).finally(() => client.close());
}
