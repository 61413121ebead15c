import type { Command } from 'commander';
import { baseName } from '../../lib/support/index.js';
import { wantsJson, withState } from '../connection.js';
import { noNode, print, printJson } from '../output.js';
import { examples, parseCount, parsePath } from '../usage.js';
import { type Branch, walk } from '../walk.js';

export function tree(program: Command): void {
  const command = program
    .command('tree')
    .description('show a subtree')
    .argument('[path]', 'its root', parsePath, '/')
    .option('-d, --depth <levels>', 'how far to descend', parseCount)
    .addHelpText('after', examples('tree /app', 'tree --depth 2'));
  command.action((path: string, { depth }: { depth?: number }) =>
    withState(command, async (state) => {
      if (!(await state.exists(path))) throw noNode(path);
      const [roots = []] = await walk(state, path, depth);
      for (const root of roots) {
        if (wantsJson(command)) printJson(root);
        else draw(root, path, '');
      }
    }),
  );
}

function draw({ children, isUnreadable }: Branch, label: string, indent: string): void {
  print(isUnreadable ? `${label} (unreadable)` : label);
  children.forEach((child, index) => {
    const [twig, below] = index === children.length - 1 ? ['└── ', '    '] : ['├── ', '│   '];
    draw(child, indent + twig + baseName(child.path), indent + below);
  });
}
