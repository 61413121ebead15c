// One process of a small scheduler. Each works on its tasks, and the leader also hands them out.
import { combineLatest, concatMap, fromEvent, lastValueFrom, takeUntil } from 'rxjs';
import type { Assignment } from '../../index.js';
import { joinPlayground } from '../support/playground.js';

const { storm, name } = await joinPlayground();

const latch = await storm.leaderLatch('scheduler', { id: name });
latch.whileLeader(async ({ signal }) => {
  const plans$ = combineLatest([
    storm.collection('tasks').watchIds(),
    storm.supervisors.watchIds(),
  ]);
  const reassigned$ = plans$.pipe(
    concatMap(([tasks, nodes]) =>
      storm.assignments.update('job', (old) => spread(tasks, nodes, old), { signal }),
    ),
    takeUntil(fromEvent(signal, 'abort')),
  );
  await lastValueFrom(reassigned$, { defaultValue: undefined });
});

const running = storm.collection<string[]>('running', undefined, { ephemeral: true });
storm.assignments.watch('job').subscribe((assignment) => {
  const placed = Object.entries(assignment?.executorNodePort ?? {});
  const mine = placed.filter(([, { node }]) => node === name).map(([task]) => task);
  running.set(name, mine.sort()).catch(console.error);
});

await storm.supervisors.set(name, { hostname: name, timeSecs: Math.floor(Date.now() / 1000) });

/** Leaves a task where it is, unless that node has gone or has more than its share. */
function spread(tasks: string[], nodes: string[], old: Assignment | undefined): Assignment {
  const loads = new Map(nodes.map((node) => [node, 0]));
  const executorNodePort: Assignment['executorNodePort'] = {};
  const place = (task: string, node: string): void => {
    executorNodePort[task] = { node, port: 0 };
    loads.set(node, (loads.get(node) ?? 0) + 1);
  };
  const homeless = tasks.filter((task) => {
    const node = old?.executorNodePort[task]?.node ?? '';
    const stays = (loads.get(node) ?? Infinity) < Math.floor(tasks.length / nodes.length);
    if (stays) place(task, node);
    return !stays;
  });
  for (const task of homeless) {
    const [idlest] = [...loads].sort(([, a], [, b]) => a - b);
    if (idlest) place(task, idlest[0]);
  }
  return { executorNodePort };
}
