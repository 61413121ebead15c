import assert from 'node:assert/strict';
import { LeaseLapsedError } from 'zk-cluster-state';
import { startZooKeeper } from 'zk-cluster-state/testing';
import { address, connect, connectViaProxy, T, useEnsemble } from '../../support/context.js';
import { startFixture, startProgram } from '../../support/processes.js';
import { frontTicket, joinLatch } from '../../support/recipes.js';
import {
  blockEventLoop,
  faultLasts,
  range,
  reaches,
  record,
  until,
} from '../../support/waiting.js';

const brisk = { sessionTimeoutMs: T };

/** The first leads. Resolves, once the second does, whether the first was told before that. */
async function succession(first, second) {
  const a = await joinLatch(first, 'a');
  const leadership = await a.awaitLeadership();
  let wasTold = false;
  leadership.signal.addEventListener('abort', () => (wasTold = true));
  const b = await joinLatch(second, 'b');
  const handedOver = b.awaitLeadership().then(({ token }) => {
    assert.ok(wasTold && !a.isLeader, 'two leaders');
    assert.ok(token > leadership.token);
  });
  return { leadership, handedOver };
}

async function childLeader(via?, successorVia?) {
  const child = startFixture('contender.js', { address: address(via), T });
  await child.heard(({ token }) => token);
  const next = await joinLatch(await connect({}, successorVia), 'next');
  const tookOverAt = next.awaitLeadership().then(() => process.hrtime.bigint());
  async function assertNoOverlap() {
    const tookOver = await tookOverAt;
    child.child.kill('SIGCONT');
    child.child.send({ command: 'tell' });
    const { lastLedAt, isLeader } = await child.heard((message) => message.lastLedAt);
    assert.ok(
      lastLedAt < tookOver && !isLeader,
      `${(lastLedAt - tookOver) / 1_000_000n} ms of overlap`,
    );
  }
  return { child, assertNoOverlap };
}

describe('never two leaders', () => {
  it('when the leader is stopped by SIGSTOP', async () => {
    const { child, assertNoOverlap } = await childLeader();
    child.child.kill('SIGSTOP');
    await assertNoOverlap();
  });

  for (const first of ['isLeader', 'signal']) {
    it(`when its event loop blocks for 2 T, and it asks ${first} before any timer has run`, async () => {
      const { child, assertNoOverlap } = await childLeader();
      child.child.send({ command: 'block', durationMs: 2 * T, first });
      await assertNoOverlap();
      assert.equal(
        (await child.heard((message) => message.stillLeads !== undefined)).stillLeads,
        false,
      );
    });
  }

  it('when its link goes silent', async () => {
    const { state, proxy } = await connectViaProxy(brisk);
    const { leadership, handedOver } = await succession(state, await connect());
    await proxy.silence();
    await handedOver;
    assert.ok(leadership.signal.reason instanceof LeaseLapsedError);
  });

  it('when its server is a follower that is cut off, and still answers reads @soak', async function () {
    const ensemble = await useEnsemble(this);
    const follower = await ensemble.follower();
    const { handedOver } = await succession(
      await connect(brisk, follower),
      await connect({}, await ensemble.leader()),
    );
    await follower.cutOff();
    await handedOver;
  });

  it('when its server is a stranded quorum leader @soak', async function () {
    const ensemble = await useEnsemble(this);
    const leader = await ensemble.leader();
    const { handedOver } = await succession(
      await connect(brisk, leader),
      await connect({}, await ensemble.follower()),
    );
    await leader.strand();
    await handedOver;
  });

  it('when it stalls for 0.93 T, and then its follower is cut off @soak', async function () {
    const ensemble = await useEnsemble(this);
    const follower = await ensemble.follower();
    const { child, assertNoOverlap } = await childLeader(follower, await ensemble.leader());
    child.child.send({ command: 'block', durationMs: 0.93 * T, first: 'isLeader' });
    await child.heard((message) => message === 'resumed');
    await follower.cutOff();
    await assertNoOverlap();
  });

  it('when the server stops for 2 T and restarts with the old sessions', async () => {
    await using zk = await startZooKeeper();
    const states = [await connect(brisk, zk), await connect(brisk, zk)];
    const latches = [await joinLatch(states[0], 'a'), await joinLatch(states[1], 'b')];
    const first = await latches[0].awaitLeadership();
    const leaders = latches.map((latch) =>
      record(latch.leadership$, () => latches.filter((each) => each.isLeader).length),
    );
    await Promise.all([
      ...states.map((state) => reaches(state, 'lost')),
      zk.kill(),
      faultLasts(2 * T),
    ]);
    await zk.start();
    const winner = await until(() => latches.find((latch) => latch.isLeader));
    const state = states[latches.indexOf(winner)];
    const { stat } = await state.getNode(await frontTicket(state, '/leader'));
    assert.equal(stat.ephemeralOwner, BigInt(state.inspect().sessionId));
    assert.ok(winner.leadership.token > first.token);
    await until(async () => (await winner.participants()).length === 2);
    assert.equal(Math.max(...leaders.flatMap(({ values }) => values)), 1);
    await Promise.all(states.map((each) => each.close()));
  });

  it('among three processes on three servers, when the leader and the quorum leader die @soak', async function () {
    const ensemble = await useEnsemble(this);
    let members = ['a', 'b', 'c'].map((name) =>
      startFixture('member.js', { address: address(ensemble), T, name }),
    );
    const ids = await Promise.all(
      members.map(async (member) => (await member.heard(({ session }) => session)).machineId),
    );
    assert.equal(new Set(ids).size, 3);
    const leads = (member) => member.messages.findLast((message) => 'leads' in message).leads;
    const soleLeader = () => until(() => members.filter(leads).length === 1 && members.find(leads));
    const first = await soleLeader();
    await first.kill();
    members = members.filter((member) => member !== first);
    await soleLeader();
    await (await ensemble.leader()).kill();
    const observer = await connect({}, ensemble);
    // Sessions that the election has cost are gone by the time that this one's node is.
    const witness = await connectViaProxy(brisk, ensemble);
    await witness.state.create('/witness', '', { mode: 'ephemeral' });
    await witness.proxy.refuse();
    await until(async () => !(await observer.exists('/witness')));
    await soleLeader();
    assert.deepEqual(
      members.map((member) => member.child.exitCode),
      [null, null],
    );
  });
});

describe('no needless change of leader', () => {
  it('after cuts of T/10', async () => {
    const { state, proxy } = await connectViaProxy(brisk);
    const [a, b] = [await joinLatch(state, 'a'), await joinLatch(await connect(), 'b')];
    const leadership = await a.awaitLeadership();
    const before = [state.inspect().sessionId, await state.getChildren('/leader')];
    for (const round of range(5)) {
      await proxy.refuse();
      await faultLasts(T / 10);
      await proxy.heal();
      await state.sync();
      await until(() => state.inspect().leaseLeftMs > (0.45 - round * 0.02) * T);
    }
    assert.deepEqual([state.inspect().sessionId, await state.getChildren('/leader')], before);
    assert.deepEqual([a.leadership === leadership, b.isLeader], [true, false]);
  });

  it('after a lapse that the session survives: one new term, with the same token', async () => {
    const state = await connect({ sessionTimeoutMs: 2 * T });
    const latch = await joinLatch(state, 'a');
    const first = await latch.awaitLeadership();
    const terms = record(latch.leadership$, (term) => term?.token);
    await until(() => state.inspect().leaseLeftMs < 0.7 * T);
    blockEventLoop(state.inspect().leaseLeftMs + 50);
    assert.throws(() => first.signal.throwIfAborted(), LeaseLapsedError);
    const second = await latch.awaitLeadership();
    await faultLasts(2 * T);
    assert.notEqual(second, first);
    assert.deepEqual(terms.values, [first.token, undefined, first.token]);
  });

  it('on a loaded machine, under a flood of its own requests @soak', async () => {
    // Making 5,000 calls is one stall, which must stay below 0.3 T on a sliver of a core.
    const state = await connect({ sessionTimeoutMs: 2 * T });
    const { signal } = await (await joinLatch(state, 'a')).awaitLeadership();
    for (let hog = 0; hog < 3; hog++)
      startProgram(process.execPath, [
        '-e',
        'for (const end = Date.now() + 6e4; Date.now() < end; );',
      ]);
    for (const end = performance.now() + 3 * T; performance.now() < end;) {
      await Promise.all(range(5000).map(() => state.exists('/')));
    }
    assert.equal(signal.reason, undefined);
  });
});
