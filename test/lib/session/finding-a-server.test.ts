import assert from 'node:assert/strict';
import dns from 'node:dns/promises';
import { mock } from 'node:test';
import { ClusterState } from 'zk-cluster-state';
import { startEnsemble, startZooKeeper } from 'zk-cluster-state/testing';
import { AddressBook } from '../../../dist/lib/session/address-book.js';
import { parseMembers } from '../../../dist/lib/session/membership.js';
import {
  closing,
  connect,
  connectViaProxy,
  DRIVER,
  needsInstalledServer,
  shared,
  T,
  useEnsemble,
} from '../../support/context.js';
import { joinLatch } from '../../support/recipes.js';
import { sized } from '../../support/raw-client.js';
import { closedPort, listen, relay } from '../../support/relay.js';
import { range, reaches, record, text, until, untilEqual } from '../../support/waiting.js';

describe('names and addresses', () => {
  const IPS = ['127.0.0.2', '127.0.0.3', '127.0.0.4'];
  const answer = (...ips) => Promise.resolve(ips.map((address) => ({ address, family: 4 })));
  let resolve, port, proxies;
  const open = async (options = {}, hosts = `zk.test:${port}`) =>
    closing(await ClusterState.connect(hosts + shared.chroot, { sessionTimeoutMs: T, ...options }));
  const ipOf = (state) => state.inspect().server?.split(':')[0];

  /** One port on three addresses, each with a link of its own to the server. */
  beforeEach(async function () {
    if (process.platform !== 'linux') this.skip();
    [port, proxies] = [0, {}];
    for (const host of IPS) {
      proxies[host] = closing(await shared.zk.proxy());
      ({ port } = await relay({ to: proxies[host], host, port }));
    }
    resolve = () => answer(...IPS);
    mock.method(dns, 'lookup', (name) => resolve(name));
  });
  afterEach(() => mock.restoreAll());

  it('spreads clients over all addresses of one name', async () => {
    const states = await Promise.all(range(60).map(() => open({ sessionTimeoutMs: 30_000 })));
    assert.deepEqual([...new Set(states.map(ipOf))].sort(), IPS);
  });

  it('keeps the session when its address goes silent, and dials that one last', async () => {
    const states = await Promise.all(range(9).map(() => open()));
    const silent = ipOf(states[0]);
    const sessions = states.map((state) => state.inspect().sessionId);
    const moving = states
      .filter((state) => ipOf(state) === silent)
      .map((state) => reaches(state, 'reconnected'));
    const { connections } = await proxies[silent].stats();
    await proxies[silent].silence();
    await Promise.all(moving);
    assert.deepEqual(
      states.map((state) => state.inspect().sessionId),
      sessions,
    );
    assert.equal((await proxies[silent].stats()).connections, connections);
  });

  it('follows a name to a new address, without waiting for the old one', async () => {
    resolve = () => answer(IPS[0]);
    const state = await open();
    const { signal } = await (await joinLatch(state, 'a')).awaitLeadership();
    resolve = () => answer(IPS[1]);
    await proxies[IPS[0]].silence();
    await reaches(state, 'reconnected');
    assert.deepEqual([ipOf(state), signal.reason], [IPS[1], undefined]);
  });

  for (const [trouble, broken] of [
    ['fails', () => Promise.reject(new Error('getaddrinfo EAI_AGAIN'))],
    ['hangs', () => new Promise(() => {})],
  ]) {
    it(`uses the last known addresses while the resolver ${trouble}`, async () => {
      const state = await open();
      const { sessionId } = state.inspect();
      resolve = broken;
      await Promise.all([reaches(state, 'reconnected'), proxies[ipOf(state)].refuse()]);
      assert.equal(state.inspect().sessionId, sessionId);
    });

    it(`connects by one name while the lookup of another ${trouble}`, async () => {
      resolve = (name) => (name === 'good.test' ? answer(IPS[2]) : broken());
      assert.equal(ipOf(await open({}, `bad.test:${port},good.test:${port}`)), IPS[2]);
    });
  }

  it('waits for a name that appears only later', async () => {
    let lookups = 0;
    resolve = () =>
      ++lookups < 4 ? Promise.reject(new Error('getaddrinfo ENOTFOUND')) : answer(IPS[1]);
    assert.equal(ipOf(await open()), IPS[1]);
  });

  it('names each address and what is wrong with it', async () => {
    resolve = () => answer(IPS[0], '127.0.0.5');
    await proxies[IPS[0]].silence();
    await assert.rejects(
      open({ connectTimeoutMs: 600 }),
      /127\.0\.0\.2: no answer; 127\.0\.0\.5: refused the connection/,
    );
  });
});

describe('moving within the lease', () => {
  /** A leader on one of the followers, with a link of its own to each server. */
  async function leadFromFollower(ensemble, sessionTimeoutMs) {
    const follower = await ensemble.follower();
    const proxies = await Promise.all(
      ensemble.servers.map(async (server) => closing(await server.proxy())),
    );
    const own = proxies[ensemble.servers.indexOf(follower)];
    await Promise.all(proxies.map((proxy) => proxy === own || proxy.refuse()));
    const state = await connect(
      { sessionTimeoutMs },
      { connectString: proxies.map((each) => each.connectString).join() },
    );
    await Promise.all(proxies.map((proxy) => proxy.heal()));
    const { signal } = await (await joinLatch(state, 'a')).awaitLeadership();
    return { state, signal, follower, own };
  }

  it('costs no term when a follower goes silent, with T = 10 s @soak', async function () {
    const { state, signal, own } = await leadFromFollower(await useEnsemble(this), 10_000);
    await own.silence();
    await reaches(state, 'reconnected');
    assert.notEqual(state.inspect().server, own.connectString);
    assert.ok(!signal.aborted && state.inspect().leaseLeftMs > 6000);
  });

  it('costs no term when a follower is cut off from its peers @soak', async function () {
    const { state, signal, follower } = await leadFromFollower(await useEnsemble(this), 2 * T);
    await follower.cutOff();
    await reaches(state, 'reconnected');
    assert.equal(signal.reason, undefined);
  });

  for (const [fault, pick, isolate] of [
    ['a cut-off follower', 'follower', 'cutOff'],
    ['a stranded quorum leader', 'leader', 'strand'],
  ]) {
    it(`gains no lease from dialling ${fault} @soak`, async function () {
      const ensemble = await useEnsemble(this);
      const server = await ensemble[pick]();
      const { state, proxy } = await connectViaProxy({ sessionTimeoutMs: T }, server);
      const first = await joinLatch(state, 'a');
      await first.awaitLeadership();
      const healthy = ensemble.servers.find((each) => each !== server);
      const second = await joinLatch(await connect({}, healthy), 'b');
      await server[isolate]();
      const redials = setInterval(() => void proxy.cut(), T / 10);
      await second.awaitLeadership().finally(() => clearInterval(redials));
      assert.deepEqual([first.isLeader, state.inspect().leaseLeftMs], [false, 0]);
    });
  }

  it('ends a session that only a deposed quorum leader has expired @soak', async function () {
    const ensemble = await useEnsemble(this);
    const leader = await ensemble.leader();
    const followers = ensemble.servers.filter((each) => each !== leader);
    const [toLeader, toFollower] = [
      closing(await leader.proxy()),
      closing(await followers[0].proxy()),
    ];
    await toFollower.refuse();
    const connectString = `${toLeader.connectString},${toFollower.connectString}`;
    const state = await connect({ sessionTimeoutMs: T }, { connectString });
    await state.create('/member', '', { mode: 'ephemeral' });
    const expiries = async () => (await leader.metrics()).stale_sessions_expired;
    const expiriesBefore = await expiries();

    // The leader expires the session, but can no longer commit that.
    await leader.cutOff();
    await Promise.all([toLeader.refuse(), ...followers.map((each) => each.kill())]);
    await until(async () => (await expiries()) > expiriesBefore);
    await reaches(state, 'lost');
    const answered = async () => (await toLeader.stats()).connections;
    const answeredBefore = await answered();
    await toLeader.heal();
    await until(async () => (await answered()) > answeredBefore);

    // The others elect a leader, which gives the session a whole new timeout.
    await Promise.all([toFollower.heal(), ...followers.map((each) => each.start())]);
    await reaches(state, 'reconnected');
    assert.equal(await state.exists('/member'), false);
  });
});

describe("an ensemble's configuration", () => {
  const members = (lines, { usesTls = false, seed = 'seed' } = {}) =>
    parseMembers(
      [...lines.map((line, id) => `server.${id}=${line}`), 'version=100000000'].join('\n'),
      [{ name: seed, port: 2281 }],
      usesTls,
    ).map(({ name, port }) => `${name} ${port}`);

  it('gives the addresses at which clients reach each member', () => {
    const lines = [
      'zk1:2888:3888:participant;0.0.0.0:2181',
      'zk2:2888:3888|other:2888:3888:observer;2182',
      '10.0.0.3:2888:3888:participant;clients.example:2183;secure.example:2283',
      '[fd00::4]:2888:3888:participant;[0:0:0:0:0:0:0:0]:2184',
    ];
    assert.deepEqual(members(lines), [
      'zk1 2181',
      'zk2 2182',
      'other 2182',
      'clients.example 2183',
      'fd00::4 2184',
    ]);
  });

  it("gives the secure addresses, or else each host with the connect string's port", () => {
    const lines = [
      'zk1:2888:3888:participant;;secure.example:2291',
      'zk2:2888:3888:participant;0.0.0.0:2181;0.0.0.0:2292',
      'zk3:2888:3888:participant;plain.example:2181',
      'zk4:2888:3888:participant',
    ];
    assert.deepEqual(members(lines, { usesTls: true }), [
      'secure.example 2291',
      'zk2 2292',
      'plain.example 2281',
      'zk3 2281',
      'zk4 2281',
    ]);
  });

  it("leaves out wildcards, members without a plain port, and another machine's loopback", () => {
    const lines = [
      '0.0.0.0:2888:3888:participant;0.0.0.0:2181',
      '[0:0:0:0:0:0:0:0]:2888:3888:participant;2181',
      'zk3:2888:3888:participant',
      'zk4:2888:3888:participant;;0.0.0.0:2281',
      'zk5:2888:3888:participant;127.0.0.1:2181',
      'zk6:2888:3888:participant;[0:0:0:0:0:0:0:1]:2181',
    ];
    assert.deepEqual(members(lines), []);
    assert.equal(members(lines, { seed: 'localhost' }).length, 2);
  });

  it('goes before the connect string once a member has served, even one that has left', () => {
    const [old, added] = [1, 2].map((port) => ({ name: '127.0.0.1', port }));
    const book = new AddressBook([old]);
    book.recordSuccess(book.next(new Set()));
    book.setMembers([old, added]);
    book.setMembers([added]);
    assert.equal(book.next(new Set()).port, added.port);
    assert.equal(book.next(new Set(['127.0.0.1:2'])).port, old.port);
  });

  describe('that a client follows', () => {
    const GET_DATA = 4;

    /** A leader whose server lists these members. `proxy` is the link behind its connect string. */
    async function follow(...addresses) {
      const config = addresses.map((each, id) => `server.${id}=peer.test:1:2:participant;${each}`);
      let isListed = false;
      let configXid;
      const request = (frame, number) => {
        if (number > 0 && frame.includes('/zookeeper/config') && frame.readInt32BE(8) === GET_DATA)
          configXid = frame.readInt32BE(4);
        return frame;
      };
      const reply = (frame, number) => {
        if (number === 0 || frame.readInt32BE(4) !== configXid) return frame;
        [configXid, isListed] = [undefined, true];
        const [header, stat] = [frame.subarray(4, 20), frame.subarray(24)];
        return sized(Buffer.concat([header, sized(config.join('\n')), stat]));
      };
      const proxy = closing(await shared.zk.proxy());
      const seed = await relay({ to: proxy, request, reply });
      const state = await connect({ followReconfig: true, sessionTimeoutMs: 2 * T }, seed);
      await until(() => isListed);
      const { signal } = await (await joinLatch(state, 'a')).awaitLeadership();
      return { state, proxy, seed, signal };
    }
    beforeEach(() =>
      mock.method(dns, 'lookup', () => Promise.reject(new Error('getaddrinfo ENOTFOUND'))),
    );
    afterEach(() => mock.restoreAll());

    for (const [trouble, address] of [
      ['do not resolve', async () => 'member.test:2181'],
      ['refuse connections', closedPort],
      ['are silent', async () => (await listen()).connectString],
    ]) {
      it(`leaves the connect string in use, and costs no term, if its members ${trouble}`, async () => {
        const { state, proxy, seed, signal } = await follow(
          ...(await Promise.all(range(5).map(address))),
        );
        await Promise.all([reaches(state, 'suspended'), proxy.cut()]);
        await state.exists('/', { signal });
        assert.deepEqual([state.inspect().server, signal.reason], [seed.connectString, undefined]);
      });
    }

    it('leads to a member once the connect string fails', async () => {
      const member = closing(await shared.zk.proxy());
      const { state, proxy, signal } = await follow(member.connectString);
      await Promise.all([reaches(state, 'reconnected'), proxy.refuse()]);
      assert.deepEqual([state.inspect().server, signal.reason], [member.connectString, undefined]);
    });
  });
});

describe('a server that opens a new session when asked to resume one', () => {
  it('has expired the old one, whose leader steps down', async () => {
    const SESSION_ID_AT = 20;
    const request = (frame, number) =>
      number === 0 ? frame.fill(0, SESSION_ID_AT, SESSION_ID_AT + 8) : frame;
    const proxy = closing(await shared.zk.proxy());
    const state = await connect({ sessionTimeoutMs: T }, await relay({ to: proxy, request }));
    const { sessionId } = state.inspect();
    const first = await joinLatch(state, 'a');
    const { signal } = await first.awaitLeadership();
    const second = await joinLatch(await connect(), 'b');
    const connection = record(state.connection$);
    await Promise.all([reaches(state, 'reconnected'), proxy.cut()]);
    assert.deepEqual(connection.values, ['connected', 'suspended', 'lost', 'reconnected']);
    assert.notEqual(state.inspect().sessionId, sessionId);
    await second.awaitLeadership();
    assert.deepEqual([signal.aborted, first.isLeader], [true, false]);
  });
});

describe('an ensemble that has changed', () => {
  it('is told the last zxid seen, and is used again after it was wiped', async () => {
    await using zk = await startZooKeeper();
    const named = [];
    const request = (frame, number) => (number === 0 && named.push(frame.readBigInt64BE(8)), frame);
    await using state = await connect({ sessionTimeoutMs: T }, await relay({ to: zk, request }));
    const seen = record(state.watchNode('/x'), (node) => text(node?.data));
    await state.setEphemeralNode('/kept', 'back');
    await Promise.all(range(100).map(() => state.setData('/x', 'old')));
    const { mzxid } = await state.setData('/x', 'old');
    const latch = await joinLatch(state, 'a');
    await Promise.all([reaches(state, 'lost'), zk.wipe()]);
    await seen.shows(undefined);
    await state.setData('/x', 'new');
    await seen.shows('new');
    await untilEqual(async () => text(await state.getData('/kept')), 'back');
    await latch.awaitLeadership();
    assert.equal(
      named.some((zxid) => zxid >= mzxid),
      DRIVER === 'wire',
    );
    assert.equal(named.at(-1), 0n);
  });

  it('lets no delayed write land late under local sessions @soak', async function () {
    needsInstalledServer(this);
    const ensemble = closing(
      await startEnsemble({
        config: { localSessionsEnabled: true, localSessionsUpgradingEnabled: true },
      }),
    );
    const { state, proxy } = await connectViaProxy({}, ensemble);
    const other = await connect({}, ensemble);
    await state.setData('/x', 'start');
    await proxy.holdRequest({ operation: 'setData', path: '/x' });
    await state.setData('/x', 'old');
    await state.setData('/x', 'new');
    await proxy.heal();
    for (let round = 0; round < 10; round++) await other.sync();
    assert.equal(text(await other.getData('/x')), 'new');
    await until(async () => (await proxy.stats()).losses === 1);
  });
});
