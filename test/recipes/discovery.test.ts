import assert from 'node:assert/strict';
import {
  GroupMember,
  InvalidPathError,
  NodeExistsError,
  ServiceDiscovery,
  ValidationError,
} from 'zk-cluster-state';
import { closing, connect, connectViaProxy } from '../support/context.js';
import { record, until, untilEqual } from '../support/waiting.js';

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
      ['payload', { zone: 'a' }],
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
});
