import assert from 'node:assert/strict';
import {
  FencedError,
  InvalidDataError,
  InvalidOptionError,
  NoNodeError,
  pauseSchedule,
  readSchedule,
  resumeSchedule,
  RunSkippedError,
  Schedule,
  skipSchedule,
  triggerSchedule,
} from 'zk-cluster-state';
import { afterTest, closing, connect, connectViaProxy, DRIVER } from '../../support/context.js';
import { crash, openStorm } from '../../support/recipes.js';
import { range, record, until, untilEqual, whenAborted } from '../../support/waiting.js';

const HOUR_MS = 3_600_000;
const NEVER = { cron: '0 0 29 2 *' };
const nothing = () => {};

(DRIVER === 'wire' ? describe : describe.skip)('Schedule', () => {
  let state;
  beforeEach(async () => (state = await connect()));

  async function start(options, job, client = state) {
    const schedule = closing(new Schedule(client, '/s', options, job));
    await schedule.start();
    return schedule;
  }
  const history = async () => (await readSchedule(state, '/s')).history;
  const historyOf = (length) => until(() => history().then((all) => all.length >= length && all));
  const summary = async () =>
    (await history()).map(({ outcome, attempts, error }) => [outcome, attempts, error]);
  const serverTime = async () => (await state.setData('/now', '')).mtime;

  /** As if nobody had run it for so long. */
  const rewind = (ms) =>
    state.update('/s/schedule-ledger', (data) => {
      const ledger = JSON.parse(data);
      return JSON.stringify({ ...ledger, accountedUpTo: ledger.accountedUpTo - ms });
    });

  function assertAccounted(entries, everyMs) {
    entries.slice(1).forEach((earlier, n) => {
      const { dueAt, skipped, outcome } = entries[n];
      assert.equal((dueAt - earlier.dueAt) / everyMs, skipped + Number(outcome !== 'skipped'));
    });
  }

  it('completes each due time once across a fleet, through cuts, lost replies, an expiry and a close', async () => {
    const runs = [];
    const fleet = await Promise.all(range(3).map(() => connectViaProxy()));
    const job = (run) => {
      assert.ok(runs.every(({ signal }) => signal.aborted));
      runs.push(run);
    };
    for (const [n, member] of fleet.entries())
      await start({ everyMs: 50, catchUp: 'all', id: `${n}` }, job, member.state);
    const [{ proxy }, second] = fleet;
    for (const fault of [
      () => proxy.cut(),
      ...[0, 1].flatMap((skip) =>
        ['loseReply', 'loseRequest'].map((lose) => () => proxy[lose]({ path: 'ledger', skip })),
      ),
      () => proxy.expireSession(),
      () => second.state.close(),
    ]) {
      await fault();
      await historyOf((await history()).length + 2);
    }
    const entries = await history();
    assertAccounted(entries, 50);
    assert.ok(
      entries.every(
        ({ outcome, skipped, dueAt, startedAt }) =>
          outcome === 'completed' && skipped === 0 && dueAt % 50 === 0 && startedAt >= dueAt,
      ),
    );
    assert.deepEqual(
      [entries[0].runner, entries.at(-1).runner, (await proxy.stats()).losses],
      ['2', '0', 4],
    );
    // Only the expiry can have cost a run.
    assert.ok(runs.length - new Set(runs.map(({ dueAt }) => dueAt)).size <= 1);
  });

  it('lets no run overlap the next, and by default skips to the latest', async () => {
    let running = 0;
    const slow = async ({ dueAt }) => {
      assert.equal(++running, 1);
      await until(async () => (await serverTime()) > dueAt + 100);
      running--;
    };
    await Promise.all([
      start({ everyMs: 20 }, slow),
      start({ everyMs: 20 }, slow, await connect()),
    ]);
    const entries = await historyOf(3);
    assertAccounted(entries, 20);
    assert.ok(entries[0].skipped >= 4 && entries.every(({ attempts }) => attempts === 1));
  });

  for (const [catchUp, expected] of [
    ['latest', [['completed', 4]]],
    ['all', Array(5).fill(['completed', 0])],
    ['none', [['skipped', 5]]],
  ]) {
    it(`after an outage of five periods, catches up with ${catchUp}`, async () => {
      // The last due time was half an hour ago.
      const minute = new Date((await serverTime()) - HOUR_MS / 2).getUTCMinutes();
      const options = { cron: `${minute} * * * *`, catchUp };
      await (await start(options, assert.fail)).close();
      await rewind(5 * HOUR_MS);
      await start(options, nothing);
      await untilEqual(
        async () => (await history()).map(({ outcome, skipped }) => [outcome, skipped]),
        expected,
      );
      assert.ok((await readSchedule(state, '/s')).nextDueAt > (await serverTime()));
    });
  }

  for (const offsetMs of [-7 * HOUR_MS, 7 * HOUR_MS]) {
    it(`goes by the server's clock, when this one is ${offsetMs / HOUR_MS} hours off`, async () => {
      const { now } = Date;
      Date.now = () => now() + offsetMs;
      afterTest(() => (Date.now = now));
      const [before, lateness] = [await serverTime(), []];
      await start(
        { cron: '* * * * * *' },
        async ({ dueAt }) => lateness.push((await serverTime()) - dueAt),
        await connect(),
      );
      const { dueAt, endedAt } = (await historyOf(1)).at(-1);
      assert.ok(
        dueAt > before && dueAt % 1000 === 0 && lateness[0] >= 0 && endedAt <= (await serverTime()),
      );
    });
  }

  it('follows the expression of the process that runs it, from its next due time', async () => {
    const old = await start({ everyMs: HOUR_MS * 24 * 3650 }, assert.fail);
    let runs = 0;
    // A close at another moment could leave a due time begun, which the next process would finish.
    const closeInSecondRun = () => void (++runs === 2 && deployed.close());
    const deployed = await start({ everyMs: 30 }, closeInSecondRun, await connect());
    const errors = record(deployed.errors$);
    await until(() => errors.values.length > 0);
    assert.equal(errors.values[0].code, 'SCHEDULE_MISMATCH');
    assert.match(errors.values[0].message, /every 315360000000 ms.*This process has every 30 ms/);
    assert.deepEqual(
      [(await readSchedule(state, '/s')).timing, await history()],
      [{ everyMs: HOUR_MS * 24 * 3650 }, []],
    );
    const changedAt = await serverTime();
    await old.close();
    assert.ok((await historyOf(2)).every(({ dueAt }) => dueAt > changedAt));
    await deployed.close();
    await rewind(3000);
    await start(NEVER, assert.fail);
    await until(async () => (await history())[0].outcome === 'skipped');
    assert.ok((await history())[0].skipped >= 100);
    assert.deepEqual((await readSchedule(state, '/s')).timing, { ...NEVER, timeZone: 'UTC' });
  });

  it('tries a job that throws again after the backoff, and records a failure after maxAttempts', async () => {
    const attempts = [];
    const job = async ({ attempt, dueAt }) => {
      attempts.push({ attempt, dueAt, at: await serverTime() });
      if (attempts.length !== 5) throw new Error(`broken ${attempt}`);
    };
    const schedule = await start({ ...NEVER, maxAttempts: 3, backoff: { minMs: 30 } }, job);
    const errors = record(schedule.errors$);
    await schedule.trigger();
    await historyOf(1);
    await schedule.trigger();
    await untilEqual(summary, [
      ['completed', 2, undefined],
      ['failed', 3, 'broken 3'],
    ]);
    assert.deepEqual(
      [attempts.map(({ attempt }) => attempt), errors.values.length],
      [[1, 2, 3, 1, 2], 4],
    );
    assert.ok(attempts[1].at - attempts[0].at >= 30 && attempts[2].at - attempts[1].at >= 60);
    assert.deepEqual(await schedule.history(), await history());
    assert.equal((await readSchedule(state, '/s')).lastSuccessAt, (await history())[0].endedAt);
  });

  it('replaces a runner that dies, until the attempts are used up', async () => {
    for (const attempt of [1, 2]) {
      const { state: doomed, proxy } = await connectViaProxy();
      let run;
      await start(
        { ...NEVER, maxAttempts: 2, id: 'doomed', drainMs: 0 },
        (given) => whenAborted((run = given).signal),
        doomed,
      );
      if (attempt === 1) await triggerSchedule(state, '/s');
      await until(() => run);
      assert.deepEqual(
        [run.attempt, (await readSchedule(state, '/s')).current.runner],
        [attempt, 'doomed'],
      );
      await crash(doomed, proxy);
    }
    await start({ ...NEVER, maxAttempts: 2 }, assert.fail);
    await untilEqual(summary, [['failed', 2, 'Its runner doomed died, or lost its session']]);
  });

  it('charges no attempt for a run that close cuts short', async () => {
    for (const deploy of range(4)) {
      const client = await connect();
      let run;
      await start(NEVER, (given) => whenAborted((run = given).signal), client);
      if (deploy === 0) await triggerSchedule(state, '/s');
      assert.equal((await until(() => run)).attempt, 1);
      await client.close({ drainMs: 0 });
    }
    await start(NEVER, nothing);
    await untilEqual(summary, [['completed', 1, undefined]]);
  });

  it('runs once for a trigger whose reply is lost, and keeps a trigger until somebody runs', async () => {
    const { state: shaky, proxy } = await connectViaProxy();
    const schedule = await start(NEVER, nothing);
    await proxy.loseReply({ path: 'ledger', thenRefuse: true });
    const triggering = triggerSchedule(shaky, '/s');
    await historyOf(1);
    await Promise.all([proxy.heal(), triggering]);
    await schedule.close();
    await schedule.trigger();
    assert.deepEqual(
      [(await readSchedule(state, '/s')).triggers, (await history()).length],
      [1, 1],
    );
  });

  for (const cause of ['has timed out', 'was skipped']) {
    it(`refuses the fenced writes of a run that ${cause}, once the next has started`, async () => {
      const runs = [];
      let stale, wake;
      const job = async (run) => {
        if (runs.push(run) > 1) return state.setData('/result', 'new', { fence: run });
        const woken = new Promise((resolve) => (wake = resolve));
        stale = state.update('/result', () => woken.then(() => 'old'), { fence: run });
        await stale;
      };
      const limit = cause === 'has timed out' ? { timeoutMs: 200, backoff: { minMs: 0 } } : {};
      const schedule = await start({ ...NEVER, ...limit }, job);
      record(schedule.errors$);
      await schedule.trigger();
      await until(() => wake);
      if (cause === 'was skipped') await schedule.skip().then(() => schedule.trigger());
      await until(async () => (await history())[0]?.outcome === 'completed');
      wake();
      await assert.rejects(stale, FencedError);
      await assert.rejects(state.setData('/result', 'old', { fence: runs[0] }), FencedError);
      assert.equal(String(await state.getData('/result')), 'new');
    });
  }

  it('skips a run that hangs, from another process, and goes on', async () => {
    const runs = [];
    const hangOnce = (run) => runs.push(run) === 1 && new Promise(nothing);
    await start({ everyMs: 50, drainMs: 0 }, hangOnce, await connect());
    const hung = await until(() => runs[0]);
    assert.equal(await skipSchedule(state, '/s'), true);
    const entries = await historyOf(3);
    const { dueAt, outcome, attempts } = entries.at(-1);
    assert.deepEqual([dueAt, outcome, attempts], [hung.dueAt, 'skipped', 1]);
    assert.ok(hung.signal.reason instanceof RunSkippedError);
    assertAccounted(entries, 50);
    await assert.rejects(state.setData('/late', '', { fence: hung }));
  });

  it('skips one run when the reply is lost, also one that waits for a retry', async () => {
    const { state: shaky, proxy } = await connectViaProxy();
    const schedule = await start({ ...NEVER, backoff: { minMs: HOUR_MS } }, () => assert.fail('x'));
    const errors = record(schedule.errors$);
    assert.equal(await schedule.skip(), false);
    await Promise.all([schedule.trigger(), schedule.trigger()]);
    await until(async () => (await readSchedule(state, '/s')).retrying[0]?.retryAt);
    await until(async () => (await readSchedule(state, '/s')).current.retryAt);
    await proxy.loseReply({ path: 'ledger' });
    assert.equal(await skipSchedule(shaky, '/s'), true);
    assert.deepEqual(await summary(), [['skipped', 1, 'AssertionError: x']]);
    assert.deepEqual([await schedule.skip(), await schedule.skip()], [true, false]);
    assert.deepEqual([errors.values.length, (await proxy.stats()).losses], [2, 1]);
  });

  it('pauses the whole fleet, through a change of runner, and still runs a trigger', async () => {
    const { state: first, proxy } = await connectViaProxy();
    await start({ everyMs: 20, id: 'first' }, nothing, first);
    const second = await start({ everyMs: 20, id: 'second' }, nothing);
    await historyOf(1);
    await second.pause();
    await until(async () => !(await readSchedule(state, '/s')).current);
    const { nextDueAt, isPaused } = await readSchedule(state, '/s');
    await proxy.expireSession();
    await until(async () => (await serverTime()) > nextDueAt + 100);
    await second.trigger();
    await until(async () => (await history())[0].trigger);
    assert.deepEqual([isPaused, (await readSchedule(state, '/s')).nextDueAt], [true, nextDueAt]);
    await resumeSchedule(await connect(), '/s');
    await until(async () => (await history()).some(({ skipped }) => skipped >= 4));
    assertAccounted(
      (await history()).filter(({ trigger }) => !trigger),
      20,
    );
  });

  it('is opened by name, and gives its job a fence', async () => {
    const storm = await openStorm(state);
    const reports = storm.collection('reports');
    const nightly = await storm.schedule(
      'report',
      { cron: '0 3 * * *', timeZone: 'Europe/Berlin' },
      (run) => reports.set('last', run.attempt, { fence: run }),
    );
    await nightly.trigger();
    await untilEqual(() => reports.get('last'), 1);
    assert.equal(nightly.path, '/cluster-state/@schedules/report');
  });

  it('refuses bad input and a later format, and writes nothing', async () => {
    for (const options of [
      { catchUp: 'some' },
      { maxAttempts: 0 },
      { every: 5 },
      { backoff: { minMs: -1 } },
    ]) {
      assert.throws(
        () => new Schedule(state, '/s', { ...NEVER, ...options }, nothing),
        InvalidOptionError,
      );
    }
    assert.throws(() => new Schedule(state, '/s', NEVER), /job must be a function/);
    for (const command of [triggerSchedule, skipSchedule, pauseSchedule, resumeSchedule]) {
      await assert.rejects(command(state, '/s'), NoNodeError);
      await assert.rejects(command(state, '/s', { force: true }), /'force'/);
      await assert.rejects(command(state, '/s', { signal: AbortSignal.abort('no') }), /^no$/);
    }
    assert.deepEqual(
      [await readSchedule(state, '/s'), await state.exists('/s')],
      [undefined, false],
    );
    await state.setData('/s/schedule-ledger', '{"version":2}');
    await assert.rejects(start(NEVER, assert.fail), InvalidDataError);
    assert.equal(String(await state.getData('/s/schedule-ledger')), '{"version":2}');
  });
});
