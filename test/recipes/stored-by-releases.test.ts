// An earlier release is built from its commit, stores one of everything, and closes. This release
// then opens it. What two releases do at the same time is in the files whose names have `beside`.
import assert from 'node:assert/strict';
import * as current from 'zk-cluster-state';
import { address, closing, DRIVER, scratchFolder } from '../support/context.js';
import { loadRelease } from '../support/released.js';
import { record, text, until } from '../support/waiting.js';

for (const version of ['0.2.0', '0.3.0']) {
  (DRIVER === 'wire' ? describe : describe.skip)(`what release ${version} stored`, () =>
    describeRelease(version),
  );
}

function describeRelease(version) {
  let released;
  before(async function () {
    released = await loadRelease(version);
    if (!released) this.skip();
  });

  /** Gives what `store` returned, and a client of this release. */
  async function upgradeAfter(store) {
    const old = closing(await released.StormClusterState.connect(address()));
    const stored = await store(old);
    await old.close();
    return [closing(await current.StormClusterState.connect(address())), stored];
  }

  it("opens as collections and Storm's subtrees, with their versions", async () => {
    const ids = ['reports/2027', '', '..', '@x', '50%', '😀'];
    const worker = { node: 'n1', port: 6700 };
    const readAll = (storm) =>
      Promise.all([
        storm.collection('jobs').getAll(),
        storm.collection('jobs').getVersioned('50%'),
        storm.topologies.getAll(),
        storm.assignments.getAll(),
        storm.workerHeartbeats.get('t', worker),
        storm.errors.list('t', 'a/b'),
      ]);
    const [storm, before] = await upgradeAfter(async (old) => {
      const jobs = old.collection('jobs');
      for (const id of [...ids, 'deleted']) await jobs.set(id, { id });
      await old.transaction((tx) => {
        tx.delete(jobs, 'deleted');
        tx.set(jobs, '50%', { id: '50%', again: true });
      });
      await old.topologies.activate('t', { name: 'words' });
      await old.assignments.set('t', { executorNodePort: { '1-2': worker } });
      await old.workerHeartbeats.set('t', worker, { timeSecs: 5 });
      await old.errors.report('t', 'a/b', { error: 'first' });
      return readAll(old);
    });
    assert.deepEqual([...before[0].keys()].sort(), ids.toSorted());
    assert.deepEqual(await readAll(storm), before);
  });

  it("keeps a partitioner's stored list", async () => {
    const [storm] = await upgradeAfter(async (old) => {
      const partitioner = await old.partitioner('p', { partitions: 1 });
      await partitioner.setPartitions(['eu/west', 'us']);
      await until(() => partitioner.owned.size === 2);
    });
    const errors = record(storm.errors$, ({ name }) => name);
    const partitioner = await storm.partitioner('p', { partitions: 1 });
    await until(() => partitioner.owned.size === 2);
    assert.deepEqual(
      [[...partitioner.owned].sort(), errors.values],
      [['eu/west', 'us'], ['PartitionMismatchError']],
    );
  });

  it('remembers the keys that were completed, and not one that threw', async () => {
    const [storm] = await upgradeAfter(async (old) => {
      await old.runOnce('job', 'done/1', () => {});
      await assert.rejects(old.runOnce('job', 'threw', () => assert.fail()));
    });
    const run = (key) => storm.runOnce('job', key, () => {});
    assert.deepEqual([await run('done/1'), await run('threw')], [false, true]);
  });

  it("has a queue's items in order, with the one that was held at the close", async () => {
    const items = [Buffer.from('held'), Buffer.from([0, 255]), Buffer.alloc(0)];
    const [storm] = await upgradeAfter(async (old) => {
      const queue = old.workQueue('q');
      for (const item of items) await queue.put(item);
      assert.equal(text((await queue.take()).data), 'held');
    });
    const queue = storm.workQueue('q');
    const taken = [await queue.take(), await queue.take(), await queue.take()];
    assert.deepEqual(
      taken.map(({ data, attempt }) => [data, attempt]),
      items.map((data, index) => [data, index === 0 ? 2 : 1]),
    );
  });

  if (version !== '0.2.0') {
    it("has a schedule's history and timing, and goes on with it", async () => {
      const timing = { cron: '0 3 1 1 *', timeZone: 'Europe/Berlin' };
      const runOnceMore = async (storm, runs) => {
        const schedule = await storm.schedule('s', timing, () => {});
        await schedule.trigger();
        await until(async () => (await schedule.history()).length === runs);
        return schedule.history();
      };
      const [storm, [before]] = await upgradeAfter((old) => runOnceMore(old, 1));
      const errors = record(storm.errors$);
      const [latest, first] = await runOnceMore(storm, 2);
      assert.deepEqual([first, latest.outcome, errors.values], [before, 'completed', []]);
    });

    it("has a KeyedMutex's directories, in which both releases wait for one key", async () => {
      const old = closing(await released.ClusterState.connect(address()));
      const ours = closing(await current.ClusterState.connect(address()));
      for (const key of ['order/17', 'x'.repeat(65)]) {
        const lock = new current.KeyedMutex(ours, '/keyed').key(key);
        const hold = await new released.KeyedMutex(old, '/keyed').key(key).acquire();
        assert.equal(await lock.tryAcquire(), undefined);
        await hold.release();
        assert.ok((await lock.acquire()).token > hold.token);
      }
    });
  }

  for (const cosid of [false, true]) {
    it(`gives an instance its machine id back, with its local state${cosid ? ', beside CosId' : ''}`, async () => {
      const stateDir = scratchFolder();
      const instance = { instanceId: 'db/1', stable: true };
      const options = { cosid, stateDir, onError: () => {} };
      const [storm, before] = await upgradeAfter(async (old) => {
        await old.machineId('ids', { ...options, instanceId: 'db/0', stable: true });
        const machine = await old.machineId('ids', { ...options, ...instance });
        const lastId = new released.Snowflake(machine).next();
        await machine.close();
        const local = await new released.FileLocalState(stateDir).get('ids', instance);
        return { lastId, local };
      });
      assert.equal(before.local.machineId, 1);
      assert.deepEqual(
        await new current.FileLocalState(stateDir).get('ids', instance),
        before.local,
      );
      const [machine, newcomer] = [
        await storm.machineId('ids', { ...options, ...instance }),
        await storm.machineId('ids', { cosid }),
      ];
      assert.deepEqual([machine.id, newcomer.id], [1, 2]);
      assert.ok(new current.Snowflake(machine).next() > before.lastId);
    });
  }
}
