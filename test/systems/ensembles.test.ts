import assert from 'node:assert/strict';
import { resolve } from 'node:path';
import { InstalledServer } from '../../dist/testing/host/installed-server.js';
import { Ports } from '../../dist/testing/host/ports.js';
import { afterTest, connect } from '../support/context.js';
import { openRaw, raw, sized } from '../support/raw-client.js';
import { joinLatch } from '../support/recipes.js';
import { range, reaches, record, text, until } from '../support/waiting.js';

const home = (line) => resolve('.servers', line);
const ports = new Ports();

/** The kit's ensemble has three fixed members, so these are put together from its single servers. */
async function plan(roles) {
  const members = [];
  for (const [index, role] of roles.entries()) {
    const [port, quorum, election] = [await ports.take(), await ports.take(), await ports.take()];
    const line = `127.0.0.1:${quorum}:${election}:${role};127.0.0.1:${port}`;
    members.push({ id: index + 1, role, port, line, connectString: `127.0.0.1:${port}` });
  }
  return members;
}

/** The server reads the variable as it launches, before `start` returns. */
function startFrom(line, { server }) {
  const { ZOOKEEPER_HOME } = process.env;
  process.env.ZOOKEEPER_HOME = home(line);
  const starting = server.start();
  if (ZOOKEEPER_HOME === undefined) delete process.env.ZOOKEEPER_HOME;
  else process.env.ZOOKEEPER_HOME = ZOOKEEPER_HOME;
  return starting;
}

function start(member, peers, line, config = {}) {
  const lines = Object.fromEntries(peers.map(({ id, line }) => [`server.${id}`, line]));
  const own = { peerType: member.role, 'fastleader.maxNotificationInterval': 400 };
  member.server = new InstalledServer(
    { port: member.port },
    { config: { ...lines, ...own, ...config } },
    member.id,
  );
  afterTest(() => member.server.close());
  return startFrom(line, member);
}

const all = (members) => ({ connectString: members.map((each) => each.connectString).join() });
const participants = (count) => range(count).map(() => 'participant');

describe('ensembles as they are run', function () {
  this.timeout(180_000);

  for (const [from, to] of [
    ['3.8', '3.9'],
    ['3.9', '3.10'],
  ]) {
    it(`keep a term through a rolling upgrade from ${from} to ${to}`, async () => {
      const members = await plan(participants(3));
      const before = await Promise.all(members.map((member) => start(member, members, from)));
      const state = await connect({ sessionTimeoutMs: 20_000 }, all(members));
      const { signal } = await (await joinLatch(state, 'a')).awaitLeadership();
      const tree = record(state.watchTree('/'), ({ path }) => path);
      const versions = [];
      for (const member of members) {
        await member.server.stop();
        versions.push((await startFrom(to, member)).version);
        await state.setData(`/upgraded-${member.id}`, '');
        await tree.shows(`/upgraded-${member.id}`);
      }
      assert.deepEqual(
        [before[0].version, ...versions].map((each) => each.replace(/\.\d+$/, '')),
        [from, to, to, to],
      );
      assert.equal(signal.reason, undefined);
    });
  }

  for (const [kind, config] of [
    ['global', {}],
    ['local', { localSessionsEnabled: true, localSessionsUpgradingEnabled: true }],
  ]) {
    it(`elect through an observer, with ${kind} sessions, and keep the term when it dies`, async () => {
      const members = await plan([...participants(3), 'observer']);
      await Promise.all(members.map((member) => start(member, members, '3.10', config)));
      const observer = members[3];
      const first = await connect({ sessionTimeoutMs: 4000, followReconfig: true }, observer);
      const leader = await joinLatch(first, 'a');
      const { signal } = await leader.awaitLeadership();
      const next = await joinLatch(await connect({}, members[0]), 'b');
      // Only renewals through the observer can make the lease grow again.
      await until(() => first.inspect().leaseLeftMs < 1500);
      await until(() => first.inspect().leaseLeftMs > 1600);
      await Promise.all([reaches(first, 'reconnected'), observer.server.stop()]);
      assert.deepEqual([signal.reason, next.isLeader], [undefined, false]);
      await leader.close();
      await next.awaitLeadership();
    });
  }

  it('are followed through the replacement of every server', async () => {
    const config = { reconfigEnabled: true, standaloneEnabled: false, skipACL: 'yes' };
    const members = await plan(participants(6));
    let current = members.slice(0, 3);
    await Promise.all(current.map((member) => start(member, current, '3.10', config)));
    const options = { sessionTimeoutMs: 20_000 };
    const [following, fixed] = [
      await connect({ ...options, followReconfig: true }, all(current)),
      await connect(options, all(current)),
    ];
    const { signal } = await (await joinLatch(following, 'a')).awaitLeadership();
    for (const joining of members.slice(3)) {
      const [leaving, ...staying] = current;
      await start(joining, [...current, joining], '3.10', config);
      current = [...staying, joining];
      const newMembers = current.map(({ id, line }) => `server.${id}=${line}`).join();
      const [none, anyVersion] = [Buffer.alloc(4, 0xff), Buffer.alloc(8, 0xff)];
      await until(async () => {
        const admin = await openRaw(joining);
        return (await admin.code(raw.request(16, none, none, sized(newMembers), anyVersion))) === 0;
      });
      await following.setData('/x', String(joining.id));
      await leaving.server.stop();
    }
    assert.equal(text(await following.getData('/x')), '6');
    assert.ok(all(current).connectString.includes(following.inspect().server));
    assert.equal(signal.reason, undefined);
    await until(() => fixed.inspect().server === undefined);
  });
});
