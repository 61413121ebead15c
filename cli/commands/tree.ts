import type { Command } from 'commander';
import { baseName, parentPath } from '../../lib/support/index.js';
import { wantsJson, withState } from '../connection.js';
import { printBatch, printJson } from '../output.js';
import { scan } from '../scan.js';
import { examples, parseCount, parsePath } from '../usage.js';

interface Branch {
  readonly path: string;
  readonly children: Branch[];
  /** An ACL hides its children. */
  readonly isUnreadable: boolean;
}

export function tree(program: Command): void {
  const command = program
    .command('tree')
    .description('show a subtree')
    .argument('[path]', 'its root', parsePath, '/')
    .option('-d, --depth <levels>', 'how far to descend', parseCount)
    .addHelpText('after', examples('tree /app', 'tree --depth 2'));
  command.action((root: string, { depth }: { depth?: number }) =>
    withState(command, async (state) => {
      const branches = new Map<string, Branch>();
      for await (const batch of scan(state, root, { maxDepth: depth })) {
        for (const { path, node } of batch) {
          const branch = { path, children: [], isUnreadable: !node };
          branches.get(parentPath(path))?.children.push(branch);
          branches.set(path, branch);
        }
      }
      const top = branches.get(root) as Branch;
      if (wantsJson(command)) printJson(top);
      else await printBatch([...draw(top, root, '')]);
    }),
  );
}

function* draw(
  { children, isUnreadable }: Branch,
  label: string,
  indent: string,
): Generator<string> {
  yield isUnreadable ? `${label} (unreadable)` : label;
  for (const [index, child] of children.entries()) {
    const [twig, below] = index === children.length - 1 ? ['└── ', '    '] : ['├── ', '│   '];
    yield* draw(child, indent + twig + baseName(child.path), indent + below);
  }
}
