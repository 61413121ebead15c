import assert from 'node:assert/strict';
import { Collection, InvalidPathError, Perms } from 'zk-cluster-state';
import { connect, DRIVER } from '../support/context.js';
import { openStorm } from '../support/recipes.js';

describe('a path with an empty name', () => {
  const refusal = { name: 'InvalidPathError', message: /empty name/ };

  it('is refused by every call that deletes a node or replaces its ACL', async () => {
    const state = await connect();
    await state.setData('/tenants/logs', 'kept');
    const readOnly = [{ scheme: 'world', id: 'anyone', perms: Perms.READ }];
    for (const path of ['/tenants/', '/tenants//logs', '//tenants', '/tenants/logs//']) {
      await assert.rejects(state.deleteNode(path), refusal);
      await assert.rejects(state.deleteNode(path, { recursive: true }), { ...refusal, path });
      await assert.rejects(state.deleteNode(path, { version: -1 }), refusal);
      await assert.rejects(state.setAcl(path, readOnly), refusal);
      if (DRIVER === 'native') continue;
      const operations = [
        { type: 'check', path },
        { type: 'delete', path },
      ] as const;
      await assert.rejects(state.transaction(operations), { ...refusal, index: 1 });
    }
    assert.equal(String(await state.getData('/tenants//logs/')), 'kept');
  });

  it('cannot come from an empty id', async () => {
    const storm = await openStorm();
    await storm.errors.setUp('topology');
    await storm.errors.tearDown('');
    assert.deepEqual(await storm.errors.ids(), ['topology']);
    await storm.state.mkdirs('/tenants');
    await assert.rejects(new Collection(storm.state, '/tenants').delete(''), /non-empty/);
    await assert.rejects(storm.state.deleteNode('//'), InvalidPathError);
    assert.ok(await storm.state.exists('/tenants'));
  });
});
