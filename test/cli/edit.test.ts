import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { refused, start } from '../support/command.js';
import { connect, scratchFolder } from '../support/context.js';
import { text } from '../support/waiting.js';

describe('the command edit', () => {
  let state, folder;
  beforeEach(async () => ([state, folder] = [await connect(), scratchFolder()]));

  /** The editor saves a line of its input. */
  const edit = (path, andThen = 'true') =>
    start(['edit', path], {
      TMPDIR: folder,
      VISUAL: '',
      EDITOR: `sh -c 'echo editing; read line; echo "$line" > "$0"; ${andThen}'`,
    });
  const save = (editing, line) => {
    editing.child.stdin.write(`${line}\n`);
    return editing.ended;
  };
  const keptEdit = ({ stderr }) => readFileSync(/Your edit is in (.*)/.exec(stderr)[1], 'utf8');

  it('writes the edit, without the line break that the editor adds, and leaves no file', async () => {
    await state.create('/$(level)', 'debug');
    assert.equal((await save(edit('/$(level)'), 'info')).code, 0);
    assert.deepEqual([text(await state.getData('/$(level)')), readdirSync(folder)], ['info', []]);
  });

  it('keeps an edit that it does not write', async () => {
    for (const path of ['/changed', '/remade', '/json']) await state.create(path, '{}');
    const runs = [edit('/changed'), edit('/remade'), edit('/json'), edit('/json', 'exit 3')];
    for (const run of runs) await run.shows(/editing/);
    await state.setData('/changed', '[]');
    await state.deleteNode('/remade');
    await state.create('/remade', '[]');
    await Promise.all([
      refused(save(runs[0], '[0]'), 1, /Somebody changed/),
      refused(save(runs[1], '[1]'), 1, /Somebody changed/),
      refused(save(runs[2], '[2'), 1, /is not JSON/),
      refused(save(runs[3], '[3]'), 1, /editor ended with 3/),
    ]);
    assert.deepEqual(runs.map(keptEdit), ['[0]\n', '[1]\n', '[2\n', '[3]\n']);
    const stored = await Promise.all(
      ['/changed', '/remade', '/json'].map((path) => state.getData(path)),
    );
    assert.deepEqual(stored.map(text), ['[]', '[]', '{}']);
  });
});
