import assert from 'node:assert/strict';
import { SnowflakeLayout } from 'zk-cluster-state';
import { checkCoverage, sightings } from '../../dist/scripts/harness/checker/coverage.js';
import { check, ruleOf, RULES } from '../../dist/scripts/harness/checker/index.js';
import { INSTANCES, JOBS, LEADER, SHARDS } from '../../dist/scripts/harness/paths.js';
import { workloadsOf } from '../../dist/scripts/harness/workloads/index.js';
import { range } from '../support/waiting.js';

const PARTITIONS = range(7).map(String);
const PLAN = {
  workloads: [
    'leader',
    'quiet-leader',
    'mutex',
    'rw-lock',
    'semaphore',
    'partitions',
    'queue',
    'jobs',
    'ids',
    'updates',
    'tree',
    'presence',
    'barriers',
    'transfers',
  ],
  sessionTimeoutMs: 2000,
  drainMs: 1000,
  permits: 2,
  barrierSize: 3,
  partitions: PARTITIONS.length,
  machineBits: 3,
  isSimulated: true,
  maxAttempts: 3,
  periodsMs: [1000],
};

const findingsOf = (history) => [
  ...check(history),
  ...checkCoverage(workloadsOf(history.plan), sightings(history)),
];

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
  scopes: ['client'],
});
const draining = (...args) => ({ ...held(...args), isDraining: true });

/** It is worker 7's, and runs from 100 to 200 unless `more` says otherwise. */
const work = (call, resource, token, more) => ({
  type: 'work',
  id: terms++,
  process: '7.0',
  session: 's7',
  scopes: ['recipe', 'client'],
  call,
  resource,
  token: String(token),
  from: 100,
  to: 200,
  ending: 'done',
  ...more,
});
const close = (scope, from, to, process = '7.0') => ({ type: 'close', process, scope, from, to });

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

const write = (kind, tag, outcome, fence) => ({ type: 'write', kind, tag, outcome, fence });
const count = (outcome, count) => ({ type: 'count', process: 'a', outcome, count });
const barrier = (round, process, step, at) => ({ type: 'barrier', round, process, step, at });

const put = (tag, outcome) => ({
  type: 'put',
  tag,
  outcome,
  ids: outcome === 'applied' ? [tag, tag] : [],
});
const delivery = (tag, attempt) => ({ type: 'delivery', tag, id: tag, attempt });
const ack = (tag, token, outcome) => ({ type: 'ack', process: 'a', tag, token, outcome });
const run = (key, token) => work('runOnce', `job ${key}`, token, { process: 'a' });
const complete = (key, token) => ({ type: 'complete', key, token });

const account = (dueAt, more) => ({
  dueAt,
  outcome: 'completed',
  attempts: 1,
  skipped: 0,
  ...more,
});
const scheduled = (dueAt, token) => ({
  type: 'scheduled',
  process: 'a',
  id: terms++,
  dueAt,
  attempt: 1,
  token,
  isDone: true,
});

const GRANTS = {
  leader: { resource: 'leader', shared: false },
  mutex: { resource: 'mutex', shared: false },
  reader: { resource: 'rw-lock', shared: true },
  writer: { resource: 'rw-lock', shared: false },
  semaphore: { resource: 'semaphore', shared: true },
  partition: { resource: 'partition 0', shared: false },
  item: { resource: 'item x', shared: false },
  job: { resource: 'job x', shared: false },
};

const logged = (role, token, zxid, fenced) => ({
  ...GRANTS[role],
  token: String(token),
  zxid: String(zxid),
  tag: `${role}-${zxid}`,
  fenced,
});
const marker = (role, token, zxid) => logged(role, token, zxid, false);
const fenced = (role, token, zxid) => logged(role, token, zxid, true);

function soundHistory() {
  const view = () => ({
    setting: '7',
    members: ['a'],
    tree: { '/tree': '' },
    group: { 0: 'k' },
    services: { 0: 'k' },
    counters: { 0: { count: 4 } },
    accounts: { a: 60, b: 40 },
    owners: { 0: 'a' },
  });
  const keptPlaces = ['/members', '/group', '/services/api', '/counters'];
  const places = [
    LEADER,
    '/quiet-leader',
    ...keptPlaces,
    `${SHARDS}/members`,
    ...PARTITIONS.map((partition) => `${SHARDS}/locks/${partition}`),
    `${INSTANCES}/x`,
  ];
  return {
    plan: { ...PLAN },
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
      ].map(([tag, outcome]) => write('update', tag, outcome)),
      write('transfer', 'five', 'applied'),
      write('fenced write', 'six', 'applied'),
      ...Object.entries(GRANTS).map(([role, grant]) =>
        write('fenced write', role, 'fenced', grant),
      ),
      { type: 'audit', process: 'a', cents: 100 },
      ...[
        count('applied', 1),
        count('unknown'),
        count('applied', 3),
        count('refused'),
        count('applied', 4),
      ],
      ...[...'abc'].flatMap((each, n) => [
        barrier(1, each, 'entering', n),
        barrier(1, each, 'passed', 3),
        barrier(1, each, 'left', 4),
      ]),
      barrier(2, 'a', 'entering', 5),
      work('whileLeader', 'leader', 1, {
        aborted: { at: 150, error: 'ResignationRequestedError' },
      }),
      ...['item x', 'job x'].map((resource) => held('a', resource, 1, 0, 10)),
      ...PARTITIONS.map((partition) => held('a', `partition ${partition}`, 5, 0, 10)),
      ...[
        put('p', 'applied'),
        delivery('p', 1),
        ack('p', 1, 'fenced'),
        delivery('p', 2),
        ack('p', 2, 'unknown'),
        ack('p', 2, 'applied'),
      ],
      ...[put('q', 'applied'), delivery('q', 1), ack('q', 1, 'unknown')],
      ...[put('dead', 'applied'), put('r', 'unknown'), put('s', 'refused')],
      ...[run('k', '1'), run('k', '2'), complete('k', '2'), complete('k')],
      { type: 'order', tag: 'o', outcome: 'applied' },
      { type: 'trigger', tag: 't', outcome: 'applied' },
      ...[1000, 1500, 4000].map((dueAt) => scheduled(dueAt, 1)),
      ...health((n) => ({ heapBytes: 1e7 * Math.min(n, 3) })),
    ],
    faults: [],
    ending: {
      workers: [
        {
          process: 'a',
          view: view(),
          leads: ['leader', 'quiet-leader'],
          owns: PARTITIONS,
          sessions: ['s'],
          places: [],
          kept: Object.fromEntries(keptPlaces.map((place) => [place, 'k'])),
          idleCpuShare: 0.02,
          deafSockets: 0,
        },
      ],
      server: view(),
      queued: [],
      ephemerals: places.map((place) => ({ path: `${place}/n`, owner: 's', data: 'k' })),
    },
    stored: {
      tags: { update: ['one', 'two'], transfer: ['five'], 'fenced write': ['six'] },
      log: [
        // The first holder's marker lands late, which an unfenced write may.
        ...['leader', 'mutex', 'partition', 'item', 'job'].flatMap((role) => [
          fenced(role, 1, 10),
          marker(role, 2, 20),
          marker(role, 1, 25),
          fenced(role, 2, 30),
        ]),
        ...[
          fenced('writer', 1, 10),
          marker('reader', 2, 20),
          marker('reader', 3, 21),
          fenced('reader', 2, 30),
          marker('writer', 4, 40),
        ],
        ...[
          marker('semaphore', 1, 10),
          marker('semaphore', 2, 11),
          fenced('semaphore', 1, 12),
          marker('semaphore', 3, 20),
          fenced('semaphore', 2, 30),
        ],
      ],
      rounds: [2],
      deadLetters: [{ tag: 'dead', reason: 'attempts', attempts: 3 }],
      effects: { 'charge o': 1, 'ship o': 1 },
      stranded: [],
      schedule: [account(4000, { skipped: 2 }), account(1500, { trigger: 'x' }), account(1000)],
      unfinishedRuns: [],
      completed: { k: '2' },
    },
  };
}

describe('the checker', () => {
  const add =
    (...more) =>
    ({ entries }) =>
      entries.push(...more);
  const drop = (isDropped) => (history) =>
    (history.entries = history.entries.filter((entry) => !isDropped(entry)));
  const log =
    (...more) =>
    ({ stored }) =>
      stored.log.push(...more);
  const worker =
    (changes) =>
    ({ ending }) =>
      Object.assign(ending.workers[0], changes);

  it('lets a close take long only while its own link or a server is slow', () => {
    const findingsBeside = (kind, target, from = 100) => {
      const history = soundHistory();
      history.entries.push(close('client', 160, 9000));
      history.faults.push({ kind, target, from, to: from + 5000 });
      return findingsOf(history).map(ruleOf);
    };
    assert.deepEqual(findingsBeside('delay', 'worker 7'), []);
    assert.deepEqual(findingsBeside('lag', 'server 2'), []);
    assert.deepEqual(findingsBeside('delay', 'worker 1'), ['slow close']);
    assert.deepEqual(findingsBeside('lag', 'server 2', 9001), ['slow close']);
    assert.deepEqual(findingsBeside('strand', 'server 2'), ['slow close']);
  });

  it('lets a close wait for an update, and no longer', () => {
    const findingsUntil = (at) => {
      const history = soundHistory();
      const closing = close('client', 160, 9000);
      const update = { type: 'count', process: closing.process, at, outcome: 'refused' };
      history.entries.push(closing, update);
      return findingsOf(history).map(ruleOf);
    };
    assert.deepEqual([findingsUntil(8000), findingsUntil(2000)], [[], ['slow close']]);
  });

  it('gives a close the time to store an outcome, without that in which it was stopped', () => {
    const findingsAfter = (kind, target) => {
      const history = soundHistory();
      history.plan.operationTimeoutMs = 10_000;
      history.entries.push(work('schedule', 'schedule', 9), close('client', 13_000, 23_000));
      history.faults.push({ kind, target, from: 300, to: 12_900 });
      return findingsOf(history).map(ruleOf);
    };
    assert.deepEqual(findingsAfter('suspend', 'worker 7'), []);
    assert.deepEqual(findingsAfter('suspend', 'worker 1'), ['slow close']);
    assert.deepEqual(findingsAfter('pause', 'worker 7'), []);
    assert.deepEqual(findingsAfter('silence', 'worker 7'), ['slow close']);
  });

  it("lets a delay end early by a new quorum leader's clock, and by no more", () => {
    const findingsAt = (from, ...faults) => {
      const history = soundHistory();
      history.entries.push(
        { type: 'nack', process: '7.0', tag: 'p', token: '8', askedAt: 10, at: 11, delayMs: 1000 },
        work('consume', 'item p', 9, { from, to: from + 1 }),
      );
      history.faults.push(...faults);
      return findingsOf(history).map(ruleOf);
    };
    const election = { kind: 'kill server', target: 'server 1', from: 200, to: 300 };
    assert.deepEqual(findingsAt(800, election), []);
    assert.deepEqual(findingsAt(800), ['early delivery']);
    assert.deepEqual(findingsAt(400, election), ['early delivery']);
    const cut = { ...election, kind: 'cut', target: 'worker 7' };
    assert.deepEqual(findingsAt(800, cut), ['early delivery']);
  });

  it('lets a close wait for a handler that awaits its own ack', () => {
    const findingsOfAck = (call, at) => {
      const history = soundHistory();
      history.plan.operationTimeoutMs = 10_000;
      history.entries.push(work(call, 'item p', 9), close('client', 1000, 20_201), {
        ...ack('p', 1, 'unknown'),
        process: '7.0',
        at,
      });
      return findingsOf(history).map(ruleOf);
    };
    assert.deepEqual(findingsOfAck('consume', 20_200), []);
    assert.deepEqual(findingsOfAck('consume', 201), ['slow close']);
    assert.deepEqual(findingsOfAck('by hand', 20_200), ['slow close']);
  });

  it('accepts a sound history, and an overlap only after an expiry from outside', () => {
    const history = soundHistory();
    assert.deepEqual(findingsOf(history), []);
    history.entries.push(held('c', 'leader', 3, 15, 30));
    history.faults.push({ kind: 'expire', from: 16, to: 17, expired: ['sb'] });
    assert.equal(findingsOf(history).length, 1);
    history.faults[0].from = 14;
    assert.deepEqual(findingsOf(history), []);
  });

  it("excuses an overlap after the deletion of that holder's node, and of no other", () => {
    const history = soundHistory();
    history.entries.push(held('c', 'leader', 3, 15, 30));
    history.faults.push({ kind: 'delete holder', from: 14, to: 15, deleted: '9' });
    assert.match(findingsOf(history).join(), /^overlap: b and c/);
    history.faults[0].deleted = '2';
    assert.deepEqual(findingsOf(history), []);
  });

  it("matches a deleted node to a hold with a later token only by that hold's session and resource", () => {
    const findingsAfterDeleting = (deletedNode) => {
      const history = soundHistory();
      history.entries.push(
        work('run', 'leader', 2, { process: 'b', session: 'sb', from: 12, to: 20 }),
        held('c', 'leader', 3, 15, 30),
      );
      history.faults.push({ kind: 'delete holder', from: 14, to: 15, deleted: '0', deletedNode });
      return findingsOf(history).filter((finding) => ruleOf(finding) === 'overlap');
    };
    assert.deepEqual(findingsAfterDeleting({ path: '/leader/latch-1', session: 'sb' }), []);
    assert.equal(findingsAfterDeleting({ path: '/leader/latch-1', session: 'sa' }).length, 1);
    assert.equal(findingsAfterDeleting({ path: '/mutex/lock-1', session: 'sb' }).length, 1);
  });

  it('excuses no overlap after a request to resign', () => {
    const history = soundHistory();
    history.entries.push(held('c', 'leader', 3, 15, 30));
    history.faults.push({ kind: 'ask to resign', target: 'operator', from: 14, to: 15 });
    assert.match(findingsOf(history).join(), /^overlap: b and c/);
  });

  it("lets an item's attempt number come again once for each that was skipped", () => {
    const findingsAfter = (...attempts) => {
      const history = soundHistory();
      history.entries.push(...attempts.map((attempt) => delivery('p', attempt)));
      return findingsOf(history);
    };
    assert.deepEqual(findingsAfter(4, 4), []);
    assert.deepEqual(findingsAfter(3, 3), ['queue: p was doubled']);
    assert.deepEqual(findingsAfter(4, 4, 4), ['queue: p was doubled']);
    assert.deepEqual(findingsAfter(2, 9), ['queue: p was doubled']);
  });

  it('excuses no late fenced write', () => {
    const history = soundHistory();
    history.stored.log.push(fenced('leader', 1, 21));
    history.faults.push({ from: 11, deleted: '1' }, { from: 11, expired: ['sa'] });
    assert.match(
      findingsOf(history).join(),
      /^fence: leader-21 \(token 1\) at zxid 21 landed after/,
    );
  });

  it('finds a session that expires within its lease, unless that was forced', () => {
    const history = soundHistory();
    history.entries.push({ type: 'lease', process: 'a', session: 'sx', until: 500 });
    history.expiredAt = { sx: 501 };
    assert.deepEqual(findingsOf(history), []);
    history.expiredAt = { sx: 499 };
    assert.match(findingsOf(history).join(), /^lease: sx of a expired at 499/);
    history.faults.push({ kind: 'expire', from: 498, to: 500, expired: ['sx'] });
    assert.deepEqual(findingsOf(history), []);
  });

  it('blames a hasty retry on the client only if no fault was near', () => {
    const history = soundHistory();
    history.entries.push(
      work('consume', 'item p', 8, { ending: 'threw' }),
      work('consume', 'item p', 9, { from: 300 }),
    );
    history.faults.push({ kind: 'silence', target: 'worker 6', from: 0, to: 100 });
    assert.equal(findingsOf(history).length, 1);
    history.faults[0].target = 'worker 7';
    assert.deepEqual(findingsOf(history), []);
  });

  it('takes an item that was lost before a crash for no bystander', () => {
    const history = soundHistory();
    const aborted = { at: 150, error: 'LeaseLapsedError' };
    for (const process of ['1.0', '1.1', '1.2']) {
      const hung = work('consume', 'item p', 9, {
        process,
        aborted,
        to: undefined,
        ending: undefined,
      });
      history.entries.push(
        hung,
        { type: 'poison', process, tag: 'bad' },
        { type: 'loss', process },
      );
    }
    assert.deepEqual(findingsOf(history), []);
  });

  it('demands a report of each lost run, and no second run while that drains', () => {
    const findingsAfter = (...entries) => {
      const history = soundHistory();
      const aborted = { at: 150, error: 'LeaseLapsedError' };
      history.entries.push(work('consume', 'item p', 8, { aborted, to: 5000 }), ...entries);
      return findingsOf(history).map(ruleOf);
    };
    const report = { type: 'loss', process: '7.0' };
    const again = (from, process = '7.0') =>
      work('consume', 'item p', 9, { process, from, to: 6000 });
    assert.deepEqual(findingsAfter(report), []);
    assert.deepEqual(findingsAfter({ ...report, process: '6.0' }), ['silent loss']);
    assert.deepEqual(findingsAfter(report, again(500)), ['double run']);
    assert.deepEqual(findingsAfter(report, again(1150)), []);
    assert.deepEqual(findingsAfter(report, again(500, '6.0')), []);
  });

  it('lets a close end before a run that was skipped', () => {
    const findingsAfter = (error) => {
      const history = soundHistory();
      const aborted = { at: 165, error };
      history.entries.push(
        work('schedule', 'schedule', 9, { aborted, scopes: ['nightly'] }),
        close('nightly', 160, 170),
      );
      return findingsOf(history).map(ruleOf);
    };
    assert.deepEqual(findingsAfter('RunSkippedError'), []);
    assert.deepEqual(findingsAfter('ResignationRequestedError'), ['early close']);
  });

  it('lets a close end before work that has outlasted its drain', () => {
    const history = soundHistory();
    history.entries.push(work('run', 'mutex', 9, { to: 5000 }), close('client', 160, 1160));
    assert.deepEqual(findingsOf(history), []);
  });

  describe('after a jump of the clock, a deploy or a command', () => {
    const JUMP = { kind: 'jump clock', target: 'servers', from: 50, to: 60 };
    /** The rules that a sound history breaks after these changes. */
    const rulesAfter = ({ plan, entries = [], faults = [], schedule = [], letter }) => {
      const history = soundHistory();
      Object.assign(history.plan, plan);
      Object.assign(history.stored.deadLetters[0], letter);
      history.entries.push(...entries);
      history.faults.push(...faults);
      history.stored.schedule.push(...schedule);
      return [...new Set(findingsOf(history).map(ruleOf))];
    };
    const passedOver = (dueAt, more) =>
      account(dueAt, { outcome: 'skipped', attempts: 0, skipped: 1, ...more });

    it('lets a delay end early only if the clock jumped during it', () => {
      const entries = [
        { ...put('p', 'applied'), askedAt: 10, delayMs: 600 },
        work('consume', 'item p', 9),
      ];
      assert.deepEqual(rulesAfter({ entries, faults: [JUMP] }), []);
      assert.deepEqual(rulesAfter({ entries, faults: [{ ...JUMP, from: 101, to: 110 }] }), [
        'early delivery',
      ]);
    });

    it('lets a due time that was only skipped run after a jump, and no other', () => {
      const faults = [JUMP];
      assert.deepEqual(rulesAfter({ schedule: [passedOver(4000)], faults }), []);
      assert.deepEqual(rulesAfter({ schedule: [passedOver(4000)] }), ['due time']);
      assert.deepEqual(rulesAfter({ schedule: [account(4000)], faults }), ['due time']);
      assert.deepEqual(rulesAfter({ entries: [scheduled(1000, 9)], faults }), ['due time']);
    });

    it('takes the report of a jump for a false alarm, unless there was one before', () => {
      const reportAt = (at) => ({ entries: [{ type: 'clock went back', at }], faults: [JUMP] });
      assert.deepEqual(rulesAfter(reportAt(70)), []);
      assert.deepEqual(rulesAfter(reportAt(40)), ['false alarm']);
    });

    it('lets a new timing drop only the times that it does not have', () => {
      const rulesWith = (...schedule) =>
        rulesAfter({
          plan: { periodsMs: [1000, 2000] },
          entries: schedule
            .filter((each) => each.attempts > 0)
            .map(({ dueAt }) => scheduled(dueAt, 2)),
          schedule,
        });
      assert.deepEqual(rulesWith(passedOver(5000), account(6000)), []);
      assert.deepEqual(rulesWith(account(8000, { skipped: 1 })), []);
      assert.deepEqual(rulesWith(passedOver(6000), account(8000)), ['due time']);
      assert.deepEqual(rulesWith(account(7000)), ['due time']);
      assert.deepEqual(rulesWith(passedOver(4000)), ['due time']);
    });

    it('lets a due time be missing from the history only while it waits for a retry', () => {
      const rulesWith = (unfinishedRuns) => {
        const history = soundHistory();
        history.plan.periodsMs = [1000, 2000];
        history.entries.push({ ...scheduled(6000, 2), isDone: false });
        history.stored.schedule.push(passedOver(7000));
        history.stored.unfinishedRuns = unfinishedRuns;
        return findingsOf(history).map(ruleOf);
      };
      assert.deepEqual([rulesWith([6000]), rulesWith([])], [[], ['due time']]);
    });

    it('lets skip end a due time whose last attempt was cut short and not counted', () => {
      const schedule = [passedOver(5000, { startedAt: 5000, endedAt: 5100 })];
      const rulesWith = (isDone) =>
        rulesAfter({ schedule, entries: [{ ...scheduled(5000, 2), isDone }] });
      assert.deepEqual(rulesWith(false), []);
      assert.deepEqual(rulesWith(true), ['due time']);
    });

    it('finds an item that is claimed and delivered during a pause', () => {
      const rulesWith = (token, at) =>
        rulesAfter({
          entries: [{ ...delivery('p', 3), queue: 'queue', token, at }],
          faults: [{ kind: 'pause queue', target: 'operator', pause: { zxid: '10', until: 500 } }],
        });
      assert.deepEqual(rulesWith('11', 499), ['pause']);
      assert.deepEqual(rulesWith('9', 499), []);
      assert.deepEqual(rulesWith('11', 500), []);
    });

    it('finds a due time that begins during a pause', () => {
      const rulesWith = (nextDueAt, at) =>
        rulesAfter({
          entries: [{ ...scheduled(5000, 2), at }],
          faults: [
            { kind: 'pause schedule', target: 'operator', pause: { nextDueAt, until: 500 } },
          ],
        });
      assert.deepEqual(rulesWith(5000, 499), ['pause']);
      assert.deepEqual(rulesWith(6000, 499), []);
      assert.deepEqual(rulesWith(5000, 500), []);
    });

    it('lets the number of an attempt come again only after a close', () => {
      const cut = [work('consume', 'item p', 9, { ending: 'cut short' }), delivery('p', 1)];
      assert.deepEqual(rulesAfter({ entries: [...cut, close('client', 150, 200)] }), []);
      assert.deepEqual(rulesAfter({ entries: cut }), ['queue']);
    });

    it('lets an item be invalid only after all its attempts, and none run out by default', () => {
      const invalid = { tag: 'newer-dead', reason: 'invalid' };
      const entries = [ack('dead', 1, 'applied')];
      assert.deepEqual(rulesAfter({ entries, letter: invalid }), []);
      assert.deepEqual(rulesAfter({ entries, letter: { ...invalid, attempts: 1 } }), [
        'dead letter',
      ]);
      assert.deepEqual(rulesAfter({ plan: { maxAttempts: undefined }, letter: { attempts: 50 } }), [
        'dead letter',
      ]);
    });

    it('lets an item meet each of two culprits twice', () => {
      const entries = range(4).flatMap((n) => [
        work('consume', 'item p', 9, { process: `1.${n}`, to: undefined, ending: undefined }),
        { type: 'poison', process: `1.${n}`, tag: `bad ${n % 2}` },
      ]);
      assert.deepEqual(rulesAfter({ entries }), []);
    });
  });

  it('blames a crash on an odd throw before it', () => {
    const history = soundHistory();
    history.entries.push({ type: 'odd throw', process: 'a' });
    assert.deepEqual(findingsOf(history), []);
    history.entries.push({ type: 'trouble', process: 'a', message: 'crashed: TypeError' });
    assert.match(findingsOf(history)[0], /^odd throw: a/);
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
    ['an id from within the time of another holder', add(ids('a', 5)), /^id: a\/0 and b\/0/],
    [
      'an id beyond its reservation',
      add({ ...ids('b', 2), reservedUntil: 0 }),
      /^id: b\/0 stamped beyond/,
    ],
    ['an id twice from one', add(ids('b', 1)), /^id: b\/0 repeated/],
    ['a lost update', ({ stored }) => stored.tags.update.shift(), /^update: one was applied, but/],
    ['an update applied twice', ({ stored }) => stored.tags.update.push('two'), /twice/],
    [
      'a refused update that was applied',
      ({ stored }) => stored.tags.update.push('four'),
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
    [
      'a kept node with old data',
      ({ ending }) => (ending.workers[0].kept['/members'] = 'newer'),
      /^kept node/,
    ],
    [
      'a registration with old data',
      ({ ending }) => (ending.workers[0].kept['/services/api'] = 'newer'),
      /^kept node.*services/,
    ],
    [
      'a group without its member',
      ({ ending }) => ending.ephemerals.splice(3, 1),
      /^missing.*group/,
    ],
    ...['group', 'services', 'counters', 'accounts', 'owners'].map((subject) => [
      `a stale view of the ${subject}`,
      ({ ending }) => (ending.workers[0].view[subject] = {}),
      new RegExp(`^watch.*${subject}`),
    ]),
    [
      'a fenced write after the next grant',
      log(fenced('mutex', 1, 21)),
      /^fence.*mutex had gone to token 2/,
    ],
    [
      "a fenced write after the next holder's own",
      log(fenced('mutex', 3, 40), fenced('mutex', 2, 41)),
      /^fence.*token 3/,
    ],
    [
      "a writer's write after a reader's grant",
      log(fenced('writer', 1, 21)),
      /^fence.*rw-lock had gone to token 2/,
    ],
    [
      "a reader's write after a writer's grant",
      log(fenced('reader', 3, 41)),
      /^fence.*rw-lock had gone to token 4/,
    ],
    [
      'three fenced holders of two permits',
      log(fenced('semaphore', 1, 21)),
      /^fence: semaphore-21.* and semaphore-30/,
    ],
    [
      'a write that landed despite FencedError',
      ({ stored }) => stored.tags['fenced write'].push('mutex'),
      /^fenced write: mutex was fenced/,
    ],
    [
      'a transfer applied twice',
      ({ stored }) => stored.tags.transfer.push('five'),
      /^transfer.*twice/,
    ],
    [
      'a transaction that read a wrong total',
      add({ type: 'audit', process: 'b', cents: 99 }),
      /^total: b read 99/,
    ],
    [
      'a wrong total in the end',
      ({ ending }) => (ending.server.accounts.a = ending.workers[0].view.accounts.a = 61),
      /^total: the server has 101/,
    ],
    ['a count that starts over', add(count('applied', 1)), /^count: a went from 4 to 1/],
    [
      'a count that skips',
      add(count('refused'), count('applied', 6)),
      /^count: a went from 4 to 6/,
    ],
    [
      'a barrier passed too early',
      add(
        barrier(2, 'b', 'entering', 5),
        barrier(2, 'a', 'passed', 6),
        barrier(2, 'c', 'entering', 7),
      ),
      /^barrier: a passed round 2 with 2/,
    ],
    [
      'a node left in a barrier',
      ({ stored }) => stored.rounds.push(1),
      /^barrier: all left round 1/,
    ],
    [
      'two owners of a partition',
      add(held('b', 'partition 3', 6, 9, 20)),
      /^overlap: a and b held partition 3/,
    ],
    [
      'two holders of an item',
      add(held('a', 'item p', 6, 0, 10), held('b', 'item p', 7, 9, 20)),
      /^overlap.*item p/,
    ],
    [
      "an owner's write after the next grant",
      log(fenced('partition', 1, 21)),
      /^fence.*partition 0 had gone/,
    ],
    [
      'a write for an item after its next delivery',
      log(fenced('item', 1, 21)),
      /^fence.*item x had gone/,
    ],
    [
      'a partition without an owner',
      ({ ending }) => {
        ending.workers[0].owns = PARTITIONS.slice(1);
        ending.ephemerals = ending.ephemerals.filter(({ path }) => path !== `${SHARDS}/locks/0/n`);
      },
      /^ending: 0 own partition 0/,
    ],
    [
      'uneven shares',
      ({ ending }) => {
        const own = ending.ephemerals.filter(({ path }) => !path.startsWith(`${SHARDS}/locks`));
        ending.workers.push({ ...ending.workers[0], sessions: ['t'], leads: [], owns: [] });
        ending.ephemerals.push(...own.map((node) => ({ ...node, owner: 't' })));
      },
      /^ending: the workers own 7, 0 partitions/,
    ],
    [
      'an item with two ids',
      add({ ...delivery('p', 3), id: 'x' }),
      /^queue: p had the ids p and x/,
    ],
    ['a lost put', add(put('t', 'applied')), /^queue: t was lost/],
    ['an item that a refused ack removed', add(ack('q', 1, 'fenced')), /^queue: q was lost/],
    ['a put delivered as two items', add(delivery('p', 1)), /^queue: p was doubled/],
    [
      'an item both acknowledged and dead',
      ({ stored }) => stored.deadLetters.push({ ...stored.deadLetters[0], tag: 'p' }),
      /^queue: p was doubled/,
    ],
    [
      'an item acknowledged twice',
      add(ack('p', 1, 'applied')),
      /^queue: p was acknowledged 2 times/,
    ],
    [
      'a refused put that was added',
      ({ stored }) => stored.deadLetters.push({ ...stored.deadLetters[0], tag: 's' }),
      /^queue: s was refused/,
    ],
    [
      'an item that nobody takes',
      ({ ending }) => ending.queued.push('r'),
      /^ending: r stayed undone/,
    ],
    [
      'a key completed by two calls',
      add(complete('k', '1')),
      /^run once: k was marked complete twice/,
    ],
    [
      'a marker that was overwritten',
      ({ stored }) => (stored.completed.k = '1'),
      /^run once: k was marked complete twice/,
    ],
    ['a run of a completed key', add(run('k', '3')), /^run once: k ran again/],
    ['a key skipped without a marker', add(complete('l')), /^run once: l counts as complete/],
    [
      'a marker of a run that was cut short',
      ({ entries }) =>
        (entries.find((each) => each.resource === 'job k' && each.token === '2').ending =
          'cut short'),
      /^cut short: runOnce of job k/,
    ],
    ...[
      ['cut short', /^cut short: run of mutex/],
      ['threw', /^threw: run of mutex/],
    ].map(([ending, finding]) => [
      `a lock's run that resolved, though its work ended as "${ending}"`,
      add(work('run', 'mutex', 9, { ending }), { type: 'ran', resource: 'mutex', token: '9' }),
      finding,
    ]),
    [
      'an automatic ack of work that was cut short',
      add(work('consume', 'item gone', 9, { ending: 'cut short' })),
      /^cut short: consume of item gone/,
    ],
    ['a successor during a drain', add(draining('a', 'mutex', 1, 10, 12)), /^overlap: a and b/],
    [
      'a successor during the drain of a close',
      add(close('client', 10, undefined, 'a'), draining('a', 'mutex', 1, 10, 12)),
      /^early successor: a and b held mutex/,
    ],
    ['a term that begins after close', add(close('recipe', 50)), /^late start: whileLeader/],
    [
      'finite work that a close aborts at once',
      add(
        work('run', 'mutex', 9, { aborted: { at: 160, error: 'ClosedError' } }),
        close('client', 160, 200),
      ),
      /^early abort: run of mutex/,
    ],
    ['a close that does not wait', add(close('recipe', 160, 170)), /^early close: recipe/],
    ['a close that takes long', add(close('client', 160, 9000)), /^slow close: client/],
    [
      'a close that rejects',
      add({ ...close('client', 300, 301), error: 'Error: no' }),
      /^failed close: client/,
    ],
    [
      'a call that is refused in a drain',
      add(work('consume', 'item p', 9, { refused: { at: 190, error: 'ClosedError' } })),
      /^refused in drain/,
    ],
    [
      'a lease that runs out in a drain',
      add(work('run', 'mutex', 9, { neglectedAt: 190 })),
      /^unrenewed drain/,
    ],
    [
      "a start that obeys another's signal",
      add({ type: 'foreign abort', recipe: 'latch' }),
      /^shared signal/,
    ],
    [
      'a retry without a pause',
      add(
        work('consume', 'item p', 8, { ending: 'threw' }),
        work('consume', 'item p', 9, { from: 300 }),
      ),
      /^hasty retry: item p came again 100 ms/,
    ],
    [
      'a delivery during a delay',
      add(
        { type: 'nack', process: '7.0', tag: 'p', token: '8', askedAt: 10, at: 11, delayMs: 500 },
        work('consume', 'item p', 9),
      ),
      /^early delivery: p/,
    ],
    [
      'a delivery before the delay of its put',
      add({ ...put('p', 'applied'), askedAt: 10, delayMs: 600 }, work('consume', 'item p', 9)),
      /^early delivery: p/,
    ],
    ...[
      ['before its last attempt', { attempts: 2 }],
      ['that nobody rejected', { reason: 'rejected' }],
      ['for crashes that were none', { reason: 'crashed', attempts: 4 }],
      ['for a value that was valid', { reason: 'invalid' }],
    ].map(([why, verdict]) => [
      `a dead letter ${why}`,
      ({ stored }) => Object.assign(stored.deadLetters[0], verdict),
      /^dead letter: dead/,
    ]),
    [
      'a dead letter that was handled',
      add(...[7, 8, 9].map((token) => work('consume', 'item dead', token)), {
        ...ack('dead', 3, 'unknown'),
        process: '7.0',
        at: 200,
      }),
      /^dead letter: dead is one, though/,
    ],
    ['an effect that happened twice', ({ stored }) => stored.effects['ship o']++, /^pipeline: o/],
    [
      'an order that was dropped',
      add({ type: 'order', tag: 'n', outcome: 'applied' }),
      /^pipeline: n/,
    ],
    ['an effect without its cause', ({ stored }) => (stored.effects['ship n'] = 1), /^pipeline: n/],
    [
      'a due time that was completed twice',
      add({ type: 'accounted', entry: account(4000, { skipped: 2, runner: 'b' }) }),
      /^due time: 4000 is accounted for twice/,
    ],
    [
      'a due time that is unaccounted for',
      ({ stored }) => (stored.schedule[0].skipped = 1),
      /^due time: 1 before 4000/,
    ],
    ['a run that was repeated', add(scheduled(4000, 9)), /^due time: a ran 4000 again/],
    [
      'a completion without a run',
      drop(({ dueAt }) => dueAt === 1000),
      /^due time: 1000 counts as completed/,
    ],
    [
      'a lost trigger',
      add({ type: 'trigger', tag: 'u', outcome: 'applied' }),
      /^due time: between 2/,
    ],
    [
      'runs that overlap',
      add(held('a', 'schedule', 1, 0, 10), held('a', 'schedule', 1, 5, 15)),
      /^overlap: a and a held schedule/,
    ],
    [
      'an item that is in hand at each crash of another',
      add(
        ...['1.0', '1.1', '1.2'].flatMap((process) => [
          work('consume', 'item p', 9, { process, to: undefined, ending: undefined }),
          { type: 'poison', process, tag: 'bad' },
        ]),
      ),
      /^bystander: item p/,
    ],
    ['a false report of a lost listing', add({ type: 'unlisted', path: '/a/b' }), /^false alarm/],
    [
      'a watch that misleads',
      add({ type: 'misleading watch', process: 'a', message: 'x' }),
      /^watch: a x/,
    ],
    [
      'a lock directory that was made again',
      ({ faults }) => faults.push({ unlisted: ['/mutex/n', `${JOBS}/locks/k/n`] }),
      /^remade directory.*mutex/,
    ],
    [
      'a node that no operator deleted',
      add(work('run', 'mutex', 9, { aborted: { at: 150, error: 'NoNodeError' } })),
      /^stolen node/,
    ],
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
    [
      'a run in which nobody led',
      ({ entries }) => entries.splice(0, 2),
      /^no progress.*holder of leader/,
    ],
    [
      'a fence that lets nothing through',
      ({ stored }) => (stored.log = stored.log.filter(({ resource }) => resource !== 'mutex')),
      /^no progress.*landed.*mutex/,
    ],
    [
      'a fence that was never put to the test',
      drop(({ tag }) => tag === 'reader'),
      /^no progress.*stopped.*reader/,
    ],
    [
      'a run without a transfer',
      (history) => {
        drop(({ kind }) => kind === 'transfer')(history);
        history.stored.tags.transfer = [];
      },
      /^no progress.*transfer/,
    ],
    [
      'a run without a reading of the total',
      drop(({ type }) => type === 'audit'),
      /^no progress.*total/,
    ],
    [
      'a run in which no partition was owned',
      drop(({ resource }) => resource?.startsWith('partition')),
      /^no progress.*holder of partition/,
    ],
    [
      'a run without an acknowledged item',
      drop(({ type, outcome }) => type === 'ack' && outcome === 'applied'),
      /^no progress.*item/,
    ],
    [
      'a run in which no key was skipped',
      drop(({ type, token }) => type === 'complete' && !token),
      /^no progress.*key/,
    ],
    ['a run in which nobody resigned', drop(({ aborted }) => aborted), /^no progress.*resign/],
    ['a run without a count', drop(({ type }) => type === 'count'), /^no progress.*counted/],
    ['a run without a whole round', drop(({ step }) => step === 'left'), /^no progress.*barrier/],
  ]) {
    it(`finds ${violation}`, () => {
      const history = soundHistory();
      spoil(history);
      const findings = findingsOf(history);
      assert.equal(findings.length, 1, findings.join('\n'));
      assert.match(findings[0], finding);
      assert.ok([...RULES, 'no progress'].includes(ruleOf(findings[0])));
    });
  }
});
