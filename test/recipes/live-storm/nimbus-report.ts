// Compares a LiveStorm with the `report` of test/systems/storm/StormPeer.java.
import assert from 'node:assert/strict';

export const BOLT = 'my bolt (é*~/+)';

const mapEntries = (object, change) => Object.fromEntries(Object.entries(object).map(change));
const mapValues = (object, change) => mapEntries(object, ([key, value]) => [key, change(value)]);
const mapKeys = (object, change) =>
  mapEntries(object, ([key, value]) => [change(JSON.parse(key)), value]);
const all = async (records) => Object.fromEntries(await records.getAll());
const sorted = (items) => items.map((item) => JSON.stringify(item)).sort();

export async function assertAgrees(cluster, report) {
  const { leader, summary, supervisors, topologies } = report;
  assert.equal(await cluster.currentLeader(), `${leader.host}:${leader.port}:${leader.tlsPort}`);
  assert.deepEqual(
    Object.values(await all(cluster.nimbuses)).map((each) => [each.host, each.port, each.version]),
    summary.nimbuses.map((each) => [each.host, each.port, each.version]),
  );

  const ours = await all(cluster.supervisors);
  assert.deepEqual(ours, supervisors);
  assert.deepEqual(
    sorted(Object.entries(ours).map(([id, each]) => [id, each.hostname, each.meta.length])),
    sorted(summary.supervisors.map((each) => [each.supervisorId, each.host, each.numWorkers])),
  );

  assert.deepEqual(await cluster.topologies.ids(), Object.keys(topologies).sort());
  for (const [id, reported] of Object.entries(topologies)) {
    await assertTopology(cluster, id, reported);
    await assertExecutors(cluster, id, reported);
    await assertErrors(cluster, id, reported);
  }
}

async function assertTopology(cluster, id, { info, base, logConfig }) {
  const topology = await cluster.topologies.get(id);
  assert.deepEqual([topology.name, topology.status], [info.name, info.status]);
  assert.equal(await cluster.topologies.findByName(info.name), id);
  const componentDebug = mapValues(base.componentDebug, ({ enable, samplingpct }) => ({
    enable,
    samplingPct: samplingpct,
  }));
  assert.deepEqual(topology, { ...base, componentDebug });
  assert.deepEqual((await cluster.logConfigs.get(id)) ?? {}, logConfig);
}

async function assertExecutors(cluster, id, { info, assignment: stored }) {
  const assignment = await cluster.assignments.get(id);
  if (!stored) return assert.equal(assignment, undefined);
  const byTasks = (object) => mapKeys(object, ([first, last]) => `${first}-${last}`);
  assert.deepEqual(assignment, {
    ...stored,
    executorNodePort: mapValues(byTasks(stored.executorNodePort), ({ node, port: [port] }) => ({
      node,
      port,
    })),
    executorStartTimeSecs: byTasks(stored.executorStartTimeSecs),
    workerResources: mapKeys(stored.workerResources, ({ node, port }) => `${node}-${port}`),
  });

  const beats = await cluster.workerHeartbeats.executorBeats(id, assignment.executorNodePort);
  assert.equal(Object.keys(assignment.executorNodePort).length, info.executors.length);
  for (const { executorInfo, host, port, uptimeSecs, stats } of info.executors) {
    const executor = `${executorInfo.taskStart}-${executorInfo.taskEnd}`;
    const worker = assignment.executorNodePort[executor];
    assert.deepEqual([assignment.nodeHost[worker.node], worker.port], [host, port]);
    const beat = beats.get(executor);
    assert.equal(beat?.uptimeSecs ?? 0, uptimeSecs);
    assert.deepEqual(beat && withFlatInputs(beat.stats), stats);
  }
}

/** The report keys a bolt's figures by the JSON of component and stream. */
function withFlatInputs(stats) {
  const flatten = (byComponent) =>
    Object.fromEntries(
      Object.entries(byComponent).flatMap(([componentId, streams]) =>
        Object.entries(streams).map(([streamId, figure]) => [
          JSON.stringify({ componentId, streamId }),
          figure,
        ]),
      ),
    );
  if (!stats.specific.bolt) return stats;
  const bolt = mapValues(stats.specific.bolt, (byWindow) => mapValues(byWindow, flatten));
  return { ...stats, specific: { bolt } };
}

async function assertErrors(cluster, id, { info, lastError }) {
  for (const [component, errors] of Object.entries(info.errors)) {
    // Nimbus orders them by whole seconds only.
    const texts = (list) => sorted(list.map((e) => [e.error, e.errorTimeSecs, e.host, e.port]));
    assert.deepEqual(texts(await cluster.errors.list(id, component)), texts(errors));
  }
  assert.deepEqual(await cluster.errors.last(id, BOLT), lastError ?? undefined);
  assert.deepEqual(
    await cluster.errors.lastByComponent(id),
    new Map(lastError ? [[BOLT, lastError]] : []),
  );
}
