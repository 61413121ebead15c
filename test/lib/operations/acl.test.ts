import assert from 'node:assert/strict';
import {
  CREATOR_ONLY_ACL,
  digestAclEntry,
  InvalidOptionError,
  LeaderLatch,
  Mutex,
  NoAuthError,
  Perms,
} from 'zk-cluster-state';
import { closing, connect, connectViaProxy } from '../../support/context.js';
import { reaches, record, text, until } from '../../support/waiting.js';

const as = (user) => ({ auth: [{ scheme: 'digest', credentials: `${user}:pass:word` }] });
const worldReads = { scheme: 'world', id: 'anyone', perms: Perms.READ };

describe('auth and ACLs', () => {
  let stranger;
  beforeEach(async () => (stranger = await connect()));

  it('applies the default ACL to new nodes and their parents, and auth to new sessions', async () => {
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

  it('grants exactly the permissions given', async () => {
    const acl = [digestAclEntry('ann:pass:word'), digestAclEntry('bob:pass:word', Perms.READ)];
    await (await connect(as('ann'))).create('/x', 'secret', { acl });
    const bob = await connect(as('bob'));
    assert.equal(text(await bob.getData('/x')), 'secret');
    await assert.rejects(bob.setData('/x', ''), NoAuthError);
  });

  it('shows no secret while its ACL is not yet set', async () => {
    const { state, proxy } = await connectViaProxy(as('ann'));
    await proxy.loseRequest({ operation: 'setAcl', thenRefuse: true });
    const creating = state.create('/x', 'secret', { acl: CREATOR_ONLY_ACL });
    await reaches(state, 'suspended');
    assert.equal(text(await stranger.getData('/x')), '');
    await proxy.heal();
    await creating;
    await assert.rejects(stranger.getData('/x'), NoAuthError);
    assert.equal(text(await state.getData('/x')), 'secret');
  });

  it('finishes a node that a crashed creator left open, before writing a secret to it', async () => {
    const state = await connect({ ...as('ann'), acl: CREATOR_ONLY_ACL });
    await Promise.all([
      stranger.create('/x'),
      stranger.create('/y'),
      stranger.create('/open', 'v'),
    ]);
    await state.setData('/x', 'secret');
    await state.update('/y', () => 'secret');
    await state.setData('/open', 'shared');
    await assert.rejects(stranger.getData('/x'), NoAuthError);
    await assert.rejects(stranger.getData('/y'), NoAuthError);
    assert.equal(text(await stranger.getData('/open')), 'shared');
  });

  it('writes a secret though any one reply is lost', async () => {
    const { state, proxy } = await connectViaProxy({ ...as('ann'), acl: CREATOR_ONLY_ACL });
    for (const skip of [0, 1, 2]) {
      await proxy.loseReply({ skip });
      await state.setData(`/x${skip}`, 'secret');
      assert.equal(text(await state.getData(`/x${skip}`)), 'secret');
      await assert.rejects(stranger.getData(`/x${skip}`), NoAuthError);
    }
    assert.equal((await proxy.stats()).losses, 3);
  });

  it('removes the empty node when the ACL or the write is refused', async () => {
    const state = await connect(as('ann'));
    const invalid = [{ scheme: 'nonsense', id: 'x', perms: Perms.ALL }];
    await assert.rejects(state.create('/x', 'secret', { acl: invalid }), InvalidOptionError);
    const readOnly = [digestAclEntry('ann:pass:word', Perms.READ)];
    await assert.rejects(state.create('/x', 'secret', { acl: readOnly }), NoAuthError);
    await assert.rejects(stranger.create('/x', '', { acl: CREATOR_ONLY_ACL }), /pass `auth`/);
    assert.deepEqual(await stranger.getChildren('/'), []);
  });

  it('creates world-readable nodes and tickets with their data', async () => {
    const state = await connect({ ...as('ann'), acl: CREATOR_ONLY_ACL });
    await state.create('/public', 'news', { acl: [worldReads] });
    assert.equal((await stranger.getNode('/public')).stat.version, 0);
    await assert.rejects(stranger.setData('/public', ''), NoAuthError);
    await closing(new LeaderLatch(state, '/leader', { id: 'ann' })).start();
    const [ticket] = await state.getChildren('/leader');
    const { data, stat } = await state.getNode(`/leader/${ticket}`);
    assert.deepEqual([text(data), stat.version, stat.aversion], ['ann', 0, 1]);
  });

  it('queues again when its session expires between creating a ticket and setting its ACL', async () => {
    const { state, proxy } = await connectViaProxy({ ...as('ann'), acl: CREATOR_ONLY_ACL });
    await proxy.loseRequest({ operation: 'setAcl', path: 'lock-', thenRefuse: true });
    const acquiring = new Mutex(state, '/lock').acquire();
    await reaches(state, 'suspended');
    await proxy.expireSession();
    await proxy.heal();
    assert.equal((await acquiring).isHeld, true);
  });

  it('connects to a chroot in which it may not create, and fails a watch that it may not read', async () => {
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
