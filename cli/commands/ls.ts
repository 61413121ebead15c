import type { Command } from 'commander';
import { type ClusterState, NoAuthError, type Stat } from '../../lib/index.js';
import { childPath, mapInBulk } from '../../lib/support/index.js';
import { wantsJson, withState } from '../connection.js';
import { formatTime, noNode, print, printJson, printTable } from '../output.js';
import { examples, parsePath } from '../usage.js';

interface Entry {
  name: string;
  /** Absent if an ACL hides the node. */
  stat: Stat | undefined;
}

export function ls(program: Command): void {
  const command = program
    .command('ls')
    .description("list a node's children")
    .argument('[path]', 'the node', parsePath, '/')
    .option('-l, --long', 'with kind, size, version and time of the last write')
    .addHelpText('after', examples('ls /app', 'ls -l /app/workers'));
  command.action((path: string, { long }: { long?: boolean }) =>
    withState(command, async (state) => {
      const names = await state.getChildren(path);
      if (names.length === 0 && !(await state.exists(path))) throw noNode(path);
      if (!long) return wantsJson(command) ? printJson(names) : names.forEach(print);
      const read = await mapInBulk(names, (name) => readEntry(state, path, name));
      const entries = read.filter((entry) => entry !== undefined);
      if (wantsJson(command)) return printJson(entries);
      printTable(
        ['KIND', 'BYTES', 'CHILDREN', 'VERSION', 'WRITTEN', 'NAME'],
        entries.map(({ name, stat }) => [
          !stat ? 'unreadable' : stat.ephemeralOwner ? 'ephemeral' : 'persistent',
          stat?.dataLength,
          stat?.numChildren,
          stat?.version,
          formatTime(stat?.mtime),
          name,
        ]),
      );
    }),
  );
}

async function readEntry(
  state: ClusterState,
  parent: string,
  name: string,
): Promise<Entry | undefined> {
  try {
    const node = await state.getNode(childPath(parent, name));
    return node && { name, stat: node.stat };
  } catch (error) {
    if (error instanceof NoAuthError) return { name, stat: undefined };
    throw error;
  }
}
