import assert from 'node:assert/strict';
import * as zk from 'zk-cluster-state';
import { checkTls } from '../../dist/lib/driver/security.js';
import { deepCopy, deepFreeze } from '../../dist/lib/support/index.js';
import { as, closing, connect, DRIVER } from '../support/context.js';
import { openStorm } from '../support/recipes.js';
import { record, until } from '../support/waiting.js';

/** Changes all of a value that lets itself be changed. */
function spoil(value) {
  if (typeof value !== 'object' || value === null) return;
  if (Buffer.isBuffer(value)) return void value.fill('#');
  if (value instanceof Date) return void value.setTime(1);
  if (value instanceof Map || value instanceof Set) {
    value.forEach(spoil);
    [...value, ...value.values(), ...value.entries()].forEach(spoil);
    if (!Object.isFrozen(value)) value.clear();
    return;
  }
  for (const [key, part] of Object.entries(value)) {
    if (typeof part === 'object') spoil(part);
    else Reflect.set(value, key, 'spoilt');
  }
}

describe('what a caller changes', () => {
  describe('after it got it', () => {
    it("reaches no other subscriber's node", async () => {
      const state = await connect();
      const stat = await state.setData('/a', 'data');
      const first = record(state.watchNode('/a'), spoil);
      const second = record(state.watchNode('/a'));
      await second.shows({ data: Buffer.from('data'), stat });
      assert.equal(first.values.length, 1);
    });

    it('reaches no other reader of a cache', async () => {
      const records = new zk.Collection(await connect(), '/records');
      await records.set('a', { tags: ['x'], limits: { rate: 1 } });
      const cache = await records.cache();
      spoil(cache.get('a'));
      spoil(cache.all);
      assert.throws(() => (cache.all as Map<string, unknown>).delete('a'), TypeError);
      assert.deepEqual(cache.all, new Map([['a', { tags: ['x'], limits: { rate: 1 } }]]));
      assert.equal(cache.get('a'), cache.get('a'));
    });

    it('reaches no cached record that cannot be frozen, and no later map of a watch', async () => {
      const valueOf = (text) => ({
        bytes: Buffer.from(text),
        map: new Map([['at', new Date(5)]]),
        set: new Set([{ text }]),
      });
      const codec = {
        encode: ({ bytes }) => bytes,
        decode(data) {
          const value = valueOf(String(data));
          spoil(data);
          return value;
        },
      };
      const state = await connect();
      const records = new zk.Collection(state, '/records', { codec });
      await records.set('a', valueOf('a'));
      const cache = await records.cache();
      const maps = record(records.watchAll());
      spoil(await until(() => maps.values[0]));
      await records.set('b', valueOf('b'));
      const expected = new Map(['a', 'b'].map((id) => [id, valueOf(id)]));
      await maps.shows(expected);
      spoil(await until(() => cache.get('b')));
      spoil(cache.all);
      assert.deepEqual(cache.all, expected);
      assert.equal(String(await state.getData('/records/a')), 'a');
    });

    it('hides no later value of a watch', async () => {
      const value = new zk.SharedValue(await connect(), '/value');
      await value.set('a');
      const seen = record(value.value$, (data) => [String(data), data.fill('b')][0]);
      await seen.shows('a');
      await value.set('b');
      await seen.shows('b');
    });

    it('reaches no service instance', async () => {
      const discovery = closing(new zk.ServiceDiscovery(await connect(), '/services'));
      const registration = await discovery.register({ name: 'api', port: 1, payload: { a: 1 } });
      const expected = structuredClone(registration.instance);
      const provider = discovery.provider('api');
      spoil(registration.instance);
      spoil(await provider.get());
      assert.deepEqual([registration.instance, await provider.get()], [expected, expected]);
    });

    it('reaches no machine id and no guarder', async () => {
      const distributor = closing(new zk.MachineIdDistributor(await connect()));
      const guarder = closing(new zk.DefaultMachineIdGuarder(distributor));
      const instance = { instanceId: 'a', stable: false };
      const machine = await distributor.distribute('ids', undefined, instance);
      guarder.register('ids', instance);
      const read = () => [machine.instance, machine.layout, guarder.getGuardianStates()];
      const expected = JSON.stringify(read());
      spoil(read());
      record(guarder.guardianStates$, spoil);
      assert.equal(JSON.stringify(read()), expected);
    });

    it('reaches no constant', () => {
      for (const constant of [zk.Perms, zk.CREATOR_ONLY_ACL[0], zk.codecs, zk.codecs.json]) {
        assert.ok(Object.isFrozen(constant));
      }
    });
  });

  describe('after it gave it', () => {
    it('is not written to a node', async () => {
      const state = await connect();
      const given = [Buffer.from('a'), Buffer.from('a'), Buffer.from('a'), Buffer.from('a')];
      const writes = [
        state.create('/new/a', given[0]),
        state.setData('/new/b', given[1]),
        state.setEphemeralNode('/new/c', given[2]),
        new zk.SharedValue(state, '/new/d').compareAndSet('', given[3]),
      ];
      spoil(given);
      await Promise.all(writes);
      for (const name of 'abcd') assert.equal(String(await state.getData(`/new/${name}`)), 'a');
    });

    it("is not written to Storm's records", async () => {
      const storm = await openStorm();
      await storm.topologies.activate('id', { name: 'a' });
      const changes = { componentExecutors: { bolt: 2 } };
      const merging = storm.topologies.merge('id', changes);
      spoil(changes);
      assert.deepEqual((await merging).componentExecutors, { bolt: 2 });
    });

    it('is not written to a key or its ACL', async function () {
      if (DRIVER === 'native') this.skip();
      const storm = await openStorm(await connect(as('ann')));
      const hold = await new zk.Mutex(storm.state, '/lock').acquire();
      const newKey = () => ({ key: 'a2V5', userName: 'ann', expirationTimeMillis: 1 });
      for (const [version, fence] of [undefined, hold].entries()) {
        const [key, acl] = [newKey(), [zk.digestAclEntry('ann:pass:word')]];
        const adding = storm.workerKeys.add('service', 'id', version, key, { acl, fence });
        spoil([key, acl]);
        await adding;
        assert.deepEqual(await storm.workerKeys.get('service', 'id', version), newKey());
      }
    });

    it('is not written to a service instance', async () => {
      const discovery = closing(new zk.ServiceDiscovery(await connect(), '/services'));
      const registration = await discovery.register({ name: 'api' });
      const payload = { zone: 'a' };
      const updating = registration.update({ payload });
      spoil(payload);
      await updating;
      assert.deepEqual(registration.instance.payload, { '@class': 'java.util.HashMap', zone: 'a' });
    });

    it('takes no fence from a transaction', async function () {
      if (DRIVER === 'native') this.skip();
      const storm = await openStorm();
      const hold = await new zk.Mutex(storm.state, '/lock').acquire();
      await hold.release();
      const options = { fence: hold };
      const writing = storm.transaction((tx) => tx.set(storm.collection('a'), 'id', 1), options);
      options.fence = undefined;
      await assert.rejects(writing, zk.FencedError);
    });

    it('is not used for a later TLS connection', () => {
      const given = { key: Buffer.from('key'), ca: [Buffer.from('ca')] };
      const kept = checkTls(given);
      spoil(given);
      assert.deepEqual(kept, { key: Buffer.from('key'), ca: [Buffer.from('ca')] });
    });
  });
});

describe('deepFreeze and deepCopy', () => {
  it('take cycles, deep nesting, odd keys and objects that are frozen on top', () => {
    const cycle = JSON.parse('{ "__proto__": { "a": 1 } }');
    cycle.self = cycle;
    const nested = JSON.parse('['.repeat(20_000) + ']'.repeat(20_000));
    const value = Object.freeze({ cycle, nested, url: new URL('http://localhost') });
    const copy = deepCopy(value);
    assert.deepEqual(copy.cycle, cycle);
    assert.ok(copy.cycle.self === copy.cycle && copy.cycle !== cycle && copy.url === value.url);
    assert.ok(deepFreeze(value) && Object.isFrozen(cycle) && !Object.isFrozen(value.url));
  });
});
