import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { firstValueFrom } from 'rxjs';
import { digestAclEntry, NoAuthError, NodeExistsError, NoNodeError, Perms } from 'zk-cluster-state';
import { connect, connectViaProxy, DRIVER } from '../../support/context.js';
import { openStorm } from '../../support/recipes.js';
import { quiesce, range, reaches, record, until, untilEqual } from '../../support/waiting.js';

const as = (user) => ({ auth: [{ scheme: 'digest', credentials: `${user}:pw` }] });
const worker = { node: 'n1', port: 6700 };
const otherWorker = { node: 'n1', port: 6701 };
const assignment = { executorNodePort: { '1-2': worker, constructor: otherWorker }, owner: 'ann' };

const covered = [];

/** A test that covers these rows of the manual's table. */
function covers(operations, test) {
  covered.push(...operations.split(' '));
  const hasSecrets = /setCredentials|addPrivateWorkerKey|removeStorm /.test(operations);
  (hasSecrets && DRIVER === 'native' ? it.skip : it)(operations.replaceAll(' ', ', '), test);
}

describe("Storm's operations", () => {
  let storm, proxy, other;
  beforeEach(async () => {
    const ours = await connectViaProxy(as('ann'));
    [storm, proxy, other] = [await openStorm(ours.state), ours.proxy, await openStorm()];
  });

  async function expire() {
    const lost = reaches(storm.state, 'lost');
    await proxy.expireSession();
    await lost;
    await quiesce(storm.state);
  }

  covers('setAssignment assignments assignmentInfo remoteAssignmentInfo', async () => {
    const [ids, one] = [record(other.assignments.watchIds()), record(other.assignments.watch('t'))];
    await one.shows(undefined);
    await storm.assignments.set('t', assignment);
    await Promise.all([ids.shows(['t']), one.shows(assignment)]);
    assert.deepEqual(
      [await other.assignments.ids(), await other.assignments.get('t')],
      [['t'], assignment],
    );
    await assert.rejects(
      storm.assignments.set('t', { executorNodePort: { e: { node: 'n' } } }),
      /executorNodePort\.e\.port: is required/,
    );
  });

  covers('assignmentInfoWithVersion assignmentVersion', async () => {
    await storm.assignments.set('t', assignment);
    const versions = record(other.assignments.watchVersioned('t'), ({ version }) => version);
    await versions.shows(0);
    await storm.assignments.set('t', assignment, { version: 0 });
    await versions.shows(1);
    assert.deepEqual(await other.assignments.getVersioned('t'), { value: assignment, version: 1 });
  });

  covers(
    'assignmentsInfo syncRemoteAssignments isAssignmentsBackendSynchronized setAssignmentsBackendSynchronized',
    async () => {
      await Promise.all(['a', 'b'].map((id) => storm.assignments.set(id, assignment)));
      assert.deepEqual(Object.fromEntries(await firstValueFrom(other.assignments.watchAll())), {
        a: assignment,
        b: assignment,
      });
    },
  );

  covers(
    'activateStorm activeStorms stormBase topologyBases stormId getTopoId syncRemoteIds removeStormBase',
    async () => {
      const all = record(other.topologies.watchAll(), (map) => [...map.keys()]);
      await storm.topologies.activate('t-1', { name: 'words', custom: 1 });
      await all.shows(['t-1']);
      const expected = { name: 'words', status: 'ACTIVE', custom: 1 };
      assert.deepEqual(
        [await other.topologies.ids(), await other.topologies.get('t-1')],
        [['t-1'], expected],
      );
      assert.deepEqual([...(await other.topologies.getAll())], [['t-1', expected]]);
      assert.deepEqual(
        [await other.topologies.findByName('words'), await other.topologies.findByName('x')],
        ['t-1', undefined],
      );
      await storm.topologies.delete('t-1');
      await all.shows([]);
    },
  );

  covers('updateStorm', async () => {
    await assert.rejects(storm.topologies.merge('t', {}), NoNodeError);
    await storm.topologies.activate('t', {
      name: 'words',
      componentDebug: { c0: { enable: true, samplingPct: 10 } },
    });
    await Promise.all(
      range(10).map((n) =>
        (n % 2 ? storm : other).topologies.merge('t', { componentExecutors: { [`c${n}`]: n } }),
      ),
    );
    assert.deepEqual(
      await storm.topologies.merge('t', {
        status: 'KILLED',
        name: undefined,
        componentDebug: { c0: { samplingPct: 20 } },
      }),
      {
        name: 'words',
        status: 'KILLED',
        prevStatus: 'ACTIVE',
        componentExecutors: Object.fromEntries(range(10).map((n) => [`c${n}`, n])),
        componentDebug: { c0: { enable: true, samplingPct: 20 } },
      },
    );
  });

  for (const [operations, name, value, missing] of [
    [
      'supervisorHeartbeat supervisors supervisorInfo allSupervisorInfo',
      'supervisors',
      { hostname: 'h', timeSecs: 1 },
      /timeSecs: is required/,
    ],
    ['addNimbusHost nimbuses', 'nimbuses', { host: 'h', port: 6627 }, /port: is required/],
  ]) {
    covers(operations, async () => {
      const all = record(other[name].watchAll(), Object.fromEntries);
      await assert.rejects(storm[name].set('a', { hostname: 'h', host: 'h' }), missing);
      await storm[name].set('a', value);
      await expire();
      assert.deepEqual([await other[name].ids(), await other[name].get('a')], [['a'], value]);
      await all.shows({ a: value });
      await storm.state.close();
      await all.shows({});
    });
  }

  covers(
    'setupHeartbeats heartbeatStorms workerHeartbeat getWorkerHeartbeat executorBeats removeWorkerHeartbeat teardownHeartbeats',
    async () => {
      const beats = storm.workerHeartbeats;
      await beats.setUp('t');
      assert.deepEqual(await beats.ids(), ['t']);
      const heartbeat = {
        timeSecs: 5,
        uptimeSecs: 2,
        executorStats: { '1-2': { acked: 1 }, moved: {} },
      };
      await beats.set('t', worker, heartbeat);
      await beats.set('t', otherWorker, { timeSecs: 6, executorStats: {} });
      assert.deepEqual(await beats.get('t', worker), heartbeat);
      assert.deepEqual(
        [
          ...(await beats.executorBeats('t', {
            ...assignment.executorNodePort,
            moved: otherWorker,
          })),
        ],
        [['1-2', { timeSecs: 5, uptimeSecs: 2, stats: { acked: 1 } }]],
      );
      await beats.delete('t', worker);
      assert.deepEqual(await beats.of('t').ids(), ['n1-6701']);
      await beats.tearDown('t');
      assert.deepEqual(await beats.ids(), []);
    },
  );

  covers(
    'setupErrors reportError errors lastError errorTopologies teardownTopologyErrors',
    async () => {
      await storm.errors.setUp('quiet');
      assert.deepEqual(
        [await other.errors.list('t', 'a/b'), await other.errors.last('t', 'a/b')],
        [[], undefined],
      );
      for (const n of range(13)) {
        if (n === 11) await proxy.loseReply({ operation: 'create' });
        await storm.errors.report('t', 'a/b', { error: `e${n}`, host: 'h', port: 1 });
      }
      await storm.errors.report('t', 'c', { error: new RangeError('thrown') });
      await storm.state.close();
      assert.deepEqual(
        (await other.errors.list('t', 'a/b')).map(({ error }) => error),
        range(10).map((n) => `e${12 - n}`),
      );
      assert.equal((await other.state.getChildren(`${other.errors.path}/t/a%2Fb`)).length, 10);
      assert.match((await other.errors.last('t', 'c')).error, /^RangeError: thrown\n +at /);
      await other.errors.tearDown('t');
      assert.deepEqual(await other.errors.ids(), ['quiet']);
    },
  );

  covers('setCredentials credentials', async () => {
    const secret = { creds: { token: 'hunter2' } };
    const seen = record(storm.credentials.watch('t'));
    await assert.rejects(
      other.credentials.set('t', secret),
      (error) => error instanceof NoAuthError && /no `auth`/.test(error.message),
    );
    await other.state.setData(`${other.credentials.path}/t`, '{"creds":{}}');
    await storm.credentials.set('t', secret);
    await storm.credentials.update('new', () => secret);
    await seen.shows(secret);
    const bob = await openStorm(await connect(as('bob')));
    for (const id of ['t', 'new'])
      for (const stranger of [other, bob])
        await assert.rejects(stranger.credentials.get(id), NoAuthError);
    await storm.credentials.set('t', secret, {
      acl: [digestAclEntry('ann:pw'), digestAclEntry('bob:pw', Perms.READ)],
    });
    assert.deepEqual(await bob.credentials.get('t'), secret);
    await assert.rejects(
      storm.credentials.set('t', { creds: 'hunter2' }),
      (error) => !error.stack.includes('hunter2'),
    );
  });

  covers('addToLeaderLockQueue isLeader getLeader getAllNimbuses quitElectionFor', async () => {
    const leader = record(other.watchLeader('nimbus'));
    await leader.shows(undefined);
    const first = await storm.leaderLatch('nimbus', { id: 'a:1' });
    const second = await other.leaderLatch('nimbus', { id: 'b:1' });
    await until(() => first.isLeader);
    assert.deepEqual(
      [await other.currentLeader('nimbus'), await second.participants()],
      ['a:1', ['a:1', 'b:1']],
    );
    await first.resign({ rejoinAfterMs: 10 });
    await leader.shows('b:1');
    await Promise.all([first.close(), second.close()]);
    assert.equal(await other.currentLeader('nimbus'), undefined);
  });

  covers('setTopologyLogConfig topologyLogConfig', async () => {
    const config = { namedLoggerLevel: { ROOT: { targetLogLevel: 'DEBUG' } } };
    const seen = record(other.logConfigs.watch('t'));
    await storm.logConfigs.set('t', config);
    await seen.shows(config);
  });

  covers(
    'setWorkerProfileRequest getWorkerProfileRequests getTopologyProfileRequests deleteTopologyProfileRequests',
    async () => {
      const requests = [
        { nodeInfo: worker, action: 'DUMP' },
        { nodeInfo: worker, action: 'STOP' },
        { nodeInfo: otherWorker, action: 'DUMP' },
      ];
      for (const request of requests) await storm.profileRequests.set('t', request);
      assert.deepEqual(await other.profileRequests.list('t'), requests);
      await other.profileRequests.delete('t', requests[0]);
      assert.deepEqual(await other.profileRequests.listForWorker('t', worker), [requests[1]]);
    },
  );

  covers(
    'setupBlob blobstore activeKeys blobstoreInfo removeBlobstoreKey removeKeyVersion',
    async () => {
      const keys = record(other.blobs.watchIds());
      await Promise.all([
        storm.blobs.announce('jar', 'a:1', 1),
        storm.blobs.announce('jar', 'a:1', 2),
        other.blobs.announce('jar', 'a:10', 1),
      ]);
      await storm.blobs.keyVersions.update('jar', (version = 1) => version + 1);
      await expire();
      await keys.shows(['jar']);
      await untilEqual(async () => Object.fromEntries(await other.blobs.replicas('jar').getAll()), {
        'a:1': { version: 2 },
        'a:10': { version: 1 },
      });
      await other.blobs.tearDown('jar');
      await quiesce(storm.state);
      await expire();
      assert.deepEqual(
        [await other.blobs.ids(), await other.blobs.keyVersions.get('jar')],
        [[], 2],
      );
      await other.blobs.keyVersions.delete('jar');
      assert.deepEqual(await other.blobs.keyVersions.ids(), []);
    },
  );

  covers(
    'setupBackpressure backpressureTopologies topologyBackpressure removeWorkerBackpressure removeBackpressure',
    async () => {
      await storm.backpressure.setUp('t');
      const throttled = record(other.backpressure.watch('t', 1000));
      await throttled.shows(false);
      await storm.backpressure.set('t', worker);
      await untilEqual(() => throttled.values, [false, true, false]);
      assert.deepEqual(
        [
          await other.backpressure.isActive('t', 500),
          await other.backpressure.isActive('t', 600_000),
        ],
        [false, true],
      );
      await storm.backpressure.delete('t', worker);
      assert.deepEqual(
        [await other.backpressure.isActive('t', 600_000), await other.backpressure.ids()],
        [false, ['t']],
      );
      await storm.backpressure.tearDown('t');
      assert.deepEqual(await other.backpressure.ids(), []);
    },
  );

  covers(
    'addPrivateWorkerKey getPrivateWorkerKey getNextPrivateWorkerKeyVersion removeExpiredPrivateWorkerKeys idsOfTopologiesWithPrivateWorkerKeys removeAllPrivateWorkerKeys',
    async () => {
      const keys = storm.workerKeys;
      const [expired, live] = [1, Date.now() + 600_000].map((expirationTimeMillis) => ({
        key: 'aHVudGVyMg==',
        expirationTimeMillis,
      }));
      assert.equal(await keys.nextVersion('drpc', 't'), 0);
      await keys.add('drpc', 't', 9, expired);
      await keys.add('drpc', 't', 10, live);
      await assert.rejects(keys.add('drpc', 't', 10, expired), NodeExistsError);
      await assert.rejects(other.workerKeys.add('drpc', 't', 11, live), /no `auth`/);
      await assert.rejects(other.workerKeys.get('drpc', 't', 10), NoAuthError);
      await keys.removeExpired('t');
      assert.deepEqual(
        [
          await keys.get('drpc', 't', 9),
          await keys.get('drpc', 't', 10),
          await keys.nextVersion('drpc', 't'),
          await keys.ids(),
        ],
        [undefined, live, 11, ['t']],
      );
      await keys.tearDown('t');
      assert.deepEqual(await keys.ids(), []);
    },
  );

  covers('removeStorm disconnect', async () => {
    await storm.topologies.activate('t', { name: 'words' });
    await storm.assignments.set('t', assignment);
    await storm.credentials.set('t', { creds: {} });
    await storm.logConfigs.set('t', { namedLoggerLevel: {} });
    await storm.profileRequests.set('t', { nodeInfo: worker, action: 'DUMP' });
    await storm.workerHeartbeats.set('t', worker, { timeSecs: 1 });
    await storm.errors.report('t', 'c', { error: 'e' });
    await storm.removeTopology('t');
    await storm.close();
    assert.equal(storm.state.inspect().connection, 'connected');
    const parts = [
      'topologies',
      'assignments',
      'credentials',
      'logConfigs',
      'profileRequests',
      'workerHeartbeats',
      'errors',
    ];
    assert.deepEqual(await Promise.all(parts.map((part) => other[part].ids())), [
      [],
      [],
      [],
      [],
      [],
      ['t'],
      ['t'],
    ]);
  });

  it("are exactly those in the manual's table", () => {
    const manual = readFileSync(
      new URL('../../../docs/integrations/storm.md', import.meta.url),
      'utf8',
    );
    const rows = manual
      .split("## From Storm's names")[1]
      .split('\n## ')[0]
      .matchAll(/^\| (`.*?) \|/gm);
    const listed = [...rows].flatMap(([, names]) => names.match(/\w+/g));
    assert.deepEqual(listed.sort(), covered.sort());
  });
});
