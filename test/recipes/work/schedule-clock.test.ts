// Schedules over days and across deploys, on an embedded server whose clock the tests move.
import assert from 'node:assert/strict';
import * as current from 'zk-cluster-state';
import { startZooKeeper } from 'zk-cluster-state/testing';
import { address, closing, connect, connectViaProxy, DRIVER } from '../../support/context.js';
import { loadRelease } from '../../support/released.js';
import { shortenTimers } from '../../support/timers.js';
import { quiesce, record, until, untilEqual, whenAborted } from '../../support/waiting.js';

const [MINUTE, HOUR, DAY] = [60_000, 3_600_000, 86_400_000];
const NIGHTLY = { cron: '0 3 * * *' };
const nothing = () => {};
const down = () => assert.fail('down');
/** Times are written as `<day of March 2027>T<hour>:<minute>`, in UTC. */
const at = (time) => Date.parse(`2027-03-${time}Z`);
const show = (time) => new Date(time).toJSON().slice(8, 16);

(DRIVER === 'wire' ? describe : describe.skip)("a Schedule, as the server's clock moves", () => {
  let zk, state, runs;
  before(async () => (zk = await startZooKeeper({ runtime: 'embedded' })));
  after(() => zk.close());
  beforeEach(async () => {
    [state, runs] = [await connect({}, zk), []];
    await setClock('01T02:00');
  });

  const serverTime = async () => (await state.setData('/now', '')).mtime;
  const setClock = async (time) => zk.advanceClock(at(time) - (await serverTime()));
  const status = () => current.readSchedule(state, '/s');
  const history = async () =>
    (await status()).history
      .map(({ dueAt, outcome, trigger }) => `${trigger ? 'trigger' : show(dueAt)} ${outcome}`)
      .reverse();
  const failedAt = (attempts) =>
    until(async () => {
      const run = (await status()).current;
      return run?.retryAt && run.attempts >= attempts && run;
    });

  async function start(options, job = nothing, client = state, { Schedule } = current) {
    const counted = (run) => (runs.push(show(run.dueAt)), job(run));
    const schedule = closing(new Schedule(client, '/s', options, counted));
    const errors = record(schedule.errors$, ({ code }) => code);
    await schedule.start();
    await quiesce(client, client);
    return Object.assign(schedule, { codes: errors.values });
  }

  it('reports a run that has held up a due time after one minute, and another after ten', async () => {
    const [minute, tenMinutes] = [shortenTimers(MINUTE), shortenTimers(10 * MINUTE)];
    const hang = ({ signal }) => whenAborted(signal);
    const frequent = await start({ everyMs: MINUTE }, hang);
    const errors = record(frequent.errors$).values;
    await zk.advanceClock(MINUTE);
    await until(() => errors.length > 0);
    assert.match(errors[0].message, /running for 60 s/);
    assert.deepEqual([errors[0].code, minute.count > 0, tenMinutes.count], ['OVERRUN', true, 0]);
    await frequent.close({ drainMs: 0 });
    await state.deleteNode('/s', { recursive: true });
    const nightly = await start(NIGHTLY, hang);
    const later = record(nightly.errors$).values;
    await nightly.trigger();
    await until(() => later.length > 0);
    assert.match(later[0].message, /running for 600 s/);
    await state.close({ drainMs: 0 });
  });

  it('runs a nightly job when the clock reaches it, and asks for the time only then', async () => {
    const { state: client, proxy } = await connectViaProxy({}, zk);
    await start(NIGHTLY, nothing, client);
    const writes = async () => (await proxy.stats()).requests.setData ?? 0;
    const before = await writes();
    await setClock('01T03:00');
    await untilEqual(history, ['01T03:00 completed']);
    await quiesce(client, client);
    // It reads the clock to begin, to end, and to find nothing more. The ledger's writes are fenced.
    assert.equal((await writes()) - before, 3);
  });

  it('outlasts a database that is down for hours, under its defaults', async () => {
    let isUp = false;
    await start(NIGHTLY, () => isUp || down());
    for (const [attempts, hour] of ['03', '04', '05', '06', '07', '08'].entries()) {
      await setClock(`01T${hour}:00`);
      await failedAt(attempts + 1);
    }
    isUp = true;
    await setClock('01T09:00');
    await untilEqual(history, ['01T03:00 completed']);
  });

  it('lets no backoff delay a due time or a trigger, and loses no retry to a trigger', async () => {
    let isUp = false;
    const schedule = await start({ ...NIGHTLY, backoff: { minMs: 3 * DAY } }, () => isUp || down());
    await setClock('01T03:00');
    await failedAt(1);
    await setClock('02T03:00');
    await until(() => runs.includes('02T03:00'));
    const { retryAt } = await failedAt(1);
    assert.deepEqual(runs, [...Array(4).fill('01T03:00'), '02T03:00']);
    isUp = true;
    await schedule.trigger();
    await untilEqual(history, ['01T03:00 failed', 'trigger completed']);
    assert.equal((await status()).current.retryAt, retryAt);
    await setClock('03T03:00');
    await untilEqual(
      async () => (await history()).slice(2),
      ['02T03:00 completed', '03T03:00 completed'],
    );
  });

  it('holds a retry back while paused, and lets an attempt that is under way end', async () => {
    let fail;
    const job = ({ attempt }) => attempt === 1 && new Promise((_, reject) => (fail = reject));
    const schedule = await start(NIGHTLY, job);
    await setClock('01T03:00');
    await until(() => fail);
    await schedule.pause();
    fail(new Error('down'));
    await failedAt(1);
    await setClock('01T05:00');
    await quiesce(state, state);
    assert.equal(runs.length, 1);
    await schedule.resume();
    await untilEqual(history, ['01T03:00 completed']);
  });

  for (const changed of [{ ...NIGHTLY, timeZone: 'Etc/UTC' }, { cron: '0 3,4 * * *' }]) {
    it(`keeps a due time that passes during a restart as ${JSON.stringify(changed)}`, async () => {
      await (await start(NIGHTLY)).close();
      await setClock('01T04:30');
      const schedule = await start(changed);
      await untilEqual(history, ['01T03:00 completed']);
      assert.deepEqual(schedule.codes, []);
    });
  }

  it('records the night that a rolling deploy loses by moving the job earlier', async () => {
    const old = await start(NIGHTLY);
    const moved = await start({ cron: '15 2 * * *' }, nothing, await connect({}, zk));
    const alias = await start({ ...NIGHTLY, timeZone: 'Etc/UTC' });
    await untilEqual(() => moved.codes, ['SCHEDULE_MISMATCH']);
    await setClock('01T02:30');
    assert.deepEqual(alias.codes, []);
    await Promise.all([alias.close(), old.close()]);
    await untilEqual(history, ['01T02:15 skipped']);
    await setClock('02T02:15');
    await untilEqual(() => runs, ['02T02:15']);
  });

  it('goes on from the present after a jump, and says so once', async () => {
    const schedule = await start(NIGHTLY);
    await setClock('03T04:00');
    await untilEqual(history, ['03T03:00 completed']);
    await setClock('01T02:01');
    await untilEqual(() => schedule.codes, ['CLOCK_JUMP']);
    const { lastSuccessAt, nextDueAt } = await status();
    assert.deepEqual([show(lastSuccessAt), show(nextDueAt)], ['01T02:01', '01T03:00']);
    for (const day of ['01', '02', '03', '04']) {
      await setClock(`${day}T03:00`);
      await until(() => runs.includes(`${day}T03:00`));
    }
    assert.deepEqual(runs, ['03T03:00', '01T03:00', '02T03:00', '04T03:00']);
    assert.deepEqual(schedule.codes, ['CLOCK_JUMP']);
  });

  it('waits out no backoff that was set while the clock was ahead', async () => {
    const options = { cron: '@yearly', backoff: { minMs: MINUTE } };
    const schedule = await start(options, ({ attempt }) => attempt > 1 || down());
    await setClock('20T00:00');
    await schedule.trigger();
    await failedAt(1);
    await setClock('01T02:01');
    await untilEqual(history, ['trigger completed']);
  });

  it('runs a local time once, when it is handed to a process with other zone data', async () => {
    const options = { cron: '0 3 * * *', timeZone: 'America/Vancouver' };
    const startWithData = (timeZone) => {
      const { DateTimeFormat } = Intl;
      Intl.DateTimeFormat = function (locale, given) {
        return new DateTimeFormat(locale, { ...given, timeZone });
      };
      return start(options).finally(() => (Intl.DateTimeFormat = DateTimeFormat));
    };
    const first = await startWithData('Etc/GMT+7');
    await setClock('01T10:00');
    await untilEqual(history, ['01T10:00 completed']);
    await first.close();
    await startWithData('Etc/GMT+8');
    await setClock('01T11:30');
    await quiesce(state, state);
    await setClock('02T11:00');
    await untilEqual(history, ['01T10:00 completed', '02T11:00 completed']);
    assert.equal((await status()).history[0].skipped, 0);
  });

  it('takes an offset for a zone', async () => {
    await start({ cron: '0 11 * * *', timeZone: '+08:00' });
    assert.equal(show((await status()).nextDueAt), '01T03:00');
  });

  describe('beside release 0.3.0', () => {
    let released, oldState;
    before(async function () {
      released = await loadRelease('0.3.0');
      if (!released) this.skip();
    });
    beforeEach(async () => (oldState = closing(await released.ClusterState.connect(address(zk)))));
    const startOld = (options, job = nothing) => start(options, job, oldState, released);

    it('hands a schedule back and forth, and completes each due time once', async () => {
      const options = { everyMs: 20, catchUp: 'all' };
      const done = [];
      const job = ({ dueAt }) => done.push(dueAt);
      let runner = await startOld(options, job);
      for (const next of [start, startOld, start]) {
        const [successor, count] = [await next(options, job), done.length];
        await until(() => done.length > count + 1);
        await runner.close();
        assert.deepEqual(runner.codes, []);
        runner = successor;
      }
      const count = done.length;
      await until(() => done.length > count + 1);
      assert.ok(done.every((dueAt, index) => dueAt === done[0] + 20 * index));
    });

    it('keeps a pause, which the old release ignores, through its writes', async () => {
      const old = await startOld({ everyMs: 20 });
      await current.pauseSchedule(state, '/s');
      const count = runs.length;
      await until(() => runs.length > count + 2);
      await old.close();
      const { nextDueAt } = await status();
      await start({ everyMs: 20 });
      await zk.advanceClock(HOUR);
      await released.triggerSchedule(oldState, '/s');
      await until(async () => (await history()).at(-1) === 'trigger completed');
      assert.deepEqual([(await status()).isPaused, (await status()).nextDueAt], [true, nextDueAt]);
    });

    it('records a skip, though the old release does not abort its run', async () => {
      let finish;
      const old = await startOld(NIGHTLY, () => new Promise((resolve) => (finish = resolve)));
      await old.trigger();
      await until(() => finish);
      assert.equal(await current.skipSchedule(state, '/s'), true);
      finish();
      await old.close();
      assert.deepEqual([await history(), old.codes], [['trigger skipped'], []]);
    });

    it('leaves the old release the due time of two unfinished runs, and keeps the trigger', async () => {
      const options = { ...NIGHTLY, backoff: { minMs: HOUR }, drainMs: 0 };
      const job = (run) => (runs.length === 1 ? down() : whenAborted(run.signal));
      const ours = await start(options, job);
      await setClock('01T03:00');
      await failedAt(1);
      await ours.trigger();
      await until(() => runs.length === 2);
      await ours.close();
      await setClock('01T05:00');
      const old = await startOld(options);
      await untilEqual(history, ['01T03:00 completed']);
      await old.close();
      await start(options);
      await untilEqual(history, ['01T03:00 completed', 'trigger completed']);
    });

    it('repairs what the old release stored during a jump', async () => {
      await setClock('02T04:00');
      const old = await startOld({ everyMs: 50 });
      await until(() => runs.length > 1);
      await old.close();
      await setClock('01T02:01');
      const ours = await start({ everyMs: 50 });
      await until(() => runs.includes('01T02:01'));
      assert.deepEqual(ours.codes, ['CLOCK_JUMP']);
    });

    it('takes over from an expression that is now refused, by the meaning that it had', async () => {
      await (await startOld({ cron: '0 0 9 ? * 2-6' })).close();
      assert.equal(show((await status()).nextDueAt), '02T09:00');
      await setClock('06T10:00');
      await start({ cron: '0 0 9 ? * mon-fri' });
      await untilEqual(history, ['06T09:00 skipped', '05T09:00 completed']);
    });
  });
});
