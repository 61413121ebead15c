import type { Command } from 'commander';
import { type ClusterState, OutcomeUnknownError, Perms } from '../../lib/index.js';
import { isWithin } from '../../lib/support/index.js';
import { Caller } from '../caller.js';
import { confirm, openKeyboard } from '../confirm.js';
import { chrootOf, serversOwnPath, targetOf, wantsJson, withState } from '../connection.js';
import { Exit, EXIT_CODES, misuse } from '../exit.js';
import { readInput } from '../input.js';
import { describeError, note, printBatch, printJson } from '../output.js';
import { findLikelyMistake } from '../overwrite.js';
import { showProgress } from '../progress.js';
import { DEFAULT_MAX_STEPS, planCounters } from '../transfer/counters.js';
import { type Change, type Plan, planImport } from '../transfer/plan.js';
import {
  describeChange,
  describeGaps,
  describeLeftCounter,
  summarize,
  VERBS,
} from '../transfer/report.js';
import { packRequests, type Request, send } from '../transfer/requests.js';
import { examples, parseCount, parsePath, refuseEmptyName } from '../usage.js';

/** The input is checked whole, as one string, and Node has none that is much longer. */
const MAX_INPUT_BYTES = 500_000_000;
const OR_FORCE = 'or --force, which also overwrites live work';

interface Flags {
  dryRun?: boolean;
  prune?: boolean;
  replaceAcl?: boolean;
  maxCounterSteps: number;
  yes?: boolean;
  force?: boolean;
}

export function importTree(program: Command): void {
  const command = program
    .command('import')
    .description('write an export, from standard input, under any path')
    .argument('<path>', "where the export's root goes", parsePath)
    .option('-n, --dry-run', 'show the differences, and write nothing')
    .option('--prune', 'also delete the persistent nodes that the export lacks, after asking')
    .option('--replace-acl', "give existing nodes the export's ACLs too")
    .option(
      '--max-counter-steps <number>',
      'how far to raise a sequence counter',
      parseCount,
      DEFAULT_MAX_STEPS,
    )
    .option('-y, --yes', 'do not ask; accept emptied or exposed data, and losing ADMIN')
    .option('-f, --force', 'as --yes, and also overwrite live work, such as queues and schedules')
    .addHelpText(
      'after',
      examples(
        'import /app/config --dry-run < config.jsonl',
        'import /app/config --prune < config.jsonl',
      ),
    );
  command.action(async (root: string, flags: Flags) => {
    const { dryRun = false, prune = false, replaceAcl = false, force = false } = flags;
    refuseEmptyName(command);
    if (process.stdin.isTTY) misuse('Give the export on standard input, as in < config.jsonl');
    const { options } = targetOf(command);
    const { parseExport } = await import('../transfer/format.js');
    const nodes = parseExport(await readInput(MAX_INPUT_BYTES, 'the most that import takes'));
    // Connecting creates a missing chroot. It is a new node all the same, and gets the input's ACL.
    const isChroot = root === '/' && chrootOf(command) !== '/';
    const isRootNew =
      isChroot && !options.acl && !(await withState(command, (state) => state.exists('/')));
    const run = async (state: ClusterState): Promise<void> => {
      const plan = await planImport(state, root, nodes, {
        prunes: prune,
        overwritesLiveWork: force,
        replacesAcl: (path) => replaceAcl || (isRootNew && path === root),
        newAcl: options.acl,
        except: serversOwnPath(command),
      });
      const caller = await Caller.of(state, options);
      const { raises, left } = await planCounters(state, root, plan, caller, flags.maxCounterSteps);
      const changes = [...plan.changes, ...raises];
      const requests = packRequests(state, changes, caller, options.maxRequestBytes);
      const danger = findDanger(root, plan, caller, flags);
      if (danger && !dryRun) throw new Error(danger);
      if (danger) note(danger);
      describeGaps(nodes, plan, dryRun).forEach(note);
      const isAtomic = requests.length <= 1;
      if (!isAtomic) note(`This import is not atomic: it takes ${requests.length} requests.`);
      if (!dryRun && !flags.yes && !force) await confirmPruning(root, changes);
      if (!dryRun) await apply(state, requests);
      const { keptAcls, liveWork } = plan;
      // The missing ancestors of the root are no part of the copy.
      const shown = changes.filter(({ path }) => isWithin(path, root));
      if (wantsJson(command)) {
        const listed = shown.map(({ type, path }) => ({ type: VERBS[type], path }));
        printJson({
          path: root,
          dryRun,
          isAtomic,
          changes: listed,
          liveWork,
          keptAcls,
          lowCounters: left,
        });
      } else {
        const hasLeftSome = keptAcls.length + liveWork.length + left.length > 0;
        if (dryRun) await printBatch(shown.flatMap(describeChange));
        await printBatch(summarize(shown, dryRun, hasLeftSome));
      }
      if (left.length === 0) return;
      left.map(describeLeftCounter).forEach(note);
      throw new Exit(
        EXIT_CODES.failure,
        'New sequential nodes there may fail, or come before the old ones',
      );
    };
    await withState(command, run, { createChroot: !dryRun });
  });
}

/** Describes the first thing that the flags do not allow. */
function findDanger(
  root: string,
  plan: Plan,
  caller: Caller,
  { yes, force }: Flags,
): string | undefined {
  if (force) return undefined;
  const { changes, existing, exposed, liveWork, wanted } = plan;
  const overlaps = existing.size > 1 || liveWork.some(({ path }) => wanted.has(path));
  if (!overlaps && changes.some(({ type }) => type === 'delete')) {
    return `No node below ${root} is in the input: check the path, or pass --force to prune them`;
  }
  if (yes) return undefined;
  if (exposed.length > 0) {
    return (
      `Everyone may read ${exposed[0]}, but the input's ACL protects its data: ` +
      'pass --replace-acl to close the node first, or --yes to leave it open'
    );
  }
  for (const change of changes) {
    const { type, path } = change;
    const mistake = type === 'setData' && findLikelyMistake(path, change.old, change.data);
    if (mistake) return `${mistake}: pass --yes to write it, ${OR_FORCE}`;
    const setsAcl = type === 'setAcl' || (type === 'create' && change.isAclFromInput);
    if (setsAcl && !caller.may(Perms.ADMIN, change.acl)) {
      return `The ACL for ${path} takes ADMIN (a) from you: pass --yes to set it, ${OR_FORCE}`;
    }
  }
  return undefined;
}

async function confirmPruning(root: string, changes: Change[]): Promise<void> {
  const deletions = changes.filter(({ type }) => type === 'delete');
  if (deletions.length === 0) return;
  const count = deletions.length === 1 ? '1 node' : `${deletions.length} nodes`;
  const what = `${count} below ${root} that the input lacks, such as ${deletions.at(-1)?.path}`;
  const keyboard =
    openKeyboard() ??
    misuse(`There is no terminal to ask on: pass --yes to delete ${what}, ${OR_FORCE}`);
  const isSure = await confirm(`Delete ${what}?`, keyboard).finally(() => keyboard.destroy());
  if (!isSure) throw new Error('Nothing was imported');
}

async function apply(state: ClusterState, requests: Request[]): Promise<void> {
  let done = 0;
  using _progress = showProgress(() => `Writing: ${done} of ${requests.length} requests`);
  try {
    for (const request of requests) {
      await send(state, request);
      done++;
    }
  } catch (cause) {
    const isUntouched = done === 0 && !(cause instanceof OutcomeUnknownError);
    // The nodes that it has created exist now, and so would keep an ACL that was only meant to last
    // until the end.
    const lacksAcls = requests.slice(done).some(([first]) => first?.type === 'setAcl');
    const again = `Run it again${lacksAcls ? ' with --replace-acl' : ''} to import what is left`;
    throw new Error(`${describeError(cause)}. ${isUntouched ? 'Nothing was imported' : again}.`, {
      cause,
    });
  }
}
