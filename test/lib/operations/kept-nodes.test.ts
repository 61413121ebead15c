import assert from 'node:assert/strict';
import { BadVersionError, NodeExistsError } from 'zk-cluster-state';
import { address, connect, connectViaProxy, T } from '../../support/context.js';
import { startFixture } from '../../support/processes.js';
import { quiesce, range, reaches, text, track, until, untilEqual } from '../../support/waiting.js';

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

  it('pass to a process that restarts at once under the same name', async () => {
    const start = () => startFixture('member.js', { address: address(), T, name: 'same' });
    const first = start();
    await first.heard(({ session }) => session);
    await first.kill();
    const { session } = await start().heard((message) => message.session);
    assert.equal(await ownerOf('/cluster-state/@supervisors/same'), BigInt(session));
  });
});
