import { isUtf8 } from 'node:buffer';
import { spawnSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Command } from 'commander';
import { BadVersionError, type ClusterState, type Stat, type ZNode } from '../../lib/index.js';
import { wantsJson, withState } from '../connection.js';
import { misuse } from '../exit.js';
import { describeError, noNode, note, printJson } from '../output.js';
import { findJsonFault, refuseLikelyMistake } from '../overwrite.js';
import { examples, parsePath } from '../usage.js';

const IS_WINDOWS = process.platform === 'win32';

export function edit(program: Command): void {
  const command = program
    .command('edit')
    .description("edit a node's data in $VISUAL or $EDITOR, and write it if nobody else has")
    .argument('<path>', 'the node', parsePath)
    .option('-f, --force', 'even if it empties the node, or replaces JSON with something else')
    .addHelpText('after', examples('edit /app/config'));
  command.action(async (path: string, { force }: { force?: boolean }) => {
    const editor = chooseEditor();
    // No session is open meanwhile, so an edit may take any time.
    const old = await withState(command, (state) => state.getNode(path));
    if (!old) throw noNode(path);
    if (!isUtf8(old.data)) throw new Error(`${path} is not text: use get and set`);
    // Only its owner can enter the folder.
    const folder = mkdtempSync(join(tmpdir(), 'zk-cluster-state-'));
    const file = join(folder, findJsonFault(old.data) ? 'node.txt' : 'node.json');
    writeFileSync(file, old.data);
    const failure = runEditor(editor, file);
    const data = withoutEditorsAdditions(readFileSync(file), old.data);
    const isChanged = !data.equals(old.data);
    let { stat } = old;
    try {
      if (failure) throw new Error(failure);
      if (isChanged && !force) refuseLikelyMistake(path, old.data, data);
      if (isChanged) stat = await withState(command, (state) => replace(state, path, old, data));
    } catch (cause) {
      if (!isChanged) rmSync(folder, { recursive: true });
      const problem = describeError(cause) || 'Interrupted';
      throw new Error(isChanged ? `${problem}. Your edit is in ${file}` : problem, { cause });
    }
    rmSync(folder, { recursive: true });
    if (wantsJson(command)) printJson({ path, isChanged, stat });
    else if (!isChanged) note('Nothing was changed. An editor with a window may need --wait.');
  });
}

function chooseEditor(): string {
  const chosen = process.env.VISUAL || process.env.EDITOR;
  if (chosen) return chosen;
  if (!process.stdin.isTTY) misuse('There is no terminal to edit on: set EDITOR, or use set');
  return IS_WINDOWS ? 'notepad' : 'vi';
}

/** A shell reads the variable, as git has it, so that it may hold options. Returns any failure. */
function runEditor(editor: string, file: string): string | undefined {
  const { status, signal, error } = spawnSync(
    `${editor} ${IS_WINDOWS ? '"%ZK_EDITED_FILE%"' : '"$ZK_EDITED_FILE"'}`,
    { shell: true, stdio: 'inherit', env: { ...process.env, ZK_EDITED_FILE: file } },
  );
  return status === 0 ? undefined : `The editor ended with ${status ?? signal ?? error?.message}`;
}

/** Editors add a last line break or a byte order mark, and `info\n` is not `info` to a program. */
function withoutEditorsAdditions(edited: Buffer, old: Buffer): Buffer {
  if (edited.equals(old) || !isUtf8(edited)) return edited;
  const added = [/^\ufeff/, /\r?\n$/].filter((mark) => !mark.test(old.toString()));
  return Buffer.from(added.reduce((text, mark) => text.replace(mark, ''), edited.toString()));
}

async function replace(state: ClusterState, path: string, old: ZNode, data: Buffer): Promise<Stat> {
  const conflict = new Error(`Somebody changed ${path} meanwhile, so it was not written`);
  // A version alone would not tell a node that was deleted and made again.
  if ((await state.getNode(path))?.stat.mzxid !== old.stat.mzxid) throw conflict;
  return state.setData(path, data, { version: old.stat.version }).catch((error: unknown) => {
    throw error instanceof BadVersionError ? conflict : error;
  });
}
