import assert from 'node:assert/strict';
import {
  ClosedError,
  Collection,
  ConnectionError,
  ContentionError,
  DataTooLargeError,
  InvalidOptionError,
  OutcomeUnknownError,
  UnsupportedError,
  ValidationError,
} from 'zk-cluster-state';
import { z } from 'zod';
import { hasNativeDriver } from '../../support/addons.js';
import { connect, connectViaProxy, DRIVER } from '../../support/context.js';
import { openStorm } from '../../support/recipes.js';
import { range, record, text, until } from '../../support/waiting.js';

const sum = (numbers) => [...numbers].reduce((total, each = 0) => total + each, 0);
const contents = async (collection) => Object.fromEntries(await collection.getAll());

describe('storm.transaction', () => {
  let storm, proxy, ours, other, theirs;
  beforeEach(async function () {
    if (DRIVER === 'native') this.skip();
    const link = await connectViaProxy();
    [storm, proxy, other] = [await openStorm(link.state), link.proxy, await openStorm()];
    [ours, theirs] = [storm, other].map((each) => each.collection('accounts', z.number()));
  });

  /** Lets another client write once, between the reads of the first run and its end. */
  async function interrupted(read, interruption, finish) {
    const seen = [];
    const result = await storm.transaction(async (tx) => {
      seen.push(await read(tx));
      if (seen.length === 1) await interruption();
      return finish(tx, seen.at(-1));
    });
    return { seen, result };
  }

  it('that only reads absent records is not held up by inserts of others', async () => {
    await ours.set('old', 0);
    await ours.delete('old');
    for (const ids of [['a'], ['a', 'b', 'c']]) {
      const read = (tx) => Promise.all(ids.map((id) => tx.get(ours, id)));
      const { seen } = await interrupted(
        read,
        () => theirs.set(`new${ids}`, 1),
        () => {},
      );
      assert.equal(seen.length, 1);
    }
  });

  it('that only reads one absent record is not held up by deletes of others', async () => {
    await ours.set('old', 0);
    const { seen } = await interrupted(
      (tx) => tx.get(ours, 'a'),
      () => theirs.delete('old'),
      () => {},
    );
    assert.equal(seen.length, 1);
  });

  it('that only reads does not see two records absent that never were together', async () => {
    const move = (from, to) =>
      other.transaction((tx) => {
        tx.delete(theirs, from);
        tx.set(theirs, to, 1);
      });
    await theirs.set('b', 1);
    // The record dodges both reads of the first run, and then both reads that confirm them.
    const { getNode } = storm.state;
    let dodges = 4;
    storm.state.getNode = async (path, options) => {
      const node = await getNode.call(storm.state, path, options);
      if (path === `${ours.path}/a` && dodges-- > 0) await move('b', 'a');
      if (path === `${ours.path}/b` && dodges-- > 0) await move('a', 'b');
      return node;
    };
    const read = async (tx) => [await tx.get(ours, 'a'), await tx.get(ours, 'b')];
    assert.deepEqual(await storm.transaction(read), [undefined, 1]);
  });

  it('applies all its writes in one step, after earlier writes, and sees its own', async () => {
    const log = storm.collection('log');
    await storm.state.setData(`${ours.path}/empty`, '');
    const earlier = [ours.set('a', 1), ours.set('b', 2), ours.set('blind', 0)];
    const result = await storm.transaction(async (tx) => {
      tx.set(ours, 'empty', (await tx.get(ours, 'empty')) ?? 9);
      tx.set(ours, 'a', (await tx.get(ours, 'a')) + 10);
      tx.set(ours, 'blind', 5);
      tx.delete(ours, 'b');
      tx.delete(ours, 'never there');
      tx.set(log, 'x/y', [await tx.get(ours, 'a'), (await tx.get(ours, 'b')) ?? null]);
      return tx.get(log, 'unknown');
    });
    await Promise.all(earlier);
    assert.deepEqual(
      [result, await contents(theirs), await contents(log)],
      [undefined, { a: 11, blind: 5, empty: 9 }, { 'x/y': [11, null] }],
    );
    const nodes = [`${ours.path}/a`, `${log.path}/x%2Fy`].map((path) => other.state.getNode(path));
    assert.equal(new Set((await Promise.all(nodes)).map(({ stat }) => stat.mzxid)).size, 1);
  });

  it('keeps the total of concurrent transfers, for every reader, across cuts and an expiry', async () => {
    await Promise.all(range(4).map((n) => theirs.set(`${n}`, 100)));
    const readTotal = async (tx) =>
      sum(await Promise.all(range(4).map((n) => tx.get(theirs, `${n}`))));
    const totals = [];
    let applied = 0;
    const transfers = async (client, accounts, seed) => {
      for (const n of range(10)) {
        const [from, to] = [`${(seed + n) % 4}`, `${(seed + n + 1 + (n % 3)) % 4}`];
        if (seed === 0 && n % 3 === 1) await proxy[n === 4 ? 'loseRequest' : 'loseReply']();
        if (seed === 0 && n === 8) await proxy.expireSession();
        const transfer = client.transaction(async (tx) => {
          const [a = 0, b = 0] = await Promise.all([tx.get(accounts, from), tx.get(accounts, to)]);
          const closesAccount = n % 4 === 3;
          if (closesAccount) tx.delete(accounts, from);
          else tx.set(accounts, from, a - 7);
          tx.set(accounts, to, b + (closesAccount ? a : 7));
        });
        await transfer.then(
          () => applied++,
          (error) => assert.ok(error instanceof OutcomeUnknownError, error),
        );
        if (seed === 1) totals.push(await other.transaction(readTotal));
      }
    };
    await Promise.all([
      ...[0, 2].map((seed) => transfers(storm, ours, seed)),
      ...[1, 3].map((seed) => transfers(other, theirs, seed)),
    ]);
    totals.push(sum((await theirs.getAll()).values()));
    assert.deepEqual(totals, Array(11).fill(400));
    assert.ok(applied >= 32, `${applied} applied`);
  });

  it('shows whole in watchAll and in a cache, also under a slow schema', async () => {
    const ids = range(40).map(String);
    const spread = (round) =>
      storm.transaction((tx) => ids.forEach((id) => tx.set(ours, id, round)));
    await spread(0);
    const slow = z.number().refine(() => new Promise((done) => setImmediate(done, true)));
    const view = (all) => `${all.size} of ${[...new Set(all.values())]}`;
    await using cache = await other.collection('accounts', slow).cache();
    const views = [record(theirs.watchAll(), view), record(cache.changes$, () => view(cache.all))];
    for (const round of [1, 2, 3]) {
      await spread(round);
      await Promise.all(views.map((each) => each.shows(`40 of ${round}`)));
    }
    await storm.transaction((tx) => ids.forEach((id) => tx.delete(ours, id)));
    await Promise.all(views.map((each) => each.shows('0 of ')));
    for (const each of views.flatMap(({ values }) => values))
      assert.match(each, /^(40 of \d|0 of )$/);
  });

  it('allows no write skew', async () => {
    await Promise.all([ours.set('ann', 1), ours.set('bob', 1)]);
    const onCall = (accounts) => async (tx) =>
      (await tx.get(accounts, 'ann')) + (await tx.get(accounts, 'bob'));
    const bobLeaves = () =>
      other.transaction(async (tx) => (await onCall(theirs)(tx)) > 1 && tx.set(theirs, 'bob', 0));
    const annLeaves = (tx, count) => count > 1 && tx.set(ours, 'ann', 0);
    assert.deepEqual((await interrupted(onCall(ours), bobLeaves, annLeaves)).seen, [2, 1]);
    assert.deepEqual(await contents(ours), { ann: 1, bob: 0 });
  });

  const recreate = (remove) => async () => {
    await remove();
    await theirs.set('a', 2);
  };
  for (const [name, before, interruption] of [
    ['a record in a collection that was not there', {}, () => theirs.set('a', 2)],
    ['a record that was absent', { b: 0 }, () => theirs.set('a', 2)],
    ['a change', { a: 1 }, () => theirs.set('a', 2)],
    ['a delete and recreate on the same version', { a: 1 }, recreate(() => theirs.delete('a'))],
    [
      "a transaction's delete and a recreate",
      { a: 1 },
      recreate(() => other.transaction((tx) => tx.delete(theirs, 'a'))),
    ],
  ]) {
    it(`runs again after ${name}, whether it writes, only reads or throws`, async () => {
      const copies = storm.collection('copies');
      for (const finish of [
        (tx, value) => tx.set(copies, 'a', value ?? 0),
        (tx, value) => tx.set(ours, 'a', value ?? 0),
        () => {},
        (tx, value) => assert.equal(value, 2),
      ]) {
        await other.state.deleteNode(theirs.path, { recursive: true });
        for (const [id, value] of Object.entries(before)) await theirs.set(id, value);
        const { seen } = await interrupted((tx) => tx.get(ours, 'a'), interruption, finish);
        assert.deepEqual([seen, await theirs.get('a')], [[before.a, 2], 2]);
      }
      assert.equal(await copies.get('a'), 2);
    });
  }

  it('writes no node if it only reads, throws, or has an invalid value', async () => {
    await ours.set('a', 1);
    const slow = storm.collection(
      'accounts',
      z.number().refine(async (n) => n >= 0),
    );
    const before = await other.state.getNode(ours.path);
    assert.equal(await storm.transaction((tx) => tx.get(ours, 'absent')), undefined);
    for (const [fail, expected] of [
      [() => Promise.reject(new TypeError('mine')), /^TypeError: mine$/],
      [(tx) => tx.set(ours, 'c', 'x'), ValidationError],
      [(tx) => tx.set(slow, 'c', -1), ValidationError],
      [(tx) => tx.set(storm.collection('big'), 'c', 'x'.repeat(2 ** 20)), DataTooLargeError],
    ]) {
      const failing = storm.transaction(async (tx) => {
        tx.set(ours, 'b', await tx.get(ours, 'a'));
        return fail(tx);
      });
      await assert.rejects(failing, expected);
    }
    assert.deepEqual(await other.state.getNode(ours.path), before);
  });

  it('keeps the keys that a schema strips from a record that it has read', async () => {
    const limits = storm.collection('limits', z.object({ rps: z.number() }));
    const paths = ['read', 'blind'].map((id) => `${limits.path}/${id}`);
    for (const path of paths) await storm.state.setData(path, '{"rps":1,"burst":9}');
    await storm.transaction(async (tx) => {
      const { rps } = await tx.get(limits, 'read');
      for (const id of ['read', 'blind']) tx.set(limits, id, { rps: rps + 1 });
    });
    const stored = await Promise.all(paths.map((path) => storm.state.getData(path)));
    assert.deepEqual(stored.map(text), ['{"rps":2,"burst":9}', '{"rps":2}']);
  });

  it('repeats a lost request, and never a commit that may have been applied', async () => {
    await ours.set('a', 0);
    const increment = () =>
      storm.transaction(async (tx) => tx.set(ours, 'a', (await tx.get(ours, 'a')) + 1));
    await proxy.loseRequest({ operation: 'transaction' });
    await increment();
    await proxy.loseReply({ operation: 'transaction' });
    await assert.rejects(increment(), OutcomeUnknownError);
    assert.deepEqual([await theirs.get('a'), (await proxy.stats()).losses], [2, 2]);
  });

  it('ends in ContentionError after backing off, and names other causes of delay', async () => {
    const hasty = await openStorm(await connect({ operationTimeoutMs: 600 }));
    const accounts = hasty.collection('accounts');
    let runs = 0;
    const starved = hasty.transaction(async (tx) => {
      await tx.get(accounts, 'a');
      await theirs.set('a', ++runs);
      tx.set(accounts, 'b', 0);
    });
    await Promise.all([
      assert.rejects(starved, ContentionError),
      assert.rejects(
        hasty.transaction(() => new Promise(() => {})),
        ConnectionError,
      ),
    ]);
    assert.ok(runs > 1 && runs < 30, `${runs} runs`);
    assert.deepEqual(await theirs.ids(), ['a']);
  });

  it('writes nothing after an abort or a close', async () => {
    const controller = new AbortController();
    const stoppedBy = (stop, options?) =>
      storm.transaction(async (tx) => {
        tx.set(ours, 'a', 1);
        await stop();
      }, options);
    const { signal } = controller;
    await assert.rejects(
      stoppedBy(() => controller.abort(new Error('enough')), { signal }),
      /enough/,
    );
    await assert.rejects(storm.transaction(assert.fail, { signal }), /enough/);
    await assert.rejects(
      stoppedBy(() => storm.close()),
      ClosedError,
    );
    await storm.state.sync();
    assert.deepEqual(await theirs.ids(), []);
  });

  it('refuses what it could not make serializable', async () => {
    for (const [use, message] of [
      [(tx) => tx.get(storm.supervisors, 'a'), /ephemeral/],
      [(tx) => tx.set(storm.credentials, 'a', { creds: {} }), /secret/],
      [(tx) => tx.delete(theirs, 'a'), /another ClusterState/],
      [(tx) => tx.get('accounts', 'a'), /must be a Collection/],
    ]) {
      await assert.rejects(storm.transaction(use), { name: InvalidOptionError.name, message });
    }
    const { late } = await storm.transaction((tx) => ({ late: tx }));
    assert.throws(() => late.set(ours, 'a', 1), /callback has ended/);
  });

  it("leaves the directory's data alone in another system's tree", async () => {
    await storm.state.setData('/queue', 'theirs');
    const queue = new Collection(storm.state, '/queue');
    await queue.set('a', 1);
    await storm.transaction(async (tx) => {
      tx.set(ours, 'a', await tx.get(queue, 'a'));
      tx.delete(queue, 'a');
    });
    await until(async () => (await theirs.get('a')) === 1);
    assert.deepEqual(
      [await queue.ids(), text(await storm.state.getData('/queue'))],
      [[], 'theirs'],
    );
  });

  it('is refused by the native driver before the callback runs', async function () {
    if (!hasNativeDriver()) this.skip();
    const native = await openStorm(await connect({ driver: 'native' }));
    await assert.rejects(native.transaction(assert.fail), UnsupportedError);
  });
});
