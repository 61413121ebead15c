import { type Command, Option } from 'commander';
import type { WorkQueue } from '../../recipes/work/queue/work-queue.js';
import { wantsJson, withState } from '../connection.js';
import {
  complain,
  dataAsJson,
  describeError,
  firstLine,
  formatTime,
  print,
  printJson,
  printTable,
} from '../output.js';
import { showProgress } from '../progress.js';
import { openQueue, type QueueFlags, showQueue } from '../queues.js';
import { examples, parseCount, parsePath } from '../usage.js';

interface Flags extends QueueFlags {
  dead?: boolean;
  retry?: string;
  drop?: string;
}

export function queue(program: Command): void {
  const command = program
    .command('queue')
    .description("show a queue's counts and who holds what, or deal with its dead letters")
    .argument('<path>', 'the queue', parsePath)
    .addOption(
      new Option('--dead', 'list the dead letters, with their errors').conflicts(['retry', 'drop']),
    )
    .addOption(new Option('--retry <id>', 'put a dead letter back, or `all`').conflicts('drop'))
    .option('--drop <id>', 'delete a dead letter for good, or `all`')
    .option('--max-size <number>', "the queue's maxSize, for --retry (default: 10000)", parseCount)
    .option('--items-path <path>', "the queue's itemsPath, if it has its own", parsePath)
    .option('--lock-path <path>', "the queue's lockPath, if it has its own", parsePath)
    .addHelpText(
      'after',
      examples('queue /app/mail', 'queue /app/mail --dead', 'queue /app/mail --retry all'),
    );
  command.action((path: string, flags: Flags) =>
    withState(command, async (state) => {
      await using found = await openQueue(state, path, flags);
      if (!found) throw new Error(`There is no queue at ${flags.itemsPath ?? path}`);
      found.errors$.subscribe(complain);
      const isJson = wantsJson(command);
      const chosen = flags.retry ?? flags.drop;
      if (chosen === undefined) return await (flags.dead ? showDead : showQueue)(found, isJson);
      const verb = flags.retry ? 'retried' : 'dropped';
      const ids = await settle(found, verb, await idsOf(found, chosen));
      if (isJson) printJson({ [verb]: ids });
      else print(`${flags.retry ? 'Retried' : 'Dropped'} ${countOf(ids)}.`);
    }),
  );
}

const countOf = ({ length }: string[]): string => `${length} dead letter${length === 1 ? '' : 's'}`;

async function showDead(queue: WorkQueue, isJson: boolean): Promise<void> {
  const letters = await queue.deadLetters();
  if (isJson) {
    return printJson(
      letters.map(({ id, reason, attempts, failedAt, error, data }) => ({
        id,
        reason,
        attempts,
        failedAt,
        error,
        ...dataAsJson(data),
      })),
    );
  }
  if (letters.length === 0) return print('There are no dead letters.');
  printTable(
    ['ITEM', 'FAILED', 'REASON', 'ATTEMPTS', 'ERROR'],
    letters.map(({ id, failedAt, reason, attempts, error }) => [
      id,
      formatTime(failedAt),
      reason,
      attempts,
      firstLine(error),
    ]),
  );
}

/** `all` means those that are dead now, so a letter that dies again is not retried for ever. */
async function idsOf({ context, path }: WorkQueue, chosen: string): Promise<string[]> {
  const ids = await context.state.getChildren(context.deadPath);
  if (chosen === 'all') return ids;
  if (ids.includes(chosen)) return [chosen];
  throw new Error(`${path} has no dead letter ${chosen}: --dead lists them`);
}

/** One at a time, which keeps their order. Resolves with those that nobody else took first. */
async function settle(
  queue: WorkQueue,
  verb: 'retried' | 'dropped',
  ids: string[],
): Promise<string[]> {
  const done: string[] = [];
  const describe = (): string => `${done.length} of ${countOf(ids)} ${verb}`;
  using _progress = showProgress(describe);
  try {
    for (const id of ids) {
      if (verb === 'dropped') await queue.dropDeadLetter(id);
      else if (!(await queue.retryDeadLetter(id))) continue;
      done.push(id);
    }
  } catch (cause) {
    throw new Error(`${describe()}, and then: ${describeError(cause)}`, { cause });
  }
  return done;
}
