import assert from 'node:assert/strict';
import {
  ClosedError,
  CREATOR_ONLY_ACL,
  DataTooLargeError,
  DuplicateMemberError,
  FencedError,
  InvalidDataError,
  InvalidOptionError,
  LeaseLapsedError,
  NoAuthError,
  Partitioner,
  partitionFor,
  PartitionMismatchError,
  readPartitionOwners,
  requestResignation,
} from 'zk-cluster-state';
import { as, closing, connect, connectViaProxy, DRIVER, T } from '../../support/context.js';
import { frontTicket, openStorm } from '../../support/recipes.js';
import {
  faultLasts,
  quiesce,
  range,
  record,
  text,
  track,
  until,
  untilEqual,
  whenAborted,
} from '../../support/waiting.js';

describe('Partitioner', () => {
  let runs, overlaps;
  beforeEach(() => {
    [runs, overlaps] = [[], []];
  });
  afterEach(() => assert.deepEqual(overlaps, []));

  const wireOnly = (test) => DRIVER === 'wire' || test.skip();

  it('never shows a request to resign as an owner', async () => {
    const state = await connect();
    const member = closing(new Partitioner(state, '/asked', { partitions: 1, id: 'a' }));
    const owners = record(member.owners$, (all) => all.get('0'));
    let signal, finish;
    member.whileOwner((ownership) => {
      signal ??= ownership.signal;
      return finish ? undefined : new Promise((resolve) => (finish = resolve));
    });
    await member.start();
    await Promise.all([owners.shows('a'), until(() => finish)]);
    const resigning = requestResignation(state, '/asked/locks/0');
    await until(() => signal.aborted);
    assert.equal((await readPartitionOwners(state, '/asked')).get('0'), '');
    finish();
    await resigning;
    assert.deepEqual([...new Set(owners.values)].filter(Boolean), ['a']);
  });

  /** Every run is checked against the earlier ones of its partition. */
  function member(state, id, options = {}) {
    const shards = closing(new Partitioner(state, '/shards', { partitions: 6, id, ...options }));
    shards.whileOwner(({ partition, token, signal }) => {
      const rivals = runs.filter((run) => run.partition === partition && run.shards !== shards);
      overlaps.push(...rivals.filter((run) => !run.signal.aborted || run.token >= token));
      runs.push({ shards, partition, token, signal });
    });
    return shards;
  }

  async function join(id, options = {}, state?) {
    const shards = member(state ?? (await connect()), id, options);
    await shards.start();
    return shards;
  }

  const settle = (members, sizes) =>
    untilEqual(() => members.map(({ owned }) => owned.size).sort((a, b) => a - b), sizes);

  it('spreads partitions evenly, and a join or a leave disturbs only those that move', async () => {
    const [a, b] = [await join('a'), await join('ü/b')];
    await settle([a, b], [3, 3]);
    const before = runs.filter(({ signal }) => !signal.aborted);
    const c = await join('c');
    await settle([a, b, c], [2, 2, 2]);
    const stopped = before.filter(({ signal }) => signal.aborted);
    assert.deepEqual(new Set(stopped.map(({ partition }) => partition)), c.owned);

    const owners = new Map([a, b, c].flatMap(({ id, owned }) => [...owned].map((p) => [p, id])));
    await record(a.owners$).shows(owners);
    const state = await connect();
    assert.deepEqual(await readPartitionOwners(state, '/shards'), owners);
    assert.equal(await readPartitionOwners(state, '/'), undefined);

    const staying = runs.filter(({ shards, signal }) => shards !== a && !signal.aborted);
    await a.close();
    await settle([a, b, c], [0, 3, 3]);
    assert.ok(staying.every(({ signal }) => !signal.aborted));
  });

  it('ends a rolling restart balanced', async () => {
    const options = { partitions: 11 };
    const members = await Promise.all([...'abc'].map((id) => join(id, options)));
    for (const [index, old] of members.entries()) {
      await old.close();
      members[index] = await join(index === 0 ? old.id : `${old.id}2`, options);
    }
    await settle(members, [3, 4, 4]);
  });

  it('makes a join cost requests for what moves, and not for what stays', async () => {
    const { state, proxy } = await connectViaProxy();
    const options = { partitions: 120 };
    const members = await Promise.all(range(11).map((n) => join(`m${n}`, options, state)));
    await settle(members, [10, ...Array(10).fill(11)]);
    const requests = async () => {
      await quiesce(state);
      const counts = { ...(await proxy.stats()).requests, heartbeat: 0, other: 0 };
      return Object.values(counts).reduce((sum, count) => sum + count);
    };
    const before = await requests();
    members.push(await join('new', options, state));
    await settle(members, Array(12).fill(10));
    const cost = (await requests()) - before;
    assert.ok(cost < 10 * 10 + 15, `${cost} requests for 10 moves`);
  });

  it('hands a partition over only once its task has saved a last checkpoint', async function () {
    wireOnly(this);
    const [state, other] = [await connect(), await connect()];
    // Of these two, the hash gives the partition to the first.
    const a = await join('b', { partitions: 1 }, state);
    const b = await join('a', { partitions: 1 }, other);
    await settle([a], [1]);
    let finish, ownership, found;
    a.whileOwner(async (fence) => {
      await new Promise((resolve) => ([finish, ownership] = [resolve, fence]));
      await state.setData('/checkpoint', 'last', { fence });
    });
    b.whileOwner(async () => (found = text(await other.getData('/checkpoint'))));
    await until(() => finish);
    const closed = track(a.close());
    await until(async () => (await state.getChildren('/shards/locks/0')).length === 2);
    await quiesce(state, other);
    assert.deepEqual([ownership.signal.aborted, closed.settled, b.owned.size], [true, false, 0]);
    finish();
    await untilEqual(() => found, 'last');
    await assert.rejects(state.setData('/checkpoint', 'late', { fence: ownership }), FencedError);
  });

  it('hands it over after drainMs, if the task never ends', async () => {
    const a = await join('a', { drainMs: 20 });
    a.whileOwner(() => new Promise(() => {}));
    const errors = record(a.errors$, ({ message }) => /after its (\d+) ms/.exec(message)?.[1]);
    await settle([a], [6]);
    await settle([a, await join('b')], [3, 3]);
    assert.deepEqual(errors.values, ['20', '20', '20']);
    await a.close({ drainMs: 0 });
  });

  it('spreads many small partitioners over the same members', async () => {
    const state = await connect();
    const all = range(30).flatMap((n) =>
      ['a', 'b', 'c'].map((id) => new Partitioner(state, `/job${n}`, { id, partitions: 1 })),
    );
    await Promise.all(all.map((each) => each.start()));
    const count = (id) => all.filter((each) => each.id === id && each.owned.size > 0).length;
    await until(
      () => count('a') + count('b') + count('c') === 30 && [...'abc'].every((id) => count(id) >= 5),
    );
  });

  it('runs a task that throws again, and keeps the partition', async () => {
    const a = await join('a', { partitions: ['only'] });
    const [errors, seen] = [record(a.errors$, String), []];
    const task = a.whileOwner(async (ownership) => {
      if (seen.push(ownership) < 3) throw new TypeError('broken');
      await whenAborted(ownership.signal);
      ownership.signal.throwIfAborted();
    });
    await until(() => seen.length === 3);
    assert.deepEqual(
      seen.map(({ signal, token }) => [signal.aborted, token]),
      [true, true, false].map((aborted) => [aborted, seen[0].token]),
    );
    await task.close();
    assert.deepEqual(errors.values, ['TypeError: broken', 'TypeError: broken']);
    assert.deepEqual(a.owned, new Set(['only']));
  });

  it('follows the stored partitions, which only setPartitions changes', async () => {
    const a = await join('a');
    const b = member(await connect(), 'b', { partitions: 2 });
    const errors = record(b.errors$, (error) => error.constructor);
    await b.start();
    await settle([a, b], [3, 3]);
    assert.deepEqual(errors.values, [PartitionMismatchError]);
    assert.equal(b.partitionFor('abc'), partitionFor('abc', 6));

    const names = ['0', '.', 'eu/west', '@x'];
    const zero = runs.findLast(({ partition }) => partition === '0');
    await b.setPartitions(names);
    assert.deepEqual(b.partitions, names);
    await untilEqual(() => [...a.owned, ...b.owned].sort(), names.toSorted());
    assert.deepEqual([a.owned.size, zero.signal.aborted], [2, false]);
    assert.equal(a.partitionFor('abc'), '@x');
  });

  it('refuses a living duplicate, and waits for a crashed namesake to expire', async () => {
    const { state, proxy } = await connectViaProxy();
    const first = await join('a', {}, state);
    await assert.rejects(join('a', {}, state), DuplicateMemberError);
    await assert.rejects(
      join('a', {}, await connect({ sessionTimeoutMs: T })),
      DuplicateMemberError,
    );
    assert.equal(first.owned.size, 6);

    const observer = await connect();
    const restarted = join('a');
    await until(async () => (await observer.getChildren('/shards/members')).length === 2);
    await proxy.refuse();
    await state.close();
    await proxy.expireSession();
    await settle([await restarted], [6]);
  });

  it('takes no outage for the time that a crashed namesake had to expire', async () => {
    const crashed = await connectViaProxy();
    await join('a', {}, crashed.state);
    const { state, proxy } = await connectViaProxy({ sessionTimeoutMs: T });
    const restarted = track(join('a', {}, state));
    await until(async () => (await state.getChildren('/shards/members')).length === 2);
    await quiesce(state);
    await faultLasts(0.5 * T);
    await proxy.cut();
    await faultLasts(1.1 * T);
    assert.equal(restarted.settled, false);
    await crashed.state.close();
    await settle([await restarted.promise], [6]);
  });

  it('takes its own node from an earlier session for no duplicate', async () => {
    const state = await connect({ sessionTimeoutMs: T });
    const member = await join('a', {}, state);
    const [name] = await state.getChildren('/shards/members');
    const other = await connect();
    // Under another session, the node outstays any timeout, as it can after a server's election.
    const stale = `/shards/members/${name.slice(0, -10)}`;
    await other.create(stale, '', { mode: 'ephemeral', sequential: true });
    await settle([member], [6]);
    const tokens = [];
    member.whileOwner(({ token }) => tokens.push(token));
    await until(() => tokens.length === 6);
    await other.deleteNode(`/shards/members/${name}`);
    await until(() => tokens.length === 12);
  });

  it('keeps its partitions across a cut, and lost replies leave no stray locks', async () => {
    const { state, proxy } = await connectViaProxy();
    for (const path of ['partition-plan', 'members/a', 'locks/3/']) await proxy.loseReply({ path });
    const a = await join('a', {}, state);
    await settle([a], [6]);
    await proxy.cut();
    await proxy.loseReply({ path: 'partition-plan' });
    const b = await join('b');
    await settle([a, b], [3, 3]);
    assert.equal((await proxy.stats()).losses, 4);
    assert.equal(runs.filter(({ shards }) => shards === a).length, 6);
    const tickets = await Promise.all(range(6).map((n) => state.getChildren(`/shards/locks/${n}`)));
    assert.equal(tickets.flat().length, 6);
  });

  it('gives up before a successor starts when it is cut off, and rejoins after the expiry', async () => {
    const { state, proxy } = await connectViaProxy({ sessionTimeoutMs: T });
    const [a, b] = [await join('a', {}, state), await join('b')];
    await settle([a, b], [3, 3]);
    const last = runs.findLast(({ shards, signal }) => shards === a && !signal.aborted);
    await proxy.silence();
    await settle([a, b], [0, 6]);
    assert.ok(last.signal.reason instanceof LeaseLapsedError);
    await proxy.heal();
    await settle([a, b], [3, 3]);
  });

  it('recovers from the deletion of a lock, a member and the plan', async () => {
    const state = await connect();
    const [a, b] = [await join('a'), await join('b')];
    await settle([a, b], [3, 3]);
    const run = runs.findLast(({ partition }) => partition === '0');
    await state.deleteNode(await frontTicket(state, '/shards/locks/0'));
    await whenAborted(run.signal);
    await state.deleteNode('/shards/partition-plan');
    await state.deleteNode(await frontTicket(state, '/shards/members'));
    await settle([a, b, await join('c')], [2, 2, 2]);
  });

  it('leaves nothing behind when its start is aborted, and can start again', async () => {
    const { state, proxy } = await connectViaProxy();
    const [a, aborter] = [member(state, 'a'), new AbortController()];
    await state.mkdirs('/shards/members');
    await proxy.loseReply({ path: 'members/a', thenRefuse: true });
    const starting = a.start({ signal: aborter.signal });
    await until(async () => (await proxy.stats()).losses === 1);
    aborter.abort(new Error('enough'));
    await assert.rejects(starting, /enough/);
    await proxy.heal();
    await untilEqual(() => state.getChildren('/shards/members'), []);
    await a.start();
    await settle([a], [6]);
  });

  it('works under a creator-only ACL, which keeps strangers out', async function () {
    wireOnly(this);
    await connect();
    const login = () => connect({ ...as('app'), acl: CREATOR_ONLY_ACL });
    const members = [await join('a', {}, await login()), await join('b', {}, await login())];
    await assert.rejects(join('stranger'), NoAuthError);
    await settle(members, [3, 3]);
  });

  it('refuses bad input, and a plan of a later format', async () => {
    const state = await connect();
    const bad = [0, 1.5, 1e6, '4', undefined, [], ['a', 'a'], [''], [1]];
    for (const options of [
      ...bad.map((partitions) => ({ partitions })),
      { id: '' },
      { drain: 1 },
    ]) {
      assert.throws(() => member(state, 'a', options), InvalidOptionError);
    }
    assert.throws(() => member(state, 'a', { partitions: ['x'.repeat(2e6)] }), DataTooLargeError);
    const a = member(state, 'a');
    assert.throws(() => a.partitionFor('key'), /only after start/);
    await assert.rejects(a.setPartitions([]), InvalidOptionError);
    await state.setData('/shards/partition-plan', '{"version":2}');
    await assert.rejects(a.start(), InvalidDataError);
    await a.close();
    await assert.rejects(a.start(), ClosedError);
  });

  it('lets a task write its last record when its StormClusterState closes', async function () {
    if (DRIVER === 'native') this.skip();
    const state = await connect();
    const storm = await openStorm(state);
    const shards = await storm.partitioner('shards', { partitions: 1 });
    shards.whileOwner(async (ownership) => {
      await whenAborted(ownership.signal);
      await storm.collection('checkpoints').set('0', 'last', { fence: ownership });
    });
    await until(() => shards.owned.size === 1);
    await storm.close();
    assert.equal(await (await openStorm(state)).collection('checkpoints').get('0'), 'last');
  });

  it('is joined by name, and closed with its StormClusterState', async () => {
    const state = await connect();
    const storm = await openStorm(state);
    const shards = await storm.partitioner('a/b', { partitions: 2 });
    await settle([shards], [2]);
    await storm.close();
    const owners = await readPartitionOwners(state, '/cluster-state/@partitioners/a%2Fb');
    assert.deepEqual([...owners.values()], [undefined, undefined]);
  });
});
