import assert from 'node:assert/strict';
import { runInNewContext } from 'node:vm';
import {
  ClosedError,
  ConnectionError,
  InvalidOptionError,
  LeaderLatch,
  Mutex,
  OutcomeUnknownError,
  Partitioner,
  Snowflake,
  StormClusterState,
} from 'zk-cluster-state';
import {
  address,
  closing,
  connect,
  connectViaProxy,
  DRIVER,
  takeWarnings,
} from '../support/context.js';
import { assertKeepsNothing } from '../support/memory.js';
import { joinLatch, openStorm } from '../support/recipes.js';
import {
  faultLasts,
  quiesce,
  reaches,
  record,
  text,
  track,
  until,
  untilEqual,
  whenAborted,
} from '../support/waiting.js';

const describeOnWire = DRIVER === 'wire' ? describe : describe.skip;

describeOnWire('the close of a StormClusterState', () => {
  let storm, theirs;
  beforeEach(async () => {
    storm = closing(await StormClusterState.connect(address()));
    theirs = await openStorm();
  });

  /** Starts a handler, and the close while that runs. Resolves with a function that ends both. */
  async function closeDuringHandler() {
    let finish;
    const queue = storm.workQueue('first');
    await queue.put('job');
    queue.consume(() => new Promise((resolve) => (finish = resolve)));
    await until(() => finish);
    const closed = storm.close();
    return () => (finish(), closed);
  }

  it('lets every explicit call work while a callback drains', async () => {
    const [machine, next] = [await storm.machineId('ids'), storm.workQueue('next')];
    const blocker = await new Mutex(theirs.state, '/lock').acquire();
    const finish = await closeDuringHandler();
    await next.put('one');
    await storm.workQueue('next').put('two');
    await (await next.take()).ack();
    await storm.collection('results').set('job', String(new Snowflake(machine).next()));
    const contended = new Mutex(storm.state, '/lock').run(() => 'ran');
    await until(async () => (await theirs.state.getChildren('/lock')).length === 2);
    await blocker.release();
    assert.equal(await contended, 'ran');
    assert.equal(await storm.runOnce('job', 'key', () => {}), true);
    await finish();
    const sizes = ['first', 'next'].map((name) => theirs.workQueue(name).size());
    assert.deepEqual(await Promise.all(sizes), [0, 1]);
    assert.equal((await theirs.machineIds('ids'))[0].status, 'free');
  });

  it('starts no term, partition or delivery meanwhile, and blocks nobody with what it cannot use', async () => {
    const ahead = await theirs.leaderLatch('l', { id: 'ahead' });
    const waiting = await storm.leaderLatch('l', { id: 'closing' });
    const behind = await theirs.leaderLatch('l', { id: 'behind' });
    const never = () => assert.fail('It was started');
    waiting.whileLeader(never);
    storm.workQueue('idle').consume(never);
    const leading = assert.rejects(waiting.awaitLeadership(), ClosedError);
    const finish = await closeDuringHandler();
    await Promise.all([leading, ahead.close(), theirs.workQueue('idle').put('job')]);
    await behind.awaitLeadership();
    await assert.rejects(storm.partitioner('p', { partitions: 1 }), ClosedError);
    assert.throws(() => storm.workQueue('idle').consume(never), ClosedError);
    await quiesce(storm.state);
    await finish();
    assert.equal((await theirs.workQueue('idle').take()).attempt, 1);
  });

  it('keeps what was taken by hand until the last step, and then fails the calls that wait', async () => {
    const leadership = await (await storm.leaderLatch('l')).awaitLeadership();
    const hold = await new Mutex(storm.state, '/lock').acquire();
    const waits = [new Mutex(storm.state, '/lock').acquire(), storm.workQueue('empty').take()];
    const failing = waits.map((wait) => assert.rejects(wait, ClosedError));
    const finish = await closeDuringHandler();
    await quiesce(storm.state);
    assert.deepEqual([leadership.signal.aborted, hold.isHeld], [false, true]);
    await Promise.all([finish(), ...failing]);
    assert.deepEqual([leadership.signal.aborted, hold.isHeld], [true, false]);
  });

  it('drains all callbacks together, those of its client too', async () => {
    const signals = [];
    const task = ({ signal }) => {
      signals.push(signal);
      return until(() => signals.length === 2 && signals.every(({ aborted }) => aborted));
    };
    (await storm.leaderLatch('l')).whileLeader(task);
    (await joinLatch(storm.state, 'a')).whileLeader(task);
    await until(() => signals.length === 2);
    await storm.close({ drainMs: 10_000 });
    assert.equal(storm.state.inspect().connection, 'closed');
  });

  it("leaves a borrowed client's own work alone", async () => {
    const latch = await joinLatch(theirs.state, 'a');
    const { signal } = await new Promise((started) =>
      latch.whileLeader((leadership) => (started(leadership), whenAborted(leadership.signal))),
    );
    await theirs.close();
    assert.equal(signal.aborted, false);
  });

  it('finishes the puts while the server answers, and gives up on them when it does not', async () => {
    const put = storm.workQueue('q').put('finished');
    await Promise.all([storm.close(), put]);
    assert.equal(text((await theirs.workQueue('q').take()).data), 'finished');

    // Only giving up can end this within the test's time limit.
    const { state, proxy } = await connectViaProxy({
      sessionTimeoutMs: 60_000,
      operationTimeoutMs: 600_000,
    });
    const silenced = await openStorm(state);
    await Promise.all([silenced.leaderLatch('l'), silenced.machineId('ids')]);
    await proxy.silence();
    const failing = assert.rejects(silenced.workQueue('q').put('pending'), ClosedError);
    await Promise.all([silenced.close(), failing]);
    assert.equal(state.inspect().connection, 'connected');
  });

  it('tells a put that was sent that its outcome is unknown', async () => {
    const { state, proxy } = await connectViaProxy();
    const queue = (await openStorm(state)).workQueue('q');
    await proxy.loseReply({ path: '/items/', thenRefuse: true });
    const failing = assert.rejects(queue.put('sent'), OutcomeUnknownError);
    await reaches(state, 'suspended');
    await Promise.all([queue.close(), failing]);
  });

  it('does not fail for a machine id whose release loses its reply', async () => {
    const { state, proxy } = await connectViaProxy({ retry: { retries: 0 } });
    const layer = await openStorm(state);
    await layer.machineId('ids');
    await proxy.loseReply({ path: '/free/' });
    await layer.close();
    assert.equal((await proxy.stats()).losses, 1);
    assert.equal((await theirs.machineIds('ids'))[0].status, 'free');
  });

  it('does not fail for a machine id whose release runs out of time behind another write', async () => {
    const { state, proxy } = await connectViaProxy({
      operationTimeoutMs: 1000,
      sessionTimeoutMs: 30_000,
    });
    const layer = await openStorm(state);
    const machine = await layer.machineId('ids');
    const slot = `${layer.root}/@machine-ids/ids/slots/${machine.id}`;
    const data = await state.getData(slot);
    // The earlier update takes two round trips, which leaves the release less than one.
    await proxy.delay(200);
    const earlier = state.update(slot, () => data).catch(() => {});
    await machine.close().finally(() => proxy.heal());
    await earlier;
    assert.equal(machine.signal.aborted, true);
  });

  it('refuses a bad drainMs, and stays open', async () => {
    for (const options of [{ drainMs: -1 }, { drain: 5 }, 5000]) {
      await assert.rejects(storm.close(options), InvalidOptionError);
    }
    await storm.state.sync();
  });

  it('has nothing to remember of a queue that is opened for each request @soak', async () => {
    await assertKeepsNothing(() => storm.workQueue('q').size());
    const used = async () => {
      const queue = storm.workQueue('q');
      await queue.put('job');
      await (await queue.take()).ack();
      return new WeakRef(queue);
    };
    const dropped = await used();
    await until(() => (globalThis.gc(), !dropped.deref()), 10_000);
  });
});

describe('calls that share work', () => {
  for (const [name, make] of [
    ['latch', (state) => new LeaderLatch(state, '/p')],
    ['partitioner', (state) => new Partitioner(state, '/p', { partitions: 1 })],
  ]) {
    for (const aborted of [0, 1]) {
      it(`obey each their own signal, when start ${aborted + 1} of a ${name} is aborted`, async () => {
        const { state, proxy } = await connectViaProxy();
        const [recipe, aborters] = [closing(make(state)), [0, 1].map(() => new AbortController())];
        await Promise.all([reaches(state, 'suspended'), proxy.refuse()]);
        const starts = aborters.map(({ signal }) => track(recipe.start({ signal })));
        aborters[aborted].abort(new Error('enough'));
        await assert.rejects(starts[aborted].promise, /enough/);
        assert.equal(starts[1 - aborted].settled, false);
        await proxy.heal();
        await starts[1 - aborted].promise;
        await untilEqual(() => state.inspect().holding.length, 1);
      });
    }
  }

  for (const [name, make] of [
    [
      'start',
      async (state) =>
        (
          (latch) => () =>
            latch.start()
        )(closing(new LeaderLatch(state, '/p'))),
    ],
    [
      'put',
      async (state) =>
        (
          (queue) => () =>
            queue.put('job')
        )((await openStorm(state)).workQueue('q')),
    ],
  ]) {
    it(`have each their own time limit, for a ${name}`, async function () {
      if (name === 'put' && DRIVER !== 'wire') this.skip();
      const { state, proxy } = await connectViaProxy({ operationTimeoutMs: 2000 });
      const call = await make(state);
      await Promise.all([reaches(state, 'suspended'), proxy.refuse()]);
      const first = assert.rejects(call(), ConnectionError);
      await faultLasts(1700);
      await Promise.all([call(), first.then(() => proxy.heal())]);
    });
  }
});

describe('what a callback throws, with nobody listening', () => {
  it('becomes a warning', async () => {
    const latch = await joinLatch(await connect(), 'a');
    const thrown = [Object.create(null), runInNewContext('Error("of another realm")')];
    latch.whileLeader(() => thrown.length > 0 && Promise.reject(thrown.shift()));
    const warnings = [];
    await until(() => warnings.push(...takeWarnings()) === 2);
    assert.match(warnings[0].message, /null prototype/);
    assert.equal(warnings[1].message, 'of another realm');
  });

  it("lets a latch's other task drain before the lead is given up", async () => {
    const [latch, next] = [
      await joinLatch(await connect(), 'a'),
      await joinLatch(await connect(), 'b'),
    ];
    const errors = record(latch.errors$);
    let finish;
    latch.whileLeader(() => new Promise((resolve) => (finish = resolve)));
    await until(() => finish);
    latch.whileLeader(() => Promise.reject(new Error('broken')));
    await until(() => errors.values.length > 0 && !latch.isLeader);
    assert.deepEqual(await latch.participants(), ['a', 'b']);
    finish();
    await next.awaitLeadership();
    await latch.close();
  });
});
