import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { run } from '../support/commands.js';
import { RELEASES } from '../support/releases.js';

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
