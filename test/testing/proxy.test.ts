import assert from 'node:assert/strict';
import { closing, shared } from '../support/context.js';
import { int, openRaw, raw, sized } from '../support/raw-client.js';
import { track, until } from '../support/waiting.js';

const NO_NODE = -101;
const EPHEMERAL = { flags: 1 };

describe("the testing kit's proxy", () => {
  let proxy, client, direct, path;
  beforeEach(async () => {
    proxy = closing(await shared.zk.proxy());
    [client, direct] = [await openRaw(proxy), await openRaw(shared.zk)];
    path = shared.chroot;
  });

  const counted = async () =>
    Object.fromEntries(Object.entries((await proxy.stats()).requests).filter(([, n]) => n > 0));

  it('refuses a rule that could never match', async () => {
    for (const rule of [{ skip: -1 }, { skip: 0.5 }, { path: /a/ }, { thenRefuse: 'yes' }]) {
      await assert.rejects(proxy.loseReply(rule), { name: 'InvalidOptionError' });
    }
  });

  it('counts requests by kind, and bytes', async () => {
    const before = await proxy.stats();
    await client.send(raw.exists(path));
    const after = await proxy.stats();
    assert.equal(after.bytesToServer - before.bytesToServer, 17 + path.length);
    assert.equal(after.bytesToClient - before.bytesToClient, 20);

    await client.send(raw.create(`${path}/zk-cluster-state-heartbeat/x`, EPHEMERAL));
    await client.send(raw.request(6, sized(path)));
    await client.send(raw.request(18, sized(path), int(3)));
    await client.send(raw.batch(14, [raw.create(path)]));
    await client.send(raw.request(106, sized(path), int(1)));
    assert.deepEqual(await counted(), {
      ...{ exists: 1, heartbeat: 1, getAcl: 1 },
      ...{ removeWatches: 1, transaction: 1, addWatch: 1 },
    });
  });

  it('matches a transaction by default, by any of its paths, and never a heartbeat', async () => {
    await proxy.loseReply({ path: '/last' });
    assert.equal(await client.code(raw.create(`${path}/last/zk-cluster-state-heartbeat`)), NO_NODE);
    assert.equal(await client.code(raw.batch(14, [raw.create(path, { data: '/last' })])), 0);
    const steps = [
      raw.request(13, sized(path), int(0)),
      raw.request(5, sized(path), int(-1), int(0)),
      raw.create(`${path}/first`, { data: 'x' }),
      raw.request(2, sized(`${path}/first`), int(0)),
      raw.create(`${path}/last`),
    ];
    assert.equal(await client.code(raw.batch(14, steps)), 'cut');
    assert.equal(await direct.code(raw.exists(`${path}/last`)), 0);
  });

  it('matches a read inside a multiRead, by its own path', async function () {
    if (shared.zk.version.startsWith('3.5.')) this.skip();
    await proxy.loseRequest({ operation: 'getChildren', path: '/b' });
    assert.equal(await client.code(raw.batch(22, [raw.getChildren('/a'), raw.getData('/b')])), 0);
    assert.equal(
      await client.code(raw.batch(22, [raw.getData('/a'), raw.getChildren('/b')])),
      'cut',
    );
    assert.deepEqual(await counted(), { multiRead: 2 });
  });

  it('survives a request that is cut short, and refuses an unknown operation', async () => {
    await client.send(raw.request(14, int(1)));
    assert.deepEqual(await counted(), { other: 1 });
    await assert.rejects(proxy.loseReply({ operation: 'multi' }), { code: 'INVALID_OPTION' });
    await assert.rejects(proxy.throttle(0), { code: 'INVALID_OPTION' });
  });

  it('delivers a held request on healing, and none that came behind it', async () => {
    await proxy.holdRequest({ thenRefuse: true });
    client.socket.cork();
    const replies = [client.code(raw.create(path)), client.code(raw.create(`${path}/behind`))];
    client.socket.uncork();
    assert.deepEqual(await Promise.all(replies), ['cut', 'cut']);
    await proxy.cut();
    assert.equal(await direct.code(raw.exists(path)), NO_NODE);
    await proxy.heal();
    assert.equal(await direct.code(raw.exists(path)), 0);
    assert.equal(await direct.code(raw.exists(`${path}/behind`)), NO_NODE);
  });

  it('trickles a frame in each direction, until healed', async () => {
    const data = 'x'.repeat(20_000);
    await proxy.throttle(100_000);
    const startedAt = performance.now();
    assert.equal(await client.code(raw.create(path, { data })), 0);
    assert.ok(performance.now() - startedAt >= 170);

    await proxy.throttle(100);
    const before = client.socket.bytesRead;
    const reply = track(client.send(raw.getData(path)));
    await until(() => client.socket.bytesRead > before);
    assert.equal(reply.settled, false);
    await proxy.heal();
    assert.ok((await reply.promise).body.includes(data));
  });

  it('slows a fast sender down, and drops what it holds when that one resets', async () => {
    await client.send(raw.create(`${path}-seen`, EPHEMERAL));
    const connections = async () => (await shared.zk.metrics()).num_alive_connections;
    await proxy.throttle(50_000);
    const data = 'x'.repeat(900_000);
    for (let n = 0; n < 60; n++) void client.send(raw.create(path, { data }));
    await until(async () => (await proxy.stats()).bytesToServer > 15_000);
    assert.ok((await proxy.stats()).requests.create < 10);
    assert.ok(client.socket.writableLength > 0);

    const before = await connections();
    client.socket.resetAndDestroy();
    await until(async () => (await connections()) < before);
    await proxy.heal();
    assert.equal(await direct.code(raw.exists(path)), NO_NODE);
  });
});
