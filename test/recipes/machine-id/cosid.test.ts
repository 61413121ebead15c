import assert from 'node:assert/strict';
import {
  ClockSkewError,
  InvalidDataError,
  InvalidOptionError,
  InvalidPathError,
  LayoutMismatchError,
  MachineIdDistributor,
  MachineIdOverflowError,
  MemoryLocalState,
  NoAuthError,
  Perms,
  Snowflake,
} from 'zk-cluster-state';
import { connectViaProxy } from '../../support/context.js';
import { crash, openStorm } from '../../support/recipes.js';
import { range, reaches, record, text, until } from '../../support/waiting.js';

const COUNTER = '/cosid/ids/__counter';
const NAMESPACE = '/cluster-state/@machine-ids/ids';
const int32 = (value) => Buffer.from(new Int32Array([value]).buffer).reverse();

describe('a namespace shared with CosId', () => {
  let storm, state;
  const take = (options = {}, from = storm) => from.machineId('ids', { cosid: true, ...options });
  const count = async () => (await state.getData(COUNTER)).readInt32BE();
  /** What a JVM does to the counter. */
  const countOff = async () =>
    (await state.update(COUNTER, (old) => int32(old.readInt32BE() + 1))).readInt32BE() - 1;
  beforeEach(async () => {
    storm = await openStorm();
    ({ state } = storm);
    await state.setData(COUNTER, int32(3));
  });

  it("takes fresh ids from the counter, reuses its own, and leaves CosId's other nodes alone", async () => {
    await state.setData('/cosid/ids/__revert/1', '1|5');
    await state.setData('/cosid/ids/__itc_idx/gone', '2|5');
    const first = await take();
    const last = new Snowflake(first).next();
    assert.deepEqual([first.id, await countOff(), (await take()).id], [3, 4, 5]);
    await first.close();
    const next = await take();
    assert.ok(next.id === 3 && new Snowflake(next).next() > last);
    assert.equal(await count(), 6);
    assert.deepEqual(await state.getChildren('/cosid/ids/__revert'), ['1']);
    assert.deepEqual(await state.getChildren('/cosid/ids/__itc_idx'), ['gone']);
  });

  it("reuses a crashed holder's id before it takes another", async () => {
    const { state: crashed, proxy } = await connectViaProxy();
    await take({ safeGuardMs: 100 }, await openStorm(crashed));
    await crash(crashed, proxy);
    await until(async () => (await storm.machineIds('ids'))[0].status === 'free');
    assert.match(text(await state.getData(`${NAMESPACE}/slots/3`)), /"released":false/);
    assert.deepEqual([(await take()).id, await count()], [3, 4]);
  });

  it('gives each of many claimants its own id, and wastes none', async () => {
    const storms = await Promise.all(range(4).map(() => openStorm()));
    const ids = await Promise.all([
      ...range(21).map(async (n) => (await take({ machineBits: 5 }, storms[n % 4])).id),
      ...range(8).map(countOff),
    ]);
    assert.deepEqual(
      ids.sort((a, b) => a - b),
      range(32).slice(3),
    );
  });

  it('overflows without moving the counter, also one that has run past the end', async () => {
    const only = await take({ machineBits: 2 });
    for (const stored of [4, 9]) {
      await state.setData(COUNTER, int32(stored));
      await assert.rejects(take({ machineBits: 2 }), {
        name: MachineIdOverflowError.name,
        totalMachineIds: 4,
        path: COUNTER,
      });
      assert.equal(await count(), stored);
    }
    await only.close();
    assert.equal((await take({ machineBits: 2 })).id, 3);
    await state.setData('/cosid/wide/__counter', int32(2 ** 31 - 1));
    await assert.rejects(
      storm.machineId('wide', { cosid: true, machineBits: 31 }),
      MachineIdOverflowError,
    );
  });

  it("creates a missing counter under the given root and CosId's spelling, and says so once", async () => {
    const errors = record(storm.errors$, ({ message }) => message);
    const options = { cosid: { root: '/jvm/cosid/' } };
    for (const id of [0, 1]) assert.equal((await storm.machineId('{a b}', options)).id, id);
    assert.deepEqual(await state.getData('/jvm/cosid/{a b}/__counter'), int32(2));
    assert.equal(errors.values.length, 1);
    assert.match(errors.values[0], /no counter at \/jvm\/cosid\/\{a b\}\/__counter/);
  });

  for (const start of [0, 3]) {
    it(`burns the number after a lost reply, ${start ? 'to an increment' : "to the counter's creation"}`, async () => {
      const { state: shaky, proxy } = await connectViaProxy();
      if (!start) await state.deleteNode(COUNTER);
      await proxy.loseReply({ path: '__counter' });
      assert.deepEqual(
        [(await take({}, await openStorm(shaky))).id, await count()],
        [start + 1, start + 2],
      );
    });

    it(`does not mistake a JVM's ${start ? 'increment' : 'new counter'} for its own lost request`, async () => {
      const { state: shaky, proxy } = await connectViaProxy();
      if (!start) await state.deleteNode(COUNTER);
      await proxy.loseRequest({ path: '__counter', thenRefuse: true });
      const claiming = take({}, await openStorm(shaky));
      await reaches(shaky, 'suspended');
      await state.setData(COUNTER, int32(start + 1));
      await proxy.heal();
      assert.equal((await claiming).id, start + 1);
    });
  }

  it('keeps the number of a claim that is aborted, loses its session, or fails at every start', async () => {
    const { state: shaky, proxy } = await connectViaProxy();
    const other = await openStorm(shaky);
    const controller = new AbortController();
    await proxy.loseReply({ path: '/owners', thenRefuse: true });
    const aborting = take({ signal: controller.signal }, other);
    await reaches(shaky, 'suspended');
    controller.abort();
    await assert.rejects(aborting, { name: 'AbortError' });
    await proxy.heal();
    await shaky.sync();

    const localState = new MemoryLocalState();
    const instance = { instanceId: 'a' };
    await localState.set('ids', instance, {
      machineId: 0,
      reservedUntil: Date.UTC(2080, 0),
      lastSeenAt: 0,
    });
    const distributor = new MachineIdDistributor(state, { localState });
    for (let starts = 0; starts < 3; starts++)
      await assert.rejects(
        distributor.distribute('ids', 10, instance, { cosid: true }),
        ClockSkewError,
      );

    await proxy.loseRequest({ path: '/slots/', thenRefuse: true });
    const claiming = take({}, other);
    await reaches(shaky, 'suspended');
    await proxy.expireSession();
    await proxy.heal();
    assert.deepEqual([(await claiming).id, await count()], [3, 4]);
  });

  it('refuses a counter that is damaged, has gone back, or may not be written', async () => {
    await take();
    for (const data of ['12', '12345', int32(-1), int32(3), '']) {
      await state.setData(COUNTER, data);
      await assert.rejects(take(), { name: InvalidDataError.name, path: COUNTER });
    }
    await state.setData(COUNTER, int32(4));
    await state.setAcl(COUNTER, [{ scheme: 'world', id: 'anyone', perms: Perms.READ }]);
    await assert.rejects(take(), NoAuthError);
    assert.equal((await storm.machineIds('ids')).length, 1);
  });

  it('stores the mode as format 2, and refuses to mix modes or counters', async () => {
    await take();
    await storm.machineId('own');
    assert.equal(
      text(await state.getData(NAMESPACE)),
      '{"v":2,"unit":"milliseconds","epoch":1577203200000,"timestampBits":41,"machineBits":10,"sequenceBits":12,"cosidCounter":"/cosid/ids/__counter"}',
    );
    assert.equal(
      text(await state.getData('/cluster-state/@machine-ids/own')),
      '{"v":1,"unit":"milliseconds","epoch":1577203200000,"timestampBits":41,"machineBits":10,"sequenceBits":12}',
    );
    for (const [namespace, options, message] of [
      ['ids', {}, /uses CosId's counter .*; not ids of its own/],
      ['own', { cosid: true }, /uses ids of its own .*; not CosId's counter/],
      ['ids', { cosid: { root: '/other' } }, /not CosId's counter \/other\/ids/],
      ['ids', { cosid: true, machineBits: 4 }, /machineBits 4/],
    ])
      await assert.rejects(storm.machineId(namespace, options), {
        name: LayoutMismatchError.name,
        message,
      });
    assert.deepEqual([await count(), await state.getChildren('/cosid')], [4, ['ids']]);
  });

  it('refuses bad options before it stores anything', async () => {
    for (const cosid of ['/cosid', null, { path: '/cosid' }])
      await assert.rejects(take({ cosid }), InvalidOptionError);
    await assert.rejects(storm.machineId('..', { cosid: true }), InvalidPathError);
    for (const epoch of [1577203200, 1600000000, 1577203200001])
      await assert.rejects(take({ layout: { unit: 'seconds', epoch } }), /times 1000/);
    assert.equal(await state.exists('/cluster-state/@machine-ids'), false);
  });

  it("prints seconds in CosId's 14 digits, unless told otherwise", async () => {
    const shared = new Snowflake(await take({ layout: 'seconds' }));
    const own = new Snowflake(await storm.machineId('own', { layout: 'seconds' }));
    assert.deepEqual(
      [shared.toFriendly(7n), shared.toFriendly(7n, { cosid: false }), own.toFriendly(7n)],
      ['20191224160000-0-7', '20191224160000000-0-7', '20191224160000000-0-7'],
    );
  });
});
