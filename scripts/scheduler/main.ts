import { filter, map } from 'rxjs';
import { firstValue } from '../../lib/waiting.js';
import { inPlayground, kill } from '../support/playground.js';

const TASKS = [...'abcdefghijkl'];

await inPlayground(async ({ storm, signal, start }) => {
  await Promise.all(TASKS.map((task) => storm.collection('tasks').set(task, {})));
  const module = new URL('./node.js', import.meta.url);
  const nodes = new Map(['n1', 'n2', 'n3', 'n4'].map((name) => [name, start(module, name)]));

  /** Waits until the living nodes run all tasks in equal shares, and resolves with the leader. */
  async function settle(): Promise<string | undefined> {
    const shares$ = storm
      .collection<string[]>('running')
      .watchAll()
      .pipe(
        map((all) => [...nodes.keys()].map((name) => ({ name, tasks: all.get(name) ?? [] }))),
        filter((shares) => shares.every(({ tasks }) => tasks.length === TASKS.length / nodes.size)),
        filter((shares) => new Set(shares.flatMap(({ tasks }) => tasks)).size === TASKS.length),
      );
    const shares = await firstValue(shares$, signal);
    const leader = await storm.currentLeader('scheduler');
    console.log(`${leader} leads: ${shares.map((s) => `${s.name}=${s.tasks.join('')}`).join(' ')}`);
    return leader;
  }

  async function remove(role: string, isVictim: (name: string) => boolean): Promise<void> {
    const [name, child] = [...nodes].find(([each]) => isVictim(each)) ?? [];
    if (!name || !child) throw new Error(`There is no ${role} to kill`);
    console.log(`Killing ${name}, ${role}.`);
    nodes.delete(name);
    await kill(child);
  }

  const leader = await settle();
  await remove('a worker', (name) => name !== leader);
  const stillLeader = await settle();
  await remove('the leader', (name) => name === stillLeader);
  await settle();
});
