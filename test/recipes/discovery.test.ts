import assert from 'node:assert/strict';
import { firstValueFrom } from 'rxjs';
import {
  CREATOR_ONLY_ACL,
  GroupMember,
  InvalidOptionError,
  InvalidPathError,
  NodeExistsError,
  Perms,
  ServiceDiscovery,
  ValidationError,
} from 'zk-cluster-state';
import { as, closing, connect, connectViaProxy, DRIVER, T } from '../support/context.js';
import { assertKeepsNothing } from '../support/memory.js';
import { quiesce, reaches, record, text, track, until, untilEqual } from '../support/waiting.js';

const SPRING = 'org.springframework.cloud.zookeeper.discovery.ZookeeperInstance';
const creatorOnly = (user) => ({ ...as(user), acl: CREATOR_ONLY_ACL });

describe('GroupMember', () => {
  it('shows members and payloads, returns after an expiry, and leaves on close', async () => {
    const { state, proxy } = await connectViaProxy();
    const a = closing(new GroupMember(state, '/group', { id: 'a', payload: 'one' }));
    const b = closing(new GroupMember(await connect(), '/group', { id: 'b', payload: '' }));
    const members = record(b.members$, (all) => [...all].map((entry) => entry.join('=')).sort());
    await Promise.all([a.start(), b.start()]);
    await members.shows(['a=one', 'b=']);
    await a.setPayload('two');
    await proxy.refuse();
    await proxy.expireSession();
    await members.shows(['b=']);
    await proxy.heal();
    await members.shows(['a=two', 'b=']);
    await a.close();
    await members.shows(['b=']);
    for (const id of ['a/b', '..'])
      assert.throws(() => new GroupMember(state, '/group', { id }), InvalidPathError);
  });

  const member = (state, payload) =>
    closing(new GroupMember(state, '/group', { id: 'a', payload }));

  it('tells a second member with the same id on one client, which leaves the first alone', async () => {
    const { state, proxy } = await connectViaProxy();
    const [first, second] = [member(state, 'first'), member(state, 'second')];
    await Promise.all([first.start(), assert.rejects(second.start(), NodeExistsError)]);
    const node = await state.getNode('/group/a');
    await second.close();
    assert.deepEqual([await state.getNode('/group/a'), text(node.data)], [node, 'first']);
    await proxy.expireSession();
    await until(async () => (await state.getNode('/group/a')).stat.czxid > node.stat.czxid);
    await Promise.all([first.close(), member(state, 'third').start()]);
    assert.equal(text(await state.getData('/group/a')), 'third');
  });

  it('goes on waiting for a predecessor when a second member of its client gives up', async () => {
    const [state, old] = [await connect(), await connect()];
    await member(old, 'old').start();
    const first = track(member(state, 'first').start());
    const second = member(state, 'second');
    const refused = assert.rejects(second.start(), { name: 'ClosedError' });
    await quiesce(state);
    const closed = second.close();
    await quiesce(state);
    assert.equal(first.settled, false);
    await Promise.all([old.close(), first.promise, refused, closed]);
    assert.equal(text(await state.getData('/group/a')), 'first');
  });

  it('joins, changes and leaves through lost replies, under a creator-only ACL', async function () {
    if (DRIVER === 'native') this.skip();
    const { state, proxy } = await connectViaProxy(creatorOnly('app'));
    const [friend, stranger] = [await connect(as('app')), await connect()];
    const a = member(state, 'one');
    for (const [step, stored] of [
      [() => a.start(), 'one'],
      [() => a.setPayload('two'), 'two'],
      [() => proxy.expireSession(), 'two'],
      [() => a.close(), undefined],
    ]) {
      await proxy.loseReply({ path: '/group/a' });
      await step();
      await untilEqual(async () => text(await friend.getData('/group/a')), stored);
      if (stored) await assert.rejects(stranger.getData('/group/a'), { name: 'NoAuthError' });
      await reaches(state, 'reconnected');
      await quiesce(state);
    }
  });

  async function abortStartInOutage() {
    const [{ state, proxy }, other] = [await connectViaProxy(), await connect()];
    await state.mkdirs('/group');
    await proxy.loseReply({ path: '/group/a', thenRefuse: true });
    const [a, abort] = [member(state, 'one'), new AbortController()];
    const starting = a.start({ signal: abort.signal });
    await reaches(state, 'suspended');
    abort.abort();
    return { state, proxy, other, a, rejected: assert.rejects(starting, { name: 'AbortError' }) };
  }

  it('leaves no node after a start that was aborted with its reply lost, and can start again', async () => {
    const { proxy, other, a, rejected } = await abortStartInOutage();
    await rejected;
    assert.deepEqual(await other.getChildren('/group'), ['a']);
    await proxy.heal();
    await untilEqual(() => other.getChildren('/group'), []);
    await a.start();
    assert.equal(text(await other.getData('/group/a')), 'one');
  });

  it('closes in the outage in which its start was aborted, and leaves no node afterwards', async () => {
    const { state, proxy, other, a, rejected } = await abortStartInOutage();
    await Promise.all([rejected, a.close()]);
    assert.deepEqual(await other.getChildren('/group'), ['a']);
    const { sessionId } = state.inspect();
    await proxy.heal();
    await untilEqual(() => other.getChildren('/group'), []);
    assert.equal(state.inspect().sessionId, sessionId);
  });

  it('stays a member if only one of two starts is aborted', async () => {
    const state = await connect();
    const a = member(state, 'one');
    const refused = a.start({ signal: AbortSignal.abort() });
    await Promise.all([assert.rejects(refused, { name: 'AbortError' }), a.start()]);
    await a.setPayload('two');
    assert.equal(text(await state.getData('/group/a')), 'two');
  });

  it('keeps nothing if it is only read from, and never closed @soak', async () => {
    const state = await connect();
    record(member(state, '').members$);
    const read = () => firstValueFrom(new GroupMember(state, '/group', { id: 'a' }).members$);
    await assertKeepsNothing(read);
  });
});

describe('ServiceDiscovery', () => {
  let state, proxy, discovery, reader;
  const register = (id, details = {}) =>
    discovery.register({ name: 'api', id, address: '127.0.0.1', port: 80, ...details });
  const ids = (instances) => instances.map(({ id }) => id).join();
  beforeEach(async () => {
    ({ state, proxy } = await connectViaProxy());
    discovery = closing(new ServiceDiscovery(state, '/services'));
    reader = closing(new ServiceDiscovery(await connect(), '/services'));
  });

  it('registers, updates, returns after an expiry, and unregisters', async () => {
    const seen = record(reader.watch('api'), (all) =>
      all.map(({ id, port }) => `${id}:${port}`).join(),
    );
    await seen.shows('');
    const [a] = [await register('a'), await register('b')];
    await assert.rejects(register('a'), NodeExistsError);
    await Promise.all([a.update({ port: 81 }), a.update({ payload: 'blue' })]);
    await proxy.refuse();
    await proxy.expireSession();
    await seen.shows('');
    await proxy.heal();
    await seen.shows('a:81,b:80');
    assert.deepEqual((await reader.instances('api'))[0], a.instance);
    assert.deepEqual([a.instance.payload, await reader.names()], ['blue', ['api']]);
    await a.unregister();
    await seen.shows('b:80');
    await discovery.close();
    await seen.shows('');
  });

  it('lists the good instances beside an empty one and one holding "{", and goes on', async () => {
    const errors = record(reader.errors$, ({ path }) => path);
    await Promise.all([
      register('a'),
      register('b'),
      state.create('/services/api/empty'),
      state.create('/services/api/brace', '{'),
    ]);
    assert.equal(ids(await reader.instances('api')), 'a,b');
    assert.deepEqual(errors.values.splice(0).sort(), [
      '/services/api/brace',
      '/services/api/empty',
    ]);
    const seen = record(reader.watch('api'), ids);
    await seen.shows('a,b');
    await register('c');
    await seen.shows('a,b,c');
    assert.equal(errors.values.length, 2);
  });

  it('writes nothing that would break a Java reader', async () => {
    for (const [field, value] of [
      ['payload', [1]],
      ['payload', { '@class': 'not a class' }],
      ['port', '80'],
      ['port', 2 ** 31],
      ['uriSpec', '{scheme}://'],
      ['enabled', 'yes'],
    ]) {
      await assert.rejects(
        register('a', { [field]: value }),
        (error) => error instanceof ValidationError && error.message.includes(field),
      );
    }
    await assert.rejects(register('a', { registrationTimeUTC: 'today' }), /Unknown option/);
    await assert.rejects(register('a/b'), InvalidPathError);
    assert.deepEqual(await state.getChildren('/'), []);
  });

  it('provides instances in turn or at random, skipping disabled and failing ones', async () => {
    await Promise.all([
      register('a'),
      register('b'),
      register('c'),
      register('off', { enabled: false }),
    ]);
    const take = async (provider, count) => {
      const taken = [];
      while (taken.length < count) taken.push(await provider.get());
      return taken;
    };
    await using provider = reader.provider('api', { downMs: 500 });
    assert.equal(ids(await take(provider, 4)), 'a,b,c,a');
    provider.noteError({ id: 'b' });
    assert.equal(ids(await take(provider, 3)), 'c,a,c');
    await until(async () => (await provider.get()).id === 'b');
    await using random = reader.provider('api', { strategy: 'random' });
    assert.deepEqual([...new Set(ids(await take(random, 200)).split(','))].sort(), ['a', 'b', 'c']);
    await discovery.close();
    await untilEqual(() => provider.get(), undefined);
  });

  it('provides no instance that Spring has drained', async () => {
    const status = (instance_status) => ({
      payload: { '@class': SPRING, metadata: { instance_status } },
    });
    await Promise.all([
      register('a', status('OUT_OF_SERVICE')),
      register('b', status('UP')),
      register('c', { payload: { '@class': SPRING, metadata: null } }),
    ]);
    await using provider = reader.provider('api');
    assert.equal(ids([await provider.get(), await provider.get(), await provider.get()]), 'b,c,b');
  });

  it('provides only what passes the filter', async () => {
    await Promise.all([register('a'), register('b', { port: 81 })]);
    let wanted = 81;
    await using provider = reader.provider('api', { filter: ({ port }) => port === wanted });
    assert.equal(ids([await provider.get(), await provider.get()]), 'b,b');
    wanted = 82;
    assert.equal(await provider.get(), undefined);
  });

  it('has a provider that recovers once its service is readable again', async () => {
    const open = (perms) => [{ scheme: 'world', id: 'anyone', perms }];
    await register('a');
    await using provider = discovery.provider('api');
    const errors = record(provider.errors$, ({ name }) => name);
    assert.equal((await provider.get()).id, 'a');
    await state.setAcl('/services/api', open(Perms.ALL & ~Perms.READ));
    await proxy.cut();
    await errors.shows('NoAuthError');
    await assert.rejects(provider.get(), { name: 'NoAuthError' });
    await state.setAcl('/services/api', open(Perms.ALL));
    assert.equal((await provider.get()).id, 'a');
  });

  it('gives the instance that failed longest ago when all have failed', async () => {
    await Promise.all([register('a'), register('b'), register('off', { enabled: false })]);
    await using provider = reader.provider('api');
    for (const id of ['off', 'b', 'a']) provider.noteError({ id });
    assert.equal((await provider.get()).id, 'b');
    provider.noteError({ id: 'b' });
    assert.equal((await provider.get()).id, 'a');
  });

  it('stores a plain payload as a HashMap, which Curator can read', async () => {
    await register('a', { payload: { zone: 'a' } });
    const [{ payload }] = await reader.instances('api');
    assert.deepEqual(payload, { '@class': 'java.util.HashMap', zone: 'a' });
  });

  it("writes Spring's payload on request, whose status follows enabled", async () => {
    const a = await register('a', { spring: { metadata: { zone: 'a' } } });
    const payload = async () => (await reader.instances('api'))[0].payload;
    assert.deepEqual(await payload(), {
      '@class': SPRING,
      id: 'a',
      name: 'api',
      metadata: { zone: 'a' },
    });
    await a.update({ enabled: false });
    await a.update({ spring: { metadata: { zone: 'b' } } });
    assert.deepEqual((await payload()).metadata, { zone: 'b', instance_status: 'OUT_OF_SERVICE' });
    await a.update({ enabled: true });
    assert.deepEqual((await payload()).metadata, { zone: 'b', instance_status: 'UP' });
    await assert.rejects(a.update({ port: null }), /needs a port/);
    await assert.rejects(register('b', { spring: true, payload: 'x' }), /not payload/);
    await assert.rejects(register('b', { spring: { metadata: { n: [] } } }), /metadata.n/);
  });

  it('refuses bad arguments with a typed error', async () => {
    const [a, provider] = [await register('a'), reader.provider('api')];
    for (const call of [
      () => provider.noteError(null),
      () => provider.noteError(undefined),
      () => provider.noteError('a'),
      () => provider.get(null),
      () => reader.provider('api', null),
      () => reader.provider('api', { filter: 'zone' }),
      () => reader.watch(null),
      () => reader.instances('api', null),
      () => reader.names(null),
      () => discovery.register(null),
      () => discovery.register({ name: 'api' }, null),
      () => register('b', { spring: null }),
      () => register('b', { spring: 'yes' }),
      () => a.update(null),
      () => new ServiceDiscovery(null, '/services'),
      () => new GroupMember(state, '/group'),
      () => new GroupMember(state, '/group', { id: 'a' }).start(null),
    ]) {
      await assert.rejects(async () => call(), InvalidOptionError, String(call));
    }
  });

  it('tells a second discovery of the client that the id is taken, and keeps the first', async () => {
    const { instance } = await register('a');
    await using second = new ServiceDiscovery(state, '/services');
    await assert.rejects(second.register({ name: 'api', id: 'a', port: 81 }), NodeExistsError);
    assert.deepEqual(await reader.instances('api'), [instance]);
  });

  it('applies an update that spans a lost reply or an expiry, and none that was aborted', async () => {
    const a = await register('a');
    await proxy.loseReply({ path: '/api/a' });
    await a.update({ port: 81 });
    await proxy.refuse();
    await reaches(state, 'suspended');
    const abort = new AbortController();
    const aborted = assert.rejects(a.update({ port: 82 }, { signal: abort.signal }), {
      name: 'AbortError',
    });
    const updating = a.update({ payload: 'blue' });
    abort.abort();
    await proxy.expireSession();
    await proxy.heal();
    await Promise.all([aborted, updating]);
    assert.deepEqual([a.instance.port, a.instance.payload], [81, 'blue']);
    assert.deepEqual(await reader.instances('api'), [a.instance]);
    assert.notEqual((await state.getNode('/services/api/a')).stat.ephemeralOwner, 0n);
  });

  it('takes back a registration that was aborted with its reply lost', async () => {
    await register('b');
    await proxy.loseReply({ path: '/api/a', thenRefuse: true });
    const abort = new AbortController();
    const registering = discovery.register({ name: 'api', id: 'a' }, { signal: abort.signal });
    await reaches(state, 'suspended');
    abort.abort();
    await assert.rejects(registering, { name: 'AbortError' });
    assert.equal(ids(await reader.instances('api')), 'a,b');
    await proxy.heal();
    await untilEqual(async () => ids(await reader.instances('api')), 'b');
  });

  it('mends its damaged node at the next update, and reports it', async () => {
    const a = await register('a');
    const errors = record(a.errors$, ({ name }) => name);
    await (await connect()).setData('/services/api/a', '{');
    await a.update({ payload: 'blue' });
    assert.deepEqual(await reader.instances('api'), [{ ...a.instance, port: 80, payload: 'blue' }]);
    assert.equal(errors.values[0], 'ValidationError');
  });

  it('waits for a predecessor that it may not read, and keeps its own ACL through an expiry', async function () {
    if (DRIVER === 'native') this.skip();
    await state.mkdirs('/services/api');
    const old = await connect(creatorOnly('old'));
    await new ServiceDiscovery(old, '/services').register({ name: 'api', id: 'a' });
    const ours = await connectViaProxy({ ...creatorOnly('new'), sessionTimeoutMs: T });
    const mine = closing(new ServiceDiscovery(ours.state, '/services'));
    const registering = track(mine.register({ name: 'api', id: 'a', port: 81 }));
    await quiesce(ours.state);
    assert.equal(registering.settled, false);
    await old.close();
    const a = await registering.promise;
    await ours.proxy.expireSession();
    await a.update({ payload: 'blue' });
    assert.deepEqual(await mine.instances('api'), [{ ...a.instance, port: 81 }]);
    await assert.rejects(state.getData('/services/api/a'), { name: 'NoAuthError' });
  });

  it('keeps nothing if it is only read from, and never closed @soak', async () => {
    const direct = await connect();
    const read = () => new ServiceDiscovery(direct, '/services').instances('api');
    await assertKeepsNothing(read);
  });
});
