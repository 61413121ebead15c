import assert from 'node:assert/strict';
import { once } from 'node:events';
import { connect as dial, createServer } from 'node:net';
import { pipeline } from 'node:stream';
import {
  ClusterState,
  ConnectionError,
  DataTooLargeError,
  InvalidOptionError,
  InvalidPathError,
  LeaderLatch,
} from 'zk-cluster-state';
import { parseConnectString } from '../../dist/lib/protocol/connect-string.js';
import { closing, connect, connectViaProxy, shared } from '../support/context.js';
import { closedPort, listen } from '../support/relay.js';
import { record } from '../support/waiting.js';

async function listener(onSocket?) {
  return { address: (await listen(onSocket)).connectString };
}

describe('connect strings', () => {
  const host = (name, port = 2181) => ({ name, port });
  for (const [typed, hosts, chroot] of [
    ['zk1', [host('zk1')], '/'],
    [' zk1:2182 , zk_2.example.com. ,\n', [host('zk1', 2182), host('zk_2.example.com.')], '/'],
    ['zk1:2181/', [host('zk1')], '/'],
    ['zk1,zk2,/app//x/ ', [host('zk1'), host('zk2')], '/app/x'],
    ['zk1/app,', [host('zk1')], '/app'],
    ['[::1]:2182,[::1]', [host('::1', 2182), host('::1')], '/'],
  ]) {
    it(`reads ${JSON.stringify(typed)}`, () => {
      assert.deepEqual(parseConnectString(typed), { hosts, chroot });
    });
  }

  for (const [typed, named] of [
    ['', /names no host/],
    ['/app', /names no host/],
    ['localhost,localhost:port', /'localhost:port' has no valid port/],
    ['localhost:70000', /'localhost:70000' has no valid port/],
    ['localhost:', /no valid port/],
    ['localhost:1 localhost:2', /no valid port/],
    ['::1:2181', /brackets/],
    ['[nonsense]:1', /no valid host/],
    ['127.0.0.256', /no valid host/],
    ['zk://localhost', /URL scheme/],
    ['localhost/a,localhost/a', /chroot before the last host/],
    ['localhost/a/../b', /"\.\."/],
    [undefined, /must be a string, not undefined/],
  ]) {
    it(`refuses ${JSON.stringify(typed)}, naming the bad part`, () =>
      assert.rejects(ClusterState.connect(typed), named));
  }

  it('connects past dead and silent hosts, whichever comes first', async () => {
    const hosts = [await closedPort(), (await listener()).address, shared.zk.connectString];
    const typed = ` ${hosts.join(' , ')},${shared.chroot}/ `;
    const options = { sessionTimeoutMs: 3000 };
    const states = await Promise.all(
      [1, 2, 3, 4, 5, 6].map(() => ClusterState.connect(typed, options)),
    );
    for (const state of states) assert.equal(await closing(state).exists('/'), true);
  });

  it('connects over IPv6', async function () {
    const [name, port] = shared.zk.connectString.split(':');
    const relay = createServer((socket) =>
      pipeline(socket, dial(Number(port), name), socket, () => {}),
    );
    await once(relay.listen(0, '::1'), 'listening').catch(() => this.skip());
    closing(relay);
    const state = await ClusterState.connect(`[::1]:${relay.address().port}`);
    assert.equal(closing(state).inspect().server, `[::1]:${relay.address().port}`);
  });
});

describe('an unreachable ensemble', () => {
  it('is named when the port is closed', async () => {
    const address = await closedPort();
    const error = await ClusterState.connect(address, { connectTimeoutMs: 500 }).catch((e) => e);
    assert.ok(error instanceof ConnectionError);
    assert.ok(error.message.includes(`within 500 ms: ${address} (refused`), error.message);
  });

  it('is named when the listener never answers', async () => {
    const { address } = await listener();
    await assert.rejects(ClusterState.connect(address, { connectTimeoutMs: 500 }), {
      name: 'ConnectionError',
      message: `Cannot connect within 500 ms: ${address} (no answer)`,
    });
  });

  it('is not dialled in a busy loop', async () => {
    let attempts = 0;
    const { address } = await listener((socket) => socket.destroy(void attempts++));
    await assert.rejects(
      ClusterState.connect(address, { connectTimeoutMs: 1000 }),
      ConnectionError,
    );
    assert.ok(attempts > 1 && attempts < 12, `${attempts} attempts`);
  });

  it('is given up when the signal says so', async () => {
    const controller = new AbortController();
    const { address } = await listener((socket) => socket.destroy(controller.abort('enough')));
    const connecting = ClusterState.connect(address, { signal: controller.signal });
    assert.equal(await connecting.catch((reason) => reason), 'enough');
  });
});

describe('bad input', () => {
  it('is refused by connect, naming the option', async () => {
    for (const [options, named] of [
      [{ sessionTimeout: 5 }, /Unknown option 'sessionTimeout'/],
      [{ sessionTimeoutMs: '5000' }, /sessionTimeoutMs must be a whole number.*'5000'/],
      [{ connectTimeoutMs: 0 }, /connectTimeoutMs/],
      [{ operationTimeoutMs: 2 ** 31 }, /operationTimeoutMs/],
      [{ retry: { retries: -1 } }, /retry\.retries/],
      [{ retry: 3 }, /Options must be an object/],
      [{ auth: { scheme: 'digest', credentials: 'a:hunter2' } }, /^(?!.*hunter2)auth must be/],
      [{ acl: [] }, /acl must be a non-empty/],
      [{ acl: [{ scheme: 'world', id: 'anyone', perm: 31 }] }, /acl\[0\]\.perms/],
      [{ driver: 'c' }, /driver must be one of 'wire', 'native'/],
      [{ sasl: 'ann:hunter2' }, /^(?!.*hunter2)sasl must be/],
      [{ sasl: { user: 'ann', password: 'hunter2' } }, /^(?!.*hunter2)Unknown option 'user'/],
      [{ sasl: { username: 'ann', password: ['hunter2'] } }, /^(?!.*hunter2)sasl must be/],
      [{ sasl: { mechanism: 'PLAIN' } }, /sasl\.mechanism/],
      [{ tls: 'hunter2' }, /^(?!.*hunter2)tls must be/],
      [{ tls: { ca: '/etc/zookeeper/ca.pem' } }, /tls\.ca must be the contents of a PEM file/],
      [{ signal: {} }, /signal must be an AbortSignal/],
    ]) {
      await assert.rejects(connect(options), { name: 'InvalidOptionError', message: named });
    }
  });

  it('is refused before anything is sent', async () => {
    const { state, proxy } = await connectViaProxy({ sessionTimeoutMs: 60_000 });
    const before = await proxy.stats();
    for (const path of [
      '',
      'a',
      '/a/../b',
      '/.',
      '/a\0b',
      '/a\nb',
      '/😀',
      '/\ufff0',
      7,
      undefined,
    ]) {
      await assert.rejects(state.getData(path), InvalidPathError);
      await assert.rejects(state.setData(path, ''), InvalidPathError);
      await assert.rejects(state.deleteNode(path), InvalidPathError);
      assert.throws(() => state.watchData(path), InvalidPathError);
    }
    await assert.rejects(state.create('/😀'), /U\+1F600/);
    await assert.rejects(state.exists(`/${'x'.repeat(2_000_000)}`), /longer than 65536/);
    for (const call of [
      () => state.setData('/a', null),
      () => state.setData('/a', { json: true }),
      () => state.setData('/a', '', { version: 1.5 }),
      () => state.create('/a', '', { ephemeral: true }),
      () => state.create('/a', '', { mode: 'EPHEMERAL' }),
      () => state.create('/a', '', { mode: 'ephemeral', ttlMs: 5 }),
      () => state.create('/a', '', { mode: 'container', sequential: true }),
      () => state.create('/a', '', { ttlMs: 2 ** 40 }),
      () => state.getData('/a', true),
      () => state.getData('/a', AbortSignal.abort()),
      () => state.deleteNode('/a', { recursive: 'false' }),
      () => state.update('/a', 'text'),
    ]) {
      await assert.rejects(call, InvalidOptionError, call.toString());
    }
    assert.throws(
      () => new LeaderLatch(Promise.resolve(state), '/a'),
      /await ClusterState\.connect/,
    );
    assert.deepEqual(await proxy.stats(), before);
  });

  it('is named as such when bytes take the place of options', async () => {
    const state = await connect();
    await assert.rejects(state.mkdirs('/a', Buffer.from('data')), /Options must be an object/);
  });

  it('costs a leader that writes 1,100,000 bytes no retry, connection or term', async () => {
    const { state, proxy } = await connectViaProxy();
    const latch = closing(new LeaderLatch(state, '/leader'));
    await latch.start();
    const { signal } = await latch.awaitLeadership();
    const connection = record(state.connection$);
    const large = Buffer.alloc(1_100_000);
    await assert.rejects(state.setData('/large', large), DataTooLargeError);
    await assert.rejects(state.create('/large', 'é'.repeat(550_000)), /1100000 bytes/);
    await assert.rejects(state.setEphemeralNode('/large', large), DataTooLargeError);
    await assert.rejects(
      state.update('/large', () => large),
      DataTooLargeError,
    );
    await state.sync();
    assert.equal((await proxy.stats()).requests.setData, 0);
    assert.deepEqual(connection.values, ['connected']);
    assert.equal(signal.aborted, false);
  });

  it('accepts the largest data that it says there is room for', async () => {
    const state = await connect({ retry: { retries: 0 } });
    const { message } = await state.create('/x', Buffer.alloc(2 ** 20)).catch((error) => error);
    const room = Number(/room for (\d+)/.exec(message)[1]);
    await state.create('/x', Buffer.alloc(room), { ttlMs: 600_000 });
    assert.equal((await state.getData('/x')).length, room);
    await assert.rejects(state.setData('/x', Buffer.alloc(room + 1)), DataTooLargeError);
  });
});
