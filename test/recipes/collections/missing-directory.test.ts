import assert from 'node:assert/strict';
import { DRIVER } from '../../support/context.js';
import { openStorm } from '../../support/recipes.js';

// Some servers lose children of a directory that is deleted and made again, even in one transaction.
describe('a transaction that reads from a collection without a directory', () => {
  let storm, receipts;
  beforeEach(async function () {
    if (DRIVER === 'native') this.skip();
    storm = await openStorm();
    receipts = storm.collection('receipts');
  });

  async function deletionsInRoot() {
    const { cversion, numChildren } = (await storm.state.getNode(storm.root)).stat;
    return (cversion - numChildren) / 2;
  }

  for (const written of ['receipts', 'others']) {
    it(`never deletes that directory, as it writes to ${written}`, async () => {
      const before = await deletionsInRoot();
      await storm.transaction(async (tx) => {
        tx.set(storm.collection(written), 'a', (await tx.get(receipts, 'a')) ?? 1);
      });
      assert.equal(await storm.collection(written).get('a'), 1);
      assert.equal(await deletionsInRoot(), before);
    });
  }
});
