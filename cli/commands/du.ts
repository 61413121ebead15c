import type { Command } from 'commander';
import { parentPath } from '../../lib/support/index.js';
import { wantsJson, withState } from '../connection.js';
import { printJson, printTable } from '../output.js';
import { failIfHidden, scan } from '../scan.js';
import { examples, parseCount, parsePath } from '../usage.js';

interface Usage {
  readonly path: string;
  nodes: number;
  bytes: number;
}

export function du(program: Command): void {
  const command = program
    .command('du')
    .description('count the nodes and bytes of each subtree, the largest first')
    .argument('[path]', 'the root', parsePath, '/')
    .option('-d, --depth <levels>', 'how many levels to show; all are counted', parseCount, 1)
    .addHelpText('after', examples('du /app', 'du -d 3 / | head'));
  command.action((root: string, { depth: maxDepth }: { depth: number }) =>
    withState(command, async (state) => {
      const subtrees = new Map<string, Usage>();
      const hidden: string[] = [];
      for await (const batch of scan(state, root)) {
        for (const { path, depth, node } of batch) {
          if (!node) hidden.push(path);
          if (depth <= maxDepth) subtrees.set(path, { path, nodes: 0, bytes: 0 });
          for (let above = path, level = depth; level >= 0; above = parentPath(above), level--) {
            const usage = level <= maxDepth ? subtrees.get(above) : undefined;
            if (!usage) continue;
            usage.nodes++;
            usage.bytes += node?.data.length ?? 0;
          }
        }
      }
      const sorted = [...subtrees.values()].sort((a, b) => b.bytes - a.bytes || b.nodes - a.nodes);
      if (wantsJson(command)) printJson(sorted);
      else {
        const rows = sorted.map(({ nodes, bytes, path }) => [nodes, bytes, path]);
        printTable(['NODES', 'BYTES', 'PATH'], rows);
      }
      failIfHidden(hidden);
    }),
  );
}
