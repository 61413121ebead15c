import assert from 'node:assert/strict';
import { Mutex } from 'zk-cluster-state';
import { connect, connectViaProxy } from '../../support/context.js';
import { until, untilEqual } from '../../support/waiting.js';

describe('the ticket of an acquire that gave up in an outage', () => {
  it('is removed although it was asked to resign meanwhile', async () => {
    const operator = await connect();
    const { state, proxy } = await connectViaProxy({ sessionTimeoutMs: 30_000 });
    await operator.mkdirs('/lock');
    await proxy.loseReply({ path: '/lock/', thenRefuse: true });
    const waiting = new AbortController();
    const acquiring = new Mutex(state, '/lock').acquire({ signal: waiting.signal });
    const ticket = await until(async () => (await operator.getChildren('/lock'))[0]);
    waiting.abort(new Error('gave up'));
    await assert.rejects(acquiring, /gave up/);
    await operator.setData(`/lock/${ticket}`, '__REVOKE__');
    const { sessionId } = state.inspect();
    await proxy.heal();
    await untilEqual(() => operator.getChildren('/lock'), []);
    assert.equal(state.inspect().sessionId, sessionId);
  });
});
