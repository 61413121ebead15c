import { readFileSync } from 'node:fs';
import { run } from '../support/commands.js';

const ENTRIES = ['', '/testing', '/otel', '/live-storm'].map((entry) => `zk-cluster-state${entry}`);

/** What these examples take as given, besides what the manual's do. */
export const REFERENCE_GIVEN = `
import type * as zk from 'zk-cluster-state';
import type { LiveStorm } from 'zk-cluster-state/live-storm';

type Work = (...args: unknown[]) => Promise<void>;

declare global {
  type Codec<T> = zk.Codec<T>;
  const z: typeof import('zod').z;
  const jobs: zk.Collection<{ hour: number }>, waiting: typeof jobs, running: typeof jobs;
  const counters: zk.Collection<{ count: number }>;
  const queue: zk.WorkQueue, lock: zk.Mutex, discovery: zk.ServiceDiscovery, cluster: LiveStorm;
  const distributor: zk.MachineIdDistributor, instance: zk.Instance;
  const orderId: string, url: string, error: Error;
  const call: Work, consume: Work, exportOrders: Work, importShare: Work;
  const send: Work, sendReport: Work, ship: Work;
}
`;

/** The examples in the source's doc comments, each with the imports that the API reference leaves out. */
export async function referenceExamples(): Promise<{ source: string; code: string }[]> {
  const entryOf = new Map<string, string>();
  for (const entry of ENTRIES)
    for (const name of Object.keys((await import(entry)) as object)) entryOf.set(name, entry);
  const withImports = (code: string): string =>
    [...new Set(code.match(/\w+/g))]
      .filter((name) => entryOf.has(name) && !new RegExp(`^import .*\\b${name}\\b`, 'm').test(code))
      .map((name) => `import { ${name} } from '${entryOf.get(name)}';\n`)
      .join('') + code;

  const sources = run('git', ['grep', '--files-with-matches', '^ *\\* @example', '--', '*.ts']);
  return sources
    .trim()
    .split('\n')
    .flatMap((source) =>
      [...readFileSync(source, 'utf8').matchAll(/^ *\* ```ts\n(.*?)^ *\* ```/gms)].map(
        ([, comment = '']) => ({ source, code: withImports(comment.replace(/^ *\* ?/gm, '')) }),
      ),
    );
}
