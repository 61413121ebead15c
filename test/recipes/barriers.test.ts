import assert from 'node:assert/strict';
import { Barrier, ConnectionError, DoubleBarrier } from 'zk-cluster-state';
import { closing, connect, connectViaProxy } from '../support/context.js';
import { quiesce, range, reaches, record, track, until } from '../support/waiting.js';

describe('barriers', () => {
  let state, proxy, other;
  const member = (client) => closing(new DoubleBarrier(client, '/round', { size: 3 }));
  beforeEach(async () => {
    ({ state, proxy } = await connectViaProxy());
    other = await connect();
  });

  it('hold waiters back while set, also across an expiry', async () => {
    const [barrier, theirs] = [new Barrier(state, '/gate'), new Barrier(other, '/gate')];
    await barrier.wait();
    await Promise.all([theirs.set(), theirs.set()]);
    const isSet = record(barrier.isSet$);
    const waiting = track(barrier.wait());
    await assert.rejects(barrier.wait({ signal: AbortSignal.timeout(20) }), {
      name: 'TimeoutError',
    });
    await proxy.expireSession();
    await quiesce(state);
    assert.deepEqual([waiting.settled, isSet.values], [false, [true]]);
    await proxy.silence();
    await theirs.remove();
    await theirs.set();
    await proxy.heal();
    await waiting.promise;
  });

  it('let nobody pass when two of three have entered and one reconnects or expires', async () => {
    await other.create('/round/note');
    const members = [member(state), member(other), member(other)];
    const entering = members.slice(0, 2).map((each) => track(each.enter()));
    for (const fault of ['cut', 'expireSession']) {
      await until(async () => (await other.getChildren('/round')).length === 3);
      await proxy[fault]();
      await quiesce(state, other);
      assert.ok(entering.every(({ settled }) => !settled));
    }
    await Promise.all([members[2].enter(), ...entering.map(({ promise }) => promise)]);
    const leaving = members.slice(0, 2).map((each) => track(each.leave()));
    await quiesce(state, other);
    assert.ok(leaving.every(({ settled }) => !settled));
    await Promise.all([members[2].leave(), ...leaving.map(({ promise }) => promise)]);
    assert.deepEqual(await other.getChildren('/round'), ['note']);
  });

  it('keep rounds apart when members enter again at once', async () => {
    const log = [];
    await Promise.all(
      [state, other, await connect()].map(member).map(async (each) => {
        for (const round of range(30)) {
          log.push(3 * round);
          await each.enter();
          assert.ok(
            log.filter((step) => step === 3 * round).length === 3,
            `passed round ${round} early`,
          );
          log.push(3 * round + 1);
          await each.leave();
          assert.ok(
            log.filter((step) => step === 3 * round + 1).length === 3,
            `left round ${round} early`,
          );
        }
      }),
    );
  });

  for (const isOtherFirst of [true, false]) {
    it(`keep rounds in step when a working member expires, and leaves ${isOtherFirst ? 'last' : 'first'}`, async () => {
      const [a, b] = [state, other].map((client) =>
        closing(new DoubleBarrier(client, '/round', { size: 2 })),
      );
      await Promise.all([a.enter(), b.enter()]);
      await proxy.expireSession();
      const leaving = isOtherFirst ? undefined : track(a.leave());
      await quiesce(state);
      assert.ok(!leaving?.settled);
      await Promise.all([b.leave(), leaving?.promise]);
      const entering = track(b.enter());
      await quiesce(state, other);
      assert.equal(entering.settled, false);
      if (isOtherFirst) await a.leave();
      await Promise.all([a.enter(), entering.promise]);
      await Promise.all([a.leave(), b.leave()]);
      assert.deepEqual(await other.getChildren('/round'), []);
    });
  }

  it('go on waiting through an outage longer than operationTimeoutMs', async () => {
    const brisk = await connect({ operationTimeoutMs: 300 }, proxy);
    await proxy.refuse();
    await reaches(brisk, 'suspended');
    const alone = closing(new DoubleBarrier(brisk, '/round', { size: 1 }));
    const waits = [track(new Barrier(brisk, '/gate').wait()), track(alone.enter())];
    await assert.rejects(brisk.exists('/'), ConnectionError);
    await proxy.heal();
    await Promise.all(waits.map(({ promise }) => promise));
  });

  it("ignore a crashed round's `ready`, and leave no node when aborted", async () => {
    await other.create('/round/ready');
    const each = member(state);
    await assert.rejects(each.enter({ signal: AbortSignal.timeout(300) }), {
      name: 'TimeoutError',
    });
    await assert.rejects(each.leave(), /has not entered/);
    assert.deepEqual(
      (await other.getChildren('/round')).filter((name) => name !== 'ready'),
      [],
    );
  });
});
