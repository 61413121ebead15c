import assert from 'node:assert/strict';
import {
  CREATOR_ONLY_ACL,
  digestAclEntry,
  InvalidOptionError,
  BadVersionError,
  NodeExistsError,
  NoNodeError,
  OutcomeUnknownError,
  NoAuthError,
  Perms,
} from 'zk-cluster-state';
import { startZooKeeper } from 'zk-cluster-state/testing';
import {
  as,
  connect,
  connectViaProxy,
  needsRealServer,
  needsServer,
  needsWireDriver,
  T,
} from '../../support/context.js';
import { reaches, record, text, until } from '../../support/waiting.js';

const worldReads = { scheme: 'world', id: 'anyone', perms: Perms.READ };

describe('auth and ACLs', () => {
  let stranger;
  beforeEach(async () => (stranger = await connect()));

  it('applies the default ACL to new nodes and their parents, and auth to new sessions', async function () {
    needsWireDriver(this);
    const { state, proxy } = await connectViaProxy({ ...as('ann'), acl: CREATOR_ONLY_ACL });
    await state.setData('/a/b', 'secret');
    await state.setEphemeralNode('/kept', 'secret');
    await assert.rejects(stranger.getData('/a/b'), NoAuthError);
    await assert.rejects(stranger.getChildren('/a'), NoAuthError);
    await assert.rejects((await connect(as('bob'))).setData('/a/b', 'x'), NoAuthError);
    await proxy.expireSession();
    assert.equal(text(await state.getData('/a/b')), 'secret');
    await until(async () => text(await state.getData('/kept')) === 'secret');
    await assert.rejects(stranger.getData('/kept'), NoAuthError);
  });

  it('grants exactly the permissions given', async function () {
    needsWireDriver(this);
    const acl = [digestAclEntry('ann:pass:word'), digestAclEntry('bob:pass:word', Perms.READ)];
    await (await connect(as('ann'))).create('/x', 'secret', { acl });
    const bob = await connect(as('bob'));
    assert.equal(text(await bob.getData('/x')), 'secret');
    await assert.rejects(bob.setData('/x', ''), NoAuthError);
  });

  it('creates a node and its parents with their ACL and data in one step', async function () {
    needsWireDriver(this);
    const { state, proxy } = await connectViaProxy({ ...as('ann'), acl: CREATOR_ONLY_ACL });
    await state.create('/a/b/c', 'secret');
    for (const path of ['/a', '/a/b', '/a/b/c']) {
      const { acl, stat } = await state.getAcl(path);
      assert.deepEqual(
        [acl, stat.version, stat.aversion],
        [[digestAclEntry('ann:pass:word')], 0, 0],
      );
    }
    assert.equal((await proxy.stats()).requests.setAcl, 0);
  });

  it('leaves no directory open when mkdirs is aborted midway and repeated', async function () {
    needsWireDriver(this);
    const { state, proxy } = await connectViaProxy({ ...as('ann'), acl: CREATOR_ONLY_ACL });
    const controller = new AbortController();
    await proxy.loseReply({ operation: 'create', path: '/dir', thenRefuse: true });
    const making = assert.rejects(state.mkdirs('/dir', { signal: controller.signal }), {
      name: 'AbortError',
    });
    await reaches(state, 'suspended');
    controller.abort();
    await making;
    await proxy.heal();
    await state.mkdirs('/dir');
    await assert.rejects(stranger.getChildren('/dir'), NoAuthError);
  });

  it("leaves the ACL of another client's empty node alone", async function () {
    needsWireDriver(this);
    const state = await connect({ ...as('ann'), acl: CREATOR_ONLY_ACL });
    await Promise.all([stranger.create('/x'), stranger.create('/y')]);
    await state.setData('/x', 'shared');
    await state.update('/y', () => 'shared');
    assert.deepEqual((await Promise.all(['/x', '/y'].map((p) => stranger.getData(p)))).map(text), [
      'shared',
      'shared',
    ]);
  });

  it('writes a secret though any one reply is lost', async function () {
    needsWireDriver(this);
    const { state, proxy } = await connectViaProxy({ ...as('ann'), acl: CREATOR_ONLY_ACL });
    for (const skip of [0, 1]) {
      await proxy.loseReply({ skip });
      await state.setData(`/x${skip}`, 'secret');
      assert.equal(text(await state.getData(`/x${skip}`)), 'secret');
      await assert.rejects(stranger.getData(`/x${skip}`), NoAuthError);
    }
    assert.equal((await proxy.stats()).losses, 2);
  });

  it('creates nothing when the ACL is refused', async function () {
    needsWireDriver(this);
    const state = await connect(as('ann'));
    const invalid = [{ scheme: 'nonsense', id: 'x', perms: Perms.ALL }];
    await assert.rejects(state.create('/x', 'secret', { acl: invalid }), InvalidOptionError);
    await assert.rejects(stranger.create('/x', '', { acl: CREATOR_ONLY_ACL }), /pass `auth`/);
    assert.deepEqual(await stranger.getChildren('/'), []);
  });

  it('reads and replaces an ACL, by its version and across a lost reply', async function () {
    needsWireDriver(this);
    const { state, proxy } = await connectViaProxy(as('ann'));
    const acl = [digestAclEntry('ann:pass:word'), worldReads];
    assert.equal(await state.getAcl('/x'), undefined);
    await assert.rejects(state.setAcl('/x', acl), NoNodeError);
    await state.create('/x');
    await assert.rejects(state.setAcl('/x', acl, { version: 1 }), BadVersionError);
    await proxy.loseRequest({ operation: 'setAcl' });
    await state.setAcl('/x', acl, { version: 0 });
    const { acl: stored, stat } = await state.getAcl('/x');
    assert.deepEqual([stored, stat.aversion], [acl, 1]);
    await assert.rejects(stranger.setAcl('/x', acl), NoAuthError);
    await proxy.loseReply({ operation: 'setAcl' });
    await assert.rejects(state.setAcl('/x', acl, { version: 1 }), OutcomeUnknownError);
    await proxy.loseReply({ operation: 'setAcl' });
    await assert.rejects(state.setAcl('/x', [worldReads]), OutcomeUnknownError);
  });

  it('restores a kept node with the ACL that it last had', async function () {
    needsWireDriver(this);
    const { state, proxy } = await connectViaProxy(as('ann'));
    await state.setEphemeralNode('/kept', 'secret');
    await state.setAcl('/kept', CREATOR_ONLY_ACL);
    await state.setData('/kept', 'newer');
    await Promise.all([reaches(state, 'lost'), proxy.expireSession()]);
    await until(async () => text(await state.getData('/kept')) === 'newer');
    await assert.rejects(stranger.getData('/kept'), NoAuthError);
  });

  it('tells who it is', async function () {
    needsWireDriver(this);
    needsServer(this, '3.7');
    const identities = await (await connect(as('ann'))).whoAmI();
    assert.deepEqual(identities.map(({ scheme }) => scheme).sort(), ['digest', 'ip']);
    assert.equal(identities.find(({ scheme }) => scheme === 'digest').id, 'ann');
  });

  it('sees that a hidden node exists, and creates, writes and releases write-only nodes', async function () {
    needsWireDriver(this);
    const acl = [digestAclEntry('ann:pass:word', Perms.WRITE), digestAclEntry('bob:pass:word')];
    const { state, proxy } = await connectViaProxy({ ...as('ann'), sessionTimeoutMs: T });
    const bob = await connect(as('bob'));
    assert.equal((await state.setData('/plain', '1', { acl })).version, 0);
    assert.equal((await state.setData('/plain', '2')).version, 1);
    assert.deepEqual(
      [await state.exists('/plain'), await stranger.exists('/plain', { watch: true })],
      [true, true],
    );
    await proxy.loseReply({ operation: 'create', path: '/e' });
    await state.create('/e', '', { mode: 'ephemeral', acl });
    await assert.rejects(state.create('/e', '', { mode: 'ephemeral', acl }), NodeExistsError);
    await state.setEphemeralNode('/kept', '1', { acl });
    await state.setData('/kept', '2');
    await bob.deleteNode('/kept');
    await until(async () => text(await bob.getData('/kept')) === '2');
    await state.releaseEphemeralNode('/kept');
    assert.deepEqual(await bob.getChildren('/'), ['e', 'plain']);
  });

  it('makes entries for servers with another digest', async function () {
    needsWireDriver(this);
    needsRealServer(this);
    needsServer(this, '3.7');
    await using zk = await startZooKeeper({
      config: { 'DigestAuthenticationProvider.digestAlg': 'SHA-256' },
    });
    await using state = await connect(as('ann'), zk);
    const entry = digestAclEntry('ann:pass:word', Perms.ALL, { algorithm: 'SHA-256' });
    await state.create('/x', 'secret', { acl: [entry] });
    assert.equal(text(await state.getData('/x')), 'secret');
    assert.throws(
      () => digestAclEntry('a:b', Perms.ALL, { algorithm: 'ROT13' }),
      InvalidOptionError,
    );
  });

  it('connects to a chroot in which it may not create, and fails a watch that it may not read', async function () {
    needsWireDriver(this);
    const owner = await connect(as('ann'));
    await owner.setData('/secret', 'x', { acl: CREATOR_ONLY_ACL });
    await owner.setData('/', '', { acl: [worldReads, ...CREATOR_ONLY_ACL] });
    const reader = await connect();
    await reader.mkdirs('/');
    await assert.rejects(reader.mkdirs('/new/dir'), NoAuthError);
    const watch = record(reader.watchData('/secret'));
    assert.ok((await until(() => watch.error)) instanceof NoAuthError);
  });
});
