import assert from 'node:assert/strict';
import {
  codecs,
  FencedError,
  InvalidOptionError,
  QueueFullError,
  ValidationError,
} from 'zk-cluster-state';
import { z } from 'zod';
import { connectViaProxy, DRIVER } from '../../support/context.js';
import { openStorm } from '../../support/recipes.js';
import { range, record, until, untilEqual } from '../../support/waiting.js';

(DRIVER === 'wire' ? describe : describe.skip)('tx.put and tx.ack', () => {
  let storm, proxy, theirs, orders, mail, totals;
  const open = (layer) => [
    layer.workQueue('orders', { codec: codecs.json }),
    layer.workQueue('mail', { schema: z.object({ to: z.string() }), maxSize: 30 }),
    layer.collection('totals'),
  ];
  beforeEach(async () => {
    let state;
    ({ state, proxy } = await connectViaProxy());
    [storm, theirs] = [await openStorm(state), await openStorm()];
    [orders, mail, totals] = open(storm);
    await orders.put(5);
  });

  const effects = async () => {
    const [first, second, records] = open(theirs);
    return [await first.size(), await second.size(), await records.get('sum')];
  };
  const step = (item, layer = storm, [, next, records] = open(layer)) =>
    layer.transaction(async (tx) => {
      tx.set(records, 'sum', ((await tx.get(records, 'sum')) ?? 0) + item.value);
      tx.put(next, { to: 'ann' });
      tx.ack(item);
    });

  it('finish one job, change a record and start the next, each once among rivals', async () => {
    const errors = [storm, theirs].map((layer) => record(layer.errors$).values);
    await Promise.all(range(19).map(() => orders.put(5)));
    const signals = [];
    for (const layer of [storm, theirs]) {
      open(layer)[0].consume((item) => (signals.push(item.signal), step(item, layer)), {
        concurrency: 3,
      });
    }
    await untilEqual(effects, [0, 20, 100]);
    await Promise.all([storm.close(), theirs.close()]);
    assert.deepEqual(errors, [[], []]);
    assert.deepEqual(
      signals.map(({ reason }) => reason.message.split(' ')[0]),
      Array(20).fill('Acknowledged'),
    );
    await untilEqual(() => theirs.state.getChildren('/cluster-state/@queues/mail/receipts'), []);
  });

  for (const fault of ['loseReply', 'loseRequest']) {
    it(`take effect once after ${fault}, although the new item is consumed meanwhile`, async () => {
      await step(await orders.take());
      await Promise.all([orders.put(5), mail.take().then((each) => each.ack())]);
      const item = await orders.take();
      await proxy[fault]({ operation: 'create', path: '/mail/items', thenRefuse: true });
      const stepping = step(item);
      await until(async () => (await proxy.stats()).losses === 1);
      const consumed = open(theirs)[1]
        .take()
        .then((each) => each.ack());
      if (fault === 'loseReply') await consumed;
      await proxy.heal();
      await Promise.all([stepping, consumed, stepping.then(() => item.ack())]);
      assert.deepEqual(await effects(), [0, 0, 10]);
    });
  }

  it('do nothing if the callback throws, a value is invalid or a queue is full, and the item stays held', async () => {
    const item = await orders.take();
    const attempt = (rest) =>
      storm.transaction((tx) => (tx.ack(item), tx.set(totals, 'sum', 1), rest(tx)));
    await assert.rejects(
      attempt(() => assert.fail('broken')),
      /broken/,
    );
    await assert.rejects(
      attempt((tx) => tx.put(mail, { to: 7 })),
      ValidationError,
    );
    await assert.rejects(
      attempt((tx) => range(31).forEach(() => tx.put(mail, { to: 'ann' }))),
      QueueFullError,
    );
    for (const misuse of [
      (tx) => tx.put(open(theirs)[1], { to: 'ann' }),
      (tx) => tx.put('mail', {}),
      (tx) => tx.ack({ id: item.id }),
      (tx) => tx.put(mail, { to: 'ann' }, { delay: 1 }),
    ]) {
      await assert.rejects(attempt(misuse), InvalidOptionError);
    }
    assert.deepEqual([await effects(), item.signal.aborted], [[1, 0, undefined], false]);
    await attempt((tx) => tx.put(mail, { to: 'ann' }, { delayMs: 3_600_000 }));
    assert.deepEqual([await effects(), (await mail.stats()).delayed], [[0, 1, 1], 1]);
  });

  it('throw FencedError at once for a stale delivery, whether or not the client knows', async () => {
    const known = await orders.take();
    await known.nack();
    await assert.rejects(step(known), FencedError);
    const unknown = await orders.take();
    let runs = 0;
    const stale = storm.transaction(async (tx) => {
      runs++;
      tx.ack(unknown);
      tx.put(mail, { to: 'ann' });
      await proxy.expireSession();
    });
    await assert.rejects(stale, FencedError);
    assert.deepEqual([runs, await effects()], [1, [1, 0, undefined]]);
  });
});
