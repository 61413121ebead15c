import assert from 'node:assert/strict';
import { startZooKeeper } from 'zk-cluster-state/testing';
import {
  closing,
  connect,
  connectViaProxy,
  needsServer,
  needsWireDriver,
} from '../../support/context.js';
import { range, record, text, until } from '../../support/waiting.js';

const padded = (n) => String(n).padStart(100, '.');
const readAll = (state, count) =>
  Promise.all(range(count).map((n) => state.getData(`/t/${n}`).then(text)));

for (const [limit, readsThatFit] of [
  ['maxOps=32', 32],
  ['maxOps=1', 1],
  ['maxResponseBytes=1000', 10],
]) {
  describe(`batched reads, on a server with multiRead.${limit},`, () => {
    let zk, state, proxy;

    before(async function () {
      needsWireDriver(this);
      needsServer(this, '3.9.7');
      zk = await startZooKeeper({ jvmOptions: [`-Dzookeeper.multiRead.${limit}`] });
    });
    after(() => zk?.close());
    beforeEach(async () => {
      // With a short session, a stall of this process would shrink the window, and so split batches.
      ({ state, proxy } = await connectViaProxy({ sessionTimeoutMs: 60_000 }, zk));
      await Promise.all(range(200).map((n) => state.create(`/t/${n}`, padded(n))));
    });

    it('give every result, and then keep to batches that the server takes', async () => {
      const connection = record(state.connection$);
      const requests = async () => {
        const { multiRead, getData } = (await proxy.stats()).requests;
        return multiRead + getData;
      };
      for (let round = 0; round < 3; round++) {
        assert.deepEqual(await readAll(state, 201), [...range(200).map(padded), undefined]);
      }
      const before = await requests();
      await readAll(state, 200);
      const sent = (await requests()) - before;
      assert.ok(sent >= 200 / readsThatFit && sent <= 400 / readsThatFit, `${sent} requests`);
      assert.deepEqual(connection.values, ['connected']);
    });

    it('load a watched tree, and again after a cut and an expiry', async () => {
      const cache = closing(await state.cache('/t'));
      const other = await connect({}, zk);
      for (const fault of ['cut', 'expireSession']) {
        await proxy[fault]();
        await Promise.all(range(200).map((n) => other.setData(`/t/${n}`, fault + padded(n))));
        await until(() =>
          range(200).every((n) => text(cache.get(`/t/${n}`)) === fault + padded(n)),
        );
      }
    });

    it('are all answered when a reply is lost, and all settle on close', async () => {
      await readAll(state, 16);
      await proxy.loseReply({ operation: 'getData', skip: 2 });
      assert.deepEqual(await readAll(state, 200), range(200).map(padded));
      const reads = range(200).map((n) =>
        state
          .getData(`/t/${n}`)
          .then(text, (error) => (error.code === 'CLOSED' ? padded(n) : error)),
      );
      await state.close();
      assert.deepEqual(await Promise.all(reads), range(200).map(padded));
    });
  });
}
