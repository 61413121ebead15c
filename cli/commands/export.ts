import type { Command } from 'commander';
import type { ClusterState } from '../../lib/index.js';
import { lacksHash } from '../acl-text.js';
import { serversOwnPath, withState } from '../connection.js';
import { printBatch } from '../output.js';
import { failIfHidden, type Found, scan } from '../scan.js';
import type { Exported } from '../transfer/format.js';
import { examples, parsePath } from '../usage.js';

export function exportTree(program: Command): void {
  const command = program
    .command('export')
    .description('print a subtree as JSON Lines, without its ephemeral nodes')
    .argument('<path>', 'its root', parsePath)
    .option('--acl', "with each node's ACL")
    .addHelpText(
      'after',
      examples('export /app/config > config.jsonl', 'export / --acl | gzip > all.gz'),
    );
  command.action(async (root: string, { acl }: { acl?: boolean }) => {
    const { END, formatNode, HEADER } = await import('../transfer/format.js');
    const hidden: string[] = [];
    await withState(command, async (state) => {
      for await (const batch of scan(state, root, { except: serversOwnPath(command) })) {
        const lasting = batch.filter(({ node }) => !node?.stat.ephemeralOwner);
        const isFirst = batch[0]?.depth === 0;
        if (isFirst && lasting.length === 0) throw new Error(`${root} is ephemeral: use get`);
        const acls = acl ? await Promise.all(lasting.map((found) => readAcl(state, found))) : [];
        const lines = lasting.flatMap(({ path, node }, index) => {
          if (!node) hidden.push(path);
          // It was deleted between the two reads.
          else if (acl && !acls[index]) return [];
          const relative = root === '/' ? path : path.slice(root.length) || '/';
          return formatNode({ path: relative, data: node?.data, acl: acls[index] });
        });
        await printBatch(isFirst ? [HEADER, ...lines] : lines);
      }
    });
    await printBatch([END]);
    failIfHidden(hidden);
  });
}

async function readAcl(state: ClusterState, { path, node }: Found): Promise<Exported['acl']> {
  const acl = node && (await state.getAcl(path))?.acl;
  if (!acl?.some(lacksHash)) return acl;
  throw new Error(`The ACL of ${path} cannot be exported: only ADMIN may read its digests`);
}
