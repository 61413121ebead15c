import { type Command, InvalidArgumentError } from 'commander';
import { baseName } from '../../lib/support/index.js';
import { wantsJson, withState } from '../connection.js';
import { asJson, printBatch } from '../output.js';
import { failIfHidden, type Found, scan } from '../scan.js';
import { examples, parsePath } from '../usage.js';

/** A set, a character after a backslash, a run of stars, or any other character. */
const GLOB_PART = /\[([!^]?)(.[^\]]*)\]|\\(.)|\*+|./gsu;

export function find(program: Command): void {
  const command = program
    .command('find')
    .description('print the paths of the nodes that have a name, or contain a text')
    .argument('[path]', 'where to look', parsePath, '/')
    .option('--name <glob>', 'the whole name, with *, ? and [a-z]', parseGlob)
    .option('--data <text>', 'text that the data contains')
    .addHelpText('after', examples("find /app --name '*.json'", 'find / --data db1.example.com'));
  command.action((root: string, { name, data }: { name?: RegExp; data?: string }) =>
    withState(command, async (state) => {
      const matches = ({ path, node }: Found): boolean =>
        (!name || name.test(baseName(path))) && (!data || node?.data.includes(data) === true);
      const isJson = wantsJson(command);
      const show = ({ path, node }: Found): string =>
        isJson ? asJson({ path, stat: node?.stat }) : path;
      const hidden: string[] = [];
      for await (const batch of scan(state, root)) {
        for (const { path, node } of batch) if (!node) hidden.push(path);
        await printBatch(batch.filter(matches).map(show));
      }
      failIfHidden(hidden);
    }),
  );
}

/** As find(1) reads it. Libraries for file names would give a meaning to dots, braces and brackets. */
function parseGlob(glob: string): RegExp {
  if (glob.includes('/')) throw new InvalidArgumentError('A name has no slash.');
  const literally = (text: string): string => text.replace(/[$()*+./?[\\\]^{|}]/g, '\\$&');
  const source = glob.replace(GLOB_PART, (part, not: string, set?: string, escaped?: string) => {
    if (set) return `[${not && '^'}${literally(set)}]`;
    if (part.startsWith('*')) return '.*';
    return part === '?' ? '.' : literally(escaped ?? part);
  });
  try {
    return new RegExp(`^${source}$`, 'su');
  } catch {
    throw new InvalidArgumentError('A range must go upwards, as [a-z] does.');
  }
}
