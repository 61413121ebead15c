import assert from 'node:assert/strict';
import { createPrivateKey } from 'node:crypto';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { ClusterState, Mutex, Partitioner, Semaphore } from 'zk-cluster-state';
import { startZooKeeper } from 'zk-cluster-state/testing';
import { cli, run, start } from '../support/command.js';
import {
  afterTest,
  closing,
  connect,
  needsRealServer,
  scratchFolder,
  shared,
  useEnsemble,
} from '../support/context.js';
import { useKerberos } from '../support/kerberos.js';
import { joinLatch, openStorm } from '../support/recipes.js';
import { record, until, untilEqual } from '../support/waiting.js';

async function listen(onConnection) {
  const server = createServer(onConnection).listen(0, '127.0.0.1');
  await once(server, 'listening');
  afterTest(() => void server.close());
  return `127.0.0.1:${server.address().port}`;
}

describe('the command, on a cluster', () => {
  let state;
  beforeEach(async () => (state = await connect()));

  it("shows a latch's line, and fails over", async () => {
    const [a, b] = [await joinLatch(state, 'a'), await joinLatch(state, 'b\u001b')];
    const { token } = await a.awaitLeadership();
    const { stdout } = await cli('who', '/leader');
    assert.match(
      stdout,
      new RegExp(`^STATE .* ID\nleads  latch  ${token} .* a\nwaits .* b\\\\u001b\n$`),
    );
    assert.equal((await cli('resign', '/leader')).stdout, 'a stepped down. b\\u001b took over.\n');
    await b.awaitLeadership();
    await a.close();
    const { resigned, successors } = (await cli('resign', '/leader', '--json')).json;
    assert.deepEqual([resigned[0].id, successors[0].id], [b.id, b.id]);
  });

  it('says so when a holder does not step down', async () => {
    await new Mutex(state, '/lock', { id: 'a' }).acquire();
    const { code, stderr } = await cli('resign', '/lock', '--wait', '50ms');
    assert.match(stderr, /a did not give up \/lock within 50 ms/);
    assert.equal(code, 1);
    assert.match((await cli('who', '/lock')).stdout, /^resigning +mutex/m);
  });

  it("tells a semaphore's holders from its waiters, without knowing the permits", async () => {
    const acquire = (id) => new Semaphore(state, '/s', { id, permits: 2 }).acquire();
    for (const id of 'ab') await acquire(id);
    acquire('c').catch(() => {});
    await until(async () => (await state.getChildren('/s/leases')).length === 3);
    const { participants } = (await cli('who', '/s', '--json')).json;
    assert.deepEqual(
      participants.map(({ id, holds }) => `${id} ${holds}`),
      ['a true', 'b true', 'c false'],
    );
  });

  it("shows a partitioner's owners", async () => {
    const shards = closing(
      new Partitioner(state, '/shards', { id: 'a', partitions: ['east', 'west'] }),
    );
    await shards.start();
    await record(shards.owners$, (owners) => owners.size).shows(2);
    assert.equal(
      (await cli('who', '/shards')).stdout,
      'PARTITION  OWNER\neast       a\nwest       a\n',
    );
    const held = () => state.inspect().holding.map(({ partition }) => partition);
    await untilEqual(() => held().sort(), ['east', 'west']);
  });

  it('shows machine ids, and does not mark the root with a format', async () => {
    const storm = await openStorm(state);
    await storm.machineId('orders', { instanceId: 'web-1' });
    await state.deleteNode('/cluster-state/@format');
    assert.match((await cli('ids', 'orders')).stdout, /^ID .*\n0 +held +no +\S+Z +web-1\n$/);
    assert.equal(await state.exists('/cluster-state/@format'), false);
  });

  it('gives the status of each server, or the reason why it has none', async () => {
    const alone = await listen((socket) =>
      socket.resume().end('This ZooKeeper instance is not currently serving requests\n'),
    );
    const gone = await shared.zk.proxy();
    await gone.close();
    const servers = [shared.zk.connectString, alone, gone.connectString].join();
    const silent = await listen((socket) => socket.resume());
    const [{ code, json }, { stdout }] = await Promise.all([
      cli('status', '--json', '-c', servers),
      cli('status', '-c', silent, '--timeout', '0.2'),
    ]);
    assert.deepEqual(
      json.map(({ role, version, problem }) => [role, version, problem]),
      [
        ['standalone', shared.zk.version, null],
        [null, null, 'running, but without a quorum'],
        [null, null, 'refused the connection'],
      ],
    );
    assert.ok(json[0].latencyMs > 0 && code === 1);
    assert.match(stdout, /- +no answer within 200 ms\n$/);
  });

  it('reaches a server with TLS and SASL, rereads certificates, and names the flag that is missing', async function () {
    needsRealServer(this);
    const zk = closing(await startZooKeeper({ tls: true, sasl: true }));
    const { tls, sasl } = zk.connectOptions;
    const env = {
      ZK_CONNECT: zk.connectString,
      ZK_SASL_USER: sasl.username,
      ZK_SASL_PASSWORD: sasl.password,
    };
    const folder = scratchFolder();
    const flags = Object.entries(tls).flatMap(([name, pem]) => {
      writeFileSync(join(folder, name), pem);
      return [`--tls-${name}`, join(folder, name)];
    });
    const secured = await run(['status', ...flags], env);
    assert.match(secured.stdout, /standalone .* ok\n$/);
    const [anonymous, wrong] = await Promise.all([
      run(['ls', '--tls-ca', join(folder, 'ca')], env),
      run(['ls', ...flags], { ...env, ZK_SASL_PASSWORD: 'mistyped' }),
    ]);
    assert.match(anonymous.stderr, /pass --tls-cert and --tls-key/);
    assert.deepEqual([wrong.code, wrong.stderr.includes('mistyped')], [1, false]);

    // The certificate is renewed while `watch` runs, and only the new one may read the node.
    const proxy = closing(await zk.proxy());
    const watch = start(['watch', '/renewed', ...flags, '-c', proxy.connectString], env);
    await watch.shows(/synced/);
    const renewed = zk.issueCertificate({ name: 'renewed' });
    for (const name of ['cert', 'key']) writeFileSync(join(folder, name), renewed[name]);
    await proxy.cut();
    await until(() => watch.stderr.includes('reconnected'));
    const writer = closing(await ClusterState.connect(zk.connectString, zk.connectOptions));
    await writer.create('/renewed', 'seen', {
      acl: [{ scheme: 'x509', id: 'CN=renewed', perms: 1 }],
    });
    await watch.shows(/renewed +seen/);

    const locked = { type: 'pkcs8', format: 'pem', cipher: 'aes-256-cbc', passphrase: 'sésame' };
    writeFileSync(join(folder, 'key'), createPrivateKey(renewed.key).export(locked));
    writeFileSync(join(folder, 'passphrase'), '\ufeffsésame\r\n');
    const [unlocked, stillLocked] = await Promise.all([
      run(['status', ...flags, '--tls-passphrase-file', join(folder, 'passphrase')], env),
      run(['ls', ...flags], env),
    ]);
    assert.match(unlocked.stdout, /standalone .* ok\n$/);
    assert.match(stillLocked.stderr, /passphrase/);
  });

  it('logs in with Kerberos @soak', async function () {
    const { zk, service, env, kinit } = await useKerberos(this);
    const list = () =>
      start(['ls', '/', '-c', zk.connectString, '--kerberos-service', service], env).ended;
    assert.match((await list()).stderr, /kinit/);
    kinit();
    assert.match((await list()).stdout, /zookeeper/);
  });

  it("gives the roles of an ensemble's servers @soak", async function () {
    const ensemble = await useEnsemble(this);
    await ensemble.heal();
    const { code, json } = await cli('status', '--json', '-c', ensemble.connectString);
    const roles = json.map(({ role }) => role).sort();
    assert.deepEqual([code, roles], [0, ['follower', 'follower', 'leader']]);
  });
});
