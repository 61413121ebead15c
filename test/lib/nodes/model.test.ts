import assert from 'node:assert/strict';
import { isDeepStrictEqual } from 'node:util';
import fc from 'fast-check';
import { ClusterState, StormClusterState } from 'zk-cluster-state';
import { address, closing, connect, shared } from '../../support/context.js';
import { possibleStates } from '../../support/model.js';
import { quiesce, reaches, until } from '../../support/waiting.js';

const { MODEL_SEED = 12, MODEL_RUNS = 40 } = process.env;
const NODES = ['/root/all/a', '/root/all/b'];
const RECORDS = { persistent: '/root/all/p', ephemeral: '/root/all/e' };
const PATHS = [...NODES, ...Object.values(RECORDS)];

const json = JSON.stringify;
const append = (value) => (old) => `${old ?? ''}+${value}`;
const parse = (data) => data && JSON.parse(data);
const ok = () => 'ok';

/** Each is a rule of the model, and the call that should follow it. */
const CALLS = {
  create: [
    'create',
    ({ state }, { path, value, mode }, o) =>
      state.create(path, json(value), { mode, ...o }).then(ok),
  ],
  setData: [
    'set',
    ({ state }, { path, value, version }, o) =>
      state.setData(path, json(value), { version, ...o }).then(ok),
  ],
  update: [
    'update',
    ({ state }, { path, value }, o) =>
      state.update(path, (old) => json(append(value)(parse(old))), o).then(parse),
  ],
  deleteNode: [
    'delete',
    ({ state }, { path, version }, o) => state.deleteNode(path, { version, ...o }).then(ok),
  ],
  setEphemeralNode: [
    'keep',
    ({ state }, { path, value }, o) => state.setEphemeralNode(path, json(value), o).then(ok),
  ],
  release: ['release', ({ state }, { path }) => state.releaseEphemeralNode(path).then(ok)],
  clear: [
    'clear',
    ({ state }, _, o) => state.deleteNode('/root/all', { recursive: true, ...o }).then(ok),
  ],
  transaction: [
    'move',
    ({ state }, { path, second, value }, o) =>
      state
        .transaction(
          [
            { type: 'delete', path },
            { type: 'setData', path: second, data: json(value) },
          ],
          o,
        )
        .then(ok),
  ],
  set: [
    'set',
    ({ persistent }, { value, version }, o) =>
      persistent.set('p', value, { version, ...o }).then(ok),
  ],
  change: ['update', ({ persistent }, { value }, o) => persistent.update('p', append(value), o)],
  remove: ['delete', ({ persistent }, _, o) => persistent.delete('p', o).then(ok)],
  announce: ['keep', ({ ephemeral }, { value }, o) => ephemeral.set('e', value, o).then(ok)],
  amend: ['update', ({ ephemeral }, { value }, o) => ephemeral.update('e', append(value), o)],
  withdraw: ['delete', ({ ephemeral }, _, o) => ephemeral.delete('e', o).then(ok)],
};

const anyPath = fc.constantFrom(...PATHS);
const version = fc.constantFrom(undefined, undefined, undefined, 0, -1, 99);
const call = (name, fields = {}, weight = 3) => ({
  weight,
  arbitrary: fc.record({
    name: fc.constant(name),
    ending: fc.constantFrom('await', 'await', 'go on', 'go on', 'go on', 'abort', 'abort later'),
    ...fields,
  }),
});
const onRecord = (kind) => ({ path: fc.constant(RECORDS[kind]) });
const step = fc.oneof(
  call('create', { path: anyPath, mode: fc.constantFrom('persistent', 'ephemeral') }),
  call('setData', { path: anyPath, version }, 6),
  call('update', { path: anyPath }, 5),
  call('deleteNode', { path: anyPath, version }),
  call('setEphemeralNode', { path: fc.constantFrom(...NODES) }, 4),
  call('release', { path: anyPath }, 1),
  call('clear', {}, 1),
  call('transaction', { path: anyPath, second: anyPath }),
  call('set', { ...onRecord('persistent'), version }),
  call('change', onRecord('persistent')),
  call('remove', onRecord('persistent'), 1),
  call('announce', onRecord('ephemeral')),
  call('amend', { ...onRecord('ephemeral'), keeps: fc.constant(true) }),
  call('withdraw', onRecord('ephemeral'), 1),
  { weight: 6, arbitrary: fc.record({ company: fc.constantFrom('accepted', 'refused') }) },
  {
    weight: 12,
    arbitrary: fc.record({
      fault: fc.constantFrom('cut', 'expire', 'loseReply', 'loseReply', 'loseRequest'),
      skip: fc.nat(2),
    }),
  },
);

describe('any sequence of writes, faults and aborts', () => {
  it('gives results, and leaves a state, that the manual allows @soak', async function () {
    this.timeout(Math.max(60_000, MODEL_RUNS * 2000));
    const other = await connect();
    const proxy = closing(await shared.zk.proxy());
    let runs = 0;
    const outcomes = new Set();

    async function run(steps) {
      const chroot = `/${runs++}`;
      await using state = await ClusterState.connect(address(proxy) + chroot, {
        retry: { retries: 50 },
      });
      await using storm = await StormClusterState.open(state, { root: '/root' });
      const targets = {
        state,
        persistent: storm.collection('all'),
        ephemeral: storm.collection('all', undefined, { ephemeral: true }),
      };
      const [calls, pending] = [[], []];
      const expire = async () => {
        await Promise.all([reaches(state, 'lost'), proxy.expireSession()]);
        await state.sync();
      };
      // Writes outside the model, whose batch the next calls join, and may see rolled back.
      const accompany = (company, index) =>
        company === 'refused'
          ? state.setData(`/missing-${index}`, '', { version: 0 })
          : state.setData('/', '');
      for (const [index, { fault, skip, company, ending, ...fields }] of steps.entries()) {
        if (company) {
          pending.push(accompany(company, index).catch(() => {}));
        } else if (fault === 'expire') {
          // A call that has been aborted may still be at work, so only a finished one cannot race.
          for (const each of calls) each.raced ||= [undefined, 'unknown'].includes(each.outcome);
          calls.push({ rule: 'expire' });
          await until(() => state.inspect().sessionId);
          await expire();
        } else if (fault) {
          await proxy[fault]({ skip });
        } else {
          const [rule, make] = CALLS[fields.name];
          const made = { ...fields, rule, value: `v${index}` };
          const controller = new AbortController();
          const failed = (error) =>
            error === 'abort' || error.code === 'OUTCOME_UNKNOWN'
              ? 'unknown'
              : (error.code ?? error.stack);
          calls.push(made);
          pending.push(
            make(targets, made, { signal: controller.signal })
              .catch(failed)
              .then((outcome) => outcomes.add((made.outcome = outcome))),
          );
          if (ending === 'await') await pending.at(-1);
          if (ending === 'abort') controller.abort('abort');
          if (ending === 'abort later') setTimeout(() => controller.abort('abort'), 1);
        }
      }
      await Promise.all(pending);
      await proxy.heal();
      await quiesce(state);

      const observe = async () => {
        const nodes = await Promise.all(PATHS.map((path) => other.getNode(chroot + path)));
        return nodes.map((node) => node && [parse(node.data), node.stat.ephemeralOwner !== 0n]);
      };
      const show = (model) =>
        PATHS.map((path) => model[path] && [model[path].value, model[path].kind !== 'persistent']);
      const reachesOneOf = (states) =>
        until(async () => {
          const seen = await observe();
          const matching = states.filter((model) => isDeepStrictEqual(show(model), seen));
          assert.ok(
            matching.length > 0,
            `${json(seen)} is none of ${json(states)} after\n${calls.map((each) => json(each)).join('\n')}`,
          );
          return matching;
        }, 5000);
      const states = await reachesOneOf(possibleStates(calls));
      // One more expiry tells kept nodes from plain ephemeral ones, and shows what they remember.
      await quiesce(state);
      await expire();
      await quiesce(state);
      await reachesOneOf(
        states.map((model) =>
          Object.fromEntries(Object.entries(model).filter(([, { kind }]) => kind !== 'ephemeral')),
        ),
      );
    }

    const property = fc.asyncProperty(fc.array(step, { minLength: 25, maxLength: 40 }), run);
    await fc.assert(property, {
      seed: Number(MODEL_SEED),
      numRuns: Number(MODEL_RUNS),
      endOnFailure: true,
    });
    for (const outcome of ['ok', 'unknown', 'NO_NODE', 'NODE_EXISTS', 'BAD_VERSION'])
      assert.ok(outcomes.has(outcome), outcome);
  });
});
