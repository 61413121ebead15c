import assert from 'node:assert/strict';
import { firstValueFrom } from 'rxjs';
import {
  CREATOR_ONLY_ACL,
  DefaultLeaderElectionService,
  DefaultLeaderRetrievalService,
  InvalidOptionError,
  Perms,
  StandaloneLeaderElectionService,
  StandaloneLeaderRetrievalService,
} from 'zk-cluster-state';
import {
  as,
  closing,
  connect,
  connectViaProxy,
  DRIVER,
  shared,
  takeWarnings,
} from '../../support/context.js';
import { assertKeepsNothing } from '../../support/memory.js';
import { frontTicket } from '../../support/recipes.js';
import { faultLasts, quiesce, reaches, record, until, untilEqual } from '../../support/waiting.js';
import { relay } from '../../support/relay.js';

const INFO = '/job/connection_info';
const ZERO = '00000000-0000-0000-0000-000000000000';

function contender(overrides = {}) {
  const made = {
    log: [],
    id: undefined,
    grantLeadership: (id) => made.log.push('grant') && (made.id = id),
    revokeLeadership: () => made.log.push('revoke'),
    handleError: (error) => made.log.push(error.name),
    ...overrides,
  };
  return made;
}

function listener(overrides = {}) {
  const log = [];
  const notifyLeaderAddress = (address, id) => log.push([address, id]);
  return { log, notifyLeaderAddress, handleError: (error) => log.push(error.name), ...overrides };
}

async function contend(state, { path = '/job', options = {}, overrides = {} } = {}) {
  const service = closing(new DefaultLeaderElectionService(state, path, options));
  const candidate = contender(overrides);
  await service.start(candidate);
  const confirm = async (address) =>
    service.confirmLeadership(
      await until(() => service.hasLeadership(candidate.id) && candidate.id),
      address,
    );
  return { service, candidate, confirm };
}

async function retrieve(state, options?, overrides?) {
  const service = closing(new DefaultLeaderRetrievalService(state, '/job', options));
  const heard = listener(overrides);
  await service.start(heard);
  const shows = (address) => until(() => heard.log.length > 0 && heard.log.at(-1)[0] === address);
  return { service, log: heard.log, shows };
}

/** A live link that, after `hold`, keeps back the next write and all that follows it. */
async function slowWrites() {
  const [DELETE, SET_DATA, MULTI] = [2, 5, 14];
  const held = [];
  let isHolding = false;
  const request = (frame) => {
    const isWrite =
      [DELETE, SET_DATA, MULTI].includes(frame.readInt32BE(8)) && frame.includes(INFO);
    if (!isHolding) return Buffer.concat([...held.splice(0), frame]);
    if (!isWrite && held.length === 0) return frame;
    held.push(frame);
    return Buffer.alloc(0);
  };
  const { connectString } = await relay({ request });
  // What was held travels with the next request, at the latest a heartbeat.
  return {
    connectString,
    held,
    hold: () => (isHolding = true),
    deliver: () => (isHolding = false),
  };
}

describe("Flink's leader services", () => {
  let state, proxy, other;
  beforeEach(async () => {
    ({ state, proxy } = await connectViaProxy());
    other = await connect();
  });

  it('grant, publish only what is confirmed, and hand over on stop', async () => {
    const retrieval = await retrieve(other);
    const leader = record(retrieval.service.leader$, (each) => each?.address);
    const a = await contend(state, { overrides: { getDescription: () => 'first' } });
    const b = await contend(other);
    await until(() => a.candidate.id);
    assert.match(a.candidate.id, /^[0-9a-f-]{36}$/);
    assert.deepEqual(
      [a.service.hasLeadership(a.candidate.id), a.service.hasLeadership(ZERO)],
      [true, false],
    );
    await a.service.confirmLeadership(ZERO, 'stale');
    await b.service.confirmLeadership(a.candidate.id, 'not mine');
    assert.deepEqual(await other.getChildren('/job'), ['latch']);
    assert.equal(String(await other.getData(await frontTicket(other, '/job/latch'))), 'first');
    await a.confirm('a:1');
    await retrieval.shows('a:1');
    await a.confirm('a:2');
    await retrieval.shows('a:2');
    await Promise.all([a.service.stop(), a.service.stop()]);
    await a.service.confirmLeadership(a.candidate.id, 'late');
    await retrieval.shows(undefined);
    await b.confirm('b:1');
    await retrieval.shows('b:1');
    assert.deepEqual(a.candidate.log, ['grant', 'revoke']);
    assert.deepEqual(retrieval.log, [
      ['a:1', a.candidate.id],
      ['a:2', a.candidate.id],
      [undefined, undefined],
      ['b:1', b.candidate.id],
    ]);
    assert.deepEqual(leader.values, [undefined, 'a:1', 'a:2', undefined, 'b:1']);
    await assert.rejects(b.service.start(contender()), /already been started/);
    await assert.rejects(retrieval.service.start(listener()), /already been started/);
  });

  it('keep the term through a cut, and grant a new id after an expiry', async () => {
    const a = await contend(state);
    await a.confirm('a:1');
    const first = a.candidate.id;
    await proxy.cut();
    await quiesce(state);
    assert.ok(a.service.hasLeadership(first));
    await proxy.expireSession();
    await untilEqual(() => a.candidate.log, ['grant', 'revoke', 'grant']);
    assert.ok(!a.service.hasLeadership(first) && a.service.hasLeadership(a.candidate.id));
    assert.equal(await other.exists(INFO), false);
  });

  it("replace a deposed leader's node, which that leader then leaves alone", async () => {
    const [a, b] = [await contend(state), await contend(other)];
    await a.confirm('a:1');
    await other.deleteNode(await frontTicket(other, '/job/latch'));
    await untilEqual(() => a.candidate.log, ['grant', 'revoke']);
    assert.equal(await other.exists(INFO), true);
    await b.confirm('b:1');
    const published = await other.getNode(INFO);
    await a.service.stop();
    await quiesce(state, other);
    assert.deepEqual(await other.getNode(INFO), published);
  });

  for (const [write, send] of [
    ['new address', (a) => a.confirm('a:2')],
    ['withdrawal', (a) => a.service.stop()],
  ]) {
    it(`outlast a deposed leader's ${write}, delayed until its successor has published`, async () => {
      const link = await slowWrites();
      const slow = await connect({}, link);
      const [a, b] = [await contend(slow), await contend(other)];
      await a.confirm('a:1');
      link.hold();
      const sending = send(a);
      await until(() => link.held.length > 0);
      await other.deleteNode(await frontTicket(other, '/job/latch'));
      await b.confirm('b:1');
      const published = await other.getNode(INFO);
      link.deliver();
      await Promise.all([slow.sync(), sending]);
      await quiesce(slow, other);
      // Without fences the write lands, and the successor repairs its node.
      if (DRIVER === 'native') await untilEqual(() => other.getData(INFO), published.data);
      else assert.deepEqual(await other.getNode(INFO), published);
      assert.deepEqual([a.candidate.log, b.candidate.log], [['grant', 'revoke'], ['grant']]);
    });
  }

  it('withdraw the address of an earlier term on stop', async () => {
    const a = await contend(state);
    await a.confirm('a:1');
    await other.deleteNode(await frontTicket(other, '/job/latch'));
    await untilEqual(() => a.candidate.log, ['grant', 'revoke', 'grant']);
    await a.service.stop();
    assert.equal(await other.exists(INFO), false);
  });

  for (const clients of ['one client', 'two clients']) {
    it(`back off and report if two latches publish in one node, on ${clients}`, async () => {
      await other.mkdirs('/job');
      const a = await contend(state);
      const b = await contend(clients === 'one client' ? state : other, {
        options: { latchPath: '/rival' },
      });
      await a.confirm('a:1');
      await b.confirm('b:1');
      await faultLasts(700);
      const { cversion, numChildren } = (await other.getNode('/job')).stat;
      const { version = 0 } = (await other.getNode(INFO))?.stat ?? {};
      assert.ok(cversion - numChildren + version < 30, `${cversion} and ${version} changes`);
      await until(() => [...a.candidate.log, ...b.candidate.log].includes('NodeExistsError'), 5000);
      const retrieval = await retrieve(other);
      await a.service.stop();
      await retrieval.shows('b:1');
    });
  }

  it('publish, hand over and withdraw through lost replies, under a creator-only ACL', async function () {
    if (DRIVER === 'native') this.skip();
    const options = { ...as('flink'), acl: CREATOR_ONLY_ACL };
    const [ours, friend] = [await connectViaProxy(options), await connect(options)];
    const [a, b] = [await contend(ours.state), await contend(friend)];
    const retrieval = await retrieve(friend);
    for (const address of ['a:1', 'a:2']) {
      await ours.proxy.loseReply({ path: INFO });
      await a.confirm(address);
      await retrieval.shows(address);
    }
    await assert.rejects(other.getData(INFO), { name: 'NoAuthError' });
    await ours.proxy.loseReply({ path: INFO });
    await a.service.stop();
    await retrieval.shows(undefined);
    await b.confirm('b:1');
    await retrieval.shows('b:1');
    assert.deepEqual([a.candidate.log, b.candidate.log], [['grant', 'revoke'], ['grant']]);
  });

  it('keep nothing if they are only read from, or never started, and never stopped @soak', async () => {
    record(other.watchData(INFO));
    const read = () => {
      new DefaultLeaderElectionService(other, '/job').hasLeadership(ZERO);
      return firstValueFrom(new DefaultLeaderRetrievalService(other, '/job').leader$);
    };
    await assertKeepsNothing(read);
  });

  it('refuse bad arguments with a typed error', async () => {
    for (const call of [
      () => new DefaultLeaderElectionService(state, '/job', null),
      () => new DefaultLeaderElectionService(state, '/job').start(null),
      () => contend(state, { overrides: { getDescription: 'first' } }),
      () => new DefaultLeaderRetrievalService(state, '/job').start(null),
      () => new StandaloneLeaderElectionService().start(null),
      () => new StandaloneLeaderRetrievalService('a:1', null),
    ]) {
      await assert.rejects(async () => call(), InvalidOptionError, String(call));
    }
  });

  it('never replay a publication on a new session', async () => {
    const [a, b] = [await contend(state), await contend(other)];
    await proxy.loseRequest({ path: INFO, thenRefuse: true });
    const confirming = a.confirm('a:1');
    await reaches(state, 'suspended');
    await proxy.expireSession();
    await b.confirm('b:1');
    const published = await other.getNode(INFO);
    await proxy.heal();
    await confirming;
    await quiesce(state, other);
    assert.deepEqual(await other.getNode(INFO), published);
  });

  it('repair a node that is deleted, emptied or undecodable, and report the last', async () => {
    const a = await contend(state);
    await a.confirm('a:1');
    const right = await other.getData(INFO);
    await proxy.silence();
    const retrieval = await retrieve(other);
    await retrieval.shows('a:1');
    await other.setData(INFO, 'garbage');
    await retrieval.shows(undefined);
    await proxy.heal();
    await retrieval.shows('a:1');
    assert.equal(retrieval.log[1], 'InvalidDataError');
    for (const damage of [() => other.deleteNode(INFO), () => other.setData(INFO, '')]) {
      await damage();
      await untilEqual(() => other.getData(INFO), right);
    }
    assert.deepEqual(a.candidate.log, ['grant', 'InvalidDataError']);
  });

  it('report an address that cannot be published', async () => {
    const a = await contend(state);
    await a.confirm('é'.repeat(40_000));
    assert.deepEqual(a.candidate.log, ['grant', 'DataTooLargeError']);
  });

  it('name no leader during an outage, unless tolerant, and announce it again', async () => {
    await (await contend(other)).confirm('a:1');
    const [strict, tolerant] = [
      await retrieve(state),
      await retrieve(state, { tolerateSuspendedConnections: true }),
    ];
    await tolerant.shows('a:1');
    await proxy.cut();
    await untilEqual(() => strict.log.map(([address]) => address), ['a:1', undefined, 'a:1']);
    assert.equal(tolerant.log.length, 1);
    await proxy.expireSession();
    await untilEqual(() => tolerant.log.map(([address]) => address), ['a:1', undefined, 'a:1']);
  });

  it("lead together on a shared latch, until the last of a process's services stops", async () => {
    const options = { latchPath: '/leader/latch' };
    const ours = [
      await contend(state, { options }),
      await contend(state, { path: '/rest', options }),
    ];
    const theirs = await contend(other, { options });
    await Promise.all(ours.map(({ confirm }) => confirm('a:1')));
    assert.equal((await other.getChildren('/leader/latch')).length, 2);
    await ours[0].service.stop();
    await quiesce(state, other);
    assert.deepEqual([ours[1].candidate.log, theirs.candidate.log], [['grant'], []]);
    await ours[1].service.stop();
    await theirs.confirm('b:1');
  });

  it('are not harmed by contenders and listeners that throw', async () => {
    const fail = () => assert.fail('thrown');
    const a = await contend(state, {
      overrides: { grantLeadership: async () => fail(), revokeLeadership: fail },
    });
    const b = await contend(state);
    await retrieve(state, {}, { notifyLeaderAddress: fail, handleError: fail });
    const retrieval = await retrieve(state);
    await untilEqual(() => a.candidate.log, ['AssertionError']);
    await a.service.stop();
    await b.confirm('b:1');
    await retrieval.shows('b:1');
    await until(() => shared.warnings.length > 0);
    assert.deepEqual([a.candidate.log.length, takeWarnings().length], [2, 1]);
    await state.close();
  });

  it('work standalone', async () => {
    const service = new StandaloneLeaderElectionService();
    const candidate = contender();
    for (let round = 0; round < 2; round++) {
      void service.start(candidate);
      assert.ok(
        candidate.id === ZERO && service.hasLeadership(ZERO) && !service.hasLeadership('x'),
      );
      await assert.rejects(service.start(candidate), /already been started/);
      await service.confirmLeadership(ZERO, 'a:1');
      await service.stop();
      assert.equal(service.hasLeadership(ZERO), false);
    }
    assert.deepEqual(candidate.log, ['grant', 'revoke', 'grant', 'revoke']);
    await using retrieval = new StandaloneLeaderRetrievalService('a:1');
    const heard = listener();
    void retrieval.start(heard);
    assert.deepEqual(heard.log, [['a:1', ZERO]]);
    assert.deepEqual(record(retrieval.leader$).values, [{ address: 'a:1', sessionId: ZERO }]);
  });
});

describe('a retrieval service whose watch has failed', () => {
  it('tells its listener that no leader is known', async () => {
    const { state, proxy } = await connectViaProxy();
    const leader = await connect();
    await (await contend(leader)).confirm('a:1');
    const options = { tolerateSuspendedConnections: true };
    const heard = listener();
    await closing(new DefaultLeaderRetrievalService(state, '/job', options)).start(heard);
    await until(() => heard.log.length === 1);
    await leader.setAcl(INFO, [{ scheme: 'world', id: 'anyone', perms: Perms.ADMIN }]);
    await proxy.cut();
    await untilEqual(() => heard.log.slice(1), ['NoAuthError', [undefined, undefined]]);
  });
});
