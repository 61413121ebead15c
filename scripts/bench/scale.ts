import { nodeClient } from './clients.js';
import { TREE } from './rows.js';
import { figuresIn, medians, repeated, type Turn } from './sampling.js';
import { plantTree, type Setting } from './setting.js';
import { printTable, withCommas } from './table.js';

const ONCE = { count: 1, warmUps: 0, budgetMs: Infinity };

/** Prints how our time and memory grow with ten times the work. */
export async function scale({ zk, state, ours, rounds, shrink }: Setting): Promise<void> {
  await plantTree(state, '/tree', TREE.folders / shrink);
  await plantTree(state, '/forest', (10 * TREE.folders) / shrink);
  const rows: string[][] = [];
  const addRow = (label: string, [one, ten]: number[][], unit: number): void => {
    const [small = NaN, large = NaN] = [one?.[0], ten?.[0]];
    rows.push([label, ...[small / unit, large / unit, large / small].map((n) => n.toFixed(1))]);
  };
  for (const [label, memoryLabel, work, memoryWork, paths, fullSize] of [
    ['Loading a tree of #', 'Its memory', 'tree', 'treeBytes', ['/tree', '/forest'], 10_000],
    [
      'Leadership through # contenders',
      'Its memory, with a session each',
      'handoff',
      'lineBytes',
      ['/line', '/line'],
      100,
    ],
    ['# waiters on one mutex', 'Their memory', 'waiters', 'waitersBytes', ['/lock', '/lock'], 1000],
  ] as const) {
    const sizes = [fullSize / shrink, (10 * fullSize) / shrink];
    const requests = (name: string): string[] =>
      sizes.map((size, at) => `${name} ${zk.connectString} ${paths[at]} ${size}`);
    const turns = requests(work).map((request) => repeated(ours, request));
    const times = await medians(turns, { ...rounds, warmUps: 1, budgetMs: 2 * rounds.budgetMs });
    addRow(`${label.replace('#', sizes.map(withCommas).join(' or '))} (ms)`, times, 1);
    addRow(`${memoryLabel} (MB)`, await medians(requests(memoryWork).map(inNewProcess), ONCE), 1e6);
  }
  printTable(['Ours', 'Size 1', 'Size 10', 'Growth'], rows);
}

/** There no earlier run has left any memory to be freed. */
function inNewProcess(request: string): Turn {
  return () => {
    const client = nodeClient('wire');
    return client(request)
      .then(figuresIn)
      .finally(() => client.close());
  };
}
