import assert from 'node:assert/strict';
import {
  BadVersionError,
  ConnectionError,
  NodeExistsError,
  OutcomeUnknownError,
  Perms,
} from 'zk-cluster-state';
import { address, connect, connectViaProxy, needsWireDriver, T } from '../../support/context.js';
import { startFixture } from '../../support/processes.js';
import {
  quiesce,
  range,
  reaches,
  record,
  text,
  track,
  until,
  untilEqual,
} from '../../support/waiting.js';

describe('kept nodes', () => {
  let state, proxy, other;
  const ownerOf = async (path) => (await other.getNode(path))?.stat.ephemeralOwner;
  const ownedBy = (path, client) =>
    until(async () => (await ownerOf(path)) === BigInt(client.inspect().sessionId));
  async function expire() {
    const lost = reaches(state, 'lost');
    await proxy.expireSession();
    await lost;
    await quiesce(state, other);
  }
  beforeEach(async () => {
    ({ state, proxy } = await connectViaProxy());
    other = await connect();
  });

  it('report once that a persistent node has replaced them, and return when it has gone', async () => {
    const errors = record(state.errors$);
    await state.setEphemeralNode('/w', 'ours');
    await proxy.refuse();
    await other.deleteNode('/w');
    await other.create('/w', 'theirs');
    await proxy.heal();
    await until(() => errors.values.length > 0, 5000);
    await other.setData('/w', 'still theirs');
    await quiesce(state);
    assert.deepEqual(
      errors.values.map(({ name, path }) => [name, path]),
      [['NodeExistsError', '/w']],
    );
    await other.deleteNode('/w');
    await untilEqual(async () => text(await other.getData('/w')), 'ours');
  });

  it('return with their latest data after an expiry, and after a deletion', async () => {
    await Promise.all(range(5).map((n) => state.setEphemeralNode('/a/k', String(n))));
    await expire();
    await ownedBy('/a/k', state);
    assert.equal(text(await other.getData('/a/k')), '4');
    for (let round = 0; round < 2; round++) {
      await other.deleteNode('/a/k');
      await untilEqual(async () => text(await other.getData('/a/k')), '4');
    }
  });

  it('stay gone after deleteNode, also a recursive one above them', async () => {
    await state.setEphemeralNode('/one', '');
    await state.setEphemeralNode('/a/b/k', '');
    await state.setEphemeralNode('/ab', '');
    await state.deleteNode('/one');
    await state.deleteNode('/a', { recursive: true });
    await expire();
    await untilEqual(() => other.getChildren('/'), ['ab']);
    assert.equal(state.inspect().keptNodes, 1);
  });

  it('are still kept after a delete that the server refused', async () => {
    await state.setEphemeralNode('/k', 'x');
    await assert.rejects(state.deleteNode('/k', { version: 9 }), BadVersionError);
    await expire();
    await ownedBy('/k', state);
  });

  it("wait for another session's node, and never write into it", async () => {
    await other.create('/k', 'theirs', { mode: 'ephemeral' });
    const setting = track(state.setEphemeralNode('/k', 'ours'));
    await quiesce(state, other);
    assert.equal(setting.settled, false);
    assert.equal(text(await other.getData('/k')), 'theirs');
    await other.deleteNode('/k');
    await setting.promise;
    assert.equal(text(await other.getData('/k')), 'ours');
  });

  it('give up on a node that stays, and refuse a persistent one at once', async () => {
    const impatient = await connect({ operationTimeoutMs: 500 });
    await other.create('/k', '', { mode: 'ephemeral' });
    await assert.rejects(impatient.setEphemeralNode('/k', ''), NodeExistsError);
    await other.deleteNode('/k');
    await quiesce(impatient);
    assert.equal(await other.exists('/k'), false);
    await other.create('/p');
    await assert.rejects(state.setEphemeralNode('/p', ''), /is not ephemeral/);
  });

  it('survive the loss of any reply', async () => {
    for (const operation of ['create', 'setData', 'exists']) {
      await proxy.loseReply({ operation, path: '/k' });
      await state.setEphemeralNode('/k', operation);
      assert.equal(text(await other.getData('/k')), operation);
    }
    assert.equal((await proxy.stats()).losses, 3);
  });

  it("are released after an outage, but a successor's node is not", async () => {
    await state.setEphemeralNode('/ours', '');
    await other.create('/theirs', '', { mode: 'ephemeral' });
    await proxy.refuse();
    await reaches(state, 'suspended');
    await state.releaseEphemeralNode('/theirs');
    await state.releaseEphemeralNode('/ours');
    await proxy.heal();
    await untilEqual(() => other.getChildren('/'), ['theirs']);
  });

  it('return with what setData, update or a transaction wrote last', async function () {
    needsWireDriver(this);
    for (const [data, write] of [
      ['set', () => state.setData('/k', 'set')],
      ['versioned', () => state.setData('/k', 'versioned', { version: 1 })],
      ['first+', () => state.update('/k', (old) => `${old}+`)],
      ['together', () => state.transaction([{ type: 'setData', path: '/k', data: 'together' }])],
    ]) {
      await state.setEphemeralNode('/k', 'zeroth');
      await state.setEphemeralNode('/k', 'first');
      await write();
      await expire();
      await ownedBy('/k', state);
      assert.equal(text(await other.getData('/k')), data);
      await state.deleteNode('/k');
    }
  });

  it('return with a write whose outcome was unknown, once it has been seen', async () => {
    await state.setEphemeralNode('/k', 'old');
    await proxy.loseReply({ operation: 'setData', path: '/k' });
    await assert.rejects(state.setData('/k', 'new', { version: 0 }), OutcomeUnknownError);
    await quiesce(state);
    await expire();
    await untilEqual(async () => text(await other.getData('/k')), 'new');
  });

  for (const [name, write] of [
    ['setData', () => state.setData('/k', '42')],
    ['update', () => state.update('/k', (old) => String(Number(old) + 1))],
    ['a transaction', () => state.transaction([{ type: 'setData', path: '/k', data: '42' }])],
  ]) {
    it(`stay ephemeral, and keep their data, under ${name} during an expiry`, async function () {
      needsWireDriver(this);
      await state.setEphemeralNode('/k', '41');
      await quiesce(state);
      await proxy.refuse();
      await reaches(state, 'suspended');
      await proxy.expireSession();
      await Promise.all([write(), proxy.heal()]);
      const { data, stat } = await other.getNode('/k');
      assert.deepEqual(
        [text(data), stat.ephemeralOwner],
        ['42', BigInt(state.inspect().sessionId)],
      );
    });
  }

  it("never write into a successor's node, nor become a persistent one by create", async () => {
    await state.setEphemeralNode('/k', 'ours');
    await proxy.refuse();
    await reaches(state, 'suspended');
    const writing = track(state.setData('/k', 'later', { version: 0 }));
    await proxy.expireSession();
    await other.create('/k', 'theirs', { mode: 'ephemeral' });
    await proxy.heal();
    await quiesce(state, other);
    assert.deepEqual([writing.settled, text(await other.getData('/k'))], [false, 'theirs']);
    const creating = assert.rejects(state.create('/k'), NodeExistsError);
    await other.deleteNode('/k');
    await Promise.all([writing.promise, creating]);
    assert.equal(text(await other.getData('/k')), 'later');
  });

  it('are not deleted by a call that said "not applied"', async () => {
    ({ state, proxy } = await connectViaProxy({ operationTimeoutMs: 300 }));
    await state.setEphemeralNode('/k', 'x');
    await proxy.refuse();
    await reaches(state, 'suspended');
    await assert.rejects(state.deleteNode('/k', { version: 9 }), ConnectionError);
    await assert.rejects(state.deleteNode('/k'), ConnectionError);
    await Promise.all([reaches(state, 'reconnected'), proxy.heal()]);
    await quiesce(state);
    assert.deepEqual([await other.exists('/k'), state.inspect().keptNodes], [true, 1]);
  });

  it("stop waiting for another session's node when they are released", async () => {
    await other.create('/k', 'theirs', { mode: 'ephemeral' });
    const setting = [state.setEphemeralNode('/k', '1'), state.setEphemeralNode('/k', '2')];
    await quiesce(state);
    await Promise.all([...setting, state.releaseEphemeralNode('/k')]);
    await other.deleteNode('/k');
    await quiesce(state);
    assert.deepEqual([await other.exists('/k'), state.inspect().keptNodes], [false, 0]);
  });

  it('report on errors$ what keeps them from returning', async () => {
    const errors = record(state.errors$, ({ name }) => name);
    await state.setEphemeralNode('/dir/k', 'x');
    await other.setAcl('/dir', [
      { scheme: 'world', id: 'anyone', perms: Perms.ALL & ~Perms.CREATE },
    ]);
    await other.deleteNode('/dir/k');
    await errors.shows('NoAuthError');
    await other.setAcl('/dir', [{ scheme: 'world', id: 'anyone', perms: Perms.ALL }]);
    await ownedBy('/dir/k', state);
  });

  it('pass to a process that restarts at once under the same name', async () => {
    const start = () => startFixture('member.js', { address: address(), T, name: 'same' });
    const first = start();
    await first.heard(({ session }) => session);
    await first.kill();
    const { session } = await start().heard((message) => message.session);
    assert.equal(await ownerOf('/cluster-state/@supervisors/same'), BigInt(session));
  });
});
