import assert from 'node:assert/strict';
import { VirtualTimeScheduler } from 'rxjs';
import {
  DefaultMachineIdGuarder,
  MachineIdDistributor,
  MachineIdLease,
  MachineIdLostError,
  MachineStateNotFoundError,
} from 'zk-cluster-state';
import { closing, connect, connectViaProxy } from '../../support/context.js';
import { startProgram } from '../../support/processes.js';
import { quiesce, reaches, record, until, untilEqual } from '../../support/waiting.js';

const [a, b] = ['a', 'b'].map((instanceId) => ({ instanceId, stable: false }));

describe('DefaultMachineIdGuarder', () => {
  let state, proxy, distributor, scheduler, guarder;
  const attempts = () =>
    guarder.getGuardianStates().map(({ guardAt, error }) => [guardAt, error?.name]);
  function advanceTo(frame) {
    scheduler.maxFrames = frame;
    scheduler.flush();
    scheduler.frame = frame;
  }
  beforeEach(async () => {
    ({ state, proxy } = await connectViaProxy({ operationTimeoutMs: 1000 }));
    distributor = new MachineIdDistributor(state);
    scheduler = new VirtualTimeScheduler();
    guarder = closing(new DefaultMachineIdGuarder(distributor, { scheduler }));
    await distributor.distribute('ids', 4, a);
    guarder.register('ids', a);
  });

  it("guards on CosId's schedule, and renews the lease from the start of each guard", async () => {
    const states = record(guarder.guardianStates$, ([{ guardAt } = {}]) => guardAt);
    const lease = guarder.getLease('ids', a);
    const { reservedUntil } = distributor.find('ids', a);
    assert.deepEqual([lease.validUntil, guarder.isRunning], [290_000, false]);
    guarder.start();
    guarder.start();
    advanceTo(59_999);
    await quiesce(state);
    assert.deepEqual(attempts(), [[0, undefined]]);
    advanceTo(65_000);
    await states.shows(60_000);
    assert.equal(lease.validUntil, 350_000);
    assert.ok(distributor.find('ids', a).reservedUntil > reservedUntil);
    advanceTo(125_000);
    await states.shows(125_000);
    guarder.stop();
    advanceTo(415_000);
    lease.ensureValid();
    advanceTo(415_001);
    assert.throws(() => lease.ensureValid(), MachineIdLostError);
    guarder.start();
    advanceTo(475_001);
    await until(() => lease.isValid);
    assert.deepEqual(states.values, [0, 60_000, 125_000, 475_001]);
  });

  it("lets the lease expire in an outage and recover, and one's failure stops no other", async () => {
    guarder.register('ids', b);
    guarder.start();
    await proxy.refuse();
    await reaches(state, 'suspended');
    advanceTo(300_000);
    await untilEqual(attempts, [
      [60_000, 'ConnectionError'],
      [60_000, MachineStateNotFoundError.name],
    ]);
    assert.deepEqual([guarder.hasFailure, guarder.getLease('ids', a).isValid], [true, false]);
    await proxy.heal();
    await state.sync();
    advanceTo(360_000);
    await until(() => guarder.getLease('ids', a).isValid);
    assert.equal(guarder.getLease('ids', b).isValid, false);
    guarder.unregister('ids', b);
    assert.equal(guarder.hasFailure, false);
  });

  it('ends a lease for good when the id is lost, and gives a new one on registering again', async () => {
    const lost = guarder.getLease('ids', a);
    await new MachineIdDistributor(await connect()).evict('ids', a);
    await until(() => !lost.isValid);
    await distributor.distribute('ids', 4, a);
    guarder.register('ids', a);
    assert.throws(() => lost.ensureValid(), /was evicted/);
    assert.equal(guarder.getLease('ids', a).isValid, true);
  });

  it('is not undone by a guard in flight when unregistered, and knows no stranger', async () => {
    const lease = guarder.getLease('ids', a);
    guarder.start();
    advanceTo(60_000);
    guarder.unregister('ids', a);
    await quiesce(state);
    assert.deepEqual(
      [attempts(), lease.isValid, guarder.getLease('ids', a).isValid],
      [[], false, false],
    );
  });

  it('counts from distributedAt, and no further than the reservation', async () => {
    advanceTo(50_000);
    await distributor.distribute('ids', 4, b, { safeGuardMs: 20_000 });
    guarder.register('ids', b);
    assert.ok(guarder.getLease('ids', b).validUntil < 70_000);
    guarder.unregister('ids', a);
    guarder.register('ids', a, 45_000);
    assert.equal(guarder.getLease('ids', a).validUntil, 335_000);
  });

  it('reverts everything on close, but nothing on stop', async () => {
    const lease = guarder.getLease('ids', a);
    const status = async () => (await distributor.list('ids'))[0].status;
    guarder.start();
    guarder.stop();
    assert.equal(await status(), 'held');
    await guarder.close();
    assert.deepEqual([await status(), lease.isValid], ['free', false]);
  });

  it('gives no lease beyond what was distributed, even under an infinite guard', async () => {
    const forever = new DefaultMachineIdGuarder(distributor, { safeGuardMs: Infinity, scheduler });
    const isValid = () => [a, b].map((instance) => forever.getLease('ids', instance).isValid);
    forever.register('ids', a);
    forever.register('ids', b);
    assert.deepEqual(isValid(), [true, false]);
    await distributor.distribute('ids', 4, b, { safeGuardMs: Infinity });
    forever.register('ids', b);
    advanceTo(300_000);
    assert.deepEqual(isValid(), [false, true]);
  });

  it('completes its states when the client is closed', async () => {
    const states = record(guarder.guardianStates$);
    await state.close();
    assert.equal(states.completed, true);
  });

  it('has the everlasting lease under an infinite guard, and refuses a schedule that would lapse', () => {
    const forever = new DefaultMachineIdGuarder(distributor, { safeGuardMs: Infinity });
    forever.register('ids', a);
    assert.equal(forever.getLease('ids', a), MachineIdLease.FOREVER);
    assert.equal(MachineIdLease.FOREVER.isValid, true);
    for (const options of [
      { safeGuardMs: 60_000 },
      { delayMs: 290_000 },
      { initialDelayMs: 290_000 },
    ]) {
      assert.throws(() => new DefaultMachineIdGuarder(distributor, options), /lease would lapse/);
    }
  });

  it('does not keep the process alive', async () => {
    const program = `const guarder = new (require('zk-cluster-state').DefaultMachineIdGuarder)();
      guarder.start(); console.log(guarder.isRunning)`;
    const run = startProgram(process.execPath, ['-e', program]);
    assert.deepEqual([await run.exited, run.messages], [0, ['true']]);
  });
});
