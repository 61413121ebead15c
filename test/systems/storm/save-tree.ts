// Saves the tree of a real Storm, and what Nimbus reported of it, for `npm test` to read:
//   npm run test:systems -- storm && npx tsx test/systems/storm/save-tree.ts
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { homedir, hostname } from 'node:os';
import { gunzipSync, gzipSync } from 'node:zlib';
import { ClusterState } from 'zk-cluster-state';
import { LiveStorm } from 'zk-cluster-state/live-storm';
import { startZooKeeper } from 'zk-cluster-state/testing';
import { scratchFolder } from '../../../dist/scripts/support/project.js';
import { assertAgrees } from '../../recipes/live-storm/nimbus-report.js';
import { SAVED_TREE } from '../../recipes/live-storm/saved-tree.js';
import { until } from '../../support/waiting.js';
import { startStorm } from './peer.js';

const folder = scratchFolder();
/** Of the same length, so that Thrift's lengths hold. */
const standIn = '/var/storm'.padEnd(folder.length, '-');

function scrub(text: string) {
  const scrubbed = text.replaceAll(folder, standIn);
  for (const local of [hostname(), homedir(), process.cwd()]) {
    assert.ok(local === 'localhost' || !scrubbed.includes(local), `it would save ${local}`);
  }
  return scrubbed;
}

/** Only a record that names the folder is compressed again. The others keep Java's bytes. */
function scrubData(data: Buffer) {
  const text = (data[0] === 0x1f ? gunzipSync(data) : data).toString('latin1');
  return scrub(text) === text ? data : gzipSync(Buffer.from(scrub(text), 'latin1'));
}

async function readTree(state: ClusterState, path: string) {
  const { data, stat } = await state.getNode(path);
  const names = (await state.getChildren(path)).sort();
  const below = await Promise.all(names.map((name) => readTree(state, `${path}/${name}`)));
  const mode = stat.ephemeralOwner ? 'ephemeral' : 'persistent';
  return [[scrub(path), mode, scrubData(data).toString('base64')], ...below.flat()];
}

await using zk = await startZooKeeper();
await using state = await ClusterState.connect(zk.connectString);
const storm = startStorm(zk.connectString, '/storm', folder);
try {
  for (const line of ['submit words 2', 'submit paused 1', 'submit moving 1', 'submit dying 1']) {
    await storm(line);
  }
  const hasFinished = ({ info }) =>
    info.executors.some(({ stats }) => stats?.specific.spout?.acked[':all-time'].default === 8);
  const isIdle = async () => Object.values((await storm('report')).topologies).every(hasFinished);
  await until(isIdle, 180_000);
  for (const line of ['log words', 'debug words', 'deactivate paused']) await storm(line);
  for (const line of ['rebalance moving 3600', 'kill dying 3600']) await storm(line);

  await using cluster = await LiveStorm.open(state);
  // Heartbeats go on, so this waits for a report and a tree between which none came.
  const saved = await until(async () => {
    const report = await storm('report');
    const nodes = await readTree(state, '/storm');
    await assertAgrees(cluster, report);
    return { nodes, report };
  }, 60_000);
  const nodes = saved.nodes.map((node) => `${JSON.stringify(node)}\n`);
  writeFileSync(SAVED_TREE, `${scrub(JSON.stringify(saved.report))}\n${nodes.join('')}`);
  console.log(`Saved ${saved.nodes.length} nodes to ${SAVED_TREE}.`);
} finally {
  storm.close();
}
