import assert from 'node:assert/strict';
import { firstValueFrom } from 'rxjs';
import { connect, connectViaProxy, shared, takeWarnings } from '../../support/context.js';
import {
  heapAfterGc,
  quiesce,
  range,
  reaches,
  record,
  text,
  until,
  untilEqual,
} from '../../support/waiting.js';

let state, proxy, other;

async function connectBoth() {
  ({ state, proxy } = await connectViaProxy({ sessionTimeoutMs: 60_000 }));
  other = await connect();
}

async function duringOutage(change, { expire = false } = {}) {
  await proxy.refuse();
  await reaches(state, 'suspended');
  if (expire) await proxy.expireSession();
  await change();
  await proxy.heal();
  await quiesce(state);
}

describe('watchData and watchChildren', () => {
  beforeEach(connectBoth);

  it('give the current value, then each change, through deletion and return', async () => {
    const data = record(state.watchData('/a/x'), text);
    const children = record(state.watchChildren('/a'));
    await data.shows(undefined);
    await children.shows([]);
    for (const value of ['1', '1', '', undefined, '2']) {
      await (value === undefined
        ? other.deleteNode('/a', { recursive: true })
        : other.setData('/a/x', value));
      await quiesce(state);
    }
    assert.deepEqual(data.values, [undefined, '1', '', undefined, '2']);
    assert.deepEqual(children.values, [[], ['x'], [], ['x']]);
    await state.close();
    assert.ok(data.completed && children.completed);
    assert.ok(record(state.watchData('/a/x')).completed);
  });

  it('show what changed during a cut and during an expiry, and go on', async () => {
    const data = record(state.watchData('/x'), text);
    const children = record(state.watchChildren('/'));
    await data.shows(undefined);
    await duringOutage(() => other.setData('/x', 'cut'));
    await duringOutage(() => {});
    await duringOutage(() => Promise.all([other.setData('/x', 'expiry'), other.create('/y')]), {
      expire: true,
    });
    await other.setData('/x', 'later');
    await data.shows('later');
    assert.deepEqual(data.values, [undefined, 'cut', 'expiry', 'later']);
    assert.deepEqual(children.values, [[], ['x'], ['x', 'y']]);
  });

  it('never go back, under fast writes and cuts', async () => {
    const seen = record(state.watchData('/n'), (data) => Number(data ?? -1));
    for (const n of range(500)) {
      await other.setData('/n', String(n));
      if (n % 50 === 0) await proxy.cut();
    }
    await seen.shows(499);
    assert.ok(seen.values.every((value, index) => index === 0 || value > seen.values[index - 1]));
  });

  it('give a late subscriber no outdated value, and its own copy', async () => {
    await record(state.watchData('/x'), (data) => text(data?.fill(0))).shows(undefined);
    for (const n of range(20)) {
      await state.setData('/x', String(n));
      assert.equal(text(await firstValueFrom(state.watchData('/x'))), String(n));
    }
    let late;
    await duringOutage(async () => {
      await other.setData('/x', 'new');
      late = record(state.watchData('/x'), text);
    });
    assert.deepEqual(late.values, ['new']);
  });

  it('share one watch among 5,000 subscribers, and keep nothing after them @soak', async () => {
    await state.setData('/x', 'a');
    const watchCount = async () => (await shared.zk.metrics()).watch_count;
    async function round(value) {
      let told = 0;
      const reads = (await proxy.stats()).requests.getData;
      const subscriptions = range(5000).map(() => state.watchData('/x').subscribe(() => told++));
      await until(() => told === 5000);
      await other.setData('/x', value);
      await until(() => told === 10_000);
      assert.equal((await proxy.stats()).requests.getData - reads, 2);
      for (const subscription of subscriptions) subscription.unsubscribe();
    }
    await round('b');
    const [heap, watches] = [heapAfterGc(), await watchCount()];
    for (const value of ['c', 'd', 'e']) await round(value);
    assert.equal(state.inspect().watches, 0);
    await until(async () => (await watchCount()) <= watches);
    assert.ok(heapAfterGc() - heap < 2_000_000);
  });
});

describe('registered callbacks', () => {
  let events;
  beforeEach(async () => {
    await connectBoth();
    events = [];
    state.register(({ type, path }) => events.push(`${type} ${path}`));
  });

  const cases = [
    ['created /new', (watch) => state.exists('/new', watch), () => other.create('/new')],
    ['created /new', (watch) => state.getData('/new', watch), () => other.create('/new')],
    ['created /new', (watch) => state.getChildren('/new', watch), () => other.create('/new')],
    ['changed /x', (watch) => state.getNode('/x', watch), () => other.setData('/x', '')],
    ['child /x', (watch) => state.getChildren('/x', watch), () => other.create('/x/c')],
    [
      'deleted /x',
      (watch) => Promise.all([state.getChildren('/x', watch), state.exists('/x', watch)]),
      () => other.deleteNode('/x'),
    ],
  ];
  for (const [expected, read, change] of cases) {
    for (const when of ['connected', 'disconnected', 'expired']) {
      it(`hear "${expected}" once, for a change made while ${when}`, async () => {
        await other.create('/x');
        await read({ watch: true });
        await duringOutage(() => {});
        assert.deepEqual(events, []);
        await (when === 'connected'
          ? change()
          : duringOutage(change, { expire: when === 'expired' }));
        await other.setData(`${expected.split(' ')[1]}/again`, '');
        await other.setData(expected.split(' ')[1], 'again');
        await quiesce(state);
        assert.deepEqual(events, [expected]);
        assert.equal(state.inspect().watches, 0);
      });
    }
  }

  it('hear nothing of observables, of other aspects, or after unregister', async () => {
    await other.create('/x');
    state.unregister(state.register(() => events.push('unregistered')));
    await record(state.watchData('/x'), text).shows('');
    await state.getChildren('/x', { watch: true });
    await other.setData('/x', 'data');
    await other.create('/x/c');
    await untilEqual(() => events, ['child /x']);
  });

  it('are not disturbed by one that throws or rejects', async () => {
    state.register(() => assert.fail('thrown'));
    state.register(async () => assert.fail('rejected'));
    state.register(() => events.push('last'));
    await state.exists('/x', { watch: true });
    await other.create('/x');
    await until(() => shared.warnings.length === 2);
    assert.deepEqual(events, ['created /x', 'last']);
    assert.deepEqual(
      takeWarnings().map(({ message }) => message),
      ['thrown', 'rejected'],
    );
  });
});
