import assert from 'node:assert/strict';
import {
  InstanceInUseError,
  MachineIdDistributor,
  MachineIdLostError,
  Snowflake,
  SnowflakeLayout,
} from 'zk-cluster-state';
import {
  address,
  closing,
  connect,
  connectViaProxy,
  scratchFolder,
  shared,
  T,
} from '../../support/context.js';
import { startFixture } from '../../support/processes.js';
import { crash, openStorm } from '../../support/recipes.js';
import { faultLasts, range, reaches, until } from '../../support/waiting.js';

const pod = { instanceId: 'pod-0', stable: true };
const YEARS = 20 * 365 * 86_400_000;

function start(machine, settings = {}) {
  const member = startFixture('member.js', { address: address(), T: 1000, machine, ...settings });
  let tags = 0;
  return Object.assign(member, {
    started: () => member.heard((message) => message.session ?? message.refused),
    ids: () => member.messages.flatMap(({ ids = [] }) => ids),
    generate(count, clockStepMs = 0) {
      const tag = ++tags;
      member.child.send({ command: 'shift', byMs: clockStepMs });
      member.child.send({ command: 'generate', count, tag });
      return member.heard((message) => message.tag === tag);
    },
  });
}

/** Each holder's ids grow, and no millisecond of a machine id is stamped by two. */
function assertNoSharedTick(members, layout = new SnowflakeLayout()) {
  const stampedBy = new Map();
  for (const member of members) {
    for (const [index, id] of member.ids().entries()) {
      const { timestamp, machineId } = layout.parse(id);
      const tick = `${machineId}@${timestamp}`;
      assert.ok((stampedBy.get(tick) ?? member) === member, `two holders stamped ${tick}`);
      assert.ok(index === 0 || id > stampedBy.get(member));
      stampedBy.set(tick, member).set(member, id);
    }
  }
}

describe('never one id twice', () => {
  for (const withFile of [true, false]) {
    it(`when a stable instance is killed and returns 30 s back, ${withFile ? 'with' : 'without'} its file`, async () => {
      await (await openStorm()).machineId('ids');
      const stateDir = scratchFolder();
      const first = start({ ...pod, stateDir });
      const { machineId } = await first.started();
      await first.kill();
      const second = start(
        { ...pod, stateDir: withFile ? stateDir : scratchFolder() },
        { clockOffsetMs: -30_000 },
      );
      assert.deepEqual([machineId, (await second.started()).machineId], [1, 1]);
      assert.ok(second.ids()[0] > first.ids().at(-1));
      assert.equal(
        second.messages.some(({ reported }) => reported === 'ClockSkewError'),
        withFile,
      );
      assertNoSharedTick([first, second]);
    });
  }

  it('when a holder is cut off and goes on generating while its replacement starts', async () => {
    const proxy = closing(await shared.zk.proxy());
    const old = start(pod, { address: address(proxy), T });
    await old.started();
    await proxy.silence();
    await proxy.expireSession();
    old.child.send({ command: 'flow' });
    const replacement = start(pod, { T });
    assert.equal((await replacement.started()).machineId, 0);
    replacement.child.send({ command: 'flow' });
    const before = old.ids().length;
    await old.heard(({ failure }) => failure === 'MachineIdLostError');
    assert.ok(old.ids().length > before, 'they did not overlap');
    await proxy.heal();
    await old.heard(({ lost }) => lost === 'MachineIdLostError');
    assertNoSharedTick([old, replacement]);
  });

  it('when a live twin starts, also after the holder has had to open a new session', async () => {
    const { state, proxy } = await connectViaProxy();
    const machine = await (await openStorm(state)).machineId('ids', pod);
    await proxy.expireSession();
    await until(
      async () =>
        (await state.getChildren('/cluster-state/@machine-ids/ids/instances/stable-pod-0')).length,
    );
    assert.equal((await start(pod).started()).refused, InstanceInUseError.name);
    assert.equal(machine.signal.aborted, false);
  });

  it('when a clock is years ahead or behind: nothing is reserved', async () => {
    for (const clockOffsetMs of [YEARS, -70_000]) {
      assert.equal((await start({}, { clockOffsetMs }).started()).refused, 'ClockSkewError');
    }
    assert.deepEqual(await new MachineIdDistributor(await connect()).list('ids'), []);
  });

  it('when a clock jumps years ahead while running, and returns', async () => {
    const member = start({});
    await member.started();
    assert.equal((await member.generate(1, YEARS)).failure, 'MachineIdLostError');
    await member.heard(({ reported }) => reported === 'ClockSkewError');
    const [{ reservedUntil }] = await new MachineIdDistributor(await connect()).list('ids');
    assert.ok(reservedUntil < Date.now() + 60_000);
    await member.generate(0, -YEARS);
    await until(async () => (await member.generate(1)).ids.length === 1);
    assertNoSharedTick([member]);
  });

  it('when a clock steps back while running, and the reservation keeps up with the server', async () => {
    const member = start({});
    await member.started();
    for (const stepMs of [-5, -5000, -50_000])
      assert.equal((await member.generate(20_000, stepMs)).ids.length, 20_000);
    const distributor = new MachineIdDistributor(await connect());
    const [before] = await distributor.list('ids');
    await until(
      async () => (await distributor.list('ids'))[0].reservedUntil > before.reservedUntil + 1000,
    );
    assertNoSharedTick([member]);
  });

  it('over 32 kills and restarts on 16 machine ids, none of which is used up @soak', async function () {
    this.timeout(300_000);
    const layout = new SnowflakeLayout(undefined, 4);
    const members = [];
    await Promise.all(
      range(3).map(async (lane) => {
        while (members.length < 32) {
          const member = start(
            { machineBits: 4, safeGuardMs: 1000 },
            { T, clockOffsetMs: (lane - 1) * 700 },
          );
          const { refused } = await member.started();
          await member.kill();
          if (refused) assert.equal(refused, 'MachineIdOverflowError');
          else members.push(member);
        }
      }),
    );
    assertNoSharedTick(members, layout);
    const storm = await openStorm();
    const ids = new Set();
    while (ids.size < 16)
      ids.add((await until(() => storm.machineId('ids', { machineBits: 4 }))).id);
  });
});

describe('storm.machineId', () => {
  it('lets ids flow through an outage shorter than the guard, stop in a longer one, and resume', async () => {
    const { state, proxy } = await connectViaProxy({ sessionTimeoutMs: 1000 });
    const machine = await (await openStorm(state)).machineId('ids');
    const snowflake = new Snowflake(machine);
    await proxy.refuse();
    await reaches(state, 'lost');
    const during = snowflake.next();
    await until(() => Date.now() > machine.reservedUntil);
    assert.throws(() => snowflake.next(), MachineIdLostError);
    await proxy.heal();
    assert.ok((await until(() => snowflake.next())) > during);
    assert.equal(machine.signal.aborted, false);
  });

  it('reserves 3 T at first, then as long as it has run, up to safeGuardMs', async () => {
    const storm = await openStorm(await connect({ sessionTimeoutMs: 400 }));
    const machine = await storm.machineId('ids', { safeGuardMs: 2000 });
    const leadMs = () => machine.reservedUntil - Date.now();
    assert.ok(leadMs() <= 1205);
    await until(() => leadMs() > 1800);
    await faultLasts(1000);
    assert.ok(leadMs() <= 2005);
  });

  it('renews early when the room runs low', async () => {
    const { state, proxy } = await connectViaProxy({ sessionTimeoutMs: 60_000 });
    const options = { ...pod, layout: { sequenceBits: 1 } };
    await (await openStorm(state)).machineId('ids', options);
    await crash(state, proxy);
    const machine = await (
      await openStorm(await connect({ sessionTimeoutMs: 60_000 }))
    ).machineId('ids', options);
    const snowflake = new Snowflake(machine);
    const { reservedUntil } = machine;
    range(1500).forEach(() => snowflake.next());
    await until(() => machine.reservedUntil > reservedUntil);
  });

  it('shares one sequence among generators, in every layout, and stops on close', async () => {
    const storm = await openStorm();
    for (const layout of ['milliseconds', 'seconds', 'safe-milliseconds', 'safe-seconds']) {
      const machine = await storm.machineId(layout, { layout });
      const snowflakes = [new Snowflake(machine), new Snowflake(machine)];
      const ids = range(10_000).map((n) => snowflakes[n % 2].next());
      assert.ok(ids.every((id, n) => n === 0 || id > ids[n - 1]));
      assert.ok(Math.abs(snowflakes[0].parse(ids[0]).timestamp - Date.now()) < 10_000);
      if (layout.startsWith('safe')) assert.ok(snowflakes[0].nextNumber() > ids.at(-1));
      else assert.throws(() => snowflakes[0].nextNumber(), /63 bits/);
      const closed = machine.close();
      assert.throws(() => snowflakes[0].next(), MachineIdLostError);
      await closed;
      assert.ok(new Snowflake(await storm.machineId(layout, { layout })).next() > ids.at(-1));
    }
    await assert.rejects(storm.machineId('ids', { stable: true }), /needs an instanceId/);
  });
});
