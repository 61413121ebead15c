import assert from 'node:assert/strict';
import { AsyncLocalStorage } from 'node:async_hooks';
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { firstValueFrom } from 'rxjs';
import {
  ClosedError,
  ConnectionError,
  LeaderLatch,
  Mutex,
  OutcomeUnknownError,
} from 'zk-cluster-state';
import { VIEW } from '../../../dist/lib/view.js';
import { afterTest, closing, connect, connectViaProxy, shared, T } from '../../support/context.js';
import { startProgram } from '../../support/processes.js';
import { aborted, reaches, record, text, until } from '../../support/waiting.js';

describe('sessions', () => {
  it('resumes the session after a cut, with its ephemeral nodes', async () => {
    const { state, proxy } = await connectViaProxy();
    const connection = record(state.connection$);
    await state.create('/e', '', { mode: 'ephemeral' });
    await proxy.cut();
    await connection.shows('reconnected');
    assert.equal(await state.exists('/e'), true);
    await state.close();
    assert.deepEqual(connection.values, ['connected', 'suspended', 'reconnected', 'closed']);
    assert.ok(connection.completed);
  });

  it('opens a new session when the server has expired the old', async () => {
    const { state, proxy } = await connectViaProxy();
    const connection = record(state.connection$);
    const { sessionId } = state.inspect();
    await proxy.expireSession();
    await connection.shows('reconnected');
    assert.deepEqual(connection.values, ['connected', 'suspended', 'lost', 'reconnected']);
    assert.notEqual(state.inspect().sessionId, sessionId);
  });

  it('gives a session up by its own clock, without reaching a server', async () => {
    const { state, proxy } = await connectViaProxy({ sessionTimeoutMs: 1000 });
    await proxy.silence();
    await reaches(state, 'lost');
    assert.equal(state.inspect().sessionId, undefined);
    await proxy.heal();
    assert.equal(await state.exists('/'), true);
  });

  it('ends a session that it gave up but that the ensemble has kept', async () => {
    const { state, proxy } = await connectViaProxy({ sessionTimeoutMs: 60_000 });
    await state.create('/e', '', { mode: 'ephemeral' });
    state[VIEW]().client.link.session.timeoutMs = 100;
    await proxy.refuse();
    await reaches(state, 'lost');
    await proxy.heal();
    assert.equal(await state.exists('/e'), false);
  });

  it('holds calls through an outage, and fails them truthfully at the timeout', async () => {
    const { state, proxy } = await connectViaProxy({ operationTimeoutMs: 1500 });
    await state.create('/x', 'old');
    await proxy.silence();
    await assert.rejects(state.setData('/x', 'sent'), OutcomeUnknownError);
    await proxy.refuse();
    await reaches(state, 'suspended');
    const error = await state.create('/never').catch((thrown) => thrown);
    assert.ok(error instanceof ConnectionError);
    assert.ok(error.message.includes(proxy.connectString));
    const waiting = state.create('/later');
    await proxy.heal();
    await waiting;
    assert.deepEqual(await state.getChildren('/'), ['later', 'x']);
  });

  it('ends a wait for a connection on abort and on close', async () => {
    const { state, proxy } = await connectViaProxy();
    await proxy.refuse();
    await reaches(state, 'suspended');
    const signal = AbortSignal.timeout(20);
    await assert.rejects(state.setData('/x', '', { signal }), { name: 'TimeoutError' });
    const waiting = assert.rejects(state.setData('/x', ''), ClosedError);
    await state.close();
    await waiting;
  });

  it('can be closed from a watch callback', async () => {
    const state = await connect();
    const closed = new Promise((resolve) =>
      state.watchData('/x').subscribe(() => resolve(state.close())),
    );
    await closed;
    assert.equal(state.inspect().connection, 'closed');
  });

  it('keeps locks, watches and new sessions under the chroot', async () => {
    const { state, proxy } = await connectViaProxy();
    const outside = closing(await state.constructor.connect(shared.zk.connectString));
    const before = await outside.getChildren('/');
    const tree = record(state.watchTree('/'));
    const hold = await new Mutex(state, '/lock').acquire();
    await state.setEphemeralNode('/kept', 'x');
    await proxy.expireSession();
    await aborted(hold.signal);
    await new Mutex(state, '/lock').acquire();
    await until(() => outside.exists(`${shared.chroot}/kept`));
    assert.equal((await outside.getChildren(`${shared.chroot}/lock`)).length, 1);
    assert.deepEqual(await outside.getChildren('/'), before);
    await until(() => tree.values.some(({ path }) => path === '/kept'));
    assert.ok(tree.values.every(({ path = '' }) => !path.includes(shared.chroot)));
  });
});

describe('seeing inside', () => {
  function listen(name) {
    const messages = [];
    const listener = (message) => messages.push(message);
    subscribe(`zk-cluster-state:${name}`, listener);
    afterTest(() => unsubscribe(`zk-cluster-state:${name}`, listener));
    return messages;
  }

  it('gives a plain snapshot', async () => {
    const { state, proxy } = await connectViaProxy({ sessionTimeoutMs: 600_000 });
    const latch = closing(new LeaderLatch(state, '/leader'));
    await latch.start();
    await latch.awaitLeadership();
    await record(state.watchData('/x')).shows(undefined);
    // The latch sends requests of its own, for its watches and its lease.
    await until(() => state.inspect().watches === 3);
    const inFlight = state.inspect().requestsInFlight;
    const read = state.exists('/');
    const { sessionId, leaseLeftMs, holding, ...rest } = JSON.parse(
      JSON.stringify(state.inspect()),
    );
    await read;
    assert.deepEqual(holding, [
      { kind: 'leadership', path: '/leader', token: String(latch.leadership.token) },
    ]);
    assert.match(sessionId, /^0x[0-9a-f]+$/);
    assert.ok(leaseLeftMs > 0 && leaseLeftMs <= 48_000);
    assert.deepEqual(rest, {
      healthy: true,
      connection: 'connected',
      server: proxy.connectString,
      sessionTimeoutMs: 60_000,
      watches: 3,
      keptNodes: 0,
      requestsInFlight: inFlight + 1,
      requestsQueued: 0,
      running: [],
    });
  });

  it('publishes operations, retries and session changes', async () => {
    const { state, proxy } = await connectViaProxy();
    const [operations, retries, sessions] = ['operation', 'retry', 'session'].map(listen);
    await proxy.loseReply({ operation: 'getData' });
    await state.getData('/x');
    const error = await state.setData('/x', '', { version: 1 }).catch((thrown) => thrown);
    assert.deepEqual(
      operations.map((each) => [each.operation, each.path, each.error, each.durationMs > 0]),
      [
        ['getNode', '/x', undefined, true],
        ['setData', '/x', error, true],
      ],
    );
    assert.deepEqual(retries, [{ operation: 'getNode', path: '/x', retry: 1 }]);
    const sessionId = BigInt(state.inspect().sessionId);
    assert.deepEqual(sessions, [
      { connection: 'suspended', sessionId, server: undefined },
      { connection: 'reconnected', sessionId, server: proxy.connectString },
    ]);
  });

  it("keeps the caller's AsyncLocalStorage context across awaits and retries", async () => {
    const { state, proxy } = await connectViaProxy({ sessionTimeoutMs: T });
    const storage = new AsyncLocalStorage();
    await proxy.loseReply({ operation: 'getData' });
    const work = async () => {
      const seen = text(await state.update(`/${storage.getStore()}`, () => storage.getStore()));
      await firstValueFrom(state.watchData('/x'));
      return [
        seen,
        await new Mutex(state, '/lock').run(() => storage.getStore()),
        storage.getStore(),
      ];
    };
    const results = await Promise.all(['a', 'b'].map((name) => storage.run(name, work)));
    assert.deepEqual(results.flat().join(''), 'aaabbb');
  });

  it('logs sessions under DEBUG, but no data or credentials, and else prints nothing', async () => {
    const program = `(async () => {
      const state = await require('zk-cluster-state').ClusterState.connect(process.argv[1],
        { auth: [{ scheme: 'digest', credentials: 'user:hunter2' }] });
      await state.setData('/x', 'hunter2');
      await state.close();
    })()`;
    const run = async (DEBUG) => {
      const args = ['-e', program, shared.zk.connectString + shared.chroot];
      const client = startProgram(process.execPath, args, { env: { ...process.env, DEBUG } });
      assert.equal(await client.exited, 0);
      return client.messages.join() + client.stderr;
    };
    assert.match(await run('zk-cluster-state:*'), /^(?!.*hunter2).*session.*connected.*closed/s);
    assert.equal(await run(''), '');
  });
});
