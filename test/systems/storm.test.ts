import assert from 'node:assert/strict';
import { LiveStorm } from 'zk-cluster-state/live-storm';
import { assertAgrees, BOLT } from '../recipes/live-storm/nimbus-report.js';
import { cli } from '../support/command.js';
import { address, afterTest, closing, scratchFolder, shared } from '../support/context.js';
import { record, until, untilEqual } from '../support/waiting.js';
import { startStorm } from './storm/peer.js';

describe('beside Storm 2.8.3', () => {
  it('follows a topology through submit, errors, deactivate, rebalance and kill', async function () {
    this.timeout(300_000);
    const storm = startStorm(shared.zk.connectString, `${shared.chroot}/storm`, scratchFolder());
    afterTest(storm.close);
    await storm('report');
    const cluster = closing(await LiveStorm.connect(address()));
    const problems = record(cluster.errors$);
    const leader = record(cluster.watchLeader());
    /** Storm writes while it is asked, so a report and our reads agree only between two writes. */
    const agreeOn = (isReached: (report) => unknown) =>
      until(async () => {
        const report = await storm('report');
        await assertAgrees(cluster, report);
        return isReached(report) && report;
      }, 90_000);

    const idle = await agreeOn(({ summary }) => summary.supervisors.length === 2);
    await leader.shows(`localhost:${idle.leader.port}:0`);

    await storm('submit words 2');
    const id = await cluster.topologies.findByName('words');
    const status = record(cluster.topologies.watch(id), (topology) => topology?.status);
    const workers = record(cluster.assignments.watch(id), (assignment) =>
      assignment ? Object.keys(assignment.workerResources).length : 0,
    );
    const levels = record(cluster.logConfigs.watch(id), (config) => config?.namedLoggerLevel);
    await Promise.all([status.shows('ACTIVE'), workers.shows(2)]);
    await agreeOn(({ topologies }) =>
      topologies[id].info.executors.some(
        ({ stats }) => stats?.specific.spout?.acked[':all-time'].default === 8,
      ),
    );

    const errors = await cluster.errors.list(id, BOLT);
    assert.deepEqual(
      errors.map(({ error }) => Number(/tuple (\d+)/.exec(error)[1])),
      [12, 11, 10, 9, 8, 7, 6, 5, 4, 3],
    );
    assert.match((await cli('storm')).stdout, /ACTIVE +2\/2 .*tuple 12 is naïve/s);

    for (const line of ['log words', 'debug words', 'deactivate words']) await storm(line);
    await status.shows('INACTIVE');
    await untilEqual(() => levels.values.at(-1)['com.example'].targetLogLevel, 'ERROR');
    await agreeOn(({ topologies }) => topologies[id].info.status === 'INACTIVE');

    await storm('rebalance words 3600');
    await status.shows('REBALANCING');
    await agreeOn(({ topologies }) => topologies[id].info.status === 'REBALANCING');
    await storm(`finish-rebalance ${id}`);
    await Promise.all([status.shows('INACTIVE'), workers.shows(1)]);
    await agreeOn(({ summary: { topologies } }) => topologies[0].status === 'INACTIVE');

    // A second kill replaces the first one's wait.
    await storm('kill words 3600');
    await status.shows('KILLED');
    await agreeOn(({ topologies }) => topologies[id].info.status === 'KILLED');
    await storm('kill words 0');
    await Promise.all([status.shows(undefined), workers.shows(0)]);
    await agreeOn(({ summary }) => summary.topologies.length === 0);
    assert.deepEqual(
      status.values.filter((each, index) => each !== status.values[index - 1]),
      ['ACTIVE', 'INACTIVE', 'REBALANCING', 'INACTIVE', 'KILLED', undefined],
    );

    await storm('stop');
    await leader.shows(undefined);
    await untilEqual(() => cluster.supervisors.ids(), []);
    assert.deepEqual(problems.values, []);
  });
});
