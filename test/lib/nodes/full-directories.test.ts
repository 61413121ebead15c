import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { ClusterState, Mutex, OutcomeUnknownError, SequenceOverflowError } from 'zk-cluster-state';
import { startZooKeeper } from 'zk-cluster-state/testing';
import { findInstallation } from '../../../dist/testing/runtimes.js';
import { closing, needsInstalledServer, needsServer } from '../../support/context.js';
import { losingCreate, reaches, untilEqual } from '../../support/waiting.js';

const DIRECTORIES = ['/plain', '/own', '/twice', '/numbered', '/watched', '/lock'];

describe('a directory that has had 2^31 - 1 children @soak', () => {
  let zk, dataDir, proxy, state, other;

  before(async function () {
    needsInstalledServer(this);
    needsServer(this, '3.6');
    dataDir = mkdtempSync(join(tmpdir(), 'zk-cluster-state-test-'));
    const program = fileURLToPath(new URL('FullDirectories.java', import.meta.url));
    await promisify(execFile)('java', [
      '-cp',
      findInstallation(),
      program,
      dataDir,
      ...DIRECTORIES,
    ]);
    zk = await startZooKeeper({ runtime: 'installed', config: { dataDir } });
  });

  after(async () => {
    await zk?.close();
    if (dataDir) rmSync(dataDir, { recursive: true, force: true });
  });

  beforeEach(async () => {
    proxy = closing(await zk.proxy());
    state = closing(await ClusterState.connect(proxy.connectString));
    other = closing(await ClusterState.connect(zk.connectString));
  });

  const losingReply = (path, write, meanwhile) =>
    losingCreate({ state, proxy }, 'loseReply', path, write, meanwhile);

  it('refuses a sequential create whose number is taken', async () => {
    assert.equal(await state.createSequential('/plain/n-'), '/plain/n-2147483647');
    const overflow = { name: 'SequenceOverflowError', path: '/plain', message: /new path/ };
    await assert.rejects(state.createSequential('/plain/n-'), overflow);
    const operations = [
      { type: 'check', path: '/plain' },
      { type: 'create', path: '/plain/n-', sequential: true },
    ] as const;
    await assert.rejects(state.transaction(operations), { ...overflow, index: 1 });
    await assert.rejects(state.create('/plain/n-2147483647'), { name: 'NodeExistsError' });
  });

  it('leaves no ephemeral or protected node with a number that orders nothing', async () => {
    const kinds = [{ protected: true }, { mode: 'ephemeral' }, { mode: 'ephemeral' }];
    await Promise.all(
      kinds.map((kind) =>
        assert.rejects(
          state.create('/own/n-', '', { ...kind, sequential: true }),
          SequenceOverflowError,
        ),
      ),
    );
    assert.deepEqual(await state.getChildren('/own'), []);
    await assert.rejects(new Mutex(state, '/lock').acquire(), { message: /new path/ });
  });

  it('gets no second create of a node that another client has consumed', async () => {
    await state.getChildren('/twice');
    const consume = () => other.deleteNode('/twice/job', { version: 0 });
    const creating = losingReply('/twice/', () => state.create('/twice/job'), consume);
    await assert.rejects(creating, OutcomeUnknownError);
    assert.deepEqual(await other.getChildren('/twice'), []);
  });

  it('gets no second sequential create', async () => {
    const create = () => state.createSequential('/numbered/n-');
    await assert.rejects(
      losingReply('/numbered/', create, () => {}),
      OutcomeUnknownError,
    );
  });

  it('fires a callback for a child that was added during an outage', async () => {
    const events = [];
    state.register(({ type }) => events.push(type));
    await state.getChildren('/watched', { watch: true });
    await proxy.refuse();
    await reaches(state, 'suspended');
    await other.create('/watched/child');
    await proxy.heal();
    await untilEqual(() => events, ['child']);
  });
});
