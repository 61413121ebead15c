import assert from 'node:assert/strict';
import { firstValueFrom } from 'rxjs';
import {
  ClosedError,
  Election,
  InvalidOptionError,
  LeaderLatch,
  NoAuthError,
  NoNodeError,
  Perms,
  SessionLostError,
} from 'zk-cluster-state';
import { afterTest, closing, connect, connectViaProxy, DRIVER, T } from '../../support/context.js';
import { frontTicket, joinLatch } from '../../support/recipes.js';
import {
  aborted,
  heapAfterGc,
  quiesce,
  range,
  reaches,
  record,
  track,
  until,
  untilEqual,
  whenAborted,
} from '../../support/waiting.js';

describe('LeaderLatch', () => {
  let state, proxy, other;
  beforeEach(async () => {
    ({ state, proxy } = await connectViaProxy());
    other = await connect();
  });

  it('lets a task resign, without awaiting that, while the latch closes', async () => {
    const latch = await joinLatch(state);
    const unhandled = [];
    const note = (error) => unhandled.push(error);
    process.on('unhandledRejection', note);
    afterTest(() => process.off('unhandledRejection', note));
    let isRunning;
    latch.whileLeader(async ({ signal }) => {
      isRunning = true;
      await whenAborted(signal);
      void latch.resign();
    });
    await until(() => isRunning);
    await latch.close();
    await quiesce(state);
    assert.deepEqual(unhandled, []);
  });

  it("leads in order of arrival, with Curator's names and growing tokens", async () => {
    const latches = [];
    for (const n of range(6)) latches.push(await joinLatch(n % 2 ? state : other, `é${n}`));
    const leader = record(new LeaderLatch(other, '/leader').leader$);
    assert.deepEqual(
      await latches[0].participants(),
      range(6).map((n) => `é${n}`),
    );
    assert.match(await frontTicket(other, '/leader'), /^\/leader\/_c_[0-9a-f-]{36}-latch-0{10}$/);
    await latches.splice(2, 1)[0].close();
    let lastToken = 0n;
    for (const latch of latches) {
      const { token, signal } = await latch.awaitLeadership();
      await leader.shows(latch.id);
      await quiesce(state, other);
      assert.deepEqual(
        latches.filter((each) => each.isLeader),
        [latch],
      );
      assert.ok(token > lastToken);
      lastToken = token;
      const closed = latch.close();
      assert.ok(!latch.isLeader && signal.reason instanceof ClosedError);
      await closed;
    }
    await leader.shows(undefined);
  });

  it('announces each term and its end, and completes', async () => {
    const latch = new LeaderLatch(state, '/leader');
    const terms = record(latch.leadership$);
    await Promise.all([latch.start(), latch.start()]);
    const leadership = await latch.awaitLeadership();
    assert.equal((await latch.participants()).length, 1);
    await state.close();
    assert.deepEqual(terms.values, [undefined, leadership, undefined]);
    assert.ok(terms.completed);
    await assert.rejects(latch.awaitLeadership(), ClosedError);
    await assert.rejects(latch.start(), ClosedError);
  });

  it('ends a wait on abort or close', async () => {
    await joinLatch(other, 'first');
    const latch = await joinLatch(state, 'second');
    await assert.rejects(latch.awaitLeadership({ signal: AbortSignal.timeout(5) }), {
      name: 'TimeoutError',
    });
    await Promise.all([
      assert.rejects(latch.awaitLeadership(), ClosedError),
      latch.close(),
      latch.close(),
    ]);
  });

  it('has one node, and leads, after the reply to its create is lost', async () => {
    await other.mkdirs('/leader');
    await proxy.loseReply({ operation: 'create' });
    await (await joinLatch(state, 'a')).awaitLeadership();
    assert.equal((await other.getChildren('/leader')).length, 1);
    assert.equal((await proxy.stats()).losses, 1);
  });

  it('leaves no node when aborted while that reply is lost', async () => {
    await other.mkdirs('/leader');
    await proxy.loseReply({ operation: 'create', thenRefuse: true });
    const controller = new AbortController();
    const starting = closing(new LeaderLatch(state, '/leader')).start({
      signal: controller.signal,
    });
    await reaches(state, 'suspended');
    controller.abort();
    await assert.rejects(starting, { name: 'AbortError' });
    assert.equal((await other.getChildren('/leader')).length, 1);
    await proxy.heal();
    await untilEqual(() => other.getChildren('/leader'), []);
  });

  for (const link of ['quick', 'silent']) {
    it(`leaves no node and announces nothing when closed during its create, on a ${link} link`, async () => {
      await other.mkdirs('/leader');
      if (link === 'silent') await proxy.silence();
      const latch = new LeaderLatch(state, '/leader');
      const terms = record(latch.leadership$);
      const starting = assert.rejects(latch.start(), ClosedError);
      // No reply can be read between ticks.
      while (state.inspect().requestsInFlight === 0) await new Promise(process.nextTick);
      await Promise.all([starting, latch.close()]);
      await proxy.heal();
      await quiesce(state);
      const { stat } = await other.getNode('/leader');
      assert.deepEqual([stat.numChildren, stat.cversion, terms.values], [0, 2, [undefined]]);
    });
  }

  it('is told when an operator deletes its node, and rejoins behind the next leader', async () => {
    const [a, b] = [await joinLatch(state, 'a'), await joinLatch(other, 'b')];
    const first = await a.awaitLeadership();
    await other.deleteNode(await frontTicket(other, '/leader'));
    await aborted(first.signal);
    assert.ok(first.signal.reason instanceof NoNodeError);
    assert.ok((await b.awaitLeadership()).token > first.token);
    await untilEqual(() => a.participants(), ['b', 'a']);
    await a.close();
    assert.equal(b.isLeader, true);
  });

  it('rejoins after an expiry, and names no leader in between', async () => {
    const latch = await joinLatch(state, 'a');
    const leader = record(latch.leader$);
    const first = await latch.awaitLeadership();
    await leader.shows('a');
    await proxy.expireSession();
    await aborted(first.signal);
    assert.ok(first.signal.reason instanceof SessionLostError);
    assert.ok((await latch.awaitLeadership()).token > first.token);
    await untilEqual(() => leader.values, ['a', undefined, 'a']);
  });

  it('has one node each and a greater token after the parent was deleted in an outage', async () => {
    const second = await connect({}, proxy);
    const latches = [await joinLatch(state, 'a'), await joinLatch(second, 'b')];
    const first = await latches[0].awaitLeadership();
    const terms = latches.map((latch) => record(latch.leadership$));
    await proxy.refuse();
    await other.deleteNode('/leader', { recursive: true });
    await proxy.heal();
    await untilEqual(async () => (await latches[0].participants()).sort(), ['a', 'b']);
    await until(() => latches.some((latch) => latch.isLeader));
    await quiesce(state, second);
    const later = terms.flatMap(({ values }) => values.filter((term) => term && term !== first));
    assert.equal(later.length, 1);
    assert.ok(later[0].token > first.token);
  });

  it('ignores data nodes in its directory', async () => {
    await other.create('/leader/0-note');
    await other.createSequential('/leader/entry-', 'data');
    const latch = await joinLatch(state, 'a');
    await latch.awaitLeadership();
    assert.deepEqual(await latch.participants(), ['a']);
    await record(latch.leader$).shows('a');
  });

  it('reports what keeps it from rejoining, and rejoins when that is gone', async function () {
    if (DRIVER === 'native') this.skip();
    const latch = await joinLatch(state, 'a');
    const errors = record(latch.errors$);
    const allow = (perms) => other.setAcl('/leader', [{ scheme: 'world', id: 'anyone', perms }]);
    await allow(Perms.ALL & ~Perms.CREATE);
    const resigned = latch.resign();
    await until(() => errors.values[0] instanceof NoAuthError);
    await allow(Perms.ALL);
    await resigned;
    await latch.awaitLeadership();
    assert.equal(errors.values.length, 1);
  });

  it('says so when it is awaited but not started, and leads once it is', async () => {
    const [forgotten, prompt] = ['/a', '/b'].map((path) => closing(new LeaderLatch(state, path)));
    const errors = [forgotten, prompt].map((latch) => record(latch.errors$).values);
    await Promise.all([prompt.awaitLeadership(), prompt.start()]);
    const waiting = forgotten.awaitLeadership();
    const error = await until(() => errors[0][0], 5000);
    assert.ok(error instanceof InvalidOptionError);
    assert.match(error.message, /\/a.*start\(\)/);
    await Promise.all([forgotten.start(), waiting]);
    assert.deepEqual(errors[1], []);
  });

  it('is not kept in memory before `start`', async () => {
    const read = async () => {
      const latch = new LeaderLatch(state, '/leader');
      await Promise.all([latch.participants(), firstValueFrom(latch.leader$)]);
      await firstValueFrom(latch.leadership$);
      return [new WeakRef(latch), new WeakRef(new Election(state, '/leader', { self: 'a' }))];
    };
    const dropped = await read();
    await until(() => heapAfterGc() && dropped.every((each) => !each.deref()), 3000);
  });

  it('resigns to the back of the line', async () => {
    const [a, b] = [await joinLatch(state, 'a'), await joinLatch(other, 'b')];
    await a.awaitLeadership();
    const resigned = a.resign();
    assert.equal(a.isLeader, false);
    await resigned;
    assert.deepEqual(await a.participants(), ['b', 'a']);
    await b.awaitLeadership();
    const away = track(b.resign({ rejoinAfterMs: 600_000 }));
    await a.awaitLeadership();
    await quiesce(state, other);
    assert.deepEqual([await a.participants(), away.settled], [['a'], false]);
  });

  it('takes over from the one ahead without reading the line again', async () => {
    const quiet = await connect({ sessionTimeoutMs: 60_000 }, proxy);
    await state.close();
    const [a, b, c] = [
      await joinLatch(other, 'a'),
      await joinLatch(other, 'b'),
      await joinLatch(quiet, 'c'),
    ];
    await a.close();
    await b.awaitLeadership();
    await quiesce(quiet);
    const before = (await proxy.stats()).requests;
    await b.close();
    await c.awaitLeadership();
    // Once it leads, it starts to watch for a request to resign.
    const expected = { ...before, getData: before.getData + 1, exists: before.exists + 1 };
    await untilEqual(async () => (await proxy.stats()).requests, expected);
  });

  it('sends writes as heartbeats only while it leads or is next', async () => {
    const brisk = await connect({ sessionTimeoutMs: T }, proxy);
    await state.close();
    const ahead = [await joinLatch(other, 'a'), await joinLatch(other, 'b')];
    const latch = await joinLatch(brisk, 'c');
    const count = async () => (await proxy.stats()).requests;
    const before = await count();
    await until(async () => (await count()).exists >= before.exists + 6);
    assert.equal((await count()).heartbeat, before.heartbeat);
    assert.equal(brisk.inspect().leaseLeftMs, 0);
    await Promise.all(ahead.map((each) => each.close()));
    await latch.awaitLeadership();
    assert.ok(brisk.inspect().leaseLeftMs > 0);
  });

  describe('whileLeader', () => {
    it('runs once a term, and the next run waits for the last to end', async () => {
      const latch = await joinLatch(state, 'a');
      const log = [];
      let finish;
      const task = latch.whileLeader(async ({ signal, token }) => {
        log.push(token);
        await whenAborted(signal);
        await new Promise((resolve) => (finish = resolve));
        signal.throwIfAborted();
      });
      await until(() => log.length === 1);
      await latch.resign();
      const { token } = await latch.awaitLeadership();
      await quiesce(state);
      assert.equal(log.length, 1);
      finish();
      await untilEqual(() => log.slice(1), [token]);
      const closed = track(task.close());
      await quiesce(state);
      assert.deepEqual([closed.settled, latch.isLeader], [false, true]);
      finish();
      await closed.promise;
    });

    it('keeps the lead when the task returns, and does not run it again', async () => {
      const latch = await joinLatch(state, 'a');
      let runs = 0;
      latch.whileLeader(() => runs++);
      await until(() => runs);
      await quiesce(state);
      assert.deepEqual([runs, latch.isLeader], [1, true]);
    });

    it('gives up the lead, rejoins and reports when the task throws', async () => {
      const [a, b] = [await joinLatch(state, 'a'), await joinLatch(other, 'b')];
      const errors = record(a.errors$, ({ message }) => message);
      closing(a.whileLeader(() => assert.fail('broken')));
      await b.awaitLeadership();
      await untilEqual(() => a.participants(), ['b', 'a']);
      assert.deepEqual(errors.values, ['broken']);
    });

    it('lets the task resign or close the latch itself', async () => {
      const latch = await joinLatch(state, 'a');
      let runs = 0;
      latch.whileLeader(() => (++runs === 1 ? latch.resign() : void latch.close()));
      await until(() => runs === 2);
      await untilEqual(() => other.getChildren('/leader'), []);
    });
  });
});
