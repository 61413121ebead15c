import { withCommas } from './table.js';

export interface Row {
  readonly label: string;
  readonly work: string;
  readonly path: string;
  readonly size: number;
  /** By default one server, with nothing in between. */
  readonly via?: 'latency' | 'ensemble';
  /** One pass takes so long that it needs no warming up. */
  readonly isLong?: boolean;
}

export const TREE = { folders: 100, leaves: 99 };

/** What the clients are compared on, with each size divided by `shrink`. */
export function rowsOf(shrink: number): Row[] {
  const row = (label: string, work: string, path: string, fullSize: number): Row => {
    const size = Math.ceil(fullSize / shrink);
    return { label: label.replace('#', withCommas(size)), work, path, size };
  };
  const far = { via: 'latency', isLong: true } as const;
  return [
    row('# reads', 'reads', '/lanes/0', 20_000),
    row('# reads, one at a time', 'serialReads', '/lanes/0/0', 2000),
    row('# writes', 'writes', '/lanes/0', 10_000),
    {
      ...row('# writes, on three servers with fsync', 'writes', '/lanes/0', 5000),
      via: 'ensemble',
    },
    row('# writes, one at a time', 'serialWrites', '/lanes/0/0', 1000),
    row('# writes, each until watched', 'watch', '/value', 1000),
    row('A tree of #, until fully watched', 'tree', '/tree', TREE.folders * (TREE.leaves + 1)),
    row('Leadership through # contenders', 'handoff', '/line', 100),
    { ...row('Leadership through # contenders, with latency', 'handoff', '/line', 100), ...far },
    row('# lock cycles', 'lock', '/lock', 1000),
    { ...row('# lock cycles, with latency', 'lock', '/lock', 50), ...far },
    row('Draining a queue of #', 'queue', '/queue', 1000),
    { ...row('Draining a queue of #', 'queue', '/queue', 5000), isLong: true },
  ];
}
