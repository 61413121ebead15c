import assert from 'node:assert/strict';
import { gzipSync } from 'node:zlib';
import { BOLT } from '../recipes/live-storm/nimbus-report.js';
import { readSavedTree, restoreSavedTree } from '../recipes/live-storm/saved-tree.js';
import { errorInfo, stormBase } from '../recipes/live-storm/thrift-writer.js';
import { cli } from '../support/command.js';
import { connect } from '../support/context.js';

const { report, idOf } = readSavedTree();

describe('the command storm', () => {
  let daemons;
  beforeEach(async () => (daemons = await connect()));

  it('shows the leader, supervisors, topologies and the first line of each last error', async () => {
    await restoreSavedTree(daemons);
    const newest = errorInfo('\u001b[2Jboom\r\n\tat Bolt', 2 ** 31 - 1);
    await daemons.setData(`/storm/errors/${idOf('paused')}/sink-last-error`, newest);
    const { code, stdout, stderr } = await cli('storm');
    assert.deepEqual([code, stderr], [0, '']);
    const [leader, supervisors, topologies, errors] = stdout.split('\n\n');
    assert.equal(leader, 'Nimbus localhost:6627:0 leads.');
    assert.equal(supervisors.match(/ localhost +\d\/3 +\S+Z +2\.8\.3$/gm).length, 2);
    assert.match(topologies, /^words-\S+ +ACTIVE +2\/2 +\S+Z +storm$/m);
    assert.match(topologies, /^dying-\S+ +KILLED /m);
    const [, first, ...others] = errors.trimEnd().split('\n');
    assert.match(first, /^2038-01-19T03:14:07Z +paused-\S+ +sink +- +\\u001b\[2Jboom$/);
    assert.equal(others.length, 4);
    for (const line of others) {
      assert.match(line, /my bolt \(é\*~\/\+\) +localhost:\d+ +\S+: tuple 12 is naïve 🌩$/);
    }
  });

  it('gives whole records as JSON', async () => {
    await restoreSavedTree(daemons);
    const { json } = await cli('storm', '--json');
    assert.equal(json.leader, 'localhost:6627:0');
    assert.deepEqual(
      Object.fromEntries(json.supervisors.map(({ id, ...supervisor }) => [id, supervisor])),
      report.supervisors,
    );
    assert.deepEqual(
      json.topologies
        .map(({ id, status, assignedWorkers }) => [id, status, assignedWorkers])
        .sort(),
      report.summary.topologies
        .map(({ id, status, numWorkers }) => [id, status, numWorkers])
        .sort(),
    );
    const topology = idOf('words');
    assert.deepEqual(
      json.lastErrors.find((error) => error.topology === topology),
      { topology, component: BOLT, ...report.topologies[topology].lastError },
    );
  });

  it('shows the rest, and fails, if a record is damaged', async () => {
    await daemons.setData('/other/storms/good-1', gzipSync(stormBase('good')));
    await daemons.setData('/other/storms/bad-1', gzipSync(stormBase('bad', 9)));
    const { code, stdout, stderr } = await cli('storm', '--root', '/other');
    assert.equal(code, 1);
    assert.match(
      stderr,
      /^zk-cluster-state: The record in \/other\/storms\/bad-1 is not valid.*\n$/,
    );
    assert.match(stdout, /^No Nimbus leads\.\n\nNo supervisors\.\n\n.*\ngood-1 +ACTIVE +0\/1 /);
    assert.match(stdout, /\nNo errors\.\n$/);
  });

  it('fails where no Storm has run, and has examples', async () => {
    const [wrong, help] = await Promise.all([cli('storm'), cli('storm', '--help')]);
    assert.deepEqual([wrong.code, wrong.stdout], [1, '']);
    assert.match(wrong.stderr, /No Storm has run under \/storm/);
    assert.match(help.stdout, /Examples:\n {2}zk-cluster-state storm\n/);
  });
});
