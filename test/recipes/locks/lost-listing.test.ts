import assert from 'node:assert/strict';
import { readdirSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { inspect } from 'node:util';
import { FencedError, LeaderLatch, Mutex, NoNodeError, runOnce } from 'zk-cluster-state';
import { startZooKeeper } from 'zk-cluster-state/testing';
import {
  closing,
  connect,
  connectViaProxy,
  needsInstalledServer,
  needsWireDriver,
  scratchFolder,
} from '../../support/context.js';
import { joinLatch } from '../../support/recipes.js';
import { aborted, quiesce, record, track, until, whenAborted } from '../../support/waiting.js';

const LONG_SESSION = { sessionTimeoutMs: 60_000 };
/** 3.8.5 and 3.9.4, and all that came after them. */
const AFFECTED = /^3\.(?:8\.(?:[5-9]|\d\d)|9\.(?:[4-9]|\d\d)|\d\d)/;

describe('a server that restarts from a snapshot which was slow to write @soak', () => {
  let zk, state, proxy, other, snapshots, snapshotBeganAt;

  beforeEach(async function () {
    needsInstalledServer(this);
    const dataDir = scratchFolder();
    snapshots = join(dataDir, 'version-2');
    zk = closing(await startZooKeeper({ runtime: 'installed', config: { dataDir } }));
    if (!AFFECTED.test(zk.version)) this.skip();
    ({ state, proxy } = await connectViaProxy(LONG_SESSION, zk));
    other = await connect(LONG_SESSION, zk);
    snapshotBeganAt = (await other.setData('/start', '')).mzxid;
  });

  /** Two rounds, as the server removes the containers of one in any order. */
  async function untilContainersAreRemoved() {
    for (const canary of ['/first', '/second']) {
      await other.create(canary, '', { mode: 'container' });
      await other.deleteNode(await other.create(`${canary}/child`));
      await until(async () => !(await other.exists(canary)));
    }
  }

  /**
   * A snapshot is named after the zxid at which it began, and may hold any later write. The log is
   * replayed from that name. So renaming the one that a server writes as it starts gives, every
   * time, what a busy server leaves by chance. The first client is kept out meanwhile.
   */
  async function restartFromSlowSnapshot() {
    await proxy.refuse();
    await zk.restart();
    await zk.kill();
    const zxidOf = (name) => parseInt(name.split('.')[1], 16);
    const names = readdirSync(snapshots).filter((name) => name.startsWith('snapshot.'));
    const [latest, ...older] = names.sort((a, b) => zxidOf(b) - zxidOf(a));
    for (const name of older) rmSync(join(snapshots, name));
    renameSync(
      join(snapshots, latest),
      join(snapshots, `snapshot.${snapshotBeganAt.toString(16)}`),
    );
    await zk.start();
    await other.sync();
  }

  it('keeps one holder of a mutex and of a latch that were idle before, unless they ask to be removed', async () => {
    await state.mkdirs('/app');
    await new Mutex(state, '/app/lock').run(() => {});
    await (await joinLatch(state, 'a', '/app/leader')).close();
    await state.create('/app/container', '', { mode: 'container' });
    await new Mutex(state, '/app/container').run(() => {});
    await untilContainersAreRemoved();
    const hold = await new Mutex(state, '/app/lock').acquire();
    const leader = await joinLatch(state, 'a', '/app/leader');
    await leader.awaitLeadership();
    const exposed = await new Mutex(state, '/app/container').acquire();
    await restartFromSlowSnapshot();

    const rival = closing(new LeaderLatch(other, '/app/leader', { id: 'b' }));
    await rival.start();
    const second = await new Mutex(other, '/app/lock').tryAcquire();
    await quiesce(other);
    assert.deepEqual(
      { holders: [hold.isHeld, Boolean(second)], leaders: [leader.isLeader, rival.isLeader] },
      { holders: [true, false], leaders: [true, false] },
    );
    // The server's fault did strike, where a directory was removed.
    assert.deepEqual([exposed.isHeld, await other.getChildren('/app/container')], [true, []]);

    const errors = record(state.errors$);
    await proxy.heal();
    await aborted(exposed.signal);
    assert.ok(exposed.signal.reason instanceof NoNodeError);
    await until(() => errors.values.length > 0);
    await quiesce(state);
    assert.deepEqual(
      errors.values.map(({ code }) => code),
      ['UNLISTED_NODE'],
    );
    assert.match(errors.values[0].message, /\/app\/container\/.*does not list it/);
    assert.ok(hold.isHeld && leader.isLeader);
  });

  it('refuses the writes of a holder whose unlisted node has outlived its directory', async function () {
    needsWireDriver(this);
    record(state.errors$);
    const mutex = new Mutex(state, '/container', { removeWhenEmpty: true });
    await mutex.run(() => {});
    await untilContainersAreRemoved();
    const hold = await mutex.acquire();
    const [name] = await other.getChildren('/container');
    await restartFromSlowSnapshot();
    await new Mutex(other, '/container').run(() => {});
    await until(async () => !(await other.exists('/container')));

    await proxy.heal();
    await aborted(hold.signal);
    await hold.release();
    assert.ok(await other.exists(`/container/${name}`));
    await assert.rejects(state.setData('/late', '', { fence: hold }), FencedError);
  });

  it("keeps a second runner of a key waiting, although it has lost the first one's ticket", async function () {
    needsWireDriver(this);
    record(state.errors$);
    const failing = runOnce(state, '/job', 'k', () => Promise.reject(new Error('broken')));
    await assert.rejects(failing, /broken/);
    await untilContainersAreRemoved();
    let first;
    const cutShort = runOnce(state, '/job', 'k', async (hold) => {
      await whenAborted((first = hold).signal);
      // The server still has its lock node, but nothing keeps the second runner out any more.
      await assert.rejects(state.setData('/late', '', { fence: hold }), FencedError);
      throw hold.signal.reason;
    }).catch((error) => error);
    await until(() => first);
    await restartFromSlowSnapshot();
    assert.deepEqual(await other.getChildren('/job/locks/k'), []);

    const second = track(runOnce(other, '/job', 'k', () => assert.equal(first.isHeld, false)));
    await until(() => other.inspect().holding.length === 1);
    await quiesce(other);
    assert.equal(second.settled, false);
    await proxy.heal();
    assert.equal(await second.promise, true);
    const error = await cutShort;
    assert.ok(error instanceof FencedError && error.cause instanceof NoNodeError, inspect(error));
    await until(async () => (await other.getChildren('/job/running')).length === 0);
  });
});
