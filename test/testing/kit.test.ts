import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { connect as dial } from 'node:net';
import { startZooKeeper } from 'zk-cluster-state/testing';
import { Ports } from '../../dist/testing/host/ports.js';
import { connect, connectViaProxy, shared, useEnsemble } from '../support/context.js';
import { openRaw, raw } from '../support/raw-client.js';
import { startFixture } from '../support/processes.js';
import { quiesce, text, track, until } from '../support/waiting.js';

function accepts(address) {
  const [host, port] = address.split(':');
  const socket = dial(Number(port), host);
  return new Promise((resolve) => {
    socket.on('connect', () => resolve(true)).on('error', () => resolve(false));
  }).finally(() => socket.destroy());
}

describe('the testing kit', () => {
  it('starts a server with a given config, restarts it on its data, and removes it', async () => {
    await using zk = await startZooKeeper({ config: { maxSessionTimeout: 7000 } });
    assert.equal(zk.runtime, shared.zk.runtime);
    const state = await connect({}, zk);
    assert.equal(state.inspect().sessionTimeoutMs, 7000);
    await state.setData('/x', 'kept');
    await zk.restart();
    assert.equal(text(await state.getData('/x')), 'kept');
    assert.ok((await zk.metrics()).znode_count > 2);
    await state.close();
    await zk.close();
    assert.equal(await accepts(zk.connectString), false);
  });

  it('listens on a given port, and never takes the server that is already there for its own', async () => {
    const port = await new Ports().take();
    await using zk = await startZooKeeper({ port });
    assert.equal(zk.connectString, `127.0.0.1:${port}`);
    await assert.rejects(startZooKeeper({ port }), new RegExp(`already in use.*:${port}`));
    await assert.rejects(startZooKeeper({ port: '2181' }), /port must be/);
  });

  it('knows its version, reaps containers, and wipes a server on the same port', async () => {
    await using zk = await startZooKeeper();
    assert.match(zk.version, /^3\.\d+\.\d+$/);
    const state = await connect({}, zk);
    await state.create('/box', '', { mode: 'container' });
    await state.create('/box/item');
    await state.deleteNode('/box/item');
    await until(async () => !(await state.exists('/box')));
    await state.close();
    assert.equal(await (await openRaw(zk)).code(raw.exists(shared.chroot)), 0);
    await zk.wipe();
    assert.equal(await (await openRaw(zk)).code(raw.exists(shared.chroot)), -101);
  });

  it('holds traffic back while silent or delayed, and delivers it in order', async () => {
    const { state, proxy } = await connectViaProxy();
    const other = await connect();
    const { connections } = await proxy.stats();
    await proxy.silence();
    const first = track(state.create('/first'));
    await quiesce(other);
    assert.deepEqual([first.settled, await other.exists('/first')], [false, false]);
    await proxy.heal();
    await proxy.delay(100);
    const startedAt = performance.now();
    await Promise.all([first.promise, state.create('/first/second')]);
    assert.ok(performance.now() - startedAt >= 200);
    assert.equal((await proxy.stats()).connections, connections);
  });

  it('cuts a follower off, which then serves old data, and lets it rejoin @soak', async function () {
    const ensemble = await useEnsemble(this);
    const follower = await ensemble.follower();
    const [writer, reader] = [
      await connect({}, await ensemble.leader()),
      await connect({}, follower),
    ];
    await follower.cutOff();
    await writer.create('/x');
    assert.equal(await reader.exists('/x'), false);
    await follower.rejoin();
    await until(() => reader.exists('/x'));
  });

  it('strands a quorum leader, which is replaced without knowing @soak', async function () {
    const ensemble = await useEnsemble(this);
    const [stranded, follower] = [await ensemble.leader(), await ensemble.follower()];
    const reader = await connect({}, stranded);
    await stranded.strand();
    await (await connect({}, follower)).create('/x');
    assert.equal(await reader.exists('/x'), false);
  });

  for (const [fate, settings] of [
    ['is killed', { stays: true }],
    ['exits without closing', {}],
    ['with an ensemble is killed @soak', { stays: true, ensemble: true }],
  ]) {
    it(`leaves nothing running when a test process ${fate}`, async function () {
      if (settings.ensemble) await useEnsemble(this);
      const test = startFixture('forgetful-test.js', settings);
      const addresses = (await test.heard(Boolean)).split(',');
      if (settings.stays) {
        assert.ok((await Promise.all(addresses.map(accepts))).every(Boolean));
        await test.kill();
      } else assert.equal(await test.exited, 0);
      await until(async () => !(await Promise.all(addresses.map(accepts))).some(Boolean));
    });
  }

  it('is not loaded by the main entry, and neither are the addons', () => {
    const program = `require('zk-cluster-state'); console.log(Object.keys(require.cache).join())`;
    const { stdout, stderr } = spawnSync(process.execPath, ['-e', program], {
      encoding: 'utf8',
      env: { ...process.env, NODE_DEBUG: 'esm' },
    });
    assert.match(stderr, /lib\/cluster-state\.js/);
    assert.doesNotMatch(
      stdout + stderr,
      /dist\/testing|testcontainers|node_modules\/(koffi|zookeeper)/,
    );
  });
});
