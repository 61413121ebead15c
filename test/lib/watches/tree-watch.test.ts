import assert from 'node:assert/strict';
import { posix } from 'node:path';
import fc from 'fast-check';
import { filter, firstValueFrom } from 'rxjs';
import { CREATOR_ONLY_ACL, LeaderLatch } from 'zk-cluster-state';
import {
  closing,
  connect,
  connectViaProxy,
  needsWireDriver,
  shared,
  T,
} from '../../support/context.js';
import { asVersion35 } from '../../support/relay.js';
import { quiesce, range, record, text, until, untilEqual } from '../../support/waiting.js';

const describeEvent = ({ type, path, data }) => [type, path, text(data)].filter(Boolean).join(' ');

/** Also checks that each event makes sense after those before it. */
function mirrorOf(events, root) {
  const mirror = new Map();
  for (const { type, path, data } of events.filter((event) => event.type !== 'synced')) {
    assert.equal(mirror.has(path), type !== 'added', `${type} ${path}`);
    assert.ok(path === root || mirror.has(posix.dirname(path)), `orphan ${path}`);
    if (type === 'changed') assert.notEqual(text(data), mirror.get(path));
    if (type === 'removed') mirror.delete(path);
    else mirror.set(path, text(data));
  }
  return Object.fromEntries(mirror);
}

async function readTree(state, path) {
  const data = await state.getData(path);
  if (!data) return {};
  const below = await Promise.all(
    (await state.getChildren(path)).map((name) => readTree(state, `${path}/${name}`)),
  );
  return Object.assign({ [path]: text(data) }, ...below);
}

describe('watchTree', () => {
  let state, proxy, other;
  beforeEach(async () => {
    ({ state, proxy } = await connectViaProxy());
    other = await connect();
  });

  it('gives the subtree, then synced, then changes; the same to a late subscriber', async () => {
    await other.setData('/t/a/b', '1');
    const events = record(state.watchTree('/t'), describeEvent);
    await events.shows('synced');
    for (const change of [
      () => other.setData('/t/a/b', '2'),
      () => other.create('/t/a/b/c', '3'),
      () => other.create('/tx'),
      () => other.deleteNode('/t/a/b/c'),
    ]) {
      await change();
      await quiesce(state);
    }
    const loaded = ['added /t', 'added /t/a'];
    assert.deepEqual(events.values, [
      ...[...loaded, 'added /t/a/b 1', 'synced'],
      ...['changed /t/a/b 2', 'added /t/a/b/c 3', 'removed /t/a/b/c 3'],
    ]);
    const late = record(state.watchTree('/t'), describeEvent);
    await late.shows('synced');
    assert.deepEqual(late.values, [...loaded, 'added /t/a/b 2', 'synced']);
    await state.close();
    assert.ok(events.completed);
  });

  it('waits for a missing root, and stops at maxDepth', async () => {
    const events = record(state.watchTree('/t', { maxDepth: 1 }), describeEvent);
    await events.shows('synced');
    await other.setData('/t/a/deep', '');
    await quiesce(state);
    assert.deepEqual(events.values, ['synced', 'added /t', 'added /t/a']);
    assert.throws(() => state.watchTree('/t', { maxDepth: -1 }), /maxDepth/);
  });

  it('emits only the differences after an expiry', async () => {
    await Promise.all(
      ['same', 'changed', 'gone/x'].map((name) => other.setData(`/t/${name}`, '1')),
    );
    const events = record(state.watchTree('/t'), describeEvent);
    await events.shows('synced');
    events.values.length = 0;
    await proxy.refuse();
    await proxy.expireSession();
    await other.setData('/t/same', '1');
    await other.setData('/t/changed', '2');
    await other.deleteNode('/t/gone', { recursive: true });
    await other.create('/t/same/new');
    await proxy.heal();
    await quiesce(state);
    assert.deepEqual(events.values.sort(), [
      'added /t/same/new',
      'changed /t/changed 2',
      'removed /t/gone',
      'removed /t/gone/x 1',
    ]);
  });

  it('leaves out a node that it may not read, says so, and goes on', async function () {
    needsWireDriver(this);
    const owner = await connect({ auth: [{ scheme: 'digest', credentials: 'ann:pw' }] });
    await owner.create('/t/secret', 'x', { acl: CREATOR_ONLY_ACL });
    const unreadable = [];
    const onUnreadable = (error) => unreadable.push(error.path);
    const events = record(state.watchTree('/t', { onUnreadable }), describeEvent);
    await events.shows('synced');
    await other.create('/t/open');
    await events.shows('added /t/open');
    assert.deepEqual([events.values.length, unreadable], [3, ['/t/secret']]);
  });

  for (const server of ['new', 'old'])
    it(`ends equal to the tree of ${server} servers after any churn, cuts and expiry @soak`, async () => {
      if (server === 'old') state = await connect({}, await asVersion35(proxy));
      const path = fc
        .array(fc.constantFrom('/a', '/b'), { maxLength: 3 })
        .map((names) => names.join(''));
      const step = fc.record({
        path,
        data: fc.constantFrom('', '1', '2'),
        action: fc.constantFrom(
          ...'set set set set delete delete recreate settle cut expire'.split(' '),
        ),
      });
      let run = 0;
      const property = fc.asyncProperty(
        fc.array(step, { minLength: 20, maxLength: 50 }),
        async (steps) => {
          const root = `/t${run++}`;
          const events = record(state.watchTree(root));
          for (const { path, data, action } of steps) {
            if (action === 'cut') await proxy.cut();
            if (action === 'expire') await proxy.expireSession();
            if (action === 'settle') await state.sync();
            if (action === 'delete' || action === 'recreate')
              await other.deleteNode(root + path, { recursive: true });
            if (action === 'set' || action === 'recreate') await other.setData(root + path, data);
          }
          const expected = await readTree(other, root);
          await state.sync();
          await untilEqual(() => mirrorOf(events.values, root), expected);
          await until(() => events.values.filter(({ type }) => type === 'synced').length === 1);
        },
      );
      await fc.assert(property, { seed: 5, numRuns: 15, endOnFailure: true });
    });

  it('loads and drops 100,000 nodes without starving the lease or other calls @soak', async function () {
    needsWireDriver(this);
    this.timeout(180_000);
    for (const folder of range(100)) {
      await other.transaction(
        range(1000).map((n) => ({ type: 'create', path: `/big/${folder}/${n}` })),
      );
    }
    const leader = await connect({ sessionTimeoutMs: T });
    const latch = closing(new LeaderLatch(leader, '/leader'));
    await latch.start();
    const { signal } = await latch.awaitLeadership();
    let count = 0;
    let mostPending = 0;
    const isSynced = ({ type }) => {
      const { requestsInFlight, requestsQueued } = leader.inspect();
      mostPending = Math.max(mostPending, requestsInFlight + requestsQueued);
      return ++count && type === 'synced';
    };
    const loading = firstValueFrom(leader.watchTree('/big').pipe(filter(isSynced)));
    await until(() => count > 1000);
    await leader.setData('/meanwhile', '');
    assert.ok(count < 50_000);
    await loading;
    assert.equal(count, 100_102);
    assert.ok(mostPending <= 260, `${mostPending} requests`);
    // Before ZooKeeper 3.6 each node has watches of its own, which are now being removed.
    const { watch_count: before } = await shared.zk.metrics();
    if (before > 100_000)
      await until(async () => (await shared.zk.metrics()).watch_count < before - 1000);
    assert.equal(signal.aborted, false);
  });
});
