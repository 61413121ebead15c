import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { spawnSync } from 'node:child_process';
import { fstatSync, readdirSync, readlinkSync } from 'node:fs';
import { createRequire } from 'node:module';
import { ClusterState, NoAuthError } from 'zk-cluster-state';
import { hasNativeDriver } from '../../support/addons.js';
import * as context from '../../support/context.js';
import { startFixture, startProgram } from '../../support/processes.js';
import { heapAfterGc, range, until } from '../../support/waiting.js';

const { address, closing, shared } = context;
/** The driver under test, which `describeOn` sets. */
let driver;
const connect = (options?) => context.connect({ driver, ...options });
const connectViaProxy = () => context.connectViaProxy({ driver });

function describeOn(name, title, tests) {
  describe(`the ${name} driver ${title}`, () => {
    before(function () {
      if (name === 'native' && !hasNativeDriver()) this.skip();
      driver = name;
    });
    tests();
  });
}

function openSockets() {
  const isSocket = (fd) => {
    try {
      return fstatSync(fd).isSocket();
    } catch {
      return false;
    }
  };
  return readdirSync('/dev/fd').map(Number).filter(isSocket);
}

function onLinux(test) {
  if (process.platform !== 'linux') test.skip();
}

/** Loopback's large buffers hide what a real network does to large messages. */
async function connectWithSmallBuffers(options) {
  const before = openSockets();
  const state = await connect(options);
  const [socket] = openSockets().filter((fd) => !before.includes(fd));
  const setsockopt = createRequire(import.meta.url)('koffi')
    .load(null)
    .func('int setsockopt(int, int, int, int *, int)');
  const [SOL_SOCKET, SO_SNDBUF, SO_RCVBUF] = [1, 7, 8];
  assert.equal(setsockopt(socket, SOL_SOCKET, SO_SNDBUF, [32_768], 4), 0);
  assert.equal(setsockopt(socket, SOL_SOCKET, SO_RCVBUF, [32_768], 4), 0);
  return state;
}

async function startBusyClient(settings) {
  const proxy = closing(await shared.zk.proxy());
  const client = startFixture('busy-client.js', { address: address(proxy), driver, ...settings });
  const count = (wanted) => {
    assert.equal(client.child.exitCode ?? client.child.signalCode, null, client.stderr);
    return client.messages.filter(({ connection }) => connection === wanted).length;
  };
  await until(() => count('connected'));
  async function check() {
    client.child.send({ command: 'check' });
    return client.heard((message) => 'rounds' in message);
  }
  return { proxy, count, check };
}

describeOn('native', 'works around the binding, and', () => {
  it('lets a busy process survive 60 cuts, with its session and its other sockets @soak', async () => {
    const { proxy, count, check } = await startBusyClient({ workMs: 20 });
    for (const cut of range(60)) {
      await proxy.cut();
      await until(() => count('reconnected') > cut);
      const { requests } = await proxy.stats();
      await until(async () => (await proxy.stats()).requests.setData > requests.setData + 1);
    }
    const { rounds, sockets } = await check();
    assert.ok(rounds >= 60);
    assert.equal(sockets, 60);
    assert.equal(count('lost'), 0);
  });

  it('reconnects in a process that has children', async () => {
    const { proxy, count, check } = await startBusyClient({ workMs: 0, spawns: true });
    for (const cut of range(5)) {
      await proxy.cut();
      await until(() => count('reconnected') > cut);
    }
    assert.equal((await check()).sockets, 5);
  });

  it('gives no child its socket', async function () {
    onLinux(this);
    const before = openSockets();
    await connect();
    const [ours] = openSockets().filter((fd) => !before.includes(fd));
    const { child } = startProgram('cat', []);
    const folder = `/proc/${child.pid}/fd`;
    const inherited = readdirSync(folder).filter((fd) => Number(fd) === ours);
    assert.match(readlinkSync(`/proc/self/fd/${ours}`), /^socket:/);
    assert.deepEqual(inherited, []);
  });

  it('deafens no other socket after receive timeouts in a busy process', async () => {
    const { proxy, count, check } = await startBusyClient({ workMs: 20, sessionTimeoutMs: 1000 });
    for (const round of range(3)) {
      await proxy.silence();
      await until(() => count('suspended') > round);
      await proxy.heal();
      await until(() => count('reconnected') === count('suspended'));
    }
    assert.ok((await check()).sockets >= 3);
  });

  it('reads a reply that comes in many pieces, and keeps the session', async function () {
    onLinux(this);
    const data = randomBytes(1_000_000);
    await (await connect()).setData('/large', data);
    const state = await connectWithSmallBuffers({ retry: { retries: 0 } });
    const { sessionId } = state.inspect();
    assert.ok(data.equals(await state.getData('/large')));
    assert.equal(state.inspect().sessionId, sessionId);
  });

  it('sends a request larger than the socket buffer without waiting for a timer', async function () {
    onLinux(this);
    // The first timer, our heartbeat's, is due after the call's deadline.
    const options = { sessionTimeoutMs: 60_000, operationTimeoutMs: 9000 };
    const state = await connectWithSmallBuffers(options);
    await state.create('/large');
    const stat = await state.setData('/large', Buffer.alloc(1_048_000));
    assert.equal(stat.dataLength, 1_048_000);
  });

  it('gives the binding addresses, not names', async () => {
    const byName = address().replace(/^[^:]+/, 'localhost');
    const state = closing(await ClusterState.connect(byName, { driver }));
    assert.match(state.inspect().server, /^(127\.0\.0\.1|\[::1\]):\d+$/);
  });

  it('refuses to connect from a worker thread, and the process survives', async () => {
    const client = startFixture('worker-thread.js', { address: address(), driver });
    const { before, after, mainWorks } = await client.heard(Boolean);
    assert.match(before, /^BindingError: .*worker thread/);
    assert.equal(after, before);
    assert.equal(mainWorks, true);
    assert.equal(await client.exited, 0);
  });
});

function testsForBoth() {
  it('moves on from an unreachable network and an unknown name, and names both', function () {
    if (spawnSync('unshare', ['--map-root-user', '--net', 'true']).status !== 0) this.skip();
    const program = `require('zk-cluster-state').ClusterState
      .connect('127.0.0.1:1,zk.invalid', { connectTimeoutMs: 2000, driver: '${driver}' })
      .catch((error) => console.log(error.name, error.message))`;
    const args = ['--map-root-user', '--net', process.execPath, '-e', program];
    const { stdout, status } = spawnSync('unshare', args, { encoding: 'utf8' });
    assert.match(
      stdout,
      /^ConnectionError .*127\.0\.0\.1:1 \((refused|unreachable).*zk\.invalid:2181 \(getaddrinfo/,
    );
    assert.equal(status, 0);
  });

  it('removes its ephemeral nodes on close, with a thousand requests in flight', async () => {
    const [state, observer] = [await connect(), await connect()];
    await state.create('/e', '', { mode: 'ephemeral' });
    const writes = Promise.all(range(1000).map(() => state.setData('/e', 'x')));
    await state.close();
    assert.equal(await observer.exists('/e'), false);
    assert.equal((await writes).at(-1).version, 1000);
  });

  it('removes them too while watch events are arriving @soak', async () => {
    const observer = await connect();
    const paths = range(300).map((n) => `/noise/${n}`);
    await Promise.all(paths.map((path) => observer.setData(path, '')));
    for (let round = 0; round < 20; round++) {
      const state = await connect();
      await state.create('/e', '', { mode: 'ephemeral' });
      await Promise.all(paths.map((path) => state.exists(path, { watch: true })));
      const [remains] = await Promise.all([
        state.close().then(() => observer.exists('/e')),
        ...paths.map((path) => observer.setData(path, '')),
      ]);
      assert.equal(remains, false);
    }
  });

  it('settles everything on closing a silent link, and lets the process exit', async () => {
    const proxy = closing(await shared.zk.proxy());
    const client = startFixture('closing-client.js', { address: address(proxy), driver });
    await client.heard((message) => message === 'ready');
    await proxy.silence();
    client.child.send('close');
    const outcomes = await client.heard(Array.isArray);
    assert.deepEqual(outcomes, ['ClosedError', 'ClosedError', 'completed', 'OutcomeUnknownError']);
    await until(() => client.child.exitCode === 0, 9000);
    assert.equal(client.stderr, '');
  });

  it('refuses an unknown auth scheme at once, without quoting the credentials', async () => {
    const auth = [{ scheme: 'nonsense', credentials: 'user:hunter2' }];
    const error = await connect({ auth, connectTimeoutMs: 600_000 }).catch((thrown) => thrown);
    assert.ok(error instanceof NoAuthError);
    assert.doesNotMatch(error.stack, /hunter2/);
  });

  it('keeps no memory for watching reads or refused calls @soak', async () => {
    const state = await connect();
    const batch = () =>
      Promise.all([
        ...range(4000).map(() => state.exists('/', { watch: true })),
        ...range(1000).map(() => assert.rejects(state.getData('/a\0b'), { code: 'INVALID_PATH' })),
      ]).then(() => {});
    await batch();
    const before = heapAfterGc();
    for (let round = 0; round < 4; round++) await batch();
    assert.ok(heapAfterGc() - before < 800_000);
  });

  it('leaks no descriptor over many connections @soak', async () => {
    const { state, proxy } = await connectViaProxy();
    const before = openSockets().length;
    for (let round = 0; round < 50; round++) {
      await (await ClusterState.connect(address(), { driver })).close();
      await proxy.cut();
      await state.sync();
    }
    assert.ok(openSockets().length <= before);
  });
}

for (const name of ['wire', 'native']) describeOn(name, 'in a process', testsForBoth);

describeOn('wire', 'in worker threads', () => {
  it('works beside the main thread', async () => {
    const client = startFixture('worker-thread.js', { address: address(), driver });
    assert.deepEqual(await client.heard(Boolean), { before: true, after: true, mainWorks: true });
    assert.equal(await client.exited, 0);
  });
});
