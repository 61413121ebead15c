import assert from 'node:assert/strict';
import { SnowflakeLayout } from 'zk-cluster-state';
import { check } from '../../dist/scripts/faults/checker.js';
import { range } from '../support/waiting.js';

let terms = 0;
const held = (process, resource, token, from, to, shared = false) => ({
  type: 'held',
  term: terms++,
  process,
  session: `s${process}`,
  resource,
  token: String(token),
  from,
  to,
  shared,
});

function ids(process, ms, sequence = 0) {
  const id = new SnowflakeLayout(undefined, 3).pack({
    timestamp: Date.UTC(2030, 0) + ms,
    machineId: 1,
    sequence,
  });
  return { type: 'ids', process, holder: 0, ids: [String(id)] };
}

const health = (grow) =>
  range(12).map((n) => ({
    type: 'health',
    process: 'a',
    descriptors: 30,
    heapBytes: 1e7,
    ...grow(n),
  }));

function soundHistory() {
  const view = () => ({ setting: '7', members: ['a'], tree: { '/tree': '' } });
  const places = ['/leader', '/quiet-leader', '/members', '/ids/@machine-ids/ids/instances/x'];
  return {
    entries: [
      ...['leader', 'quiet-leader', 'mutex'].flatMap((each) => [
        held('a', each, 1, 0, 10),
        held('b', each, 2, 11, 20),
      ]),
      ...[
        held('a', 'rw-lock', 1, 0, 10),
        held('b', 'rw-lock', 3, 11, 20, true),
        held('c', 'rw-lock', 2, 12, 20, true),
      ],
      ...[held('a', 'semaphore', 1, 0, 10, true), held('b', 'semaphore', 2, 0, 10, true)],
      ...[ids('a', 0), ids('a', 0, 1), ids('b', 1)],
      ...[
        ['one', 'applied'],
        ['two', 'unknown'],
        ['three', 'unknown'],
        ['four', 'refused'],
      ].map(([tag, outcome]) => ({ type: 'update', tag, outcome })),
      ...health((n) => ({ heapBytes: 1e7 * Math.min(n, 3) })),
    ],
    faults: [],
    ending: {
      workers: [
        {
          process: 'a',
          view: view(),
          leads: ['leader', 'quiet-leader'],
          sessions: ['s'],
          kept: 'k',
          idleCpuShare: 0.02,
          deafSockets: 0,
        },
      ],
      server: view(),
      ephemerals: places.map((place) => ({ path: `${place}/n`, owner: 's', data: 'k' })),
      updateTags: ['one', 'two'],
    },
  };
}

describe("the fault run's checker", () => {
  const add =
    (...more) =>
    ({ entries }) =>
      entries.push(...more);
  const worker =
    (changes) =>
    ({ ending }) =>
      Object.assign(ending.workers[0], changes);

  it('accepts a sound history, and an overlap only after an expiry from outside', () => {
    const history = soundHistory();
    assert.deepEqual(check(history), []);
    history.entries.push(held('c', 'leader', 3, 15, 30));
    history.faults.push({ kind: 'expire', from: 16, to: 17, expired: ['sb'] });
    assert.equal(check(history).length, 1);
    history.faults[0].from = 14;
    assert.deepEqual(check(history), []);
  });

  for (const [violation, spoil, finding] of [
    ['two leaders', add(held('c', 'leader', 3, 19, 30)), /^overlap: b and c held leader/],
    ['two mutex holders', add(held('c', 'mutex', 3, 12, 13)), /^overlap.*mutex/],
    ['a writer beside readers', add(held('d', 'rw-lock', 4, 19, 30)), /^overlap.*rw-lock/],
    [
      'three holders of two permits',
      add(held('c', 'semaphore', 3, 5, 6, true)),
      /^overlap.*semaphore/,
    ],
    ['a token that shrinks', add(held('c', 'leader', 1, 21, 30)), /^token/],
    ['a token that two share', add(held('c', 'leader', 2, 21, 30)), /^token/],
    ['an id from two holders', add(ids('c', 1)), /^id: b\/0 and c\/0/],
    ['an id twice from one', add(ids('b', 1)), /^id: b\/0 repeated/],
    ['a lost update', ({ ending }) => ending.updateTags.shift(), /^update: one was applied, but/],
    ['an update applied twice', ({ ending }) => ending.updateTags.push('two'), /twice/],
    [
      'a refused update that was applied',
      ({ ending }) => ending.updateTags.push('four'),
      /^update: four/,
    ],
    ['no leader in the end', worker({ leads: ['quiet-leader'] }), /^ending: 0 hold leader/],
    ['a dead watch', ({ ending }) => (ending.server.tree['/tree/a'] = ''), /^watch/],
    [
      'an orphan',
      ({ ending }) => ending.ephemerals.push({ path: '/leader/m', owner: 's' }),
      /^orphan: \/leader\/m/,
    ],
    [
      'a kept node that is gone',
      ({ ending }) => ending.ephemerals.splice(2, 1),
      /^missing.*members/,
    ],
    ['a kept node with old data', worker({ kept: 'newer' }), /^kept node/],
    ['a crash', add({ type: 'trouble', process: 'a', message: 'crashed: SIGABRT' }), /SIGABRT/],
    ['a spin', worker({ idleCpuShare: 1 }), /^spin/],
    ['a deaf socket', worker({ deafSockets: 1 }), /^socket/],
    [
      'leaking descriptors',
      add(...health((n) => ({ process: 'b', descriptors: 3 * n }))),
      /^leak.*descriptors/,
    ],
    [
      'a leaking heap',
      add(...health((n) => ({ process: 'b', heapBytes: 1e6 * n }))),
      /^leak.*heap/,
    ],
    ['a run in which nobody led', ({ entries }) => entries.splice(0, 2), /^no progress/],
  ]) {
    it(`finds ${violation}`, () => {
      const history = soundHistory();
      spoil(history);
      const findings = check(history);
      assert.equal(findings.length, 1, findings.join('\n'));
      assert.match(findings[0], finding);
    });
  }
});
