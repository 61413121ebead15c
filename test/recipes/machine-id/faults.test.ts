import assert from 'node:assert/strict';
import {
  ClosedError,
  CREATOR_ONLY_ACL,
  DefaultMachineIdGuarder,
  digestAclEntry,
  MachineIdDistributor,
  MachineIdLostError,
  NoAuthError,
  Perms,
  Snowflake,
} from 'zk-cluster-state';
import { closing, connect, connectViaProxy, DRIVER } from '../../support/context.js';
import { openStorm } from '../../support/recipes.js';
import { aborted, reaches, record, track, until, untilEqual } from '../../support/waiting.js';

const NAMESPACE = '/cluster-state/@machine-ids/ids';
const anyone = (perms) => [{ scheme: 'world', id: 'anyone', perms }];
const statuses = async (storm, namespace = 'ids') =>
  (await storm.machineIds(namespace)).map(({ instanceId, status }) => `${instanceId} ${status}`);

describe('a machine id', () => {
  let state, proxy, storm, observer;
  const tickets = (namespace) =>
    observer.state.getChildren(`/cluster-state/@machine-ids/${namespace}/instances/unstable-a`);
  beforeEach(async () => {
    // So long that no scheduled renewal comes within a test.
    ({ state, proxy } = await connectViaProxy({ sessionTimeoutMs: 60_000 }));
    [storm, observer] = [await openStorm(state), await openStorm()];
  });

  /** Claims a released slot again and again, losing the reply to each of the claim's writes in turn. */
  async function atEachWrite(duringOutage) {
    for (let skip = 0; ; skip++) {
      const namespace = `ids${skip}`;
      const before = await observer.machineId(namespace, { instanceId: 'before' });
      const last = new Snowflake(before).next();
      await before.close();
      await proxy.loseReply({ skip, thenRefuse: true });
      const controller = new AbortController();
      const claim = track(
        storm.machineId(namespace, { instanceId: 'a', signal: controller.signal }),
      );
      await until(() => claim.settled || state.inspect().connection === 'suspended');
      if (claim.settled) return proxy.heal().then(() => assert.ok(skip > 6, `${skip} writes`));
      await duringOutage({ namespace, last, controller, claiming: claim.promise });
    }
  }

  it('is claimed once, whichever write the session expires after', () =>
    atEachWrite(async ({ namespace, last, claiming }) => {
      await proxy.expireSession();
      await proxy.heal();
      const machine = await claiming;
      assert.ok(machine.id === 0 && new Snowflake(machine).next() > last, namespace);
      assert.deepEqual(await statuses(observer, namespace), ['a held']);
      await until(async () => (await tickets(namespace)).length === 1);
      await machine.close();
    }));

  it('is left to the next, whichever write its claim is aborted after', () =>
    atEachWrite(async ({ namespace, last, controller, claiming }) => {
      controller.abort();
      await proxy.heal();
      // An abort that comes when the slot is won is too late.
      await claiming.then(
        (machine) => machine.close(),
        (error) => assert.equal((error.cause ?? error).name, 'AbortError'),
      );
      await state.sync();
      await until(async () => (await observer.machineIds(namespace))[0].status === 'free');
      await untilEqual(() => tickets(namespace), []);
      await untilEqual(
        () => state.getChildren(`/cluster-state/@machine-ids/${namespace}/free`),
        ['0'],
      );
      const next = await observer.machineId(namespace);
      assert.ok(next.id === 0 && new Snowflake(next).next() > last, namespace);
    }));

  it('holds up no close in an outage, whichever write its claim has got to', () =>
    atEachWrite(async ({ namespace, claiming }) => {
      await storm.close();
      await assert.rejects(claiming, (error) => (error.cause ?? error) instanceof ClosedError);
      await proxy.heal();
      storm = await openStorm(state);
      await until(async () => (await observer.machineIds(namespace))[0].status === 'free');
      await untilEqual(() => tickets(namespace), []);
    }));

  for (const fault of ['cut', 'expireSession']) {
    it(`is renewed at once after ${fault}`, async () => {
      const machine = await storm.machineId('ids');
      const { reservedUntil } = machine;
      await proxy[fault]();
      await until(() => machine.reservedUntil > reservedUntil);
      assert.equal((await observer.machineIds('ids'))[0].reservedUntil, machine.reservedUntil);
    });

    it(`is released at its last stamp, when closed in an outage that ends with ${fault}`, async () => {
      const machine = await storm.machineId('ids', { instanceId: 'a' });
      const snowflake = new Snowflake(machine);
      await proxy.refuse();
      await reaches(state, 'suspended');
      const { timestamp } = snowflake.parse(snowflake.next());
      await machine.close();
      assert.deepEqual(await statuses(observer), ['a held']);
      await proxy[fault]();
      await proxy.heal();
      await untilEqual(() => statuses(observer), ['a free']);
      assert.equal((await observer.machineIds('ids'))[0].reservedUntil, timestamp);
      await untilEqual(() => tickets('ids'), []);
    });
  }

  it('is not taken from its successor by a release that comes late', async () => {
    const machine = await storm.machineId('ids', {
      instanceId: 'a',
      machineBits: 1,
      safeGuardMs: 100,
    });
    await observer.machineId('ids', { instanceId: 'b', machineBits: 1 });
    await proxy.refuse();
    await reaches(state, 'suspended');
    await machine.close();
    await until(() => observer.machineId('ids', { instanceId: 'c', machineBits: 1 }));
    await proxy.heal();
    await untilEqual(() => tickets('ids'), []);
    assert.deepEqual(await statuses(observer), ['c held', 'b held']);
  });

  it('reports a refused renewal once, stops at its reservation, and resumes', async () => {
    const machine = await storm.machineId('ids', { safeGuardMs: 200 });
    const errors = record(machine.errors$, ({ name }) => name);
    const snowflake = new Snowflake(machine);
    await state.setAcl(`${NAMESPACE}/slots/0`, anyone(Perms.READ | Perms.ADMIN));
    await until(() => errors.values.length > 0 && Date.now() > machine.reservedUntil + 200);
    assert.throws(
      () => snowflake.next(),
      (error) => error instanceof MachineIdLostError && error.cause instanceof NoAuthError,
    );
    await state.setAcl(`${NAMESPACE}/slots/0`, anyone(Perms.ALL));
    await until(() => snowflake.next());
    assert.deepEqual(errors.values, ['NoAuthError']);
  });

  it('passes what nobody takes to onError, or else to its owner', async () => {
    const heard = [];
    const errors = record(storm.errors$, ({ path }) => path);
    await storm.machineId('ids', { onError: ({ path }) => heard.push(path) });
    await storm.machineId('ids');
    for (const id of [0, 1]) {
      const slot = await state.getData(`${NAMESPACE}/slots/${id}`);
      await state.setData(`${NAMESPACE}/slots/${id}`, 'damaged');
      await until(() => heard.length + errors.values.length > id);
      await state.setData(`${NAMESPACE}/slots/${id}`, slot);
    }
    assert.deepEqual([heard, errors.values], [[`${NAMESPACE}/slots/0`], [`${NAMESPACE}/slots/1`]]);
  });

  it('opens the empty nodes that a crash of 0.1.0 could leave under a hiding ACL', async () => {
    for (const node of ['slots/0', 'owners/stable-a', 'clock'])
      await state.create(`${NAMESPACE}/${node}`);
    assert.deepEqual(await statuses(storm), ['undefined free']);
    for (const instanceId of ['a', 'b'])
      await storm.machineId('ids', { instanceId, stable: true, machineBits: 1 });
    assert.deepEqual(await statuses(storm), ['b held', 'a held']);
  });
});

describe('machine ids under an ACL', () => {
  const login = async (user, acl) =>
    openStorm(await connect({ auth: [{ scheme: 'digest', credentials: `${user}:pw` }], acl }));
  beforeEach(async function () {
    if (DRIVER === 'native') this.skip();
    await openStorm();
  });

  it('are claimed, renewed and released by their creator, and by nobody else', async () => {
    const [ann, bob] = [await login('ann', CREATOR_ONLY_ACL), await login('bob', CREATOR_ONLY_ACL)];
    const machine = await ann.machineId('ids', { instanceId: 'a', safeGuardMs: 200 });
    const { reservedUntil } = machine;
    await assert.rejects(bob.machineId('ids'), NoAuthError);
    await assert.rejects(bob.machineIds('ids'), NoAuthError);
    await until(() => machine.reservedUntil > reservedUntil);
    await machine.close();
    assert.deepEqual(await statuses(ann), ['a free']);
    assert.equal((await ann.machineId('ids')).id, 0);
  });

  it('pass between two identities that the ACL names', async () => {
    const acl = [digestAclEntry('ann:pw'), digestAclEntry('bob:pw')];
    const [ann, bob] = [await login('ann', acl), await login('bob', acl)];
    const first = await ann.machineId('ids');
    const last = new Snowflake(first).next();
    await first.close();
    const second = await bob.machineId('ids', { instanceId: 'b' });
    assert.ok(second.id === 0 && new Snowflake(second).next() > last);
    assert.equal(await new MachineIdDistributor(ann.state).evict('ids', 'b'), true);
    await aborted(second.signal);
  });
});

describe('the parts', () => {
  const a = { instanceId: 'a' };

  it('give everything back when the distributor is closed, also a claim under way', async () => {
    const state = await connect();
    const distributor = new MachineIdDistributor(state, { root: '/other' });
    const machine = await distributor.distribute('ids', 4, a);
    const claiming = distributor.distribute('ids', 4, { instanceId: 'b' });
    await Promise.all([distributor.close(), assert.rejects(claiming, ClosedError)]);
    assert.equal(machine.signal.aborted, true);
    assert.match(String(await state.getData('/other/@machine-ids/ids/slots/0')), /"released":true/);
    assert.deepEqual(await state.getChildren('/other/@machine-ids/ids/slots'), ['0']);
  });

  it("report a refused guard once, on the distributor's errors$ unless the guarder's is read", async () => {
    const state = await connect();
    const distributor = closing(new MachineIdDistributor(state));
    const guarder = closing(new DefaultMachineIdGuarder(distributor));
    const attempts = record(guarder.guardianStates$);
    const fallback = record(distributor.errors$, ({ name }) => name);
    async function guardUnder(perms) {
      await state.setAcl(`${NAMESPACE}/slots/0`, anyone(perms));
      const { length } = attempts.values;
      guarder.guardNow();
      await until(() => attempts.values.length > length);
    }
    await distributor.distribute('ids', 4, a);
    guarder.register('ids', a);
    guarder.start();
    const readOnly = Perms.READ | Perms.ADMIN;
    for (const perms of [readOnly, readOnly, Perms.ALL]) await guardUnder(perms);
    const own = record(guarder.errors$, ({ name }) => name);
    for (const perms of [readOnly, Perms.ALL]) await guardUnder(perms);
    assert.deepEqual([fallback.values, own.values], [['NoAuthError'], ['NoAuthError']]);
  });
});
