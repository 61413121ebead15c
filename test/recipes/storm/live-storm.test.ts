import assert from 'node:assert/strict';
import { Perms, StormClusterState } from 'zk-cluster-state';
import { closing, connect } from '../../support/context.js';

/** What Storm's `StormClusterStateImpl` makes at its start. Each holds the byte 7. */
const FOLDERS =
  'assignments storms supervisors workerbeats errors blobstore nimbuses logconfigs backpressure';

describe('the root of an Apache Storm cluster', () => {
  const refusal = { name: 'InvalidOptionError', message: /^\/storm holds .* Apache Storm/ };
  let state;
  const open = async (root) => closing(await StormClusterState.open(state, { root }));
  beforeEach(async () => {
    state = await connect();
    for (const name of FOLDERS.split(' ')) await state.setData(`/storm/${name}`, Buffer.of(7));
  });

  it('is refused, as is a root inside its folders, and nothing is written', async () => {
    for (const root of ['/storm', '/storm/supervisors', '/storm/nimbuses/app']) {
      await assert.rejects(open(root), refusal);
    }
    assert.deepEqual((await state.getChildren('/storm')).sort(), FOLDERS.split(' ').sort());
    for (const name of ['supervisors', 'nimbuses']) {
      assert.deepEqual(await state.getChildren(`/storm/${name}`), []);
    }
  });

  it('is refused where this client may write but not read', async () => {
    const writeOnly = [{ scheme: 'world', id: 'anyone', perms: Perms.ALL & ~Perms.READ }];
    for (const path of ['/storm/storms', '/storm']) await state.setAcl(path, writeOnly);
    await assert.rejects(open('/storm'), refusal);
  });

  it('is not confused with a root beside its folders, or with collections of the same names', async () => {
    const storm = await open('/storm/app');
    for (const name of FOLDERS.split(' ')) await storm.collection(name).set('a', 1);
    assert.equal(await (await open('/storm/app')).collection('storms').get('a'), 1);
  });
});
