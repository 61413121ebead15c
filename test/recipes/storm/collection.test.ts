import assert from 'node:assert/strict';
import fc from 'fast-check';
import {
  BadVersionError,
  ClosedError,
  CREATOR_ONLY_ACL,
  InvalidDataError,
  MachineIdDistributor,
  StormClusterState,
  ValidationError,
} from 'zk-cluster-state';
import { z } from 'zod';
import { normalizePath } from '../../../dist/lib/protocol/paths.js';
import { decodeName, encodeName } from '../../../dist/recipes/support/names.js';
import { address, connect, connectViaProxy, DRIVER } from '../../support/context.js';
import { openStorm } from '../../support/recipes.js';
import { quiesce, range, record, text, until, untilEqual } from '../../support/waiting.js';

const Job = z.object({ hour: z.number(), owner: z.object({ name: z.string() }).optional() });

describe('collections', () => {
  let state, proxy, storm, jobs;
  beforeEach(async () => {
    ({ state, proxy } = await connectViaProxy({ sessionTimeoutMs: 60_000 }));
    storm = await openStorm(state);
    jobs = storm.collection('jobs', Job);
  });

  it('store plain JSON under <root>/<collection>/<id>', async () => {
    assert.deepEqual([await jobs.get('a'), await jobs.ids()], [undefined, []]);
    await jobs.set('a', { hour: 3 });
    assert.equal(text(await state.getData('/cluster-state/jobs/a')), '{"hour":3}');
    assert.deepEqual(await jobs.update('a', ({ hour }) => ({ hour: hour + 1 })), { hour: 4 });
    assert.deepEqual(await jobs.getVersioned('a'), { value: { hour: 4 }, version: 1 });
    await assert.rejects(jobs.set('a', { hour: 5 }, { version: 0 }), BadVersionError);
    await jobs.delete('a');
    assert.deepEqual(await jobs.ids(), []);
  });

  it('take any text as an id or name, and keep clear of their own nodes', async () => {
    const texts = [
      '',
      '.',
      '..',
      '...',
      'a/b',
      '%',
      '%2F',
      '@format',
      '@supervisors',
      '😀',
      '\ud800',
      'a\0b',
      'é 中',
      '__proto__',
    ];
    for (const each of texts) await storm.collection(each).set(each, each);
    for (const each of texts)
      assert.deepEqual([...(await storm.collection(each).getAll())], [[each, each]]);
    assert.deepEqual(await storm.supervisors.ids(), []);
    assert.deepEqual(
      ['a/b', '..', '@x@', '😀', 'é %', ''].map((each) => encodeName(each)),
      ['a%2Fb', '%2E.', '%40x@', '%uD83D%uDE00', 'é %25', '%'],
    );
    const unit = fc.oneof(
      fc.constantFrom(...'%/.@u0F'),
      fc.nat(0xffff).map((code) => String.fromCharCode(code)),
    );
    const property = fc.property(fc.string({ unit }), (each) => {
      const name = encodeName(each);
      assert.ok(
        decodeName(name) === each &&
          normalizePath(`/${name}`) === `/${name}` &&
          /^[^@/][^/]*$/s.test(name),
      );
    });
    fc.assert(property, { seed: 2, numRuns: 2000 });
  });

  it('refuse a write that fails the schema or that JSON would mangle, naming the field', async () => {
    await assert.rejects(
      jobs.set('a', { hour: 1, owner: { name: 7 } }),
      (error) =>
        error instanceof ValidationError &&
        /owner\.name/.test(error.message) &&
        error.issues[0].field === 'owner.name',
    );
    await assert.rejects(
      jobs.update('a', () => ({})),
      /hour/,
    );
    await assert.rejects(
      storm.collection('jobs', z.object({ at: z.date() })).set('a', { at: new Date() }),
      /at: /,
    );
    for (const field of [NaN, 1n, new Map(), new Set(), () => {}]) {
      await assert.rejects(storm.collection('jobs').set('a', { field }), /field: JSON cannot hold/);
    }
    await assert.rejects(storm.collection('jobs').set('a', undefined), ValidationError);
    assert.throws(() => storm.collection('jobs', { ephemeral: true }), /~standard/);
    assert.deepEqual(await jobs.ids(), []);
  });

  it('fix defaults at the write, and apply transforms once', async () => {
    let serial = 0;
    const withDefault = storm.collection(
      'a',
      z.object({ serial: z.number().default(() => ++serial) }),
    );
    const doubled = storm.collection(
      'b',
      z.number().transform((n) => n * 2),
    );
    await Promise.all([withDefault.set('x', {}), doubled.set('x', 4)]);
    assert.deepEqual(
      [await withDefault.get('x'), await withDefault.get('x'), await doubled.get('x')],
      [{ serial: 1 }, { serial: 1 }, 8],
    );
  });

  it('keep the order of writes under a slow schema', async () => {
    const slowFirst = storm.collection(
      'n',
      z.number().refine(async (n) => n > 0 || !(await quiesce(state))),
    );
    await Promise.all([
      slowFirst.set('x', 0),
      slowFirst.set('x', 1),
      slowFirst.set('y', 0),
      slowFirst.delete('y'),
    ]);
    assert.deepEqual([...(await slowFirst.getAll())], [['x', 1]]);
  });

  it('fail only the get of an invalid record; watches report it and go on', async () => {
    await jobs.set('good', { hour: 1 });
    await state.setData('/cluster-state/jobs/bad', '{"hour":"x"}');
    await state.setData('/cluster-state/jobs/50%', '{"hour":1}');
    await assert.rejects(jobs.get('bad'), ValidationError);
    const errors = record(
      jobs.errors$,
      (error) => error instanceof InvalidDataError && error.path.split('/').at(-1),
    );
    const all = record(jobs.watchAll(), Object.fromEntries);
    const one = record(jobs.watch('good'));
    await all.shows({ good: { hour: 1 } });
    assert.equal(all.values.length, 1);
    await state.setData('/cluster-state/jobs/good', Buffer.from([0x22, 0xff, 0x22]));
    await Promise.all([all.shows({}), one.shows(undefined)]);
    await Promise.all([jobs.set('bad', { hour: 2 }), jobs.set('good', { hour: 3 })]);
    await all.shows({ bad: { hour: 2 }, good: { hour: 3 } });
    await one.shows({ hour: 3 });
    await jobs.delete('good');
    await untilEqual(() => one.values, [{ hour: 1 }, undefined, { hour: 3 }, undefined]);
    assert.deepEqual(errors.values.sort(), ['50%', 'bad', 'good', 'good']);
  });

  it('load once, and then pay one read for one changed record @soak', async function () {
    if (DRIVER === 'native') this.skip();
    const theirs = (await openStorm()).collection('jobs', Job);
    await Promise.all(range(2500).map((n) => theirs.set(`job${n}`, { hour: n })));
    const all = record(jobs.watchAll(), (map) => [map.size, map.get('job7').hour]);
    await all.shows([2500, 7]);
    const { getData, ...others } = (await proxy.stats()).requests;
    await theirs.set('job7', { hour: -1 });
    await all.shows([2500, -1]);
    assert.deepEqual((await proxy.stats()).requests, { ...others, getData: getData + 1 });
    assert.equal(all.values.length, 2);
  });

  for (const ephemeral of [false, true]) {
    it(`lose no update of ${ephemeral ? 'an ephemeral' : 'a persistent'} record`, async () => {
      const counts = storm.collection('counts', undefined, { ephemeral });
      await counts.set('n', 100);
      await Promise.all(range(30).map(() => counts.update('n', (n) => n + 1)));
      assert.equal(await counts.get('n'), 130);
    });
  }

  it('lose no update of new records under an ACL that hides data', async function () {
    if (DRIVER === 'native') this.skip();
    const hidden = { auth: [{ scheme: 'digest', credentials: 'ann:pw' }], acl: CREATOR_ONLY_ACL };
    const all = await Promise.all(
      range(3).map(async () =>
        (await openStorm(await connect(hidden))).collection('counts', z.number()),
      ),
    );
    const seen = record(all[0].watchAll(), (map) => [...map.values()].join());
    await Promise.all(
      range(10).flatMap((id) => all.map((counts) => counts.update(`${id}`, (n = 0) => n + 1))),
    );
    await seen.shows(Array(10).fill(3).join());
  });
});

describe('StormClusterState', () => {
  it('closes what it started, and the ClusterState only if it opened it', async () => {
    const state = await connect();
    const storm = await StormClusterState.open(state);
    const latch = await storm.leaderLatch('leader', { id: 'a' });
    const machine = await storm.machineId('ids');
    await storm.supervisors.set('a', { hostname: 'a', timeSecs: 1 });
    const watch = record(storm.supervisors.watchAll());
    const claiming = storm.machineId('ids').catch(() => {});
    await Promise.all([storm.close(), storm.close(), claiming]);
    assert.deepEqual(
      [await latch.participants(), machine.signal.aborted, watch.completed],
      [[], true, true],
    );
    assert.deepEqual(await state.getChildren('/cluster-state/@supervisors'), []);
    assert.deepEqual(
      (await new MachineIdDistributor(state).list('ids')).map(({ status }) => status),
      ['free'],
    );
    await assert.rejects(storm.supervisors.ids(), ClosedError);
    await assert.rejects(storm.leaderLatch('leader'), ClosedError);
    await until(() => state.inspect().watches === 0);

    const owner = await StormClusterState.connect(address(), { root: '/other/' });
    await owner.close();
    assert.deepEqual([owner.root, owner.state.inspect().connection], ['/other', 'closed']);
  });

  it('marks its format, and refuses a later one', async () => {
    const { state } = await openStorm();
    assert.equal(text(await state.getData('/cluster-state/@format')), '1');
    await state.setData('/cluster-state/@format', '2');
    await assert.rejects(StormClusterState.connect(address()), /has format '2'/);
  });
});
