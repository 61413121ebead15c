import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { PLANTED_BUGS } from '../../dist/scripts/simulate/planted/bugs.js';
import { changedSources } from '../../dist/scripts/simulate/planted/plant.js';

/** In a process of its own, as it replaces Node's timers and sockets. */
const simulate = (...args) =>
  new Promise((resolve) => {
    const command = ['dist/scripts/simulate/main.js', ...args];
    execFile(process.execPath, command, { maxBuffer: 2 ** 28 }, (error, stdout, stderr) =>
      resolve({ code: error?.code ?? 0, stdout, stderr }),
    );
  });

/** Each begins with its scenario, and ends with how things then stood. */
const transcriptsIn = ({ stdout }) => stdout.match(/^\{$[^]*?^In the end: \{$[^]*?^\}$/gm);

describe('the simulation', function () {
  this.timeout(300_000);

  it('gives a seed the same bytes in a fresh process, and after other seeds @soak', async () => {
    const together = transcriptsIn(await simulate('--seed', '1', '--faults', '400', '--print'));
    assert.ok(together.length >= 3);
    assert.equal(new Set(together).size, together.length);
    const seed = String(together.length);
    const [alone, again] = [
      await simulate('--seed', seed, '--print'),
      await simulate('--seed', seed, '--print'),
    ];
    assert.ok(alone.stdout === again.stdout, 'Two fresh processes differ');
    assert.ok(transcriptsIn(alone)[0] === together.at(-1), 'Earlier seeds have changed it');
  });

  it('lets no workload carry anything over from an earlier run @soak', async () => {
    const { stderr } = await simulate('--workloads', '?');
    const all = ['--workloads', /some of (.*), not/.exec(stderr)[1].replaceAll(' ', ''), '--print'];
    const [, second] = transcriptsIn(await simulate('--seed', '1', '--faults', '100', ...all));
    const [alone] = transcriptsIn(await simulate('--seed', '2', ...all));
    assert.ok(alone === second, 'The earlier seed has changed it');
  });

  it('prints the faults, the holders and the log in the order of time @soak', async () => {
    const { code, stdout } = await simulate('--seed', '1', '--workloads', 'mutex', '--print');
    assert.equal(code, 0);
    for (const line of [
      / worker \d +FAULT /,
      / holds mutex, token \d+/,
      / log +\d+ create ephemeral .*\/mutex\//,
    ]) {
      assert.match(stdout, line);
    }
    const times = stdout.match(/^ *\d+\.\d{3}(?= {2})/gm).map(Number);
    assert.deepEqual(
      times,
      times.toSorted((a, b) => a - b),
    );
  });

  for (const [args, message] of [
    [['--seed', 'x'], /--seed must be a whole number.*not 'x'/],
    [['--faults', '0'], /--faults must be a whole number from 1/],
    [['--only', 'nope'], /--only takes some of overlap.*not 'nope'/],
    [['--workloads', 'mutex,nope'], /--workloads takes some of .*mutex.*not 'nope'/],
    [['--plant', 'nope'], /--plant takes 'all'.*not 'nope'/],
    [['--plant', 'all', '--seed', '2'], /--plant .* takes no --seed/],
    [['--nope'], /Unknown option '--nope'/],
  ]) {
    it(`refuses ${args.join(' ')} @soak`, async () => {
      const { code, stderr } = await simulate(...args);
      assert.equal(code, 2);
      assert.match(stderr, message);
    });
  }

  describe('with a planted bug', () => {
    it('catches it, and says how @soak', async () => {
      const { code, stdout } = await simulate('--plant', 'fence-checks-nothing');
      assert.match(stdout, /^fence-checks-nothing: caught as 'fence' with seed \d+/);
      assert.equal(code, 0);
    });

    it('finds the text of each in the source', () => {
      for (const [name, bug] of Object.entries(PLANTED_BUGS)) changedSources(name, bug);
    });

    it('refuses a text that has gone, or is there twice', () => {
      const withText = (find) => () => changedSources('stale', { edits: [[find, '']] });
      assert.throws(withText('no such text'), /stale needs "no such text".*not there/);
      assert.throws(withText('export class'), /there more often/);
    });
  });
});
