import { createInterface } from 'node:readline';
import type { Command } from 'commander';
import { type ClusterState, NotEmptyError } from '../../lib/index.js';
import { mapInBulk, parseConnectString } from '../../lib/support/index.js';
import { targetOf, wantsJson, withState } from '../connection.js';
import { Exit, EXIT_CODES, uninterrupted } from '../exit.js';
import { noNode, note, print, printJson } from '../output.js';
import { examples, parsePath } from '../usage.js';
import { walk } from '../walk.js';

interface Flags {
  recursive?: boolean;
  force?: boolean;
}

const countOf = (nodes: number): string => (nodes === 1 ? '1 node' : `${nodes} nodes`);

export function rm(program: Command): void {
  const command = program
    .command('rm')
    .description('delete a node; to replace a leader or holder, use resign')
    .argument('<path>', 'the node', parsePath)
    .option('-r, --recursive', 'with all below it, after asking')
    .option('-f, --force', 'do not ask, and accept a missing node')
    .addHelpText('after', examples('rm /app/level', 'rm -r /app/old', 'rm -rf /app/old'));
  command.action(async (path: string, flags: Flags) => {
    const { chroot } = parseConnectString(targetOf(command).connectString);
    if (path === '/' || (path === '/zookeeper' && chroot === '/')) {
      throw new Exit(EXIT_CODES.usage, `${path} cannot be deleted`);
    }
    if (flags.recursive && !flags.force && !(process.stdin.isTTY && process.stderr.isTTY)) {
      throw new Exit(
        EXIT_CODES.usage,
        `There is no terminal to ask on: pass --force to delete ${path} and all below it`,
      );
    }
    const deleted = await withState(command, (state) => remove(state, path, flags));
    if (wantsJson(command)) printJson({ path, deleted });
    else if (flags.recursive) print(`Deleted ${countOf(deleted)}.`);
  });
}

/** Resolves with the number of nodes deleted. */
async function remove(state: ClusterState, path: string, flags: Flags): Promise<number> {
  if (!(await state.exists(path))) {
    if (flags.force) return 0;
    throw noNode(path);
  }
  if (!flags.recursive) {
    await state.deleteNode(path).catch((error: unknown) => {
      throw error instanceof NotEmptyError
        ? new Error(`${path} has children: pass --recursive`)
        : error;
    });
    return 1;
  }
  const levels = await walk(state, path);
  const total = levels.reduce((sum, level) => sum + level.length, 0);
  if (!flags.force && !(await confirm(`Delete ${path} and all below it, ${countOf(total)}?`))) {
    throw new Error('Nothing was deleted');
  }
  using progress = showProgress(total);
  for (const level of levels.reverse()) {
    await mapInBulk(level, async (branch) => {
      await state.deleteNode(branch.path).catch((error: unknown) => {
        // It has gained children since it was listed.
        if (error instanceof NotEmptyError)
          return state.deleteNode(branch.path, { recursive: true });
        throw error;
      });
      progress.advance();
    });
  }
  return total;
}

/** The terminal stays in line mode, so Ctrl-C is a signal as at any other time. */
async function confirm(question: string): Promise<boolean> {
  note(question);
  process.stderr.write('[y/N] ');
  const lines = createInterface({ input: process.stdin, signal: uninterrupted.signal });
  const answer = await new Promise<string>((resolve) =>
    lines.once('line', resolve).once('close', () => resolve('')),
  );
  lines.close();
  return /^y(es)?$/i.test(answer.trim());
}

/** A terminal gets one line that is rewritten, and a log gets a line every second. */
function showProgress(total: number): Disposable & { advance(): void } {
  const { stderr } = process;
  let done = 0;
  const show = (): void => {
    const line = `Deleting: ${done} of ${total}`;
    stderr.write(stderr.isTTY ? `\r${line}` : `${line}\n`);
  };
  const timer = setInterval(show, stderr.isTTY ? 100 : 1000);
  if (stderr.isTTY) show();
  return {
    advance: () => void done++,
    [Symbol.dispose]: () => {
      clearInterval(timer);
      if (!stderr.isTTY) return;
      show();
      stderr.write('\n');
    },
  };
}
