import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { run } from '../support/commands.js';

/** A program that follows the manual of any of these releases must keep working. */
const RELEASES = { '0.1.0': 'a87cbd4', '0.2.0': 'f81d8c5', '0.3.0': '9dedda3' };

/** Unpacks each release's README and `docs` from the repository's history, and returns their folders. */
export function unpackReleasedManuals(scratch: string): string[] {
  return Object.entries(RELEASES).map(([version, commit]) => {
    const folder = join(scratch, version);
    mkdirSync(folder);
    run('git', ['archive', '--output', `${folder}.tar`, commit, 'README.md', 'docs']);
    run('tar', ['-xf', `${folder}.tar`, '-C', folder]);
    return folder;
  });
}
