import assert from 'node:assert/strict';
import { ClusterState, ConnectionError, ProtocolError } from 'zk-cluster-state';
import { startZooKeeper } from 'zk-cluster-state/testing';
import { fatalErrorFor, refusalFor } from '../../../dist/lib/driver/refusals.js';
import {
  as,
  connect,
  DRIVER,
  needsRealServer,
  needsServer,
  needsWireDriver,
} from '../../support/context.js';
import { int } from '../../support/raw-client.js';
import { asVersion35, closedPort, listen, relay, withoutOpcodes } from '../../support/relay.js';
import { range, record, text, untilEqual } from '../../support/waiting.js';

/** With this, a test fails by its own timeout unless the error is prompt. */
const patient = { connectTimeoutMs: 600_000 };

describe('errors name their cause', () => {
  it('for every code that a server can send', () => {
    const codes = [...range(8).map((n) => -1 - n), -12, -13, -14, -100, -101, -102, -103, -108];
    codes.push(...range(6).map((n) => -110 - n), ...range(8).map((n) => -118 - n), -127);
    const messages = codes.map(
      (code) =>
        (fatalErrorFor(code, 'zk') ?? refusalFor(code, { type: 'delete', path: '/x' })).message,
    );
    assert.deepEqual(
      messages.filter((message) => /-\d/.test(message)),
      [],
    );
    assert.equal(new Set(messages).size, codes.length);
    assert.match(refusalFor(-999, { type: 'delete', path: '/x' }).message, /error -999.*log/);
  });

  it('for a server that enforces authentication, at once and with one session', async function () {
    needsRealServer(this);
    needsServer(this, '3.7');
    await using zk = await startZooKeeper({
      config: { 'enforce.auth.enabled': true, 'enforce.auth.schemes': 'digest' },
    });
    const before = (await zk.metrics()).global_sessions;
    await assert.rejects(connect(patient, zk), {
      name: 'NoAuthError',
      message: /requires authentication/,
    });
    assert.ok((await zk.metrics()).global_sessions <= before + 1);
    await (await connect(as('ann'), zk)).close();
  });

  it('for a closed port, and for one that accepts and then drops', async () => {
    const [closed, dropping] = [await closedPort(), await listen((socket) => socket.destroy())];
    await assert.rejects(
      ClusterState.connect(`${closed},${dropping.connectString}`, { connectTimeoutMs: 400 }),
      {
        name: 'ConnectionError',
        message: /\(refused the connection\), .*\(accepted the connection, then dropped it/,
      },
    );
  });

  it('for requests that an overloaded server throttles', async function () {
    needsRealServer(this);
    needsServer(this, '3.7');
    // It takes one write at a time, each for 100 ms, and throttles those that have waited a second.
    // So it throttles the end of a burst, and lets a client connect however busy the machine is.
    await using zk = await startZooKeeper({
      config: { request_throttle_max_requests: 1, flushDelay: 300, throttled_op_wait_time: 1000 },
    });
    await using state = await ClusterState.connect(zk.connectString, {
      driver: DRIVER,
      retry: { retries: 0 },
    });
    // No batch can set an ACL, so each of these is a request of its own.
    const acl = [{ scheme: 'world', id: 'anyone', perms: 31 }];
    await state.create('/n');
    const outcomes = await Promise.allSettled(range(30).map(() => state.setAcl('/n', acl)));
    const throttled = outcomes.findIndex(({ status }) => status === 'rejected');
    const error = outcomes[throttled].reason;
    assert.ok(error instanceof ConnectionError);
    assert.match(error.message, /throttled/);
    const applied = outcomes.filter(({ status }) => status === 'fulfilled').length;
    assert.equal((await state.getNode('/n')).stat.aversion, applied);
  });

  it('for a server before 3.5, and for one without containers', async function () {
    needsWireDriver(this);
    const lowest = { name: 'UnsupportedError', message: /needs ZooKeeper 3\.5\.5 or later/ };
    await assert.rejects(connect(patient, await withoutOpcodes([15, 19, 103])), lowest);
    const state = await connect({}, await withoutOpcodes([19]));
    const connection = record(state.connection$);
    await assert.rejects(state.create('/x', '', { mode: 'container' }), lowest);
    // The server hangs up some time after its refusal, and may answer more before that.
    await untilEqual(() => connection.values, ['connected', 'suspended', 'reconnected']);
    await state.sync();
  });

  it('for what a server of 3.5 lacks, without losing a connection to it', async function () {
    needsWireDriver(this);
    const state = await connect({}, await asVersion35());
    const connection = record(state.connection$);
    await Promise.all(range(20).map((n) => state.setData(`/n${n}`, String(n))));
    const read = await Promise.all(range(20).map((n) => state.getData(`/n${n}`)));
    assert.deepEqual(read.map(Number), range(20));
    await assert.rejects(state.whoAmI(), { name: 'UnsupportedError', message: /3\.7/ });
    assert.deepEqual(connection.values, ['connected']);
  });

  it('for whoAmI on a server of 3.6, whose hang-up takes no later write with it', async function () {
    needsWireDriver(this);
    needsServer(this, '3.6');
    const state = await connect({}, await withoutOpcodes([107]));
    for (let round = 0; round < 5; round++) {
      await assert.rejects(state.whoAmI(), { name: 'UnsupportedError' });
      await state.setAcl('/', [{ scheme: 'world', id: 'anyone', perms: 31 }]);
    }
  });

  it('for a read-only server that answers the handshake with a reply', async function () {
    needsWireDriver(this);
    const header = Buffer.concat([int(16), Buffer.alloc(12), int(-119)]);
    const readOnly = await relay({ reply: () => header });
    await assert.rejects(
      connect({ connectTimeoutMs: 300 }, readOnly),
      /read-only, because it has no quorum/,
    );
  });
});

describe('a peer that breaks the protocol', () => {
  before(function () {
    needsWireDriver(this);
  });

  for (const [kind, greeting] of [
    ['a web server', 'HTTP/1.1 400 Bad Request\r\n\r\n'],
    ['an SSH server', 'SSH-2.0-OpenSSH_9.2\r\n'],
    ['one that announces 2 GB', Buffer.from('7fffffff00', 'hex')],
    ['one that announces a negative length', Buffer.from('ffffffff00', 'hex')],
  ]) {
    it(`is refused at once, if it is ${kind}`, async () => {
      const port = await listen((socket) => socket.write(greeting));
      await assert.rejects(connect(patient, port), {
        name: 'ProtocolError',
        message: /not a client port of ZooKeeper/,
      });
    });
  }

  for (const [damage, change] of [
    ['is cut short', (frame) => Buffer.concat([int(24), frame.subarray(4, 28)])],
    ['has no header', () => Buffer.concat([int(2), Buffer.alloc(2)])],
    ['answers no request', (frame) => (frame.writeInt32BE(123_456, 4), frame)],
    ['has a negative length inside', (frame) => (frame.writeInt32BE(-7, 20), frame)],
  ]) {
    it(`costs only the connection, if a reply ${damage}`, async () => {
      let damaged = 0;
      let limit = 1;
      const reply = (frame) =>
        frame.includes('marked') && damaged++ < limit ? change(frame) : frame;
      const state = await connect({ retry: { retries: 2 } }, await relay({ reply }));
      const { sessionId } = state.inspect();
      await state.setData('/x', 'marked');
      assert.equal(text(await state.getData('/x')), 'marked');
      limit = Infinity;
      const error = await state.getData('/x').catch((thrown) => thrown);
      assert.ok(error instanceof ConnectionError && error.cause instanceof ProtocolError);
      assert.equal(await state.exists('/x'), true);
      assert.equal(state.inspect().sessionId, sessionId);
    });
  }

  it('fails only the read whose reply exceeds maxReplyBytes', async () => {
    const state = await connect({ maxReplyBytes: 10_000 });
    await Promise.all([
      state.setData('/large', Buffer.alloc(20_000)),
      state.setData('/small', 'x'),
    ]);
    const [before, large, after] = await Promise.allSettled(
      ['/small', '/large', '/small'].map((path) => state.getData(path)),
    );
    assert.deepEqual([text(before.value), text(after.value)], ['x', 'x']);
    assert.deepEqual([large.reason.name, large.reason.path], ['ProtocolError', '/large']);
    assert.match(large.reason.message, /maxReplyBytes/);
  });
});
