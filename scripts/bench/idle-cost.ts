import { execFile } from 'node:child_process';
import { symlinkSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { scratchFolder, stage } from '../support/project.js';
import { figuresIn, median } from './sampling.js';
import type { Setting } from './setting.js';
import { printTable } from './table.js';
import type { Figures } from './work.js';

const IDLE_MS = 20_000;

async function idle(...args: string[]): Promise<Figures> {
  const program = ['dist/scripts/bench/idle.js', ...args];
  return figuresIn((await promisify(execFile)(process.execPath, program)).stdout);
}

/**
 * Times the import of the package as it is published, and leaves a leader idling beside bare Node.
 * Other work can go on meanwhile. The returned function prints the table.
 */
export async function startIdling({ zk, rounds, shrink }: Setting): Promise<() => Promise<void>> {
  const folder = stage(scratchFolder());
  symlinkSync(resolve('node_modules'), join(folder, 'node_modules'));
  const leading = [pathToFileURL(join(folder, 'dist/index.js')).href, zk.connectString];
  const importTimes: number[] = [];
  while (importTimes.length < rounds.count)
    importTimes.push((await idle('0', ...leading))[3] ?? NaN);
  const idleMs = String(IDLE_MS / shrink);
  const idling = Promise.all([idle(idleMs), idle(idleMs, ...leading)]);
  return async () => {
    const [bare, leader] = await idling;
    const cells = [1, 1, 2].map((digits, at) =>
      ((leader[at] ?? NaN) - (bare[at] ?? NaN)).toFixed(digits),
    );
    printTable(
      [
        'An idle leader, over bare Node',
        'Resident (MB)',
        'Of it private (MB)',
        'CPU (% of a core)',
        'Import (ms)',
      ],
      [['As installed', ...cells, median(importTimes).toFixed(0)]],
    );
  };
}
