import assert from 'node:assert/strict';
import { CREATOR_ONLY_ACL, iterate, NoAuthError, Perms } from 'zk-cluster-state';
import {
  as,
  closing,
  connect,
  connectViaProxy,
  needsServer,
  needsWireDriver,
  shared,
} from '../../support/context.js';
import { asVersion35, relay } from '../../support/relay.js';
import { quiesce, range, reaches, record, text, until, untilEqual } from '../../support/waiting.js';

const OPEN = [{ scheme: 'world', id: 'anyone', perms: Perms.ALL }];
const watchCount = async () => (await shared.zk.metrics()).watch_count;

/** Each kind of watch, as what it now shows and what it should once `path` and its child hold `value`. */
const KINDS = {
  data: (state, path) =>
    follow(
      state.watchData(path),
      (_, data) => text(data),
      (value) => value,
    ),
  children: (state, path) =>
    follow(
      state.watchChildren(path),
      (_, names) => names.findLast((name) => name.startsWith('v')),
      (value) => value,
    ),
  tree: (state, path) => followTree(state, path, Infinity),
  'shallow tree': (state, path) => followTree(state, path, 1),
};

function follow(source$, reduce, expected) {
  let shown;
  const subscription = source$.subscribe((value) => (shown = reduce(shown, value)));
  return {
    shows: (value) => untilEqual(() => shown, expected(value)),
    stop: () => subscription.unsubscribe(),
  };
}

function followTree(state, root, maxDepth) {
  const reduce = (shown = {}, { path, data }) => {
    if (path === root) return { ...shown, data: text(data) };
    const name = path?.slice(root.length + 1);
    return /^v\d$/.test(name) && !(name < shown.child) ? { ...shown, child: name } : shown;
  };
  return follow(state.watchTree(root, { maxDepth }), reduce, (value) => ({
    data: value,
    child: value,
  }));
}

describe('watches of different kinds', () => {
  for (const [where, paths] of [
    ['one path', ['', '']],
    ['parent, then child', ['', '/c']],
    ['child, then parent', ['/c', '']],
  ]) {
    it(`do not disturb each other on ${where}, in any pair, also when the first ends`, async function () {
      needsWireDriver(this);
      // No recheck comes within this test, so every change must arrive by its event.
      const [state, other] = [await connect({ sessionTimeoutMs: 60_000 }), await connect()];
      const pairs = Object.keys(KINDS).flatMap((first) =>
        Object.keys(KINDS).map((second) => [first, second]),
      );
      async function tryPair(kinds, index) {
        const root = `/${index}`;
        let version = 0;
        async function change(...watches) {
          const value = `v${version++}`;
          for (const path of [root, `${root}/c`]) {
            await Promise.all([other.setData(path, value), other.create(`${path}/${value}`)]);
          }
          for (const watch of watches) await watch.shows(value);
        }
        await change();
        const first = KINDS[kinds[0]](state, root + paths[0]);
        await change(first);
        const second = KINDS[kinds[1]](state, root + paths[1]);
        for (let round = 0; round < 3; round++) await change(first, second);
        return { first, second, change };
      }
      const tried = await Promise.all(pairs.map(tryPair));
      const before = await watchCount();
      for (const { first } of tried) first.stop();
      await until(async () => (await watchCount()) < before);
      for (let round = 0; round < 3; round++)
        await Promise.all(tried.map(({ second, change }) => change(second)));
    });
  }
});

describe('the registry of watches', () => {
  let state, proxy, other;
  beforeEach(async () => {
    ({ state, proxy } = await connectViaProxy({ sessionTimeoutMs: 60_000 }));
    other = await connect();
  });

  it("removes the server's watches after their last user, on new and old servers", async function () {
    needsWireDriver(this);
    await Promise.all(range(5).map((n) => other.create(`/t/${n}`)));
    const before = await watchCount();
    for (const client of [state, await connect({}, await asVersion35())]) {
      const sources = [
        client.watchData('/t/0'),
        client.watchData('/none'),
        client.watchChildren('/t/1'),
        client.watchTree('/t'),
      ];
      const subscriptions = [...sources, ...sources].map((source) => source.subscribe());
      await quiesce(client);
      assert.ok((await watchCount()) > before);
      for (const subscription of subscriptions) subscription.unsubscribe();
      await untilEqual(watchCount, before);
    }
  });

  it('makes a change in a large directory cost a few hundred bytes', async function () {
    needsWireDriver(this);
    needsServer(this, '3.6');
    await Promise.all(range(1000).map((n) => other.create(`/dir/member-${n}`)));
    const events = record(
      state.watchTree('/dir', { maxDepth: 1 }),
      ({ type, path }) => `${type} ${path}`,
    );
    await events.shows('synced undefined');
    const before = await proxy.stats();
    assert.ok(before.requests.multiRead < 40 && before.requests.getData < 10);
    await other.create('/dir/new');
    await events.shows('added /dir/new');
    await other.deleteNode('/dir/member-7');
    await events.shows('removed /dir/member-7');
    assert.ok((await proxy.stats()).bytesToClient - before.bytesToClient < 600);
  });

  it('does not make a shallow tree pay for a busy level below it', async () => {
    await other.create('/t/a/busy');
    const events = record(
      state.watchTree('/t', { maxDepth: 1 }),
      ({ type, path }) => `${type} ${path}`,
    );
    await events.shows('synced undefined');
    const eventsFor = async (writes) => {
      const { watchEvents } = await proxy.stats();
      await Promise.all(range(writes).map(() => other.setData('/t/a/busy', '')));
      await state.sync();
      return (await proxy.stats()).watchEvents - watchEvents;
    };
    await until(async () => (await eventsFor(200)) === 0);
    await quiesce(state);
    await other.setData('/t/a', 'changed');
    await events.shows('changed /t/a');
    await other.create('/t/b');
    await events.shows('added /t/b');
  });
});

describe('watches and ACLs', () => {
  let state, owner;
  beforeEach(
    async () =>
      ([state, owner] = [await connect({ sessionTimeoutMs: 1200 }), await connect(as('ann'))]),
  );

  async function whileHidden(path, write) {
    await owner.setAcl(path, CREATOR_ONLY_ACL);
    await write();
    await owner.setAcl(path, OPEN);
  }

  /** A watch that looks while the node is hidden fails, and says so. One that does not must go on. */
  async function recoversOrFails(watch, expected) {
    await until(
      () => watch.error instanceof NoAuthError || String(watch.values.at(-1)) === expected,
    );
  }

  it('recover or fail when a node was written while hidden, also for a newcomer', async () => {
    await owner.create('/x', '1');
    const [data, children] = [record(state.watchData('/x')), record(state.watchChildren('/x'))];
    await quiesce(state);
    await whileHidden('/x', () => Promise.all([owner.setData('/x', '2'), owner.create('/x/a')]));
    const newcomer = record(state.watchData('/x'), text);
    await until(() => newcomer.values.length > 0);
    assert.deepEqual(newcomer.values, ['2']);
    await Promise.all([owner.setData('/x', '3'), owner.create('/x/b')]);
    await recoversOrFails(data, '3');
    await recoversOrFails(children, 'a,b');
  });

  for (const watch of ['watchData', 'watchChildren', 'watchTree']) {
    it(`do not fail a newcomer to ${watch} for a read that was sent before it came`, async () => {
      await owner.create('/x', '1');
      await owner.setAcl('/x', CREATOR_ONLY_ACL);
      const NO_AUTH = -102;
      let heldBack;
      let isHolding = true;
      // From the first refusal on, replies wait until the node is open again and the newcomer has come.
      const reply = (frame, number) => {
        if (isHolding && number > 0 && frame.readInt32BE(16) === NO_AUTH) heldBack ??= [];
        if (!heldBack) return frame;
        heldBack.push(frame);
        return Buffer.concat(isHolding ? [] : heldBack.splice(0));
      };
      const late = await connect({}, await relay({ reply }));
      const first = record(late[watch]('/x'));
      await until(() => heldBack);
      await owner.setAcl('/x', OPEN);
      const newcomer = record(late[watch]('/x'));
      isHolding = false;
      await late.sync();
      await until(() => newcomer.error ?? newcomer.values.length > 0);
      assert.deepEqual([first.error instanceof NoAuthError, newcomer.error], [true, undefined]);
    });
  }

  it('fail when their node stays hidden, and fire a registered callback', async () => {
    await owner.create('/x', '1');
    const data = record(state.watchData('/x'));
    const events = [];
    state.register(({ type }) => events.push(type));
    await state.getData('/x', { watch: true });
    await owner.setAcl('/x', CREATOR_ONLY_ACL);
    await owner.setData('/x', '2');
    await until(() => data.error instanceof NoAuthError && events.join() === 'changed');
  });

  for (const server of ['new', 'old']) {
    it(`show in a tree what was hidden, opened or deleted without an event, on ${server} servers`, async function () {
      needsWireDriver(this);
      if (server === 'old') state = await connect({ sessionTimeoutMs: 1200 }, await asVersion35());
      await Promise.all([owner.create('/t/written', '1'), owner.create('/t/doomed')]);
      await owner.create('/t/opened', 'x', { acl: CREATOR_ONLY_ACL });
      const unreadable = record(state.errors$, ({ path }) => path);
      const cache = closing(await state.cache('/t'));
      await whileHidden('/t/written', () => owner.setData('/t/written', '2'));
      await owner.setAcl('/t/doomed', CREATOR_ONLY_ACL);
      await owner.deleteNode('/t/doomed');
      await owner.setAcl('/t/opened', OPEN);
      await untilEqual(
        () => [cache.children('/t'), text(cache.get('/t/written'))],
        [['opened', 'written'], '2'],
      );
      await owner.create('/t/secret', '', { acl: CREATOR_ONLY_ACL });
      await unreadable.shows('/t/secret');
    });
  }
});

describe('state.cache', () => {
  let state, proxy, other;
  beforeEach(async () => {
    ({ state, proxy } = await connectViaProxy());
    other = await connect();
  });

  it('is loaded when it resolves, keeps its values through an expiry, and catches up', async () => {
    await Promise.all([
      other.setData('/config/level', 'info'),
      other.setData('/config/db/url', 'x'),
    ]);
    const cache = await state.cache('/config/');
    const shown = () => [
      cache.children('/config'),
      text(cache.get('/config//level')),
      cache.children('/config/db'),
    ];
    assert.deepEqual(shown(), [['db', 'level'], 'info', ['url']]);
    cache.get('/config/level').fill(0);
    await proxy.refuse();
    await proxy.expireSession();
    await other.setData('/config/level', 'debug');
    await other.deleteNode('/config/db', { recursive: true });
    assert.deepEqual(shown(), [['db', 'level'], 'info', ['url']]);
    const changes = record(cache.changes$, shown);
    await proxy.heal();
    await changes.shows([['level'], 'debug', []]);
    assert.equal(changes.values.length, 1);
    await cache.close();
    assert.throws(() => cache.get('/config/level'), { name: 'ClosedError' });
    assert.equal(state.inspect().watches, 0);
  });

  for (const server of ['new', 'old']) {
    it(`shows each transaction whole, on ${server} servers`, async function () {
      needsWireDriver(this);
      if (server === 'old') state = await connect({}, await asVersion35());
      await Promise.all([other.create('/t/total', '0'), other.create('/t/items/0')]);
      const cache = closing(await state.cache('/t'));
      const seen = record(cache.changes$, () => [
        text(cache.get('/t/total')),
        ...cache.children('/t/items'),
      ]);
      for (const n of range(30)) {
        await other.transaction([
          { type: 'delete', path: `/t/items/${n}` },
          { type: 'setData', path: '/t/total', data: String(n + 1) },
          { type: 'create', path: `/t/items/${n + 1}` },
        ]);
        if (n % 3 === 2) await seen.shows([String(n + 1), String(n + 1)]);
      }
      assert.deepEqual(
        seen.values.filter((each) => each.length !== 2 || each[0] !== each[1]),
        [],
      );
    });
  }

  it('goes on changing under writes that never pause', async () => {
    await other.create('/t/n', '0');
    await proxy.delay(10);
    const cache = closing(await state.cache('/t'));
    const changes = record(cache.changes$);
    for (let n = 1; changes.values.length < 2; n++) await other.setData('/t/n', String(n));
    assert.ok(Number(cache.get('/t/n')) > 0);
  });

  it('rejects for a hidden root, and on abort during an outage', async function () {
    needsWireDriver(this);
    await (await connect(as('ann'))).create('/secret', '', { acl: CREATOR_ONLY_ACL });
    await assert.rejects(state.cache('/secret'), NoAuthError);
    await proxy.refuse();
    await reaches(state, 'suspended');
    await assert.rejects(state.cache('/', { signal: AbortSignal.timeout(10) }), {
      name: 'TimeoutError',
    });
    assert.equal(state.inspect().watches, 0);
  });
});

describe('iterate', () => {
  it('gives a watch to `for await`, and unsubscribes when the loop is left', async () => {
    const state = await connect();
    const seen = [];
    for await (const data of iterate(state.watchData('/x'))) {
      if (seen.push(text(data)) === 3) break;
      await state.setData('/x', String(seen.length));
    }
    assert.deepEqual([seen, state.inspect().watches], [[undefined, '1', '2'], 0]);
  });

  it("ends on close, and throws a watch's failure or the signal's reason", async function () {
    needsWireDriver(this);
    const state = await connect();
    await (await connect(as('ann'))).create('/secret', '', { acl: CREATOR_ONLY_ACL });
    await assert.rejects(iterate(state.watchData('/secret')).next(), NoAuthError);
    const controller = new AbortController();
    const values = iterate(state.watchData('/x'), { signal: controller.signal });
    await values.next();
    const waiting = values.next().catch((reason) => reason);
    controller.abort('enough');
    assert.equal(await waiting, 'enough');
    const states = [];
    for await (const connection of iterate(state.connection$))
      if (states.push(connection) === 1) await state.close();
    assert.deepEqual(states, ['connected', 'closed']);
  });
});
