import assert from 'node:assert/strict';
import { judgePrograms } from '../../dist/scripts/harness/checker/programs.js';
import { PROGRAM_RULES } from '../../dist/scripts/harness/oracle/calls.js';
import { drawProgram } from '../../dist/scripts/harness/oracle/program.js';
import { range } from '../support/waiting.js';

const create = (path, data, more) => ({ type: 'create', path, data, ...more });
const setData = (path, data, more) => ({ type: 'setData', path, data, ...more });
const remove = (path, more) => ({ type: 'delete', path, ...more });
const mkdirs = (path) => ({ type: 'mkdirs', path });
const transaction = (...operations) => ({ type: 'transaction', operations });
const [getData, getNode, getChildren, exists] = ['getData', 'getNode', 'getChildren', 'exists'].map(
  (type) => (path) => ({ type, path }),
);
const [SYNC, CLOSE] = [{ type: 'sync' }, { type: 'close' }];

/** A call of worker 0, from 10 to 90 unless `more` says otherwise. */
const gives = (call, value, more) => ({ call, answer: { value }, ...more });
const fails = (call, error, more) => ({ call, answer: { error, path: call.path }, ...more });
const stat = (version, zxid, data) => ({ data, version, mzxid: String(zxid) });
const CUT = { wasInterrupted: true };
const UNKNOWN = 'OutcomeUnknownError';

/** A change of worker 0, or of another, whose zxid is also its time. */
const own = (at, change) => ({
  ...(change.type === 'create' && { acl: '' }),
  ...change,
  at,
  zxid: String(at),
  worker: 0,
});
const other = (at, change) => ({ ...own(at, change), worker: 1 });
const parent = (path) => create(path, '');

/** Each change of worker 1 gets an unanswered call. Without a `log`, the run is a real one. */
function rulesBrokenBy({ calls, log, faults = [] }) {
  const unanswered = (log ?? [])
    .filter(({ worker }) => worker === 1)
    .map(({ type, path, data }) => ({ call: { type, path, data }, worker: 1, from: 0 }));
  const entries = [...calls, ...unanswered].map(({ worker = 0, ...made }, id) => ({
    ...{ type: 'call', program: 'p1', id, worker, process: `${worker}.0` },
    ...{ from: 10, to: made.answer && 90, ...made },
  }));
  const findings = judgePrograms({
    plan: { isSimulated: log !== undefined, sessionTimeoutMs: 1000 },
    log: log?.map((change) => ({ ...change, program: 'p1' })),
    entries,
    faults,
  });
  return findings.map(({ rule }) => rule);
}

/** Each gives a good history for `false`, and one that breaks the rule for `true`. */
const CASES = {
  'call order': {
    'writes land in the order of their calls': (bad) => ({
      calls: [gives(create('/a', 'x'), '/a'), gives(create('/b', 'y'), '/b')],
      log: bad
        ? [own(20, create('/b', 'y')), own(30, create('/a', 'x'))]
        : [own(20, create('/a', 'x')), own(20, create('/b', 'y'))],
    }),
    'a delete keeps its place, though it leaves no tag': (bad) => ({
      calls: [gives(remove('/a')), gives(create('/b', 'y'), '/b')],
      log: [
        other(5, create('/a', 'x')),
        ...[own(bad ? 30 : 15, remove('/a')), own(20, create('/b', 'y'))].sort(
          (a, b) => a.at - b.at,
        ),
      ],
    }),
    'a write of unknown outcome lands in its place or never': (bad) => ({
      calls: [fails(create('/a', 'x'), UNKNOWN, CUT), gives(create('/b', 'y'), '/b')],
      log: [own(20, create('/b', 'y')), ...(bad ? [own(95, create('/a', 'x'))] : [])],
    }),
    "a later call's missing parent does not refuse an earlier call": (bad) => ({
      calls: [
        fails(create('/a', 'x'), 'NodeExistsError'),
        gives(create('/a/b', 'y'), '/a/b'),
        gives(SYNC, undefined, { worker: 2 }),
      ],
      log: [(bad ? own : other)(20, parent('/a')), own(30, create('/a/b', 'y'))],
    }),
    'a transaction and its parents have one zxid': (bad) => ({
      calls: [gives(transaction(create('/a/s-', 'x', { sequential: true })), ['/a/s-0000000000'])],
      log: [own(20, parent('/a')), own(bad ? 21 : 20, create('/a/s-0000000000', 'x'))],
    }),
    'parents may be made again, but not the node of mkdirs': (bad) => ({
      calls: [gives(mkdirs(bad ? '/a' : '/a/b'), undefined, CUT)],
      log: [
        ...[own(20, parent('/a')), other(30, remove('/a')), own(40, parent('/a'))],
        ...(bad ? [] : [own(50, parent('/a/b'))]),
      ],
    }),
    'without a log, the zxids of results grow': (bad) => ({
      calls: [
        gives(setData('/a', 'x'), stat(0, 5)),
        gives(setData('/b', 'y'), stat(0, bad ? 4 : 5)),
      ],
    }),
  },

  once: {
    'data is written once': (bad) => ({
      calls: [fails(setData('/a', 'x'), UNKNOWN, CUT)],
      log: [own(20, create('/a', 'x')), ...(bad ? [own(30, setData('/a', 'x'))] : [])],
    }),
    "a delete spares another client's new node": (bad) => ({
      calls: [
        gives(remove('/a'), undefined, CUT),
        gives(remove('/a'), undefined, { from: 91, to: 99 }),
      ],
      log: [
        ...[other(5, create('/a', 'x')), own(20, remove('/a')), other(30, create('/a', 'y'))],
        own(bad ? 40 : 95, remove('/a')),
      ],
    }),
    'a write that certainly failed is not applied': (bad) => ({
      calls: [fails(create('/a', 'x'), bad ? 'ConnectionError' : UNKNOWN, CUT)],
      log: [own(20, create('/a', 'x'))],
    }),
    'a failed call may leave its own parents, and nothing else': (bad) => ({
      calls: [fails(create('/a/b/c', 'x'), 'ConnectionError', CUT)],
      log: [own(20, parent('/a')), own(95, parent(bad ? '/a/c' : '/a/b'))],
    }),
    'an unknown write may land after close, once': (bad) => ({
      calls: [fails(setData('/a', 'x'), UNKNOWN, CUT), gives(CLOSE)],
      log: [own(95, create('/a', 'x')), ...(bad ? [own(96, setData('/a', 'x'))] : [])],
    }),
    'without a log, data has one zxid': (bad) => ({
      calls: [
        gives(setData('/a', 'x'), stat(1, 7)),
        gives(getNode('/a'), stat(1, bad ? 5 : 7, 'x'), { worker: 1 }),
      ],
    }),
  },

  result: {
    'a write that resolved is applied': (bad) => ({
      calls: [gives(create('/a', 'x'), '/a')],
      log: bad ? [] : [own(20, create('/a', 'x'))],
    }),
    'a write is applied before its answer': (bad) => ({
      calls: [gives(create('/a', 'x'), '/a')],
      log: [own(bad ? 95 : 85, create('/a', 'x'))],
    }),
    'a node gets the ACL of its create': (bad) => ({
      calls: [gives(create('/a', 'x', { acl: 'k' }), '/a')],
      log: [own(20, create('/a', 'x', { acl: bad ? '' : 'k' }))],
    }),
    'a version is checked': (bad) => ({
      calls: [gives(setData('/a', 'y', { version: bad ? 1 : 0 }), stat(1, 20))],
      log: [other(5, create('/a', 'x')), own(20, setData('/a', 'y'))],
    }),
    'an error is true after the call is made': (bad) => ({
      calls: [fails(create('/a', 'y'), 'NodeExistsError')],
      log: [other(5, create('/a', 'x')), other(bad ? 8 : 12, remove('/a'))],
    }),
    'an error is true before the answer': (bad) => ({
      calls: [fails(create('/a', 'y'), 'NodeExistsError')],
      log: [other(bad ? 95 : 85, create('/a', 'x'))],
    }),
    'a delete does nothing only if its node is absent': (bad) => ({
      calls: [gives(remove('/a'))],
      log: [other(bad ? 5 : 15, create('/a', 'x'))],
    }),
    "nobody sees into another client's transaction": (bad) => ({
      calls: [fails(create('/a', 'y'), 'NodeExistsError')],
      log: [other(20, create('/a', 'x')), other(bad ? 20 : 21, remove('/a'))],
    }),
    "a transaction's error names the operation at fault": (bad) => ({
      calls: [
        {
          call: transaction(create('/a/b', 'x'), remove('/a')),
          answer: { error: 'NotEmptyError', path: '/a', index: bad ? 0 : 1 },
        },
      ],
      log: [],
    }),
    'without a log, a lone client gets what the model gives': (bad) => ({
      calls: [
        gives(create('/a', 'x', { acl: 'unreadable' }), '/a'),
        fails(getData('/a'), 'NoAuthError'),
        gives(setData('/a', 'y'), stat(bad ? 2 : 1, 7)),
        fails(remove('/a'), UNKNOWN),
        gives(exists('/a'), false),
      ],
    }),
  },

  read: {
    "a read may miss another client's write, but not its own": (bad) => ({
      calls: [
        gives(create('/a', 'x'), '/a'),
        gives(exists(bad ? '/a' : '/b'), false, { from: 50 }),
      ],
      log: [own(20, create('/a', 'x')), other(30, create('/b', 'y'))],
    }),
    'a read does not go back behind an earlier one': (bad) => ({
      calls: [gives(exists('/b'), !bad), gives(exists('/b'), true), gives(exists('/a'), !bad)],
      log: [other(5, create('/a', 'x')), other(6, create('/b', 'y'))],
    }),
    'a read does not lag after a sync': (bad) => ({
      calls: [...(bad ? [gives(SYNC)] : []), gives(getData('/a'), undefined)],
      log: [other(5, create('/a', 'x'))],
    }),
    'a read shows a later write only if it was repeated': (bad) => ({
      calls: [gives(getChildren('/a'), ['b'], bad ? {} : CUT), gives(create('/a/b', 'x'), '/a/b')],
      log: [other(5, parent('/a')), own(20, create('/a/b', 'x'))],
    }),
    'a read may pass later writes of other paths': (bad) => ({
      calls: [gives(getData('/a'), 'z'), gives(setData(bad ? '/a' : '/b', 'y'), stat(1, 20))],
      log: [
        ...[other(5, create('/a', 'w')), other(6, create('/b', 'x'))],
        ...[own(20, setData(bad ? '/a' : '/b', 'y')), other(30, setData('/a', 'z'))],
      ],
    }),
    'without a log, a read is no older than an earlier write': (bad) => ({
      calls: [
        gives(setData('/a', 'x'), stat(1, 7)),
        gives(getNode('/a'), stat(0, bad ? 5 : 9, 'y')),
        { call: create('/a', 'y'), worker: 1 },
      ],
    }),
    'without a log, a read shows no later write': (bad) => ({
      calls: [
        gives(getNode('/a'), stat(0, 7, 'x'), bad ? {} : CUT),
        gives(create('/a', 'x'), '/a'),
        { call: SYNC, worker: 1 },
      ],
    }),
  },

  'dropped write': {
    'close ends a write only after a fault': (bad) => ({
      calls: [fails(create('/a', 'x'), 'ClosedError', { wasClosed: true }), gives(CLOSE)],
      log: [],
      faults: [{ kind: 'silence', target: bad ? 'worker 1' : 'worker 0', from: 0, to: 50 }],
    }),
    'close ends no write while a later one passes': (bad) => ({
      calls: [
        fails(create('/a', 'x'), 'ClosedError', { wasClosed: true }),
        bad ? gives(create('/b', 'y'), '/b') : fails(create('/b', 'y'), UNKNOWN),
        gives(CLOSE),
      ],
    }),
  },

  'gave up': {
    'an outcome is unknown only after a fault': (bad) => ({
      calls: [fails(create('/a', 'x'), UNKNOWN, bad ? {} : CUT)],
      log: [],
    }),
  },
};

describe('the oracle', () => {
  for (const rule of PROGRAM_RULES) {
    describe(rule, () => {
      for (const [title, historyOf] of Object.entries(CASES[rule])) {
        it(title, () => {
          assert.deepEqual(rulesBrokenBy(historyOf(false)), []);
          assert.deepEqual(rulesBrokenBy(historyOf(true)), [rule]);
        });
      }
    });
  }

  describe('a random program', () => {
    const partsOfPrograms = (remakesDirectories) =>
      range(100).map((round) =>
        drawProgram({ seed: '1', workers: 3, remakesDirectories }, `p${round}`).flatMap(
          ({ call }) => call.operations ?? call,
        ),
      );

    it('never writes the same data or ACL twice', () => {
      for (const parts of partsOfPrograms(true)) {
        const tags = parts.flatMap(({ data, acl }) => [data, acl]).filter(Boolean);
        assert.equal(new Set(tags).size, tags.length);
      }
    });

    it('deletes a parent only where directories may be made again', () => {
      const deletesParent = (parts) =>
        parts.some(
          ({ type, path }) =>
            type === 'delete' && parts.some((each) => each.path?.startsWith(`${path}/`)),
        );
      assert.equal(partsOfPrograms(true).some(deletesParent), true);
      assert.equal(partsOfPrograms(false).some(deletesParent), false);
    });
  });
});
