import assert from 'node:assert/strict';
import {
  BadVersionError,
  ConnectionError,
  NodeExistsError,
  OutcomeUnknownError,
} from 'zk-cluster-state';
import { connect, connectViaProxy } from '../../support/context.js';
import { range, reaches, text, until, untilEqual } from '../../support/waiting.js';

describe('lost replies', () => {
  let state, proxy, other;
  const increment = (old) => String(Number(old ?? 0) + 1);
  beforeEach(async () => {
    ({ state, proxy } = await connectViaProxy());
    other = await connect();
    await state.create('/dir');
  });
  afterEach(async () => assert.ok((await proxy.stats()).losses > 0, 'nothing was lost'));

  it('repeats reads and unconditional writes', async () => {
    for (const [operation, call] of [
      ['create', () => state.setData('/dir/x', 'a')],
      ['setData', () => state.setData('/dir/x', 'b')],
      ['getData', async () => assert.equal(text(await state.getData('/dir/x')), 'b')],
      ['create', () => state.mkdirs('/dir/y')],
      ['delete', () => state.deleteNode('/dir/x')],
    ]) {
      await proxy.loseReply({ operation });
      await call();
    }
    assert.deepEqual(await state.getChildren('/dir'), ['y']);
    assert.equal((await proxy.stats()).losses, 5);
  });

  for (const lose of ['loseReply', 'loseRequest']) {
    for (const options of [
      { mode: 'ephemeral' },
      { protected: true },
      { protected: true, sequential: true },
      { protected: true, sequential: true, mode: 'ephemeral' },
    ]) {
      it(`creates ${JSON.stringify(options)} exactly once, after ${lose}`, async () => {
        await proxy[lose]({ operation: 'create' });
        const path = await state.create('/dir/n', 'x', options);
        assert.deepEqual(await other.getChildren('/dir'), [path.slice('/dir/'.length)]);
      });
    }
  }

  it('says "unknown" for a create that nothing proves, and does not repeat it', async () => {
    await proxy.loseReply();
    await assert.rejects(state.createSequential('/dir/n-'), OutcomeUnknownError);
    await state.sync();
    await proxy.loseReply();
    await assert.rejects(state.create('/dir/plain', 'x'), OutcomeUnknownError);
    assert.deepEqual(await other.getChildren('/dir'), ['n-0000000000', 'plain']);
  });

  it("does not take another client's node for its own", async () => {
    await proxy.loseRequest({ operation: 'create', thenRefuse: true });
    const creating = assert.rejects(
      state.create('/dir/e', 'x', { mode: 'ephemeral' }),
      NodeExistsError,
    );
    await reaches(state, 'suspended');
    await other.create('/dir/e', 'x', { mode: 'ephemeral' });
    await proxy.heal();
    await creating;
    assert.equal(await other.exists('/dir/e'), true);
  });

  it('repeats a versioned write that provably did not arrive', async () => {
    await state.update('/dir/n', increment);
    await proxy.loseRequest({ operation: 'setData' });
    assert.equal(text(await state.update('/dir/n', increment)), '2');
    await proxy.loseRequest({ operation: 'delete' });
    await state.deleteNode('/dir/n', { version: 1 });
    assert.equal(await other.exists('/dir/n'), false);
  });

  it('applies no update twice, and does not blame the version for its own success', async () => {
    await proxy.loseReply({ operation: 'create' });
    await assert.rejects(state.update('/dir/n', increment), OutcomeUnknownError);
    await proxy.loseReply({ operation: 'setData' });
    await assert.rejects(state.update('/dir/n', increment), OutcomeUnknownError);
    assert.equal(text(await other.getData('/dir/n')), '2');
    await proxy.loseReply({ operation: 'delete' });
    await assert.rejects(state.deleteNode('/dir/n', { version: 1 }), OutcomeUnknownError);
  });

  it('takes equal data for no proof', async () => {
    await state.setData('/dir/n', '0');
    await proxy.loseRequest({ operation: 'setData', thenRefuse: true });
    const writing = state.setData('/dir/n', '1', { version: 0 }).catch((error) => error);
    await reaches(state, 'suspended');
    await other.setData('/dir/n', '1');
    await proxy.heal();
    const error = await writing;
    assert.ok(error instanceof OutcomeUnknownError && !(error instanceof BadVersionError));
  });

  it('does not delete a node that was created anew with the same version', async () => {
    const { version } = await state.setData('/dir/n', 'first');
    await proxy.loseReply({ operation: 'delete', thenRefuse: true });
    const deleting = assert.rejects(state.deleteNode('/dir/n', { version }), OutcomeUnknownError);
    await reaches(state, 'suspended');
    await other.create('/dir/n', 'second');
    await proxy.heal();
    await deleting;
    assert.equal(text(await other.getData('/dir/n')), 'second');
  });

  it('lets the later setData win across retries', async () => {
    for (const fault of ['loseReply', 'loseRequest']) {
      await proxy[fault]({ operation: 'setData' });
      const writes = Promise.allSettled(
        range(10).map((n) => state.setData('/dir', `${fault}:${n}`)),
      );
      await reaches(state, 'suspended');
      await Promise.all([writes, state.setData('/dir', `${fault}:last`)]);
      assert.equal(text(await other.getData('/dir')), `${fault}:last`);
    }
    assert.equal((await other.getNode('/dir')).stat.version, 22);
  });

  it('removes the node of a create that was aborted during the outage', async () => {
    const controller = new AbortController();
    await proxy.loseReply({ operation: 'create', thenRefuse: true });
    const creating = state.create('/dir/e', '', { mode: 'ephemeral', signal: controller.signal });
    await reaches(state, 'suspended');
    controller.abort();
    await assert.rejects(creating, { name: 'AbortError' });
    await until(() => other.exists('/dir/e'));
    await proxy.heal();
    await untilEqual(() => other.getChildren('/dir'), []);
  });

  it('gives up after the configured number of retries', async () => {
    ({ state, proxy } = await connectViaProxy({ retry: { retries: 2 } }));
    for (let rule = 0; rule < 5; rule++) await proxy.loseReply({ operation: 'getData' });
    await assert.rejects(state.getData('/dir'), ConnectionError);
    assert.equal((await proxy.stats()).losses, 3);
  });
});
