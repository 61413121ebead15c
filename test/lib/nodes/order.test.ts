// No call here is awaited before the next is made, unless the test says so.
import assert from 'node:assert/strict';
import { CREATOR_ONLY_ACL, Mutex, OutcomeUnknownError } from 'zk-cluster-state';
import { as, connect, connectViaProxy, needsWireDriver } from '../../support/context.js';
import { openStorm } from '../../support/recipes.js';
import { faultLasts, range, reaches, text, track, until } from '../../support/waiting.js';

const codeOf = (call) =>
  call.then(
    () => 'ok',
    (error) => error.code,
  );

describe("one client's calls", () => {
  let state, proxy, other;
  const statOf = async (path) => (await other.getNode(path)).stat;
  beforeEach(async () => {
    ({ state, proxy } = await connectViaProxy());
    other = await connect();
  });

  describe('take effect in order:', () => {
    for (const [count, bytes] of [
      [100, 1],
      [20, 40_000],
    ]) {
      it(`${count} writes of ${bytes} bytes after a refusal, and then their ready node`, async () => {
        const paths = range(count).map((n) => `/dir/${n}`);
        await Promise.all(paths.slice(count / 2).map((path) => other.create(path)));
        await Promise.all([
          state.deleteNode('/missing'),
          ...paths.map((path) => state.setData(path, Buffer.alloc(bytes))),
          state.create('/ready'),
        ]);
        const zxids = (await Promise.all([...paths, '/ready'].map(statOf))).map(
          ({ mzxid }) => mzxid,
        );
        assert.ok(zxids.every((zxid, n) => n === 0 || zxids[n - 1] <= zxid));
      });
    }

    it('a read sees the writes before it, and none of its path after it', async () => {
      const results = await Promise.all([
        state.create('/p/a', '1'),
        state.setData('/p/a', '2').then(({ version }) => version),
        state.getData('/p/a').then(text),
        state.setData('/p/a', '3').then(({ version }) => version),
        state.getChildren('/p'),
        state.deleteNode('/p/a'),
        state.exists('/p/a'),
        state.setData('/q/new', 'x').then(({ version }) => version),
        state.sync().then(() => other.exists('/q/new')),
      ]);
      assert.deepEqual(results, ['/p/a', 1, '2', 2, ['a'], undefined, false, 0, true]);
    });

    it("a lock's next holder finds what was written before the release", async () => {
      const hold = await new Mutex(state, '/lock').acquire();
      const next = new Mutex(other, '/lock').run(() => other.exists('/a/b/c'));
      await proxy.delay(5);
      await Promise.all([state.setData('/a/b/c', ''), hold.release()]);
      assert.equal(await next, true);
    });

    it('a node gets its ACL although a later call needs it as a parent', async function () {
      needsWireDriver(this);
      const owner = await connect(as('ann'));
      await Promise.all([
        owner.create('/p/a', 'secret', { acl: CREATOR_ONLY_ACL }),
        owner.create('/p/a/b'),
      ]);
      assert.equal(text(await owner.getData('/p/a')), 'secret');
      assert.equal(await codeOf(other.getData('/p/a')), 'NO_AUTH');
    });

    it('sequential creates that trickle in under a missing parent', async () => {
      await proxy.delay(3);
      const creates = [];
      for (let n = 0; n < 30; n++, await faultLasts(1))
        creates.push(state.createSequential('/a/b/'));
      assert.deepEqual(
        (await Promise.all(creates)).map((path) => Number(path.slice(-10))),
        range(30),
      );
    });

    it('through a request that is lost, and through an expiry', async () => {
      for (const fault of ['loseRequest', 'expireSession']) {
        await state.create(`/${fault}`);
        await proxy[fault]();
        if (fault === 'expireSession') await until(() => state.sync().then(() => true));
        const writes = range(5).map((n) => state.setData(`/${fault}`, String(n)));
        assert.deepEqual(
          (await Promise.all(writes)).map(({ version }) => version),
          [1, 2, 3, 4, 5],
        );
      }
    });

    it('a compound write starts after them, and holds up only its own path', async () => {
      await other.create('/taken', '', { mode: 'ephemeral' });
      const kept = track(state.setEphemeralNode('/taken', 'ours'));
      const behind = track(state.setData('/taken', 'later'));
      const [, seen] = await Promise.all([
        state.setData('/x/y', '1'),
        state.update('/x/y', (old) => `${old}2`),
        state.create('/unrelated'),
      ]);
      assert.deepEqual([text(seen), kept.settled, behind.settled], ['12', false, false]);
      await other.deleteNode('/taken');
      await behind.promise;
      assert.equal(text(await other.getData('/taken')), 'later');
    });
  });

  describe('are finished by close:', () => {
    it('writes of new nodes, records and their ready node', async () => {
      const records = (await openStorm(state)).collection('records');
      const calls = Promise.all([
        ...range(10).map((n) => state.setData(`/dir/${n}`, '')),
        ...range(10).map((n) => records.set(String(n), n)),
        state.deleteNode('/dir/0'),
        state.create('/ready'),
      ]);
      await state.close();
      await calls;
      const listings = await Promise.all(
        ['/dir', records.path].map((path) => other.getChildren(path)),
      );
      assert.deepEqual(
        listings.map(({ length }) => length),
        [9, 10],
      );
      assert.equal(await codeOf(state.create('/late')), 'CLOSED');
    });

    it('an update whose callback calls the client, and a transaction', async function () {
      needsWireDriver(this);
      const storm = await openStorm(state);
      const records = storm.collection('records');
      await state.create('/source', 'copied');
      const calls = Promise.all([
        state.update('/copy', async () => state.getData('/source')),
        storm.transaction(async (tx) => tx.set(records, 'a', (await tx.get(records, 'a')) ?? 1)),
      ]);
      await state.close();
      await calls;
      assert.equal(text(await other.getData('/copy')), 'copied');
      assert.equal(text(await other.getData(`${records.path}/a`)), '1');
    });

    it("but not a callback beyond drainMs, or a wait for another session's node", async () => {
      await other.create('/taken', '', { mode: 'ephemeral' });
      const calls = [
        state.update('/x', () => new Promise(() => {})),
        state.setEphemeralNode('/taken', ''),
      ].map(codeOf);
      await state.close({ drainMs: 20 });
      assert.deepEqual(await Promise.all(calls), ['CLOSED', 'CLOSED']);
    });

    it('but not in an outage, and none of those is applied', async () => {
      await Promise.all([reaches(state, 'suspended'), proxy.refuse()]);
      const calls = [state.create('/a'), state.update('/b', () => ''), state.getData('/a')].map(
        codeOf,
      );
      await state.close();
      assert.deepEqual(await Promise.all(calls), ['CLOSED', 'CLOSED', 'CLOSED']);
      assert.deepEqual(await other.getChildren('/'), []);
    });
  });

  describe('are not applied again after a lost reply:', () => {
    /** Another client acts while this one is kept out. */
    async function losingReply(call, meanwhile) {
      await proxy.loseReply({ thenRefuse: true });
      const outcome = codeOf(call());
      await reaches(state, 'suspended');
      await meanwhile();
      await proxy.heal();
      return outcome;
    }

    beforeEach(() => state.create('/x', 'first'));

    it("a delete spares another client's new node", async () => {
      const outcome = await losingReply(
        () => state.deleteNode('/x'),
        () => other.create('/x', 'new'),
      );
      assert.deepEqual([outcome, text(await other.getData('/x'))], ['OUTCOME_UNKNOWN', 'new']);
    });

    it('a setData spares a later write, and a later delete', async () => {
      const write = () => state.setData('/x', 'ours');
      assert.equal(await losingReply(write, () => other.setData('/x', 'later')), 'OUTCOME_UNKNOWN');
      assert.equal(text(await other.getData('/x')), 'later');
      assert.equal(await losingReply(write, () => other.deleteNode('/x')), 'OUTCOME_UNKNOWN');
      assert.equal(await other.exists('/x'), false);
    });

    it('a setData and a delete succeed if their node is as they left it', async () => {
      assert.equal(
        await losingReply(
          () => state.setData('/x', 'ours'),
          () => {},
        ),
        'ok',
      );
      assert.equal((await statOf('/x')).version, 1);
      assert.equal(
        await losingReply(
          () => state.deleteNode('/x'),
          () => {},
        ),
        'ok',
      );
    });

    it('a setAcl spares a later ACL', async () => {
      const acl = (perms) => [{ scheme: 'world', id: 'anyone', perms }];
      const outcome = await losingReply(
        () => state.setAcl('/x', acl(27)),
        () => other.setAcl('/x', acl(31)),
      );
      assert.deepEqual([outcome, (await statOf('/x')).aversion], ['OUTCOME_UNKNOWN', 2]);
    });

    it('a mkdirs spares a later delete', async () => {
      const outcome = await losingReply(
        () => state.mkdirs('/made'),
        () => other.deleteNode('/made'),
      );
      assert.deepEqual([outcome, await other.exists('/made')], ['OUTCOME_UNKNOWN', false]);
    });

    it('a write that was refused is not tried again after a later one', async () => {
      await state.create('/x/child');
      const acl = [{ scheme: 'world', id: 'anyone', perms: 31 }];
      await proxy.loseReply({ operation: 'setAcl' });
      // The first keeps the others out of a batch, so all three are in flight at once.
      const calls = [state.setAcl('/', acl), state.deleteNode('/x'), state.deleteNode('/x/child')];
      const [, parent, child] = await Promise.all(calls.map(codeOf));
      assert.notEqual(parent, 'ok');
      assert.deepEqual([child, await other.exists('/x')], ['ok', true]);
    });

    it("one node's data proves nothing for the rest of its batch", async function () {
      needsWireDriver(this);
      await state.create('/y');
      await proxy.loseRequest({ thenRefuse: true });
      const calls = [state.setData('/x', 'same'), state.setData('/y', 'ours')];
      const outcomes = Promise.all(calls.map(codeOf));
      await reaches(state, 'suspended');
      await Promise.all([other.setData('/x', 'same'), other.setData('/y', 'theirs')]);
      await proxy.heal();
      assert.deepEqual(await outcomes, ['ok', 'OUTCOME_UNKNOWN']);
      await assert.rejects(calls[1], OutcomeUnknownError);
    });
  });
});
