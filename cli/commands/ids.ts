import type { Command } from 'commander';
import { DEFAULT_ROOT } from '../../recipes/machine-id/cosid/distributor.js';
import { listHolders } from '../../recipes/machine-id/holders.js';
import { Namespace } from '../../recipes/machine-id/namespace.js';
import { wantsJson, withState } from '../connection.js';
import { formatTime, printJson, printTable } from '../output.js';
import { examples, parsePath } from '../usage.js';

export function ids(program: Command): void {
  const command = program
    .command('ids')
    .description('show the machine ids of a namespace, with their holders and reservations')
    .argument('<namespace>', 'as given to machineId')
    .option('--root <path>', "the application's root", parsePath, DEFAULT_ROOT)
    .addHelpText('after', examples('ids orders', 'ids orders --root /shop --json'));
  command.action((name: string, { root }: { root: string }) =>
    withState(command, async (state) => {
      // Not through a StormClusterState, which would write its format's version.
      const namespace = new Namespace(state, root, name);
      if (!(await state.exists(namespace.path))) {
        throw new Error(`There is no namespace ${name} under ${root}; is --root right?`);
      }
      const holders = await listHolders(namespace);
      if (wantsJson(command)) return printJson(holders);
      printTable(
        ['ID', 'STATUS', 'STABLE', 'RESERVED UNTIL', 'INSTANCE'],
        holders.map(({ machineId, status, stable, reservedUntil, instanceId }) => [
          machineId,
          status,
          stable ? 'yes' : 'no',
          formatTime(reservedUntil),
          instanceId,
        ]),
      );
    }),
  );
}
