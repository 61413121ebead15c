import assert from 'node:assert/strict';
import { Election } from 'zk-cluster-state';
import { closing, connect, connectViaProxy } from '../../support/context.js';
import { record, untilEqual } from '../../support/waiting.js';

const view = ({ type, ...rest }) => ('leader' in rest ? `leader ${rest.leader}` : type);

async function join(self, nodes?, state?) {
  const election = closing(new Election(state ?? (await connect()), '/roles', { self, nodes }));
  const messages = record(election.messages$, (message) => {
    const agrees =
      message.type === 'TheLeaderIs'
        ? message.leader === election.currentLeader
        : election.isLeader === (message.type === 'IAmLeader');
    return agrees ? view(message) : `${view(message)}, before the status`;
  });
  await election.start();
  return { election, messages };
}

describe('Election', () => {
  it('completes its messages if the client is closed before it has started', async () => {
    const state = await connect();
    const messages = record(new Election(state, '/roles', { self: 'a' }).messages$);
    await state.close();
    assert.equal(messages.completed, true);
  });

  it('tells each its role and the leader, once each, after the status has changed', async () => {
    const nodes = ['a', ' b '];
    const observer = await join('observer', nodes);
    const a = await join('a', nodes);
    await a.messages.shows('leader a');
    const b = await join('b', nodes);
    await observer.messages.shows('leader a');
    await a.election.close();
    await b.messages.shows('leader b');
    await observer.messages.shows('leader b');
    await b.election.close();
    await untilEqual(
      () => observer.messages.values,
      ['IAmFollower', 'leader a', 'leader b', 'leader undefined'],
    );
    assert.deepEqual(a.messages.values.slice(-4), [
      'IAmLeader',
      'leader a',
      'IAmFollower',
      'leader undefined',
    ]);
    assert.deepEqual(b.messages.values.slice(0, 4), [
      'IAmFollower',
      'leader a',
      'IAmLeader',
      'leader b',
    ]);
    assert.ok(a.messages.completed && !observer.election.isLeader);
  });

  it('lets all lead without nodes, steps down on expiry, and catches a late subscriber up', async () => {
    const { state, proxy } = await connectViaProxy();
    const a = await join('a', undefined, state);
    await a.messages.shows('leader a');
    await join('b');
    await proxy.expireSession();
    await a.messages.shows('leader b');
    assert.deepEqual(record(a.election.messages$, view).values, ['IAmFollower', 'leader b']);
  });

  it('refuses bad options', async () => {
    const state = await connect();
    assert.throws(() => new Election(state, '/roles', {}), /self must be a string/);
    assert.throws(
      () => new Election(state, '/roles', { self: 'a', nodes: 'a,b' }),
      /nodes must be/,
    );
  });
});
