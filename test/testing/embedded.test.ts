// The differential test holds its replies to a real server's. This has the rest: time, and the kit.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { text as readAll } from 'node:stream/consumers';
import { startZooKeeper, type ZooKeeperOptions } from 'zk-cluster-state/testing';
import { fourLetterWord } from '../../dist/testing/four-letter-words.js';
import { dial } from '../../dist/testing/host/ports.js';
import {
  closing,
  connect,
  connectViaProxy,
  needsWireDriver,
  scratchFolder,
  T,
} from '../support/context.js';
import { startProgram } from '../support/processes.js';
import { int, openRaw, raw, sized } from '../support/raw-client.js';
import { faultLasts, text, until, untilEqual } from '../support/waiting.js';

const start = async (options: ZooKeeperOptions = {}) =>
  closing(await startZooKeeper({ ...options, runtime: 'embedded' }));

/** Runs `startZooKeeper()` in a process that can find neither Java nor a server. */
async function startOnBareMachine(ZK_TEST_RUNTIME: string) {
  const program = `require('zk-cluster-state/testing').startZooKeeper().then((zk) => console.log(zk.runtime))`;
  const env = { PATH: '', ZOOKEEPER_HOME: scratchFolder(), ZK_TEST_RUNTIME };
  const run = startProgram(process.execPath, ['-e', program], { env });
  await run.exited;
  return run;
}

describe('the embedded server', () => {
  it('starts where there is no Java, and is named by the error for a missing server', async () => {
    assert.deepEqual((await startOnBareMachine('embedded')).messages, ['embedded']);
    const { messages, stderr } = await startOnBareMachine('installed');
    assert.deepEqual(messages, []);
    assert.match(stderr, /No ZooKeeper server found.*runtime: 'embedded'/);
  });

  it('refuses what it lacks, by name', async () => {
    for (const [options, message] of [
      [{ tls: true }, /has no TLS/],
      [{ sasl: { users: { ann: 'one' } } }, /has no SASL/],
      [{ config: { snapCount: 10 } }, /has no snapCount.*takes tickTime/],
      [{ jvmOptions: ['-Xmx1g'] }, /has no -Xmx1g.*takes -Djute.maxbuffer/],
      [{ config: { tickTime: 'fast' } }, /tickTime.*whole number/],
      [{ jvmOptions: ['-Djute.maxbuffer=0'] }, /jute.maxbuffer.*whole number/],
      [{ config: { maxSessionTimeout: 100 } }, /maxSessionTimeout.*at least the minimum, 400/],
    ] as const) {
      await assert.rejects(start(options), { code: 'INVALID_OPTION', message });
    }
  });

  it('keeps a session that is heard from, and expires a silent one no sooner than its timeout', async () => {
    const zk = await start();
    const other = await connect({ sessionTimeoutMs: T }, zk);
    await other.create('/heard', '', { mode: 'ephemeral' });
    const { state, proxy } = await connectViaProxy({ sessionTimeoutMs: T }, zk);
    const lastHeardAfter = performance.now();
    await state.create('/silent', '', { mode: 'ephemeral' });
    await proxy.silence();
    await until(async () => !(await other.exists('/silent')));
    assert.ok(performance.now() - lastHeardAfter >= T);
    assert.ok(await other.exists('/heard'));
  });

  it('expires nothing while it is down, and what nobody resumes afterwards', async () => {
    const zk = await start({ config: { maxSessionTimeout: T } });
    const owner = await openRaw(zk);
    assert.equal(await owner.code(raw.create('/mine', { flags: 1 })), 0);
    await zk.kill();
    await owner.closed;
    await assert.rejects(zk.metrics(), { code: 'ECONNREFUSED' });
    await faultLasts(T);
    const startedAfter = performance.now();
    await zk.start();
    await untilEqual(async () => (await zk.metrics()).ephemerals_count, 0);
    assert.ok(performance.now() - startedAfter >= T);
  });

  it('takes repeated and overlapping kills and starts', async () => {
    const zk = await start();
    const state = await connect({}, zk);
    await state.setData('/x', 'kept');
    await Promise.all([zk.start(), zk.kill(), zk.kill()]);
    await Promise.all([zk.start(), zk.start()]);
    assert.equal(text(await state.getData('/x')), 'kept');
  });

  it('reaps emptied containers and idle TTL nodes, and nothing else', async function () {
    needsWireDriver(this);
    const state = await connect(
      {},
      await start({ jvmOptions: ['-Dznode.container.checkIntervalMs=20'] }),
    );
    for (const path of ['/unused', '/full', '/emptied'])
      await state.create(path, '', { mode: 'container' });
    await state.create('/young', '', { ttlMs: 3_600_000 });
    await state.transaction([
      { type: 'create', path: '/parent', ttlMs: 1 },
      ...['/parent/x', '/full/x', '/emptied/x'].map((path) => ({ type: 'create' as const, path })),
      { type: 'delete', path: '/emptied/x' },
      { type: 'create', path: '/idle', ttlMs: 1 },
    ]);
    const left = async () => (await state.getChildren('/')).sort();
    await untilEqual(left, ['full', 'parent', 'unused', 'young']);
  });

  it('counts what mntr counts', async () => {
    const zk = await start();
    const before = await zk.metrics();
    const client = await openRaw(zk);
    await client.send(raw.create('/mine', { flags: 1 }));
    await client.send(raw.request(3, sized('/missing'), Buffer.of(1)));
    await client.send(raw.request(106, sized('/mine'), int(0)));
    const growth = Object.entries(await zk.metrics()).map(([name, now]) => [
      name,
      now - before[name],
    ]);
    assert.deepEqual(Object.fromEntries(growth), {
      znode_count: 1,
      num_alive_connections: 1,
      ephemerals_count: 1,
      global_sessions: 1,
      watch_count: 3,
      packets_received: 4,
      packets_sent: 4,
    });
    client.socket.destroy();
    await untilEqual(async () => (await zk.metrics()).watch_count, 0);
  });

  it('reads requests that arrive a byte at a time', async () => {
    const zk = await start();
    const socket = dial(zk.address).setNoDelay();
    const handshake = sized(Buffer.concat([Buffer.alloc(12), int(T), Buffer.alloc(8), sized('')]));
    const closeSession = sized(Buffer.concat([int(1), int(-11)]));
    for (const byte of Buffer.concat([handshake, closeSession])) {
      socket.write(Buffer.of(byte));
      await fourLetterWord(zk.address, 'ruok');
    }
    const replies = Buffer.concat(await socket.toArray());
    assert.deepEqual([replies.readInt32BE(8), replies.length], [T, 40 + 20]);
  });

  it('drops a connection that speaks something else, and serves on', async () => {
    const zk = await start();
    const state = await connect({}, zk);
    for (const bytes of ['GET / HTTP/1.1\r\n\r\n', 'stat', int(-5), int(0), sized('short')]) {
      const socket = dial(zk.address);
      socket.write(bytes);
      assert.equal(await readAll(socket), '');
    }
    await once(dial(zk.address).end('ab').resume(), 'close');
    assert.ok(await state.exists('/'));
  });
});
