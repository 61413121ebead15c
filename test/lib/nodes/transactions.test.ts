import assert from 'node:assert/strict';
import {
  ClusterState,
  CREATOR_ONLY_ACL,
  FencedError,
  InvalidOptionError,
  Mutex,
  NoAuthError,
  OutcomeUnknownError,
  SharedCount,
} from 'zk-cluster-state';
import {
  address,
  as,
  connect,
  connectViaProxy,
  needsWireDriver,
  shared,
} from '../../support/context.js';
import { frontTicket } from '../../support/recipes.js';
import { quiesce, range, reaches, text, until } from '../../support/waiting.js';

let state, proxy, other;
const create = (path, more = {}) => ({ type: 'create', path, ...more });
const set = (path, data, version?) => ({ type: 'setData', path, data, version });
const remove = (path, version?) => ({ type: 'delete', path, version });
const read = async (path) => text(await other.getData(path));

async function connectBoth() {
  ({ state, proxy } = await connectViaProxy());
  other = await connect();
  await Promise.all([state.setData('/a', 'a'), state.setData('/b', 'b')]);
}

describe('transactions', () => {
  before(function () {
    needsWireDriver(this);
  });

  beforeEach(connectBoth);

  it('apply all in one zxid, with missing parents, and give a result for each', async () => {
    const [checked, created, queued, { stat }, deleted] = await state.transaction([
      { type: 'check', path: '/a', version: 0 },
      create('/x/y/z', { data: 'new', mode: 'ephemeral' }),
      create('/x/q/n-', { sequential: true }),
      set('/a', 'changed', 0),
      remove('/b'),
      create('/b/again', { ttlMs: 600_000 }),
      create('/box', { mode: 'container' }),
    ]);
    assert.deepEqual(
      [checked, created, queued, deleted],
      [{}, { path: '/x/y/z' }, { path: '/x/q/n-0000000000' }, {}],
    );
    for (const path of ['/a', '/x', '/x/y/z', '/x/q', '/b', '/b/again', '/box']) {
      assert.equal((await other.getNode(path)).stat.mzxid, stat.mzxid, path);
    }
    assert.deepEqual(await state.transaction([]), []);
  });

  it('apply none, not even a parent, and name the culprit', async () => {
    await state.create('/a/child');
    for (const [culprit, name] of [
      [set('/b', '', 7), 'BadVersionError'],
      [set('/none', ''), 'NoNodeError'],
      [remove('/none'), 'NoNodeError'],
      [{ type: 'check', path: '/none' }, 'NoNodeError'],
      [remove('/a'), 'NotEmptyError'],
      [create('/b'), 'NodeExistsError'],
    ]) {
      const operations = [create('/new/deep/node'), set('/a', 'changed'), culprit];
      await assert.rejects(state.transaction(operations), { name, path: culprit.path, index: 2 });
    }
    assert.deepEqual([await other.getChildren('/'), await read('/a')], [['a', 'b'], 'a']);
  });

  it('share missing parents among clients that race', async () => {
    await Promise.all(
      range(40).map((n) => (n % 2 ? state : other).transaction([create(`/p/${n % 3}/q/${n}`)])),
    );
    assert.equal((await other.getChildren('/p/0/q')).length, 14);
  });

  it('refuse bad and oversized ones before sending, and take the largest that fits', async () => {
    const before = await proxy.stats();
    for (const [bad, name] of [
      [{ type: 'put', path: '/a' }, 'InvalidOptionError'],
      [{ ...remove('/a'), recursive: true }, 'InvalidOptionError'],
      [null, 'InvalidOptionError'],
      [set('/a', 7), 'InvalidOptionError'],
      [remove('/'), 'InvalidPathError'],
      [create('a'), 'InvalidPathError'],
    ]) {
      await assert.rejects(state.transaction([set('/a', ''), bad]), { name, index: 1 });
    }
    await assert.rejects(state.transaction(set('/a', '')), InvalidOptionError);
    const ofSize = (bytes) => [
      set('/a', Buffer.alloc(bytes)),
      create('/c', { data: Buffer.alloc(500_000), ttlMs: 9e6 }),
    ];
    const { message } = await state.transaction(ofSize(600_000)).catch((error) => error);
    assert.equal((await proxy.stats()).requests.transaction, before.requests.transaction);
    await state.transaction(ofSize(600_000 - (Number(/about (\d+)/.exec(message)[1]) - 0xfffff)));
    assert.equal((await proxy.stats()).connections, before.connections);
  });

  it("give new nodes and parents the connection's ACL, and work without a chroot", async () => {
    await using ann = await ClusterState.connect(shared.zk.connectString, {
      ...as('ann'),
      acl: CREATOR_ONLY_ACL,
    });
    await ann.transaction([create(`${shared.chroot}/dir/x`)]);
    await assert.rejects(other.getChildren('/dir'), NoAuthError);
    await assert.rejects(other.transaction([set('/a', ''), set('/dir/x', '')]), {
      name: 'NoAuthError',
      index: 1,
    });
  });

  it('take their turn among other writes to their paths', async () => {
    await Promise.all([
      state.setData('/deep/er/x', '1'),
      state.transaction([set('/deep/er/x', '2'), set('/a', '2')]),
      state.update('/a', (old) => `${old}3`),
    ]);
    assert.deepEqual([await read('/deep/er/x'), await read('/a')], ['2', '23']);
  });

  it('end the keeping of a node that they delete', async () => {
    await state.setEphemeralNode('/kept', '');
    await state.transaction([remove('/kept')]);
    await quiesce(state);
    assert.deepEqual([await other.exists('/kept'), state.inspect().keptNodes], [false, 0]);
  });

  it('are repeated when something proves that they did not arrive', async () => {
    await state.create('/q');
    for (const operations of [
      [set('/a', '1', 0)],
      [remove('/b')],
      [create('/q/n-', { sequential: true })],
      [create('/c')],
    ]) {
      await proxy.loseRequest({ operation: 'transaction' });
      await state.transaction(operations);
    }
    assert.deepEqual(
      [await other.getChildren('/'), await other.getChildren('/q')],
      [['a', 'c', 'q'], ['n-0000000000']],
    );
    assert.equal((await proxy.stats()).losses, 4);
  });

  it('succeed after a lost reply when a node of their own proves it, and else say "unknown"', async () => {
    await proxy.loseReply({ operation: 'transaction' });
    const results = await state.transaction([create('/e', { mode: 'ephemeral' }), set('/a', '1')]);
    assert.deepEqual([results[0], results[1].stat.version], [{ path: '/e' }, 1]);
    await proxy.loseReply({ operation: 'transaction' });
    await assert.rejects(
      state.transaction([set('/a', '2'), create('/n-', { sequential: true })]),
      OutcomeUnknownError,
    );
    assert.deepEqual(
      [(await other.getNode('/a')).stat.version, (await other.getChildren('/')).length],
      [2, 4],
    );
  });

  it('outlast an expiry, and are not sent once aborted', async () => {
    await proxy.refuse();
    await reaches(state, 'suspended');
    await proxy.expireSession();
    await assert.rejects(
      state.transaction([set('/a', 'no')], { signal: AbortSignal.timeout(10) }),
      { name: 'TimeoutError' },
    );
    await Promise.all([state.transaction([set('/b', 'yes')]), proxy.heal()]);
    assert.deepEqual([await read('/a'), await read('/b')], ['a', 'yes']);
  });
});

describe('fenced writes', () => {
  before(function () {
    needsWireDriver(this);
  });

  let fence;
  const depose = async () => other.deleteNode(await frontTicket(other, '/lock'));
  const WRITES = {
    setData: (options) => state.setData('/a', 'written', options),
    'setData of a new node': (options) => state.setData('/new/deep/x', '', options),
    'a versioned setData': (options) => state.setData('/a', '', { version: 0, ...options }),
    create: (options) => state.create('/new/deep/x', '', { mode: 'ephemeral', ...options }),
    createSequential: (options) => state.createSequential('/new/n-', '', options),
    mkdirs: (options) => state.mkdirs('/new/deep', options),
    update: (options) => state.update('/a', (old) => `${old}+`, options),
    deleteNode: (options) => state.deleteNode('/a', options),
    'a recursive deleteNode': (options) => state.deleteNode('/b', { recursive: true, ...options }),
    transaction: (options) => state.transaction([create('/new/x'), set('/a', '')], options),
    'a shared value': (options) => new SharedCount(state, '/new/count').set(1, options),
  };
  const snapshot = () =>
    Promise.all(['/', '/a', '/b', '/b/c'].map(async (path) => (await other.getNode(path))?.stat));
  beforeEach(async () => {
    await connectBoth();
    await state.mkdirs('/b/c/d');
    await state.mkdirs('/lock');
    fence = await new Mutex(state, '/lock').acquire();
  });

  for (const [name, write] of Object.entries(WRITES)) {
    it(`apply ${name} for a holder, and nothing of it for one that was deposed`, async () => {
      await depose();
      const before = await snapshot();
      await assert.rejects(
        write({ fence }),
        (error) => error instanceof FencedError && error.index === undefined,
      );
      assert.deepEqual(await snapshot(), before);
      await write({ fence: await new Mutex(state, '/lock').acquire() });
      assert.notDeepEqual(await snapshot(), before);
    });
  }

  it('make their parents in the same transaction, and keep the errors of single writes', async () => {
    const { czxid, version } = await state.setData('/new/deep/x', '', { fence });
    assert.deepEqual([(await other.getNode('/new')).stat.czxid, version], [czxid, 0]);
    await assert.rejects(
      state.setData('/a', '', { version: 5, fence }),
      (error) => error.code === 'BAD_VERSION' && !('index' in error),
    );
    await assert.rejects(state.create('/a', '', { fence }), {
      name: 'NodeExistsError',
      path: '/a',
    });
    await assert.rejects(state.transaction([set('/a', ''), remove('/b')], { fence }), { index: 1 });
    await state.deleteNode('/none', { fence });
  });

  it("do not overwrite a successor's checkpoint when a partition heals", async () => {
    await proxy.refuse();
    await reaches(state, 'suspended');
    const stale = assert.rejects(state.setData('/a', 'stale', { fence }), FencedError);
    await proxy.expireSession();
    await other.setData('/a', 'successor', { fence: await new Mutex(other, '/lock').acquire() });
    await Promise.all([stale, proxy.heal()]);
    assert.equal(await read('/a'), 'successor');
  });

  for (const [lose, version, expected] of [
    ['loseReply', undefined, OutcomeUnknownError],
    ['loseReply', 0, OutcomeUnknownError],
    ['loseRequest', 0, FencedError],
  ]) {
    it(`say ${expected.name} after ${lose} and a deposition, with version ${version}`, async () => {
      await proxy[lose]({ operation: 'transaction', thenRefuse: true });
      const writing = assert.rejects(state.setData('/a', 'late', { fence, version }), expected);
      await reaches(state, 'suspended');
      await depose();
      await Promise.all([writing, proxy.heal()]);
    });
  }

  it('stop a recursive delete midway', async () => {
    await Promise.all(range(1500).map((n) => other.create(`/b/${n}`)));
    await proxy.delay(20);
    const deleting = assert.rejects(
      state.deleteNode('/b', { recursive: true, fence }),
      OutcomeUnknownError,
    );
    await until(async () => (await other.getChildren('/b')).length < 1500);
    await depose();
    const left = await other.getChildren('/b');
    await deleting;
    assert.deepEqual(await other.getChildren('/b'), left);
  });

  it('refuse what cannot be fenced, and what is no fence', async () => {
    await state.setEphemeralNode('/kept', '');
    const acl = [{ scheme: 'world', id: 'anyone', perms: 31 }];
    for (const [call, message] of [
      [() => state.setData('/a', '', { fence, acl }), /ACL/],
      [() => state.setData('/kept', '', { fence }), /kept node/],
      [() => state.update('/kept', () => '', { fence }), /kept node/],
      [() => state.deleteNode('/kept', { fence }), /kept node/],
      [() => state.transaction([set('/kept', '')], { fence }), /kept node/],
      [() => state.setEphemeralNode('/new', '', { fence }), /'fence'/],
      [
        () => state.setData('/a', '', { fence: { token: fence.token, signal: fence.signal } }),
        /whole/,
      ],
      [() => state.setData('/a', '', { fence: null }), /whole/],
      [() => other.setData('/a', '', { fence }), /ClusterState that writes/],
    ]) {
      await assert.rejects(call, { name: 'InvalidOptionError', message });
    }
  });
});

describe('createChroot: false', () => {
  it('creates no chroot, to read or to write', async () => {
    await using reader = await ClusterState.connect(`${address()}/theirs`, { createChroot: false });
    assert.deepEqual([await reader.getChildren('/'), await reader.exists('/')], [[], false]);
    await assert.rejects(reader.setData('/x', ''), {
      name: 'NoNodeError',
      message: /createChroot/,
    });
    await assert.rejects(reader.transaction([create('/x')]), /createChroot/);
    await (await connect()).create('/theirs');
    await reader.setData('/x/y', '');
  });
});
