// What the differential test draws. Paths, versions and ACLs come from small sets, so that requests
// meet each other's nodes, and most of those sets hold something invalid too.
import fc from 'fast-check';
import { digestAclEntry } from 'zk-cluster-state';

export const SESSIONS = 3;
export const MAX_REQUEST_BYTES = 8192;

const { constant, constantFrom, record } = fc;
const weighted = (...choices: [weight: number, arbitrary: fc.Arbitrary<unknown>][]) =>
  fc.oneof(...choices.map(([weight, arbitrary]) => ({ weight, arbitrary })));
const mostly = (usual: unknown[], odd: unknown[]) =>
  weighted([12, constantFrom(...usual)], [1, constantFrom(...odd)]);
const few = (item, maxLength = 3) => fc.array(item, { maxLength });

/** `~` stands for the run's own directory. */
const path = mostly(
  ['~', '~/a', '~/a', '~/b', '~/ab', '~/a/x', '~/a/x', '~/a/é', '~/a/x/deep', '~/a/0000000001'],
  [
    '~/',
    '~/a/',
    '~//a',
    '~/.',
    '~/a/..',
    '~/...',
    '~/\0',
    '~/\x01',
    '~/\ue000',
    'a',
    'a/b',
    '/zookeeper/config',
  ],
);
const data = constantFrom('', 'one', 'twö', null);
const version = weighted([3, constant(-1)], [1, fc.integer({ min: -2, max: 2 })]);
const watch = weighted([3, constant(true)], [1, constant(false)]);

const LOGINS = ['ann:one', 'bob:two:2', 'ann:wrong'];
const digestOf = (login: string) => `digest:${digestAclEntry(login, 1).id}`;
const entry = fc
  .tuple(
    mostly(
      [
        'world:anyone',
        'auth:',
        'ip:127.0.0.1',
        'ip:127.0.0.0/8',
        'ip:10.0.0.0/8',
        ...LOGINS.map(digestOf),
      ],
      [
        'world:me',
        'digest:ann',
        'digest:a:b:c',
        'digest:a:',
        'ip:1.2.3',
        'ip:1.2.3.4/33',
        'unknown:x',
      ],
    ),
    weighted([1, constant(31)], [1, fc.nat(31)]),
  )
  .map(([who, perms]) => ({ who, perms }));
export const OPEN_ACL = [{ who: 'world:anyone', perms: 31 }];
const READABLE_ACL = [
  { who: 'world:anyone', perms: 1 },
  { who: digestOf('ann:one'), perms: 31 },
];
const acl = weighted([6, constant(OPEN_ACL)], [1, constant(READABLE_ACL)], [2, few(entry)]);

const op = (name: string, fields = {}) =>
  record({ op: constant(name), ...fields }, { noNullPrototype: true });

// Only here, because ZooKeeper garbles an emoji in a path that it echoes.
const newNode = { path: weighted([99, path], [1, constant('~/😀')]), data, acl };
const anyFlags = [0, 1, 2, 3, 4, 5, 6, 7, -1];
const create = weighted(
  [4, op('create', { ...newNode, flags: mostly([0, 0, 0, 1, 2, 3], anyFlags) })],
  [4, op('create2', { ...newNode, flags: mostly([0, 0, 0, 1, 2, 3], anyFlags) })],
  [1, op('createContainer', { ...newNode, flags: mostly([4], anyFlags) })],
  [
    1,
    op('createTtl', {
      ...newNode,
      flags: mostly([5, 6], anyFlags),
      // None is negative: a real server does not survive every such request.
      ttlMs: mostly([3_600_000, 2 ** 40 - 1], [0, 2 ** 40]),
    }),
  ],
);
const remove = op('delete', { path, version });
const setData = op('setData', { path, data, version });
const getData = op('getData', { path, watch });
const getChildren = op('getChildren', { path, watch });
const step = weighted(
  [9, create],
  [6, remove],
  [6, setData],
  [6, op('check', { path, version })],
  [1, getData],
);

/** Each step depends on those before it, as random ones seldom do. Up to two are left out. */
const chain = fc.subarray(
  [
    { op: 'create', path: '~/c', data: '', acl: OPEN_ACL, flags: 0 },
    { op: 'setData', path: '~/c', data: 'one', version: 0 },
    { op: 'check', path: '~/c', version: 1 },
    { op: 'create2', path: '~/c/x', data: '', acl: OPEN_ACL, flags: 1 },
    { op: 'create2', path: '~/c/', data: '', acl: OPEN_ACL, flags: 2 },
    { op: 'delete', path: '~/c/x', version: 0 },
    { op: 'delete', path: '~/c/0000000001', version: 0 },
    { op: 'delete', path: '~/c', version: -1 },
  ],
  { minLength: 6 },
);

const oneShot = { zxidsAgo: fc.nat(12), data: few(path), exists: few(path), children: few(path) };
const watcherType = mostly([1, 2, 3, 4, 5], [0, 6]);

const request = weighted(
  [14, create],
  [6, remove],
  [6, setData],
  [8, op('multi', { steps: few(step, 4) })],
  [2, op('multi', { steps: chain })],
  [3, op('exists', { path, watch })],
  [3, getData],
  [2, getChildren],
  [2, op('getChildren2', { path, watch })],
  [4, op('getAcl', { path })],
  [2, op('multiRead', { steps: few(weighted([9, getData], [9, getChildren], [1, remove])) })],
  [1, op('getAllChildrenNumber', { path })],
  [1, op('getEphemerals', { path: weighted([2, path], [1, constantFrom('', '/')]) })],
  [1, op('sync', { path })],
  [1, op('whoAmI')],
  [3, op('addWatch', { path, mode: mostly([0, 1], [2]) })],
  [2, op('checkWatches', { path, watcherType })],
  [2, op('removeWatches', { path, watcherType })],
  [1, op('setWatches', oneShot)],
  [1, op('setWatches2', { ...oneShot, persistent: few(path, 1), recursive: few(path, 1) })],
);

/** These race with other requests or end the connection, so they are not pipelined. */
const loneRequest = weighted(
  [
    6,
    op('auth', {
      scheme: mostly(['digest'], ['ip', 'world', 'unknown']),
      login: constantFrom(...LOGINS),
    }),
  ],
  // ZooKeeper checks a write that is right behind this one against either ACL.
  [8, op('setAcl', { path, acl, version })],
  [2, op('closeSession')],
  [1, op('sasl')],
  [1, op('unknown')],
  [1, op('setData', { path, data, version, bytesMissing: constant(2) })],
  [
    1,
    op('setData', {
      path,
      data,
      version,
      size: constantFrom(MAX_REQUEST_BYTES, MAX_REQUEST_BYTES + 1),
    }),
  ],
);

const handshake = record({
  timeoutMs: constantFrom(1, 400_000, 2 ** 31 - 1),
  flaw: weighted([3, constant('none')], [1, constantFrom('password', 'zxid', 'old client')]),
});

const session = fc.nat(SESSIONS - 1);

export const actions = fc.array(
  weighted(
    [16, record({ session, send: fc.array(request, { minLength: 1, maxLength: 4 }) })],
    [5, record({ session, send: fc.tuple(loneRequest) })],
    [1, record({ session, reconnect: handshake })],
  ),
  { maxLength: 80, size: 'max' },
);
