import type { Command } from 'commander';
import { type ClusterState, NoAuthError } from '../../lib/index.js';
import { ignoring, NO_DATA } from '../../lib/support/index.js';
import { targetOf, wantsJson, withState } from '../connection.js';
import { misuse } from '../exit.js';
import { readInput } from '../input.js';
import { printJson } from '../output.js';
import { isBlank, refuseLikelyMistake } from '../overwrite.js';
import { examples, parseCount, parsePath, refuseEmptyName } from '../usage.js';

interface Flags {
  ifVersion?: number;
  force?: boolean;
}

export function set(program: Command): void {
  const command = program
    .command('set')
    .description('write a node, creating it and its parents if need be')
    .argument('<path>', 'the node', parsePath)
    .argument('<data>', 'text, or - for the bytes of standard input')
    .option('--if-version <number>', 'only if the node exists and has this version', parseCount)
    .option('-f, --force', 'even if it empties the node, or replaces JSON with something else')
    .addHelpText(
      'after',
      examples('set /app/level debug', 'set /app/config - --if-version 3 < config.bin'),
    );
  command.action(async (path: string, text: string, { ifVersion, force }: Flags) => {
    refuseEmptyName(command);
    // Node has already put that character in place of each bad byte.
    if (text.includes('\ufffd')) misuse('The data is not UTF-8: pass it on standard input, with -');
    const { acl, maxRequestBytes } = targetOf(command).options;
    const data =
      text === '-'
        ? await readInput(maxRequestBytes, 'the most that a request holds (--max-request-bytes)')
        : Buffer.from(text);
    const stat = await withState(
      command,
      async (state) => {
        if (!force) await checkOverwrite(state, path, data);
        if (!force && acl) await refuseOpenNode(state, path);
        return state.setData(path, data, { version: ifVersion });
      },
      { createChroot: ifVersion === undefined },
    );
    if (wantsJson(command)) printJson({ path, stat });
  });
}

async function checkOverwrite(state: ClusterState, path: string, data: Buffer): Promise<void> {
  try {
    refuseLikelyMistake(path, (await state.getData(path)) ?? NO_DATA, data);
  } catch (error) {
    if (!(error instanceof NoAuthError)) throw error;
    if (!isBlank(data)) return;
    const message = `${path} may have data, and the new data is empty: pass --force to write it`;
    throw new Error(message, { cause: error });
  }
}

/** A write does not change the ACL of a node that exists, so the secret would be public. */
async function refuseOpenNode(state: ClusterState, path: string): Promise<void> {
  const found = await state.getAcl(path).catch(ignoring(NoAuthError));
  if (!found?.acl.some(({ scheme }) => scheme === 'world')) return;
  throw new Error(
    `${path} is open to everyone, and --creator-only closes only new nodes: ` +
      'give it the ACL auth::cdrwa first, or pass --force',
  );
}
