import assert from 'node:assert/strict';
import { CREATOR_ONLY_ACL, DataTooLargeError } from 'zk-cluster-state';
import { startZooKeeper } from 'zk-cluster-state/testing';
import { closing, connect, connectViaProxy, needsWireDriver } from '../../support/context.js';
import { range, record } from '../../support/waiting.js';

const logins = (...users) => ({
  auth: users.map((user) => ({ scheme: 'digest', credentials: `${user}:secret` })),
  acl: CREATOR_ONLY_ACL,
});
const creates = (count) => range(count).map((n) => ({ type: 'create', path: `/${n}` }));

describe("a write whose ACL grows in the server's log", () => {
  before(function () {
    needsWireDriver(this);
  });

  for (const users of [['ann', 'bob', 'cyd'], ['a'.repeat(110)]]) {
    it(`is refused with ${users.length} logins, although its request would fit`, async () => {
      const state = await connect(logins(...users));
      await assert.rejects(state.transaction(creates(8000)), (error) => {
        assert.ok(error instanceof DataTooLargeError);
        return /server's log/.test(error.message);
      });
      assert.deepEqual(await state.getChildren('/'), []);
    });
  }

  it('leaves a server that restarts, in the largest transaction and in batches @soak', async () => {
    const zk = closing(await startZooKeeper());
    const state = await connect(logins(...range(40).map((n) => String(n).repeat(150))), zk);
    let count = 400;
    while (!(await state.transaction(creates(count)).catch(() => undefined))) count -= 5;
    await Promise.all(range(1000).map((n) => state.create(`/batched/${n}`)));
    await zk.restart();
    assert.equal((await state.getChildren('/')).length, count + 1);
  });

  it('keeps a server from restarting, if the client is told of a limit that is too high @soak', async () => {
    const zk = closing(await startZooKeeper());
    const state = await connect({ ...logins('a'.repeat(1000)), maxRequestBytes: 8e6 }, zk);
    await state.transaction(creates(2500));
    await state.close();
    await assert.rejects(zk.restart(), /ZooKeeper did not start/);
  });
});

describe('a server whose jute.maxbuffer is below maxRequestBytes', () => {
  it('hangs up on one batch, gets smaller ones, and is reported', async function () {
    needsWireDriver(this);
    const zk = closing(await startZooKeeper({ jvmOptions: ['-Djute.maxbuffer=32768'] }));
    const { state, proxy } = await connectViaProxy({}, zk);
    await state.mkdirs('/dir');
    const [errors, { connections }] = [record(state.errors$), await proxy.stats()];
    await Promise.all(range(2000).map((n) => state.setData(`/dir/${n}`, Buffer.alloc(500))));
    assert.equal((await state.getChildren('/dir')).length, 2000);
    await Promise.all(range(200).map(() => state.update('/dir/0', () => Buffer.alloc(500))));
    await Promise.all(range(200).map((n) => state.create(`/dir/${String(n).padEnd(500, '.')}`)));
    await state.deleteNode('/dir', { recursive: true });
    assert.equal((await proxy.stats()).connections, connections + 1);
    assert.match(errors.values.join(), /^ConnectionError: .*jute\.maxbuffer.*maxRequestBytes$/);
  });
});
