import { spawnSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { buildSync } from 'esbuild';
import { RELEASES } from '../../scripts/support/releases.js';

/** Builds a release from the repository's history. `undefined` in a checkout that lacks its commit. */
export async function loadRelease(version: string) {
  const archive = spawnSync(
    'git',
    ['archive', RELEASES[version], 'index.ts', 'lib', 'recipes', 'tsconfig.json'],
    { maxBuffer: 1e8 },
  );
  if (archive.status !== 0) return undefined;
  // Inside the checkout, where its dependencies are found.
  mkdirSync('reports', { recursive: true });
  const folder = resolve(mkdtempSync(join('reports', 'release-')));
  try {
    spawnSync('tar', ['-x', '-C', folder], { input: archive.stdout });
    const outfile = join(folder, 'release.mjs');
    buildSync({
      entryPoints: [join(folder, 'index.ts')],
      outfile,
      bundle: true,
      packages: 'external',
      platform: 'node',
      format: 'esm',
      target: 'es2022',
    });
    return await import(pathToFileURL(outfile).href);
  } finally {
    rmSync(folder, { recursive: true });
  }
}
