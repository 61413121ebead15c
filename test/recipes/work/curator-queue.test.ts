import assert from 'node:assert/strict';
import { fileURLToPath } from 'node:url';
import { ClusterState, FencedError, SequenceOverflowError, WorkQueue } from 'zk-cluster-state';
import { startZooKeeper } from 'zk-cluster-state/testing';
import { CURATOR_CLASS_PATH, hasCurator } from '../../../dist/scripts/support/peers.js';
import {
  address,
  afterTest,
  closing,
  connect,
  DRIVER,
  needsInstalledServer,
  scratchFolder,
} from '../../support/context.js';
import { startJava } from '../../support/peers.js';
import { useJvm } from '../../support/peers.js';
import { range, text, until, untilEqual } from '../../support/waiting.js';

const PEER = fileURLToPath(new URL('CuratorQueuePeer.java', import.meta.url));

describe("WorkQueue beside Curator's DistributedQueue", () => {
  let jvm, state, queue;
  before(function () {
    if (DRIVER !== 'wire' || !hasCurator()) this.skip();
    jvm = startJava(CURATOR_CLASS_PATH, [PEER]);
  });
  after(() => jvm?.close());
  beforeEach(async () => {
    state = await connect();
    queue = closing(new WorkQueue(state, '/q'));
    await jvm(`connect ${address()}`);
    afterTest(() => jvm('disconnect'));
  });

  it("takes Curator's items in order, also several from one node", async () => {
    for (const line of ['put ä', 'putMulti b c d', 'put e']) await jvm(line);
    const seen = [];
    queue.consume((item) => seen.push(text(item.data)));
    await untilEqual(() => seen, [...'äbcde']);
    await untilEqual(() => queue.size(), 0);
  });

  it('gives Curator its items, and what is left of a node that it has split', async () => {
    await jvm('putMulti a b c');
    await Promise.all([queue.put('ü'), queue.put('e')]);
    await (await queue.take()).ack();
    await (await queue.take()).nack();
    for (const line of ['finish 4', 'consume']) await jvm(line);
    await untilEqual(() => jvm('received'), 'b c ü e');
    await untilEqual(() => queue.size(), 0);
  });

  it('gives Curator an item that has come back from a delay', async () => {
    await queue.put('later', { delayMs: 1 });
    await (await queue.take()).nack({ delayMs: 1 });
    await (await queue.take()).nack();
    for (const line of ['finish 1', 'consume']) await jvm(line);
    await untilEqual(() => jvm('received'), 'later');
    await untilEqual(() => queue.size(), 0);
  });

  it("respects Curator's lock as Curator respects ours, and no fence matches Curator's", async () => {
    await Promise.all([...'abc'].map((data) => queue.put(data)));
    const [a, b] = [await queue.take(), await queue.take()];
    await b.nack();
    await jvm('consume');
    await untilEqual(() => jvm('received'), 'b');
    await assert.rejects(state.setData('/out', '', { fence: b }), FencedError);
    assert.equal(text((await queue.take()).data), 'c');
    await a.ack();
  });

  it('shares a backlog with Curator, and each item is handled once', async () => {
    const [all, seen] = [range(60).map(String), []];
    await Promise.all(all.map((data) => queue.put(data)));
    await jvm('consume');
    await until(() => jvm('received'));
    queue.consume((item) => seen.push(text(item.data)) === 1 && jvm('finish 60'));
    await untilEqual(() => queue.size(), 0);
    assert.deepEqual([...seen, ...(await jvm('received')).split(' ')].sort(), all.sort());
  });

  it('refuses a put before the sequence numbers run out, until the directory is new @soak', async function () {
    needsInstalledServer(this);
    const dataDir = scratchFolder();
    await (
      await useJvm(this)
    )(`snapshot ${dataDir} ${2 ** 31 - 1 - 1_000_001}`);
    await using zk = await startZooKeeper({ runtime: 'installed', config: { dataDir } });
    await using client = await ClusterState.connect(zk.connectString);
    await using worn = new WorkQueue(client, '/q', { itemsPath: '/worn' });
    for (const data of 'ab') await worn.put(data);
    await assert.rejects(worn.put('c'), SequenceOverflowError);
    for (const data of 'abc') {
      if (data === 'c') await client.deleteNode('/worn').then(() => worn.put(data));
      await using item = await worn.take();
      assert.equal(text(item.data), data);
      await item.ack();
    }
  });
});
