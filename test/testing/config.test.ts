import assert from 'node:assert/strict';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { startEnsemble, startZooKeeper } from 'zk-cluster-state/testing';
import {
  closing,
  connect,
  needsInstalledServer,
  needsRealServer,
  needsServer,
  scratchFolder,
} from '../support/context.js';
import { openRaw, raw } from '../support/raw-client.js';
import { until } from '../support/waiting.js';

describe('the testing kit, given the lines of a real zoo.cfg,', () => {
  it('keeps its data in the folders that they name, and wipes it there', async function () {
    needsInstalledServer(this);
    const folder = scratchFolder();
    const config = {
      tickTime: 2000,
      initLimit: 10,
      syncLimit: 5,
      dataDir: join(folder, 'data'),
      dataLogDir: `${join(folder, 'lög')} `,
      maxClientCnxns: 60,
      'autopurge.snapRetainCount': 3,
      'autopurge.purgeInterval': 1,
      '4lw.commands.whitelist': 'ruok, stat',
    };
    await using zk = await startZooKeeper({ runtime: 'installed', config });
    assert.equal(await (await openRaw(zk)).code(raw.create('/x')), 0);
    assert.deepEqual(readdirSync(folder), ['data', 'lög']);
    await assert.rejects(zk.metrics(), /needs mntr in the 4lw.commands.whitelist/);
    await zk.wipe();
    assert.equal(await (await openRaw(zk)).code(raw.exists('/x')), -101);
  });

  it("fails with the server's own words for a line that makes it exit", async function () {
    needsRealServer(this);
    await assert.rejects(
      startZooKeeper({ config: { tickTime: 'soon' } }),
      /ZooKeeper did not start.*Invalid config/s,
    );
  });

  it('refuses those that it could not follow, by name', async () => {
    for (const [start, options, message] of [
      [startZooKeeper, { config: { clientPort: 2181 } }, /Leave clientPort out.*`port`/],
      [startZooKeeper, { config: { clientPortAddress: '10.0.0.1' } }, /Leave clientPortAddress/],
      [startZooKeeper, { tls: true, config: { secureClientPort: 2281 } }, /Leave secureClientPort/],
      [startZooKeeper, { config: { 'server.1': 'zk1:2888:3888' } }, /server\.1.*startEnsemble/],
      [startZooKeeper, { config: { dynamicConfigFile: '/x' } }, /Leave dynamicConfigFile/],
      [startZooKeeper, { config: 'tickTime=2000' }, /config must be an object/],
      [startZooKeeper, { config: { 'tickTime=2000': '' } }, /name of a setting/],
      [startZooKeeper, { config: { dataDir: null } }, /config\.dataDir must be a string/],
      [startEnsemble, { config: { clientPort: 2181 } }, /Leave clientPort out/],
      [startEnsemble, { config: { dataLogDir: '/x' } }, /dataLogDir.*a folder of its own/],
      [startEnsemble, { config: { 'server.3': 'zk3:2888:3888' } }, /Leave server\.3 out/],
      [startEnsemble, { config: { reconfigEnabled: true } }, /Leave reconfigEnabled out/],
      [startEnsemble, { config: { sslQuorum: 'true' } }, /Leave sslQuorum out/],
    ]) {
      await assert.rejects(start(options), { code: 'INVALID_OPTION', message });
    }
  });
});

describe('a container that has never had a child', () => {
  it('is removed after maxNeverUsedIntervalMs, and one with a child is not', async function () {
    needsServer(this, '3.6');
    const jvmOptions = ['-Dznode.container.maxNeverUsedIntervalMs=1000'];
    const state = await connect({}, closing(await startZooKeeper({ jvmOptions })));
    await state.create('/used', '', { mode: 'container' });
    await state.create('/used/child');
    await state.create('/unused', '', { mode: 'container' });
    const { ctime } = (await state.getNode('/unused')).stat;
    await until(async () => !(await state.exists('/unused')));
    assert.ok(Date.now() - ctime >= 1000);
    assert.ok(await state.exists('/used/child'));
  });
});
