import assert from 'node:assert/strict';
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { digestAclEntry, Perms } from 'zk-cluster-state';
import { afterTest, connect, connectViaProxy, DRIVER } from '../../support/context.js';
import { openStorm } from '../../support/recipes.js';
import { range } from '../../support/waiting.js';

const as = (user) => ({ auth: [{ scheme: 'digest', credentials: `${user}:pw` }] });

describe('errors.report', () => {
  it('succeeds if it is aborted after the error is stored', async () => {
    const storm = await openStorm();
    const stop = new AbortController();
    const abortOnceStored = ({ operation }) => operation === 'create' && stop.abort();
    subscribe('zk-cluster-state:operation', abortOnceStored);
    afterTest(() => unsubscribe('zk-cluster-state:operation', abortOnceStored));
    await storm.errors.report('t', 'c', { error: 'e' }, { signal: stop.signal });
    assert.deepEqual([stop.signal.aborted, (await storm.errors.list('t', 'c')).length], [true, 1]);
  });

  it('costs about one delete, however many clients report at once', async () => {
    const { state, proxy } = await connectViaProxy();
    const clients = [await openStorm(state), await openStorm(await connect({}, proxy))];
    await Promise.all(
      range(200).map((n) => clients[n % 2].errors.report('t', 'c', { error: `${n}` })),
    );
    const { requests } = await proxy.stats();
    assert.ok(requests.delete < 300 && requests.getChildren < 100, JSON.stringify(requests));
    assert.equal((await state.getChildren(`${clients[0].errors.path}/t/c`)).length, 10);
  });

  it('clears away what crashed reporters have left', async () => {
    const { state, errors } = await openStorm();
    const path = `${errors.path}/t/c`;
    await Promise.all(range(15).map(() => state.createSequential(`${path}/e`)));
    await errors.report('t', 'c', { error: 'e' });
    assert.equal((await state.getChildren(path)).length, 10);
  });
});

describe('removeTopology', () => {
  const PARTS = ['topologies', 'assignments', 'credentials', 'logConfigs', 'profileRequests'];
  const remaining = async (storm) =>
    (await Promise.all(PARTS.map((part) => storm[part].ids()))).flat();
  let owner;

  beforeEach(async function () {
    if (DRIVER === 'native') this.skip();
    owner = await openStorm(await connect(as('ann')));
    await Promise.all([
      owner.topologies.activate('t', { name: 'words' }),
      owner.assignments.set('t', { executorNodePort: {} }),
      owner.credentials.set('t', { creds: {} }),
      ...range(30).map((port) =>
        owner.profileRequests.set('t', { nodeInfo: { node: 'n', port }, action: 'DUMP' }),
      ),
    ]);
  });

  for (const fault of ['loseRequest', 'loseReply']) {
    it(`is one step, after earlier writes, with hidden credentials and across ${fault}`, async () => {
      const { state, proxy } = await connectViaProxy();
      const storm = await openStorm(state);
      await proxy[fault]({ operation: 'delete' });
      await Promise.all([
        storm.logConfigs.set('t', { namedLoggerLevel: {} }),
        storm.removeTopology('t'),
      ]);
      const nodes = await Promise.all(PARTS.map((part) => state.getNode(storm[part].path)));
      assert.equal(new Set(nodes.map(({ stat }) => stat.pzxid)).size, 1);
      assert.deepEqual([await remaining(owner), (await proxy.stats()).losses], [[], 1]);
    });
  }

  it('removes nothing if one delete is refused, and needs no right to write', async () => {
    const acl = (perms) => [digestAclEntry('ann:pw'), digestAclEntry('bob:pw', perms)];
    const bob = await openStorm(await connect(as('bob')));
    await owner.state.setAcl(owner.topologies.path, acl(Perms.READ));
    await assert.rejects(bob.removeTopology('t'), { code: 'NO_AUTH' });
    assert.equal((await remaining(owner)).length, 4);
    await owner.state.setAcl(owner.topologies.path, acl(Perms.DELETE));
    await bob.removeTopology('t');
    assert.deepEqual(await remaining(owner), []);
  });

  it('goes node by node if one request cannot hold it', async () => {
    await (await openStorm(await connect({ maxRequestBytes: 2048 }))).removeTopology('t');
    assert.deepEqual(await remaining(owner), []);
  });
});
