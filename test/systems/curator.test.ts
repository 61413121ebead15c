// What test/recipes/interop.test.ts leaves out.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { CREATOR_ONLY_ACL, Mutex, NoAuthError } from 'zk-cluster-state';
import { startZooKeeper } from 'zk-cluster-state/testing';
import { address, closing, connect, needsRealServer, scratchFolder } from '../support/context.js';
import { startJavaPeer } from '../support/peers.js';
import { countUnder, frontTicket } from '../support/recipes.js';
import { text, until, untilEqual } from '../support/waiting.js';

const startCurator = (connectString, jvmOptions = []) =>
  closing(startJavaPeer('curator', 'curator/LockPeer.java', jvmOptions, [connectString]));

describe('beside Curator 5.9.0', () => {
  it('shares a lock on a SASL server, whose nodes only their user may read', async function () {
    needsRealServer(this);
    const zk = closing(await startZooKeeper({ sasl: { users: { app: 'secret', other: 'word' } } }));
    const state = await connect({ ...zk.connectOptions, acl: CREATOR_ONLY_ACL }, zk);
    const jaas = join(scratchFolder(), 'jaas.conf');
    const module = 'org.apache.zookeeper.server.auth.DigestLoginModule';
    writeFileSync(jaas, `Client { ${module} required username="app" password="secret"; };`);
    const curator = startCurator(address(zk), [`-Djava.security.auth.login.config=${jaas}`]);
    const mutex = new Mutex(state, '/lock');

    await curator('acquire');
    assert.equal(await mutex.tryAcquire(), undefined);
    const { acl } = await state.getAcl(await frontTicket(state, '/lock'));
    assert.deepEqual(
      acl.map(({ scheme, id }) => `${scheme}:${id}`),
      ['sasl:app'],
    );
    await curator('release');

    const other = await connect({ sasl: { username: 'other', password: 'word' } }, zk);
    await mutex.run(async () => {
      assert.equal(await curator('try'), 'false');
      await assert.rejects(other.getData(await frontTicket(state, '/lock')), NoAuthError);
    });

    await state.setData('/counter', '0');
    await Promise.all([curator('count'), countUnder(mutex, state, 100)]);
    assert.equal(text(await state.getData('/counter')), '200');
  });

  it("shares a LeaderSelector's path as a mutex", async () => {
    const state = await connect();
    const curator = startCurator(address());
    const mutex = new Mutex(state, '/lock', { id: 'nöde' });
    await mutex.run(async () => {
      await curator('selector.start');
      await until(async () => (await state.getChildren('/lock')).length === 2);
      assert.deepEqual(
        [await curator('selector.leader'), await curator('selector.leads')],
        ['nöde', 'false'],
      );
    });
    await untilEqual(() => curator('selector.leads'), 'true');
    assert.equal(await mutex.tryAcquire(), undefined);
    await Promise.all([mutex.acquire(), curator('selector.close')]);
  });
});
