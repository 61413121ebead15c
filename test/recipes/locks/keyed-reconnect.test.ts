import assert from 'node:assert/strict';
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { KeyedMutex } from 'zk-cluster-state';
import { placeOfKey } from '../../../dist/recipes/wait-queue/keys.js';
import { afterTest, connect, connectViaProxy } from '../../support/context.js';
import { aborted, range, reaches, until } from '../../support/waiting.js';

describe('a KeyedMutex that reconnects', () => {
  const directoryOf = (key) => placeOfKey('/keys', key).path;

  /** The calls that finish from now on, in order. */
  function recordCalls() {
    const calls = [];
    const hear = (call) => calls.push(call);
    subscribe('zk-cluster-state:operation', hear);
    afterTest(() => unsubscribe('zk-cluster-state:operation', hear));
    return calls;
  }

  it('lists each directory once, lets other reads pass, and notices a deleted node', async () => {
    const [{ state, proxy }, other] = [await connectViaProxy(), await connect()];
    const mutex = new KeyedMutex(state, '/keys');
    const keys = range(8000)
      .map(String)
      .filter((key) => directoryOf(key) < '/keys/v1-0c');
    const holds = await Promise.all(keys.map((key) => mutex.key(key).acquire()));
    const [{ path: lost }] = await mutex.key(keys[0]).participants();
    await until(() => state.inspect().watches === keys.length);
    await state.sync();

    await proxy.refuse();
    await reaches(state, 'suspended');
    await other.deleteNode(lost);
    const calls = recordCalls();
    const reading = reaches(state, 'reconnected').then(() => state.exists('/unrelated'));
    await proxy.heal();
    await reading;
    const named = (name) => calls.filter(({ operation }) => operation === name);
    assert.ok(named('getNode').length < keys.length / 2);

    await aborted(holds[0].signal);
    await until(() => named('getNode').length >= keys.length - 1);
    assert.equal(named('getChildren').length, new Set(keys.map(directoryOf)).size);
    assert.equal(holds.filter(({ isHeld }) => isHeld).length, keys.length - 1);
  });
});
