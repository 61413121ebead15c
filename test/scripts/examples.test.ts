import assert from 'node:assert/strict';
import { address, connect } from '../support/context.js';
import { startProgram } from '../support/processes.js';

function run(name, ZK_CONNECT = address()) {
  return startProgram(process.execPath, [`dist/scripts/${name}/main.js`], {
    detached: true,
    env: { ...process.env, ZK_CONNECT },
  });
}

describe('the demo', () => {
  it('starts a server, and shows ids, a leader, the setting, the failover and the command line', async () => {
    const demo = run('demo', '');
    assert.equal(await demo.exited, 0, demo.stderr);
    const output = demo.messages.join('\n');
    assert.equal(new Set(output.match(/machine id \d+/g)).size, 3);
    assert.equal(output.match(/the greeting is/g).length, 5);
    const [, killed, successor] = /kill -9 (\w+).*Failover to (\w+) took \d+ ms/s.exec(output);
    assert.match(output, new RegExp(`^leads +latch .* ${successor}$`, 'm'));
    const [, resigned, last] = /^(\w+) stepped down. (\w+) took over/m.exec(output);
    assert.equal(resigned, successor);
    assert.deepEqual(output.match(/\w+(?=: I lead)/g).slice(0, 2), [killed, successor]);
    assert.equal(new Set([killed, successor, last]).size, 3);
  });

  it('stays under a path of its own on a given ensemble, and cleans up on Ctrl-C @soak', async () => {
    const state = await connect();
    const demo = run('demo');
    await demo.heard((line) => line.startsWith('kill -9'));
    assert.match((await state.getChildren('/')).join(), /^zk-cluster-state-example-\w+$/);
    demo.child.kill('SIGINT');
    // Its members share its output, so that closes only when they too have gone.
    assert.equal(await demo.exited, 130);
    assert.deepEqual([await state.getChildren('/'), demo.stderr], [[], '']);
  });

  it('cleans up after a Ctrl-C that reaches its whole process group @soak', async () => {
    const demo = run('demo', '');
    await demo.heard((line) => line.startsWith('kill -9'));
    process.kill(-demo.child.pid, 'SIGINT');
    assert.equal(await demo.exited, 130);
    assert.equal(demo.messages.at(-1), 'Cleaned up.');
  });

  it('says what is wrong with ZK_CONNECT', async () => {
    const demo = run('demo', 'localhost:port');
    assert.equal(await demo.exited, 1);
    assert.match(demo.stderr, /^Invalid connect string: 'localhost:port'.*\n$/);
  });
});

describe('the scheduler example', () => {
  it('reassigns every task when a node dies, and moves no other @soak', async () => {
    const example = run('scheduler');
    assert.equal(await example.exited, 0, example.stderr);
    const rounds = example.messages.filter((line) => line.startsWith('Running: '));
    const shares = rounds.map((line) => line.match(/(?<==)\w+/g));
    assert.deepEqual(
      shares.map((each) => each.length),
      [4, 3, 2],
    );
    for (const each of shares) assert.equal([...each.join('')].sort().join(''), 'abcdefghijkl');
    const last = shares.map((each) => each.at(-1));
    for (const round of [1, 2]) {
      assert.ok([...last[round - 1]].every((task) => last[round].includes(task)));
    }
  });
});
