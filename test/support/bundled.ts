import { existsSync, renameSync } from 'node:fs';
import { basename, resolve } from 'node:path';
import { buildSync } from 'esbuild';

const REQUIRE = `import { createRequire as makeRequire } from 'node:module';
const require = makeRequire(import.meta.url);`;

/**
 * A program as one file, which starts in under half the time of its hundreds of modules. It is kept
 * until the next build, as deep in `dist` as the command, which finds package.json from there.
 */
export function bundled(program: string) {
  const file = resolve('dist', 'bundled', basename(program));
  if (existsSync(file)) return file;
  // Another worker may be running it already, so it appears whole.
  const outfile = `${file}.${process.pid}`;
  buildSync({
    entryPoints: [program],
    outfile,
    bundle: true,
    keepNames: true,
    platform: 'node',
    format: 'esm',
    banner: { js: REQUIRE },
  });
  renameSync(outfile, file);
  return file;
}
