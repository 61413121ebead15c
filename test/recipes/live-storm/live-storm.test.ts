import assert from 'node:assert/strict';
import zlib, { gunzipSync, gzipSync } from 'node:zlib';
import { firstValueFrom } from 'rxjs';
import { InvalidDataError, iterate, Perms, UnsupportedError } from 'zk-cluster-state';
import { LiveStorm } from 'zk-cluster-state/live-storm';
import { parseRequest } from '../../../dist/testing/host/requests.js';
import { address, afterTest, closing, connect, DRIVER, shared } from '../../support/context.js';
import { relay } from '../../support/relay.js';
import { record, until, untilEqual } from '../../support/waiting.js';
import { assertAgrees, BOLT } from './nimbus-report.js';
import { readSavedTree, restoreSavedTree } from './saved-tree.js';
import { errorInfo, stormBase } from './thrift-writer.js';

const { report, idOf } = readSavedTree();
const WORDS = idOf('words');
const LEADER = 'localhost:6627:0';
const numberIn = ({ error }) => Number(/tuple (\d+) is naïve 🌩\n\tat /.exec(error)[1]);

const watchStorm = async (via = shared.zk, options = {}) =>
  closing(await LiveStorm.connect(address(via), { driver: DRIVER, ...options }));

describe('LiveStorm', () => {
  let daemons;
  beforeEach(async () => {
    daemons = await connect({ driver: 'wire' });
    await restoreSavedTree(daemons);
  });
  const setStatus = (status: number) =>
    daemons.setData(`/storm/storms/${WORDS}`, gzipSync(stormBase('words', status)));

  describe('on the tree of Storm 2.8.3', () => {
    it('reads what Nimbus reported', async () => {
      const cluster = await watchStorm();
      await assertAgrees(cluster, report);
      assert.deepEqual(
        [...(await cluster.topologies.getAll()).values()].map(({ status }) => status),
        ['KILLED', 'REBALANCING', 'INACTIVE', 'ACTIVE'],
      );
      assert.deepEqual(await cluster.errors.ids(), await cluster.topologies.ids());
      assert.deepEqual(await cluster.workerHeartbeats.ids(), await cluster.topologies.ids());
    });

    it('reads the same from zstd', async function () {
      if (!zlib.zstdCompressSync) this.skip();
      await daemons.deleteNode('/storm', { recursive: true });
      await restoreSavedTree(daemons, (data) =>
        data[0] === 0x1f ? zlib.zstdCompressSync(gunzipSync(data)) : data,
      );
      await assertAgrees(await watchStorm(), report);
    });

    it("gives a Nimbus's start time under that name, and no isLeader", async () => {
      const { startTimeSecs, ...rest } = await (await watchStorm()).nimbuses.get('localhost');
      assert.deepEqual(rest, { host: 'localhost', port: 6627, tlsPort: 0, version: '2.8.3' });
      const headStart = report.topologies[WORDS].base.launchTimeSecs - startTimeSecs;
      assert.ok(headStart >= 0 && headStart <= report.leader.uptimeSecs);
    });

    it("orders errors by arrival, and keeps the last one when its worker's go", async () => {
      const { errors } = await watchStorm();
      const newest = await errors.list(WORDS, BOLT);
      assert.deepEqual(newest.map(numberIn), [12, 11, 10, 9, 8, 7, 6, 5, 4, 3]);
      await daemons.close();
      assert.deepEqual(await errors.list(WORDS, BOLT), []);
      assert.equal(numberIn(await errors.last(WORDS, BOLT)), 12);
    });

    it('has nothing for an unknown topology, component or worker', async () => {
      const { topologies, errors, workerHeartbeats } = await watchStorm();
      assert.equal(await topologies.findByName('none'), undefined);
      assert.deepEqual(await errors.list('none', BOLT), []);
      assert.equal(await errors.last(WORDS, 'none'), undefined);
      assert.equal((await errors.lastByComponent('none')).size, 0);
      assert.equal(await workerHeartbeats.get(WORDS, { node: 'none', port: 1 }), undefined);
    });

    it('tells a component that is named like a last error from one', async () => {
      await daemons.setData(`/storm/errors/t/a-last-error`, Buffer.of(7));
      await daemons.setData(`/storm/errors/t/a-last-error-last-error`, errorInfo('boom'));
      const { errors } = await watchStorm();
      assert.deepEqual([...(await errors.lastByComponent('t')).keys()], ['a-last-error']);
      assert.equal(await errors.last('t', 'a'), undefined);
    });
  });

  describe('leaves out and reports, while it reads the others,', () => {
    async function assertLeftOut(isExpected) {
      const cluster = await watchStorm();
      const reports = record(cluster.errors$);
      await assert.rejects(cluster.topologies.get('odd'), isExpected);
      const others = Object.keys(report.topologies).sort();
      assert.deepEqual([...(await cluster.topologies.getAll()).keys()], others);
      const watched = await firstValueFrom(cluster.topologies.watchAll());
      assert.deepEqual([...watched.keys()].sort(), others);
      assert.deepEqual(reports.values.map(isExpected), [true, true]);
      return { cluster, reports };
    }

    it('a damaged record, and follows its repair', async () => {
      await daemons.setData('/storm/storms/odd', gzipSync(stormBase('odd').subarray(0, 9)));
      const { cluster } = await assertLeftOut(
        (error) => error instanceof InvalidDataError && error.path === '/storm/storms/odd',
      );
      const names = record(cluster.topologies.watch('odd'), (topology) => topology?.name);
      await names.shows(undefined);
      await daemons.setData('/storm/storms/odd', gzipSync(stormBase('odd')));
      await names.shows('odd');
    });

    it('zstd on a Node without it', async () => {
      const { zstdDecompressSync } = zlib;
      afterTest(() => Object.assign(zlib, { zstdDecompressSync }));
      zlib.zstdDecompressSync = undefined;
      await daemons.setData('/storm/storms/odd', Buffer.from('28b52ffd2000010000', 'hex'));
      await assertLeftOut(
        (error) => error instanceof UnsupportedError && /odd .*zstd.*22\.15/.test(error.message),
      );
    });

    it('a record that an ACL hides', async () => {
      const acl = [{ scheme: 'world', id: 'anyone', perms: Perms.ADMIN }];
      await daemons.create('/storm/storms/odd', gzipSync(stormBase('odd')), { acl });
      await assertLeftOut((error) => error.code === 'NO_AUTH');
    });
  });

  it('keeps watching through a cut and an expiry', async () => {
    const proxy = closing(await shared.zk.proxy());
    const cluster = await watchStorm(proxy);
    const connection = record(cluster.connection$);
    const one = record(cluster.topologies.watch(WORDS), (topology) => topology.status);
    const all = record(cluster.topologies.watchAll(), (each) => each.get(WORDS).status);
    const leader = record(cluster.watchLeader());
    const failing = record(cluster.errors.watchIds(), (ids) => ids.includes('new'));
    await using cache = await cluster.topologies.cache();
    const allShow = async (status: string) => {
      await Promise.all([one.shows(status), all.shows(status)]);
      await untilEqual(() => cache.get(WORDS).status, status);
    };
    await Promise.all([allShow('ACTIVE'), leader.shows(LEADER), failing.shows(false)]);

    await proxy.refuse();
    await connection.shows('suspended');
    await setStatus(2);
    await proxy.heal();
    await allShow('INACTIVE');

    await proxy.refuse();
    await proxy.expireSession();
    await setStatus(4);
    await daemons.mkdirs('/storm/errors/new');
    const [front] = await daemons.getChildren('/storm/leader-lock');
    const standby = { mode: 'ephemeral', sequential: true, protected: true };
    await daemons.create('/storm/leader-lock/latch-', 'standby:6627:0', standby);
    await daemons.deleteNode(`/storm/leader-lock/${front}`);
    await proxy.heal();
    await Promise.all([allShow('KILLED'), leader.shows('standby:6627:0'), failing.shows(true)]);
    assert.ok(connection.values.includes('lost'));

    await daemons.close();
    await leader.shows(undefined);
    assert.equal(await cluster.currentLeader(), undefined);
  });

  it('gives a slow loop the latest leader', async () => {
    const cluster = await watchStorm();
    const loop = iterate(cluster.watchLeader());
    assert.equal((await loop.next()).value, LEADER);
    const seen = record(cluster.watchLeader());
    await daemons.close();
    await seen.shows(undefined);
    const next = await connect();
    await next.create('/storm/leader-lock/latch-', 'b:1', { mode: 'ephemeral', sequential: true });
    await seen.shows('b:1');
    assert.equal((await loop.next()).value, 'b:1');
    await loop.return();
  });

  const readsOf = (cluster, options?) => [
    () => cluster.topologies.getAll(options),
    () => cluster.topologies.findByName('words', options),
    () => cluster.assignments.get(WORDS, options),
    () => cluster.supervisors.cache(options),
    () => cluster.nimbuses.ids(options),
    () => cluster.logConfigs.getVersioned('none', options),
    () => cluster.workerHeartbeats.ids(options),
    () => cluster.workerHeartbeats.get('none', { node: 'n', port: 1 }, options),
    () => cluster.workerHeartbeats.executorBeats(WORDS, {}, options),
    () => cluster.errors.list('none', BOLT, options),
    () => cluster.errors.last(WORDS, BOLT, options),
    () => cluster.errors.lastByComponent(WORDS, options),
    () => cluster.currentLeader(options),
  ];
  const watchesOf = (cluster) => [
    cluster.topologies.watchAll(),
    cluster.assignments.watch('none'),
    cluster.supervisors.watchIds(),
    cluster.workerHeartbeats.of('none').watchAll(),
    cluster.errors.watchIds(),
    cluster.watchLeader(),
    cluster.connection$,
  ];

  it('ends each read that waits when its signal aborts', async () => {
    const proxy = closing(await shared.zk.proxy());
    const cluster = await watchStorm(proxy);
    await proxy.silence();
    const controller = new AbortController();
    const reason = new Error('enough');
    const reads = readsOf(cluster, { signal: controller.signal }).map((read) =>
      assert.rejects(read, (error) => error === reason),
    );
    controller.abort(reason);
    await Promise.all(reads);
    await proxy.heal();
  });

  it("ends its watches and reads on close, and leaves the caller's client open", async () => {
    const cluster = await LiveStorm.open(daemons);
    const watches = watchesOf(cluster).map((watch) => record(watch));
    const cache = await cluster.topologies.cache();
    await until(() => watches.every(({ values }) => values.length > 0));
    await cluster.close();
    assert.ok(watches.every(({ completed }) => completed));
    assert.throws(() => cache.all, { name: 'ClosedError' });
    for (const read of readsOf(cluster)) await assert.rejects(read, { name: 'ClosedError' });
    assert.ok(await daemons.exists('/storm'));
  });

  it('ends with the client that it was opened on', async () => {
    const cluster = await LiveStorm.open(daemons);
    const watches = watchesOf(cluster).map((watch) => record(watch));
    await daemons.close();
    assert.ok(watches.every(({ completed }) => completed));
    for (const read of readsOf(cluster)) await assert.rejects(read, { name: 'ClosedError' });
  });

  it('refuses a wrong root, option or name, and says why', async () => {
    await assert.rejects(watchStorm(shared.zk, { root: '/strom/' }), {
      name: 'NoNodeError',
      message: /^No Storm has run under \/strom: .*storm\.zookeeper\.root/,
    });
    await assert.rejects(watchStorm(shared.zk, { root: 'storm' }), { name: 'InvalidPathError' });
    await assert.rejects(watchStorm(shared.zk, { rot: '/storm' }), /Unknown option 'rot'.* root/);
    await assert.rejects(watchStorm(shared.zk, { createChroot: true }), /never writes/);
    await assert.rejects(LiveStorm.open('zk1:2181'), /must be a connected ClusterState/);
    const { errors, workerHeartbeats } = await watchStorm();
    await assert.rejects(errors.list(WORDS), /A component must be a string/);
    await assert.rejects(errors.last('a/b', BOLT), /must not contain "\/"/);
    await assert.rejects(workerHeartbeats.get(WORDS, { node: 'n' }), /port: is required/);
  });

  describe('cannot write', () => {
    const CLOSE_SESSION = -11;
    /** exists, getData, getChildren (two), ping, removeWatches, multiRead, getEphemerals, addWatch. */
    const HARMLESS = [3, 4, 8, 12, 11, 18, 22, 103, 106, CLOSE_SESSION];

    async function tapWire() {
      const requests = [];
      const wire = await relay({
        request(frame, number) {
          if (number > 0) requests.push({ opcode: frame.readInt32BE(8), frame });
          return frame;
        },
      });
      const assertHarmless = () => {
        const writes = requests.filter(({ opcode }) => !HARMLESS.includes(opcode));
        // Each connection opens with these, which cannot succeed: see lib/session/probes.ts.
        const probes = [
          `create ${shared.chroot}/zk-cluster-state-heartbeat/never/created`,
          `setData ${shared.chroot}/zk-cluster-state-heartbeat`,
        ];
        const steps = writes.flatMap(({ frame }) => parseRequest(frame).steps);
        const sent = new Set(steps.map(({ operation, path }) => `${operation} ${path}`));
        assert.deepEqual([...sent].sort(), probes);
        assert.equal(requests.at(-1).opcode, CLOSE_SESSION);
      };
      return { wire, assertHarmless };
    }

    it('while it reads and watches, also what is not there', async () => {
      const { wire, assertHarmless } = await tapWire();
      await daemons.deleteNode('/storm/leader-lock', { recursive: true });
      await daemons.deleteNode('/storm/logconfigs', { recursive: true });
      const cluster = await watchStorm(wire, { driver: 'wire' });
      await Promise.all(readsOf(cluster).map((read) => read()));
      await Promise.all(watchesOf(cluster).map((watch) => firstValueFrom(watch)));
      await cluster.close();
      assertHarmless();
    });

    it('a chroot that is missing', async () => {
      const { wire, assertHarmless } = await tapWire();
      shared.chroot += '-missing';
      await assert.rejects(watchStorm(wire, { driver: 'wire' }), { name: 'NoNodeError' });
      assertHarmless();
      assert.equal(await (await connect({ createChroot: false })).exists('/'), false);
    });

    it('through any method', async () => {
      const cluster = await watchStorm();
      const parts = [cluster, ...Object.values(cluster), cluster.workerHeartbeats.of(WORDS)];
      const writers = 'set update delete create merge activate setUp tearDown transaction state';
      for (const part of parts) {
        for (const name of writers.split(' ')) assert.equal(part[name], undefined, name);
      }
    });
  });
});
