import assert from 'node:assert/strict';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import {
  ClockSkewError,
  CREATOR_ONLY_ACL,
  FileLocalState,
  LayoutMismatchError,
  MachineIdDistributor,
  MachineIdLostError,
  MachineIdOverflowError,
  MachineStateNotFoundError,
  MemoryLocalState,
  Snowflake,
} from 'zk-cluster-state';
import { connect, connectViaProxy, DRIVER, scratchFolder } from '../../support/context.js';
import { openStorm } from '../../support/recipes.js';
import { aborted, range, reaches, until, untilEqual } from '../../support/waiting.js';

const NAMESPACE = '/cluster-state/@machine-ids/ids';
const unstable = (instanceId) => ({ instanceId, stable: false });
const stable = (instanceId) => ({ instanceId, stable: true });

describe('MachineIdDistributor', () => {
  let state, distributor;
  const statuses = async () =>
    (await distributor.list('ids')).map(
      (each) => `${each.machineId} ${each.instanceId} ${each.status}`,
    );
  beforeEach(async () => {
    state = await connect();
    distributor = new MachineIdDistributor(state);
  });

  it('gives ids from 0, the same one to the same instance, and a reverted one to the next', async () => {
    const [a, again] = await Promise.all(
      [1, 2].map(() => distributor.distribute('ids', 4, unstable('a'))),
    );
    assert.equal(again, a);
    const others = [
      await distributor.distribute('ids', 4, stable('a')),
      await distributor.distribute('ids', 4, unstable('c/😀')),
    ];
    assert.deepEqual(
      [a, ...others].map(({ id }) => id),
      [0, 1, 2],
    );
    await distributor.revert('ids', unstable('a'));
    await distributor.revert('ids', stable('a'));
    assert.deepEqual(await statuses(), ['0 a free', '1 a released', '2 c/😀 held']);
    assert.equal((await distributor.distribute('ids', 4, unstable('d'))).id, 0);
    assert.equal((await distributor.distribute('ids', 4, unstable('e'))).id, 3);
    assert.equal((await distributor.distribute('ids', 4, stable('a'))).id, 1);
    await assert.rejects(distributor.guard('ids', unstable('a')), MachineStateNotFoundError);
    await assert.rejects(distributor.revert('ids', unstable('a')), MachineStateNotFoundError);
  });

  it('gives four ids to five claimants, and an overflow to one', async () => {
    const storms = await Promise.all(range(5).map(() => openStorm()));
    const outcomes = await Promise.allSettled(
      storms.map((storm) => storm.machineId('ids', { machineBits: 2 })),
    );
    assert.deepEqual(outcomes.flatMap(({ value }) => value?.id ?? []).sort(), [0, 1, 2, 3]);
    const { reason } = outcomes.find(({ status }) => status === 'rejected');
    assert.ok(reason instanceof MachineIdOverflowError && reason.totalMachineIds === 4);
    assert.equal((await state.getChildren(`${NAMESPACE}/owners`)).length, 4);
  });

  it('serves 256 claimants at once in far fewer than n² requests, twice over @soak', async function () {
    this.timeout(180_000);
    const { state: counted, proxy } = await connectViaProxy({
      sessionTimeoutMs: 60_000,
      operationTimeoutMs: 120_000,
    });
    const storm = await openStorm(counted);
    const requests = async () =>
      Object.values((await proxy.stats()).requests).reduce((a, b) => a + b);
    for (const round of ['new', 'released']) {
      const before = await requests();
      const machines = await Promise.all(
        range(256).map(() => storm.machineId('ids', { machineBits: 8 })),
      );
      const each = ((await requests()) - before) / 256;
      assert.ok(each < 80, `${each} requests for each ${round} id`);
      assert.deepEqual(
        machines.map(({ id }) => id).sort((a, b) => a - b),
        range(256),
      );
      await assert.rejects(storm.machineId('ids', { machineBits: 8 }), MachineIdOverflowError);
      await machines[7].close();
      const next = await storm.machineId('ids', { machineBits: 8 });
      assert.equal(next.id, machines[7].id);
      await Promise.all([next, ...machines].map((machine) => machine.close()));
    }
  });

  it('recycles an id after its reservation, but never a stable or an everlasting one', async () => {
    const brief = { safeGuardMs: 1500 };
    await distributor.distribute('ids', 2, stable('stable'), brief);
    await distributor.distribute('ids', 2, unstable('forever'), { safeGuardMs: Infinity });
    await distributor.distribute('ids', 2, unstable('alive'));
    const lapsing = await distributor.distribute('ids', 2, unstable('lapsing'), brief);
    const last = new Snowflake(lapsing).next();
    const successor = await until(() => distributor.distribute('ids', 2, unstable('next')));
    assert.ok(Date.now() > lapsing.reservedUntil);
    assert.ok(successor.id === lapsing.id && new Snowflake(successor).next() > last);
    await aborted(lapsing.signal);
    assert.match(lapsing.signal.reason.message, /taken by next/);
    await assert.rejects(distributor.guard('ids', unstable('lapsing')), MachineIdLostError);
    await distributor.revert('ids', unstable('lapsing'));
    await assert.rejects(
      distributor.distribute('ids', 2, unstable('late')),
      MachineIdOverflowError,
    );
    assert.equal((await state.getChildren(`${NAMESPACE}/owners`)).length, 4);
  });

  it('evicts: a released id at once, and a held one when its reservation ends', async () => {
    await (await distributor.distribute('ids', 1, stable('gone'))).close();
    const live = await distributor.distribute('ids', 1, stable('live'), { safeGuardMs: 1500 });
    const admin = new MachineIdDistributor(await connect());
    assert.deepEqual(
      [
        await admin.evict('ids', 'gone'),
        await admin.evict('ids', 'gone'),
        await admin.evict('ids', stable('live')),
      ],
      [true, false, true],
    );
    await aborted(live.signal);
    assert.throws(() => new Snowflake(live).next(), /was evicted/);
    assert.equal((await admin.distribute('ids', 1, unstable('a'))).id, 0);
    assert.equal((await until(() => admin.distribute('ids', 1, unstable('b')))).id, 1);
    assert.ok(Date.now() > live.reservedUntil);
  });

  it('takes 31 machine bits, which leave no Snowflake, and refuses another layout', async () => {
    const machine = await distributor.distribute('ids', 31, unstable('a'));
    assert.equal(machine.id, 0);
    assert.throws(() => new Snowflake(machine), /no room for a sequence/);
    await assert.rejects(distributor.distribute('ids', 10, unstable('b')), LayoutMismatchError);
    await assert.rejects(
      distributor.distribute('ids', 31, unstable('b'), { layout: { epoch: 0 } }),
      /epoch 0/,
    );
    await assert.rejects(
      distributor.distribute('new', 4, unstable('b'), { layout: { epoch: 2 ** 46 } }),
      /does not fit/,
    );
    await assert.rejects(distributor.distribute('', 4, unstable('b')), /namespace/);
  });

  it('hands out no slot that is damaged or of a later format', async () => {
    const reported = [];
    for (const name of ['a', 'b']) await distributor.distribute('ids', 1, unstable(name));
    for (const name of ['a', 'b']) await distributor.revert('ids', unstable(name));
    await state.setData(`${NAMESPACE}/slots/0`, '');
    await state.update(`${NAMESPACE}/slots/1`, (old) => String(old).replace('"v":1', '"v":2'));
    distributor = new MachineIdDistributor(state, {
      onError: ({ message }) => reported.push(message),
    });
    await assert.rejects(distributor.distribute('ids', 1, unstable('c')), MachineIdOverflowError);
    assert.match(reported.sort().join(), /slots\/1 has format 2.*slots\/0 is not valid/);
    assert.deepEqual(await statuses(), ['0 undefined damaged', '1 undefined damaged']);
  });

  it('reads format 1', async () => {
    const floor = Date.now() + 5000;
    await state.setData(
      NAMESPACE,
      '{"v":1,"unit":"milliseconds","epoch":1577203200000,"timestampBits":41,"machineBits":10,"sequenceBits":12}',
    );
    await state.setData(`${NAMESPACE}/owners/stable-pod%2F0`, '{"v":1,"machineId":5}');
    await state.setData(
      `${NAMESPACE}/slots/5`,
      `{"v":1,"instanceId":"pod/0","stable":true,"forever":false,"incarnation":"x","reservedUntil":${floor},"released":false}`,
    );
    const stateDir = scratchFolder();
    writeFileSync(
      join(stateDir, '106a8ba29b1b942b75fb7175.9dd59f29475f06238fea4eaa.json'),
      `{"v":1,"machineId":5,"reservedUntil":${floor + 9},"lastSeenAt":1}`,
    );
    const snowflake = new Snowflake(
      await (await openStorm(state)).machineId('ids', { ...stable('pod/0'), stateDir }),
    );
    assert.deepEqual(snowflake.parse(snowflake.next()), {
      timestamp: floor + 10,
      machineId: 5,
      sequence: 0,
    });
  });

  it('works under an ACL that hides data', async function () {
    if (DRIVER === 'native') this.skip();
    const options = { auth: [{ scheme: 'digest', credentials: 'ann:pw' }], acl: CREATOR_ONLY_ACL };
    const storms = await Promise.all(range(4).map(async () => openStorm(await connect(options))));
    const machines = await Promise.all(
      range(16).map((n) => storms[n % 4].machineId('ids', { machineBits: 4 })),
    );
    assert.equal(new Set(machines.map(({ id }) => id)).size, 16);
  });

  for (const lose of ['loseReply', 'loseRequest']) {
    it(`keeps one slot and growing ids after ${lose} of each write in turn @soak`, async () => {
      const { state: shaky, proxy } = await connectViaProxy();
      distributor = new MachineIdDistributor(shaky);
      for (let skip = 0; skip === (await proxy.stats()).losses; skip++) {
        const namespace = `ids${skip}`;
        let last = 0n;
        await proxy[lose]({ skip });
        for (const instance of [unstable('a'), stable('b'), stable('b')]) {
          const machine = await distributor.distribute(namespace, 4, instance);
          await distributor.guard(namespace, instance);
          const id = new Snowflake(machine).next();
          assert.ok(machine.id === 0 && id > last, `write ${skip}`);
          last = id;
          await distributor.revert(namespace, instance);
          await until(async () => (await distributor.list(namespace))[0].status !== 'held');
          await untilEqual(
            () =>
              shaky.getChildren(`/cluster-state/@machine-ids/${namespace}/instances/unstable-a`),
            [],
          );
        }
        assert.deepEqual(
          (await distributor.list(namespace)).map(({ status }) => status),
          ['released'],
        );
      }
      assert.ok((await proxy.stats()).losses > 25);
    });
  }

  it('frees the slot of a claim that was aborted while its reply was lost', async () => {
    const { state: shaky, proxy } = await connectViaProxy();
    await (await distributor.distribute('ids', 1, unstable('first'))).close();
    await proxy.loseReply({ path: '/slots/', thenRefuse: true });
    const controller = new AbortController();
    const claiming = new MachineIdDistributor(shaky).distribute('ids', 1, unstable('a'), {
      signal: controller.signal,
    });
    await reaches(shaky, 'suspended');
    controller.abort();
    await assert.rejects(claiming, { name: 'AbortError' });
    assert.deepEqual(await statuses(), ['0 a held']);
    await proxy.heal();
    await untilEqual(statuses, ['0 a free']);
    await untilEqual(() => state.getChildren(`${NAMESPACE}/owners`), []);
  });
});

describe('local state', () => {
  const saved = { machineId: 3, reservedUntil: 20, lastSeenAt: 10 };
  for (const [name, make] of [
    ['in memory', () => new MemoryLocalState()],
    ['on file', () => new FileLocalState(join(scratchFolder(), 'new', 'folder'))],
  ]) {
    it(`is kept ${name}, for any names`, async () => {
      const storage = make();
      const odd = stable(`../${'😀'.repeat(300)}`);
      assert.deepEqual([await storage.get('a', odd), await storage.size('a')], [undefined, 0]);
      for (const namespace of ['a', 'A'])
        for (const instance of [odd, stable('x'), unstable('x')])
          await storage.set(namespace, instance, saved);
      assert.deepEqual(await storage.get('a', odd), saved);
      await storage.remove('a', stable('x'));
      assert.deepEqual(
        [await storage.exists('a', stable('x')), await storage.exists('a', unstable('x'))],
        [false, true],
      );
      await storage.clear('A');
      assert.deepEqual([await storage.size('a'), await storage.size('A')], [2, 0]);
    });
  }

  describe('of a machine', () => {
    let storm, stateDir, reported;
    const take = (options = {}) =>
      storm.machineId('ids', {
        ...stable('a'),
        stateDir,
        onError: (error) => reported.push(error),
        ...options,
      });
    const file = () => join(stateDir, readdirSync(stateDir)[0]);
    const edit = (changes) =>
      writeFileSync(
        file(),
        JSON.stringify({ ...JSON.parse(readFileSync(file(), 'utf8')), ...changes }),
      );
    async function idOfOneRun() {
      await using machine = await take();
      return new Snowflake(machine).next();
    }
    beforeEach(
      async () => ([storm, stateDir, reported] = [await openStorm(), scratchFolder(), []]),
    );

    it('is reported when damaged or unwritable, and ids still grow', async () => {
      const first = await idOfOneRun();
      writeFileSync(file(), '{"v":1,"machi');
      const second = await idOfOneRun();
      assert.match(reported.splice(0).join(), /^LocalStateError: Cannot read.*\.json/);
      stateDir = join(file(), 'below-a-file');
      assert.ok(first < second && second < (await idOfOneRun()));
      assert.match(reported.at(-1).message, /^Cannot write.*ENOTDIR/);
    });

    it('raises the floor over a wiped ensemble, and never grants an id', async () => {
      await idOfOneRun();
      const floor = Date.now() + 20_000;
      edit({ machineId: 1, reservedUntil: floor });
      await storm.state.deleteNode(NAMESPACE, { recursive: true });
      const snowflake = new Snowflake(await take());
      assert.deepEqual(snowflake.parse(snowflake.next()), {
        timestamp: floor + 1,
        machineId: 0,
        sequence: 0,
      });
    });

    it('cannot reserve a slot for years', async () => {
      await idOfOneRun();
      edit({ reservedUntil: Date.UTC(2080, 0) });
      await assert.rejects(
        take(),
        (error) => error instanceof ClockSkewError && /2080/.test(error.message),
      );
    });

    it('gets the time while the machine runs', async () => {
      await take();
      const read = () => new FileLocalState(stateDir).get('ids', stable('a'));
      const { lastSeenAt } = await read();
      await until(async () => (await read()).lastSeenAt > lastSeenAt);
    });
  });
});
