import type { Command } from 'commander';
import type { LiveStorm, LiveSupervisor, LiveTopology } from '../../recipes/live-storm/index.js';
import type { ComponentError } from '../../recipes/storm/records.js';
import { wantsJson, withState } from '../connection.js';
import { Exit, EXIT_CODES } from '../exit.js';
import { complain, formatTime, print, printJson, printTable } from '../output.js';
import { examples, parsePath } from '../usage.js';

interface Overview {
  leader: string | undefined;
  supervisors: (LiveSupervisor & { id: string })[];
  topologies: (LiveTopology & { id: string; assignedWorkers: number })[];
  /** Newest first. */
  lastErrors: (ComponentError & { topology: string; component: string })[];
}

export function storm(program: Command): void {
  const command = program
    .command('storm')
    .description("show an Apache Storm cluster's leader, supervisors, topologies and last errors")
    .option('--root <path>', "Storm's storm.zookeeper.root", parsePath, '/storm')
    .addHelpText('after', examples('storm', 'storm --root /storm-staging --json'));
  command.action(({ root }: { root: string }) =>
    withState(command, async (state) => {
      const { LiveStorm } = await import('../../recipes/live-storm/index.js');
      await using cluster = await LiveStorm.open(state, { root });
      let isWhole = true;
      cluster.errors$.subscribe((error) => {
        isWhole = false;
        complain(error);
      });
      (wantsJson(command) ? printJson : printOverview)(await readOverview(cluster));
      if (!isWhole) throw new Exit(EXIT_CODES.failure);
    }),
  );
}

async function readOverview(cluster: LiveStorm): Promise<Overview> {
  const [leader, supervisors, topologies, assignments] = await Promise.all([
    cluster.currentLeader(),
    cluster.supervisors.getAll(),
    cluster.topologies.getAll(),
    cluster.assignments.getAll(),
  ]);
  const countWorkers = (id: string): number => {
    const workers = Object.values(assignments.get(id)?.executorNodePort ?? {});
    return new Set(workers.map(({ node, port }) => `${node}-${port}`)).size;
  };
  const errors = await Promise.all(
    [...topologies.keys()].map(async (topology) => {
      const byComponent = await cluster.errors.lastByComponent(topology);
      return [...byComponent].map(([component, error]) => ({ topology, component, ...error }));
    }),
  );
  return {
    leader,
    supervisors: [...supervisors].map(([id, supervisor]) => ({ id, ...supervisor })),
    topologies: [...topologies].map(([id, topology]) => ({
      id,
      ...topology,
      assignedWorkers: countWorkers(id),
    })),
    lastErrors: errors.flat().sort((a, b) => b.errorTimeSecs - a.errorTimeSecs),
  };
}

function printOverview({ leader, supervisors, topologies, lastErrors }: Overview): void {
  print(leader === undefined ? 'No Nimbus leads.' : `Nimbus ${leader} leads.`);
  printSection(
    'supervisors',
    ['SUPERVISOR', 'HOST', 'SLOTS USED', 'HEARTBEAT', 'VERSION'],
    supervisors.map(({ id, hostname, usedPorts = [], meta = [], timeSecs, version }) => [
      id,
      hostname,
      `${usedPorts.length}/${meta.length}`,
      formatSeconds(timeSecs),
      version,
    ]),
  );
  printSection(
    'topologies',
    ['TOPOLOGY', 'STATUS', 'WORKERS', 'LAUNCHED', 'OWNER'],
    topologies.map(({ id, status, assignedWorkers, numWorkers, launchTimeSecs, owner }) => [
      id,
      status,
      // Under the resource-aware scheduler, a topology asks for no number of workers.
      numWorkers ? `${assignedWorkers}/${numWorkers}` : assignedWorkers,
      formatSeconds(launchTimeSecs),
      owner,
    ]),
  );
  printSection(
    'errors',
    ['TIME', 'TOPOLOGY', 'COMPONENT', 'WORKER', 'LAST ERROR'],
    lastErrors.map(({ errorTimeSecs, topology, component, host, port, error }) => [
      formatSeconds(errorTimeSecs),
      topology,
      component,
      host && `${host}:${port}`,
      error.split(/\r?\n/, 1)[0],
    ]),
  );
}

function printSection(subject: string, ...[heading, rows]: Parameters<typeof printTable>): void {
  print('');
  if (rows.length > 0) printTable(heading, rows);
  else print(`No ${subject}.`);
}

function formatSeconds(seconds: number | undefined): string | undefined {
  return formatTime(seconds && seconds * 1000);
}
