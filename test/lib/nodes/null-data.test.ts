import assert from 'node:assert/strict';
import { firstValueFrom } from 'rxjs';
import { NULL_DATA } from 'zk-cluster-state';
import { connect, needsWireDriver, shared } from '../../support/context.js';
import { int, openRaw, raw, sized } from '../../support/raw-client.js';

describe('null data', () => {
  let state, peer;
  beforeEach(async () => {
    state = await connect();
    peer = await openRaw(shared.zk);
  });
  const storedLength = async (path) =>
    (await peer.send(raw.getData(shared.chroot + path))).body.readInt32BE();

  it('reads as empty, with a flag that empty data lacks', async () => {
    await Promise.all([state.create('/null'), state.create('/empty')]);
    await peer.send(raw.request(5, sized(`${shared.chroot}/null`), int(-1), int(-1)));
    const [nulled, empty] = await Promise.all([state.getNode('/null'), state.getNode('/empty')]);
    assert.deepEqual([nulled.data, nulled.hasNullData], [Buffer.alloc(0), true]);
    assert.deepEqual(await firstValueFrom(state.watchNode('/null')), nulled);
    assert.deepEqual(Object.keys(empty), ['data', 'stat']);
    await state.setData('/null', nulled.data);
    assert.equal(await storedLength('/null'), 0);
  });

  it('is written for NULL_DATA, and for nothing else', async function () {
    needsWireDriver(this);
    await Promise.all([state.create('/b', 'old'), state.create('/d', 'old'), state.create('/f')]);
    await Promise.all([
      state.create('/a', NULL_DATA),
      state.setData('/b', NULL_DATA),
      state.transaction([
        { type: 'create', path: '/c', data: NULL_DATA },
        { type: 'setData', path: '/d', data: NULL_DATA },
      ]),
      state.setData('/e/new', NULL_DATA),
      assert.rejects(state.setData('/f', null), /not null/),
    ]);
    const lengths = await Promise.all(['/a', '/b', '/c', '/d', '/e/new', '/f'].map(storedLength));
    assert.deepEqual(lengths, [-1, -1, -1, -1, -1, 0]);
  });
});
