// Every kind of work, through every kind of ending.
import assert from 'node:assert/strict';
import { runInNewContext } from 'node:vm';
import {
  ClosedError,
  DrainTimeoutError,
  FencedError,
  HandlerTimeoutError,
  KeyedMutex,
  LeaseLapsedError,
  Mutex,
  NoNodeError,
  OverrunError,
  readSchedule,
  requestResignation,
  ResignationRequestedError,
  Semaphore,
  SessionLostError,
} from 'zk-cluster-state';
import { loadOwnLock } from '../../dist/scripts/harness/workloads/own-lock.js';
import { afterTest, connectViaProxy, DRIVER, T, takeWarnings } from '../support/context.js';
import { frontTicket, openStorm } from '../support/recipes.js';
import { shortenTimers } from '../support/timers.js';
import {
  aborted,
  blockEventLoop,
  faultLasts,
  quiesce,
  record,
  track,
  until,
  untilEqual,
  whenAborted,
} from '../support/waiting.js';

const ROOT = '/cluster-state';
const NAMED = `${ROOT}/@locks/w`;
const outcomeOf = (promise) => promise.then(() => 'complete').catch((error) => error);

const lockKind = (name, path, make, askAt = '/lock') => ({
  name,
  path,
  askAt,
  isUnderLock: true,
  start(storm, work, { timeoutMs: runTimeoutMs, ...options }) {
    return { outcome: outcomeOf(make(storm, options).run(work, { runTimeoutMs })) };
  },
});

/** `path` is the directory of the held node. `start` may give an `object` to close, and an `outcome`. */
const KINDS = [
  {
    name: 'whileLeader',
    isEndless: true,
    isOfLayer: true,
    path: `${ROOT}/@latches/w`,
    async start(storm, work, options) {
      const object = await storm.leaderLatch('w', options);
      return { object, task: object.whileLeader(work) };
    },
  },
  {
    name: 'whileOwner',
    isEndless: true,
    isOfLayer: true,
    path: `${ROOT}/@partitioners/w/locks/0`,
    async start(storm, work, options) {
      const object = await storm.partitioner('w', { partitions: 1, ...options });
      return { object, task: object.whileOwner(work) };
    },
    /** The plan gives the partition to the member that is left. */
    isRivalFirst: true,
  },
  {
    name: 'consume',
    isOfLayer: true,
    path: `${ROOT}/@queues/w/locks`,
    askAt: null,
    prepare: (storm) => storm.workQueue('w').put('job'),
    start(storm, work, options) {
      const object = storm.workQueue('w', { backoff: { minMs: 1 } });
      return { object, task: object.consume(work, options) };
    },
    isComplete: async (storm) => (await storm.workQueue('w').size()) === 0,
  },
  {
    name: 'runOnce',
    isUnderLock: true,
    isOfLayer: true,
    path: `${ROOT}/@jobs/w/locks/k`,
    start: (storm, work, options) => ({
      outcome: outcomeOf(storm.runOnce('w', 'k', work, options)),
    }),
    isComplete: (storm) => storm.state.exists(`${ROOT}/@jobs/w/done/k`),
  },
  {
    name: 'schedule',
    isOfLayer: true,
    path: `${ROOT}/@schedules/w`,
    async prepare(storm) {
      const schedule = await storm.schedule('w', { cron: '@yearly' }, () => {});
      await schedule.close();
      await schedule.trigger();
    },
    async start(storm, work, options) {
      const settings = { cron: '@yearly', backoff: { minMs: 1 }, ...options };
      return { object: await storm.schedule('w', settings, work) };
    },
    isComplete: async ({ state }) =>
      (await readSchedule(state, `${ROOT}/@schedules/w`)).history.length > 0,
  },
  lockKind("a Mutex's run", '/lock', ({ state }, options) => new Mutex(state, '/lock', options)),
  lockKind("a KeyedMutex's run", '/lock/v1-ba', ({ state }, options) =>
    new KeyedMutex(state, '/lock', options).key('abc'),
  ),
  lockKind(
    "a Semaphore's run",
    '/lock/leases',
    ({ state }, options) => new Semaphore(state, '/lock', { permits: 1, ...options }),
  ),
  {
    ...lockKind(
      'the run of a mutex by name',
      NAMED,
      (storm, options) => storm.mutex('w', options),
      NAMED,
    ),
    isOfLayer: true,
  },
  {
    name: "the manual's own lock",
    path: '/lock',
    isUnderLock: true,
    start: ({ state }, work, options) => ({
      outcome: outcomeOf(loadOwnLock()(state, '/lock').then((hold) => hold.run(work, options))),
    }),
  },
];

/** A callback that runs until it is told to return. A later call returns at once. */
function controlled(inside = () => {}) {
  let finish;
  const finished = new Promise((resolve) => (finish = resolve));
  const work = { held: undefined, calls: 0, finish, callback };
  afterTest(finish);
  async function callback(held) {
    if (work.calls++ > 0) return;
    work.held = held;
    await inside(held);
    await finished;
  }
  return work;
}

for (const kind of KINDS) {
  (DRIVER === 'wire' ? describe : describe.skip)(`the contract, for ${kind.name}`, () => {
    const { isEndless, askAt = kind.path } = kind;
    let state, proxy, storm, theirs, errors, work, rival, started;

    async function begin({ options = {}, session = {}, inside = undefined } = {}) {
      ({ state, proxy } = await connectViaProxy(session));
      [storm, theirs] = [await openStorm(state), await openStorm()];
      errors = record(state.errors$).values;
      record(theirs.state.errors$);
      [work, rival] = [controlled(inside), controlled()];
      await kind.prepare?.(storm);
      started = await kind.start(storm, work.callback, options);
      await until(() => work.held);
    }

    async function addRival() {
      await kind.start(theirs, rival.callback, {});
      await quiesce(theirs.state, theirs.state);
    }

    async function assertDraining() {
      await state.setData('/checkpoint', 'saved', { fence: work.held });
      await quiesce(state, theirs.state);
      assert.equal(rival.calls, 0);
    }

    async function assertComplete() {
      if (started.outcome) assert.equal(await started.outcome, 'complete');
      if (!kind.isComplete) return until(() => rival.calls > 0);
      assert.equal(await kind.isComplete(theirs), true);
      await quiesce(theirs.state);
      assert.equal(rival.calls, 0);
    }

    /** The callback returns as if nothing had happened, and somebody else gets the work. */
    async function assertNotComplete(...expected) {
      await until(() => rival.calls > 0);
      work.finish();
      const outcome = await started.outcome;
      if (outcome)
        assert.ok(
          expected.some((each) => outcome instanceof each),
          String(outcome),
        );
      await quiesce(theirs.state);
      if (kind.isComplete) assert.equal(await kind.isComplete(theirs), false);
    }

    const closers = {
      'its object':
        kind.name.match(/while|consume|schedule/) && ((options) => started.object.close(options)),
      'the layer': kind.isOfLayer && ((options) => storm.close(options)),
      'the client': (options) => state.close(options),
    };
    for (const [what, close] of Object.entries(closers)) {
      if (!close) continue;

      it(`drains on the close of ${what}, with its node in place`, async () => {
        await begin();
        const closing = track(close());
        assert.equal(work.held.signal.aborted, Boolean(isEndless));
        await addRival();
        await assertDraining();
        assert.equal(closing.settled, false);
        work.finish();
        await closing.promise;
        await assertComplete();
        assert.deepEqual([work.calls, errors], [1, []]);
      });

      it(`is cut short at once by the close of ${what} with drainMs 0`, async () => {
        await begin();
        const closing = close({ drainMs: 0 });
        assert.ok(work.held.signal.reason instanceof ClosedError);
        await closing;
        await addRival();
        await assertNotComplete(ClosedError);
        assert.deepEqual(errors, []);
      });

      it(`reports a callback that awaits the close of ${what}, once its own drainMs has passed`, async () => {
        const inside = () => until(() => started).then(() => close());
        started = undefined;
        await begin({ options: { drainMs: 50 }, inside });
        await until(() => errors.length > 0, 10_000);
        assert.ok(errors[0] instanceof DrainTimeoutError && work.held.signal.aborted);
        assert.match(errors[0].message, /after its 50 ms.*void x\.close\(\)/);
        await addRival();
        await assertNotComplete(ClosedError);
        assert.equal(errors.length, 1);
      });
    }

    it('says nothing more of a callback that is left behind, and then meets the closed client', async () => {
      let hasFailed;
      const writeLate = () => state.setData('/late', '').finally(() => (hasFailed = true));
      await begin({
        inside: () =>
          whenAborted(work.held.signal)
            .then(() => closing)
            .then(writeLate),
      });
      const closing = Promise.resolve().then(() => state.close({ drainMs: 0 }));
      await until(() => hasFailed);
      await quiesce(theirs.state);
      assert.deepEqual([errors, takeWarnings()], [[], []]);
    });

    it('completes when its callback closes the client without waiting', async () => {
      await begin({ inside: () => void state.close() });
      await addRival();
      await assertDraining();
      work.finish();
      await state.close();
      await assertComplete();
    });

    it("has the drainMs of the close in place of its own, and a second close's if that is shorter", async () => {
      await begin({ options: { drainMs: 1 } });
      const closing = state.close({ drainMs: 60_000 });
      void storm.close();
      await addRival();
      await faultLasts(20);
      await assertDraining();
      await Promise.all([state.close({ drainMs: 0 }), closing]);
      await assertNotComplete(ClosedError);
    });

    it('goes on draining across a cut', async () => {
      await begin();
      const closing = state.close();
      await addRival();
      await proxy.cut();
      await assertDraining();
      work.finish();
      await closing;
      await assertComplete();
    });

    if (askAt) {
      it('drains on a resignation, with its lease renewed, and is not complete', async () => {
        await begin({ session: { sessionTimeoutMs: T } });
        const asking = requestResignation(theirs.state, askAt);
        await aborted(work.held.signal);
        assert.ok(work.held.signal.reason instanceof ResignationRequestedError);
        if (!kind.isRivalFirst) await addRival();
        // Only a renewal makes it grow, and nothing else of this client writes.
        let left = Infinity;
        await until(() => left < (left = state.inspect().leaseLeftMs));
        await assertDraining();
        work.finish();
        await asking;
        if (kind.isRivalFirst) await until(() => work.calls === 2);
        else await assertNotComplete(ResignationRequestedError);
        assert.deepEqual(errors, []);
      });

      it('loses its node when it outlasts drainMs after a resignation', async () => {
        await begin({ options: { drainMs: 50 } });
        await requestResignation(theirs.state, askAt, { timeoutMs: 10_000 });
        await assert.rejects(state.setData('/checkpoint', '', { fence: work.held }), FencedError);
        await untilEqual(() => errors.map(({ code }) => code), ['DRAIN_TIMEOUT']);
        // A schedule rejoins, and may repeat a run that has outlasted its drain.
        if (kind.name !== 'schedule') assert.equal(work.calls, 1);
      });
    }

    const losses = {
      'its session expires': [SessionLostError, () => proxy.expireSession()],
      'its node is deleted': [
        NoNodeError,
        async () => theirs.state.deleteNode(await frontTicket(theirs.state, kind.path)),
      ],
      'its lease lapses': [
        LeaseLapsedError,
        () => blockEventLoop(state.inspect().leaseLeftMs + 20),
        { sessionTimeoutMs: T / 2 },
      ],
    };
    for (const [what, [reason, lose, session]] of Object.entries(losses)) {
      const failure = reason === NoNodeError ? FencedError : reason;

      it(`is told when ${what}, is not complete, and is still awaited by close`, async () => {
        await begin({ session });
        const losing = lose();
        // Not by polling: the close must come before a schedule has rejoined, and begun its next attempt.
        await whenAborted(work.held.signal);
        assert.ok(work.held.signal.reason instanceof reason, String(work.held.signal.reason));
        const closing = track(state.close());
        await losing;
        await quiesce(theirs.state);
        assert.deepEqual([closing.settled, work.calls], [false, 1]);
        work.finish();
        await closing.promise;
        await addRival();
        await assertNotComplete(failure);
      });

      it(`reports that ${what}, to its caller or else at once`, async () => {
        await begin({ session });
        await lose();
        await aborted(work.held.signal);
        if (!started.outcome) await until(() => errors.length > 0);
        work.finish();
        const reported = started.outcome ? [await started.outcome, ...errors] : errors;
        await quiesce(state);
        assert.deepEqual(
          reported.map(({ name }) => name),
          [failure.name],
        );
      });
    }

    const loseNode = losses['its node is deleted'][1];

    it('starts no second run in its client while one that has lost its hold goes on', async () => {
      await begin();
      await loseNode();
      await aborted(work.held.signal);
      if (started.outcome) await kind.start(storm, work.callback, {});
      await quiesce(state, state, state);
      await quiesce(state);
      assert.equal(work.calls, 1);
      work.finish();
      await until(() => work.calls === 2);
    });

    if (kind.name === 'consume') {
      it('starts no handler after close, though the item only waited for its lost run', async () => {
        await begin({ options: { concurrency: 2 } });
        await loseNode();
        await aborted(work.held.signal);
        await until(async () => (await state.getChildren(kind.path)).length === 1);
        await quiesce(state);
        const closing = state.close();
        work.finish();
        await closing;
        assert.equal(work.calls, 1);
      });
    }

    it('reports a run that outlasts its drain after a loss, and then lets finite work run again', async () => {
      await begin({ options: { drainMs: 50 } });
      await loseNode();
      await until(() => errors.some((error) => error instanceof DrainTimeoutError));
      if (started.outcome) await kind.start(storm, work.callback, {});
      if (isEndless) await quiesce(state).then(() => assert.equal(work.calls, 1));
      else await until(() => work.calls === 2);
    });

    it('is listed as running until its callback ends', async () => {
      const before = Date.now();
      await begin();
      const [running, ...others] = state.inspect().running;
      assert.deepEqual([others, kind.path.startsWith(running.path)], [[], true]);
      assert.ok(running.startedAt >= before - 2 && running.startedAt <= Date.now() + 2);
      work.finish();
      await untilEqual(() => state.inspect().running, []);
    });

    it(`is ${isEndless ? 'not ' : ''}reported after ten minutes, and left running`, async () => {
      const shortened = shortenTimers(600_000);
      await begin();
      assert.equal(shortened.count, Number(!isEndless));
      if (isEndless) return;
      await until(() => errors.length > 0);
      assert.ok(errors[0] instanceof OverrunError && !work.held.signal.aborted);
      work.finish();
      if (kind.isComplete) await until(() => kind.isComplete(theirs));
      await addRival();
      await assertComplete();
      assert.equal(errors.length, 1);
    });

    if (!isEndless) {
      it('ends in HandlerTimeoutError after timeoutMs, and is not complete', async () => {
        await begin({ options: { timeoutMs: 50 } });
        await aborted(work.held.signal);
        assert.ok(work.held.signal.reason instanceof HandlerTimeoutError);
        if (!kind.isUnderLock) {
          // The callback is left behind, and the work is tried again.
          await until(() => work.calls === 2);
          assert.equal(state.inspect().running.length, 1);
          return assert.deepEqual(errors, [work.held.signal.reason]);
        }
        await addRival();
        await assertDraining();
        work.finish();
        await assertNotComplete(HandlerTimeoutError);
        assert.deepEqual(errors, []);
      });
    }

    if (kind.isUnderLock) {
      it('gives up its lock and rejects when timed-out work also outlasts its drain', async () => {
        await begin({ options: { timeoutMs: 20, drainMs: 20 } });
        assert.ok((await started.outcome) instanceof HandlerTimeoutError);
        await addRival();
        await until(() => rival.calls > 0);
        assert.deepEqual(
          errors.map(({ code }) => code),
          ['DRAIN_TIMEOUT'],
        );
      });
    }

    it('passes on whatever is thrown, crashes nothing, and is not complete', async () => {
      for (const thrown of [Object.create(null), Symbol('s'), runInNewContext('Error()')]) {
        await begin({ inside: () => Promise.reject(thrown) });
        if (started.outcome) {
          assert.equal(await started.outcome, thrown);
          if (kind.isComplete) assert.equal(await kind.isComplete(theirs), false);
        } else {
          await until(() => work.calls > 1);
          if (kind.isComplete) await until(() => kind.isComplete(theirs));
          assert.equal(errors[0].cause ?? errors[0], thrown);
        }
        await state.close();
      }
    });
  });
}
