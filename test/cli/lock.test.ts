import assert from 'node:assert/strict';
import { join } from 'node:path';
import { Mutex, ReadWriteLock, requestResignation } from 'zk-cluster-state';
import { onTerminal, refused, start } from '../support/command.js';
import { address, afterTest, connect, connectViaProxy, scratchFolder } from '../support/context.js';
import { isRunning } from '../support/processes.js';
import { faultLasts, quiesce, track, until } from '../support/waiting.js';

/** Reports each signal and survives it. It exits with 3 after a line of input. */
const STUBBORN = [
  process.execPath,
  '-e',
  `for (const name of ['SIGINT', 'SIGTERM', 'SIGUSR1']) process.on(name, () => console.log(name));
  process.stdin.on('data', () => process.exit(3)).on('end', () => process.exit(4));
  console.log('running ' + process.pid);`,
];

async function pidOf(wrapper) {
  const pid = Number((await wrapper.shows(/running (\d+)/))[1]);
  afterTest(() => wrapper.code === undefined && isRunning(pid) && process.kill(pid, 'SIGKILL'));
  return pid;
}

describe('the command lock', () => {
  let state, mutex;
  beforeEach(async () => {
    state = await connect();
    mutex = new Mutex(state, '/lock');
  });
  const inLine = (count) => until(async () => (await mutex.participants()).length === count);

  it('waits its turn, passes on the token, the words and the exit code, and releases', async () => {
    const hold = await mutex.acquire();
    const words = ['$HOME; *', '--json', '--', ''];
    const script = 'printf "%s|" "$ZK_FENCING_TOKEN" "$@"; exit 7';
    const wrapper = start(['lock', '/lock', '--', 'sh', '-c', script, 'sh', ...words]);
    await inLine(2);
    const [, { token }] = await mutex.participants();
    assert.equal(wrapper.stdout, '');
    await hold.release();
    const { code, stdout, stderr } = await wrapper.ended;
    assert.deepEqual([code, stdout, stderr], [7, [token, ...words, ''].join('|'), '']);
    assert.deepEqual(await mutex.participants(), []);
  });

  it('has exit codes for a taken lock, and for a command that cannot run or is killed', async () => {
    await new ReadWriteLock(state, '/lock').read.acquire();
    const lock = (...args) => start(['lock', ...args]).ended;
    const runs = await Promise.all([
      lock('/lock', '--write', '--wait', '0', '--', 'true'),
      lock('/free', '--read', '--', join(scratchFolder(), 'missing')),
      lock('/free', '--read', '--', scratchFolder()),
      lock('/permits', '--permits', '2', '--', 'sh', '-c', 'kill -9 $$'),
    ]);
    assert.deepEqual(
      runs.map(({ code }) => code),
      [75, 127, 126, 137],
    );
    assert.deepEqual(await state.getChildren('/free'), []);
  });

  it('leaves the line when it is interrupted while waiting', async () => {
    await mutex.acquire();
    const wrapper = start(['lock', '/lock', '--', 'echo', 'ran']);
    await inLine(2);
    wrapper.child.kill('SIGTERM');
    assert.deepEqual([(await wrapper.ended).code, wrapper.stdout], [143, '']);
    assert.equal((await mutex.participants()).length, 1);
  });

  it('passes on signals, and holds until the command has ended', async () => {
    const wrapper = start(['lock', '/lock', '--', ...STUBBORN]);
    await pidOf(wrapper);
    for (const [signal, seen] of [
      ['SIGUSR1', /USR1/],
      ['SIGTERM', /TERM/],
      ['SIGTERM', /TERM.*TERM/s],
    ]) {
      wrapper.child.kill(signal);
      await wrapper.shows(seen);
    }
    assert.equal(await mutex.tryAcquire(), undefined);
    wrapper.child.stdin.write('\n');
    assert.deepEqual([(await wrapper.ended).code, wrapper.stderr], [3, '']);
  });

  it('on a terminal passes on Ctrl-C once, and the keyboard', async function () {
    const wrapper = onTerminal(this, 'lock', '/lock', '--', ...STUBBORN);
    await pidOf(wrapper);
    wrapper.child.stdin.write('\u001a\u0003');
    await wrapper.shows(/SIGINT/);
    wrapper.child.stdin.write('\n');
    assert.equal((await wrapper.ended).code, 3);
    assert.equal(wrapper.stdout.match(/SIGINT/g).length, 1);
  });

  it('drains when asked to resign, and only then lets the next in', async () => {
    const wrapper = start(['lock', '/lock', '--drain', '1m', '--', ...STUBBORN]);
    await pidOf(wrapper);
    const request = track(requestResignation(state, '/lock'));
    await wrapper.shows(/SIGTERM/);
    await quiesce(state);
    assert.equal(request.settled, false);
    wrapper.child.stdin.write('\n');
    await request.promise;
    assert.equal((await wrapper.ended).code, 76);
    assert.equal(wrapper.stderr, 'zk-cluster-state: Was asked to give up /lock\n');
  });

  it('keeps its lease while the command drains for longer than the session timeout', async () => {
    const wrapper = start(['lock', '/lock', '--session-timeout', '2s', '--', ...STUBBORN]);
    const pid = await pidOf(wrapper);
    const request = requestResignation(state, '/lock');
    await wrapper.shows(/SIGTERM/);
    await faultLasts(2500);
    assert.equal(isRunning(pid), true);
    wrapper.child.stdin.write('\n');
    await request;
    assert.equal((await wrapper.ended).code, 76);
  });

  it('kills what the command has started, once the time to drain is over', async () => {
    const script = '(trap "" TERM; echo running; exec sleep 100) & wait';
    const wrapper = start(['lock', '/lock', '--drain', '100ms', '--', 'sh', '-c', script]);
    await wrapper.shows(/running/);
    await requestResignation(state, '/lock');
    // The grandchild shares the output, which closes only when it too has gone.
    assert.equal((await wrapper.ended).code, 76);
  });

  for (const signal of ['SIGKILL', 'SIGSTOP']) {
    it(`ends the command before anybody else holds, after ${signal} to the wrapper`, async () => {
      const wrapper = start(['lock', '/lock', '--session-timeout', '2s', '--', ...STUBBORN]);
      const pid = await pidOf(wrapper);
      // Node closes a child's input when the child exits, which would end the command too.
      wrapper.child.stdin.destroy = () => {};
      wrapper.child.kill(signal);
      await mutex.acquire();
      assert.equal(isRunning(pid), false);
      wrapper.child.kill('SIGCONT');
      const { code, stdout } = await wrapper.ended;
      assert.deepEqual(
        [code, stdout.match(/SIGTERM/g)],
        [signal === 'SIGSTOP' ? 76 : null, ['SIGTERM']],
      );
    });
  }

  it('kills the command if its watchdog is killed', async () => {
    const script = `process.on('SIGUSR2', () => process.kill(process.ppid, 'SIGKILL'));
      setTimeout(() => {}, 100_000);
      console.log('running ' + process.pid);`;
    const wrapper = start(['lock', '/lock', '--', process.execPath, '-e', script]);
    await pidOf(wrapper);
    // The watchdog passes a signal on only after it has told the wrapper the command's process id.
    wrapper.child.kill('SIGUSR2');
    // The command shares the output, which closes only when it has gone.
    await refused(wrapper.ended, 137, /watchdog got SIGKILL/);
  });

  for (const isDraining of [false, true]) {
    it(`kills the command before anybody else holds, if cut off${isDraining ? ' while draining' : ''}`, async () => {
      const { proxy } = await connectViaProxy();
      const flags = ['-c', address(proxy), '--session-timeout', '3s', '--drain', '1h'];
      const wrapper = start(['lock', '/lock', ...flags, '--', ...STUBBORN]);
      const pid = await pidOf(wrapper);
      if (isDraining) {
        track(requestResignation(state, '/lock'));
        await wrapper.shows(/SIGTERM/);
      }
      await proxy.refuse();
      await mutex.acquire();
      assert.equal(isRunning(pid), false);
      assert.equal((await wrapper.ended).code, 76);
    });
  }
});
