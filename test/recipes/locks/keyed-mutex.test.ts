import assert from 'node:assert/strict';
import {
  ClosedError,
  FencedError,
  InvalidOptionError,
  KeyedMutex,
  requestResignation,
  ResignationRequestedError,
  SessionLostError,
} from 'zk-cluster-state';
import { connect, connectViaProxy, DRIVER } from '../../support/context.js';
import { countUnder, inLanes } from '../../support/recipes.js';
import { aborted, heapAfterGc, quiesce, range, track, until } from '../../support/waiting.js';

/** `KEYED_MUTEX_KEYS=100000` makes a longer run. */
const KEYS = Number(process.env.KEYED_MUTEX_KEYS ?? 10_000);

describe('KeyedMutex', () => {
  let state, proxy, other, ours, theirs;
  beforeEach(async () => {
    ({ state, proxy } = await connectViaProxy());
    other = await connect();
    [ours, theirs] = [state, other].map(
      (client, n) => new KeyedMutex(client, '/k', { id: `${n}` }),
    );
  });

  const inLine = (key, count) =>
    until(async () => (await theirs.key(key).participants()).length === count);

  it('excludes by key, across clients', async () => {
    await state.setData('/counter', '0');
    const count = (locks, client) => countUnder(locks.key('a'), client, 25);
    await Promise.all([count(ours, state), count(ours, state), count(theirs, other)]);
    assert.equal(String(await state.getData('/counter')), '75');
  });

  it('lets keys that share a directory hold together, and keeps their lines apart', async () => {
    // More keys than directories.
    const keys = range(300).map(String);
    const holds = await Promise.all(keys.map((key) => ours.key(key).tryAcquire()));
    assert.ok(holds.every((hold) => hold.isHeld));
    await Promise.all(holds.filter((_, n) => n % 2).map((hold) => hold.release()));
    const tries = await Promise.all(keys.map((key) => theirs.key(key).tryAcquire()));
    assert.deepEqual(
      tries.map(Boolean),
      keys.map((_, n) => n % 2 === 1),
    );
  });

  it('takes any text for a key, and tells near twins apart', async () => {
    const long = 'x'.repeat(2_000_000);
    const keys = [
      '',
      '%',
      '.',
      '..',
      'a/b',
      'a%2Fb',
      '@',
      'A',
      'a',
      'a-key-0000000001',
      '\0',
      '\n',
    ];
    keys.push('😀', '\ud800', '\ud801', '__READ__', 'latch-', long, `${long}y`);
    for (const key of keys) assert.ok(await ours.key(key).tryAcquire());
    for (const key of keys) assert.equal(await theirs.key(key).tryAcquire(), undefined);
    assert.throws(() => ours.key(17), /key must be a string, not 17/);
    assert.throws(() => new KeyedMutex(state, '/k', { naming: 'kazoo' }), InvalidOptionError);
  });

  it('keeps to its stored layout', async () => {
    const pathOf = async (key) => {
      await ours.key(key).acquire();
      const [{ path }] = await ours.key(key).participants();
      return path.replace(/_c_[0-9a-f-]{36}/, 'UUID');
    };
    assert.equal(await pathOf('abc'), '/k/v1-ba/UUID-abc-key-0000000000');
    assert.equal(
      await pathOf('a'.repeat(1_000_000)),
      '/k/v1-cd/UUID-@cdc76e5c9914fb9281a1c7e284d73e67-key-0000000000',
    );
  });

  it('serves in order of arrival, with growing tokens, also across a cut and a lost reply', async () => {
    const first = await theirs.key('a').acquire();
    const served = [];
    const runs = [];
    await proxy.loseReply({ operation: 'create', path: '-key-' });
    for (const n of range(4)) {
      runs.push([ours, theirs][n % 2].key('a').run(({ token }) => served.push({ n, token })));
      await inLine('a', n + 2);
    }
    await proxy.cut();
    assert.deepEqual(
      (await theirs.key('a').participants()).map(({ id, kind, holds }) => [id, kind, holds]),
      ['1', '0', '1', '0', '1'].map((id, n) => [id, 'mutex', n === 0]),
    );
    await first.release();
    await Promise.all(runs);
    assert.deepEqual(
      served.map(({ n }) => n),
      range(4),
    );
    assert.ok(served.every(({ token }, n) => token > (served[n - 1] ?? first).token));
  });

  it('passes a key on after an expiry, and fences the former holder', async () => {
    const hold = await ours.key('a').acquire();
    const next = theirs.key('a').acquire();
    await proxy.expireSession();
    await Promise.all([next, aborted(hold.signal)]);
    assert.ok(hold.signal.reason instanceof SessionLostError);
    if (DRIVER !== 'wire') return;
    await assert.rejects(state.setData('/order', 'late', { fence: hold }), FencedError);
    await other.setData('/order', 'shipped', { fence: await next });
  });

  it('leaves the line on an abort and on close', async () => {
    await theirs.key('a').acquire();
    const aborter = new AbortController();
    const waits = [{ signal: aborter.signal }, {}].map((options) =>
      ours
        .key('a')
        .acquire(options)
        .catch((error) => error),
    );
    await inLine('a', 3);
    aborter.abort('enough');
    assert.equal(await waits[0], 'enough');
    await inLine('a', 2);
    await state.close();
    assert.ok((await waits[1]) instanceof ClosedError);
    await inLine('a', 1);
  });

  it('is asked to resign by key, or for all keys', async () => {
    const holds = await Promise.all(['a', 'b', 'c'].map((key) => ours.key(key).acquire()));
    const asking = track(requestResignation(other, '/k', { key: 'a' }));
    await aborted(holds[0].signal);
    await quiesce(state, other);
    assert.ok(holds[0].signal.reason instanceof ResignationRequestedError);
    assert.deepEqual([asking.settled, holds[1].isHeld, holds[2].isHeld], [false, true, true]);
    await holds[0].release();
    assert.equal((await asking.promise).length, 1);
    for (const hold of holds) hold.signal.addEventListener('abort', () => void hold.release());
    assert.equal((await requestResignation(other, '/k')).length, 2);
  });

  it('sends what a Mutex does, and `key` sends nothing', async () => {
    await ours.key('a').run(() => {});
    const before = (await proxy.stats()).requests;
    ours.key('b');
    for (let n = 0; n < 10; n++) await (await ours.key('a').acquire()).release();
    const after = (await proxy.stats()).requests;
    const sent = (kind) => after[kind] - before[kind];
    assert.deepEqual(['create', 'getChildren', 'delete'].map(sent), [10, 10, 10]);
    if (DRIVER === 'wire') assert.equal(after.getData, before.getData);
  });

  it(`leaves 256 directories and a level heap after ${KEYS} keys @soak`, async function () {
    this.timeout(300_000);
    const lockAll = (prefix, count) => inLanes(count, (n) => theirs.key(prefix + n).run(() => {}));
    await lockAll('warm-up ', 3000);
    const heap = heapAfterGc();
    await lockAll('order ', KEYS);
    const growth = heapAfterGc() - heap;
    assert.ok(growth < 500_000, `The heap grew by ${growth} bytes`);
    const directories = await other.getChildren('/k');
    const below = await Promise.all(directories.map((name) => other.getChildren(`/k/${name}`)));
    assert.deepEqual([directories.length, below.flat()], [256, []]);
  });
});
