import {
  cpSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { transformSync } from 'esbuild';
import type { PlantedBug } from './bugs.js';

const CHECKOUT = fileURLToPath(new URL('../../../..', import.meta.url));
const SOURCES = ['lib', 'recipes'];
const BUILT = ['index.js', 'lib', 'recipes', 'testing', 'scripts'];

/** The source files that the bug changes, as it leaves them. It throws if a text is not there once. */
export function changedSources(name: string, { edits }: PlantedBug): Map<string, string> {
  const files = SOURCES.flatMap((folder) =>
    readdirSync(join(CHECKOUT, folder), { recursive: true, encoding: 'utf8' })
      .filter((file) => file.endsWith('.ts'))
      .map((file) => join(folder, file)),
  );
  const changed = new Map<string, string>();
  const read = (file: string): string =>
    changed.get(file) ?? readFileSync(join(CHECKOUT, file), 'utf8');
  for (const [find, replacement] of edits) {
    const [file, ...others] = files.flatMap((each) => read(each).split(find).slice(1).fill(each));
    if (!file || others.length > 0) {
      throw new Error(
        `The planted bug ${name} needs ${JSON.stringify(find)} once in lib/ and recipes/, but it is ` +
          `${file ? 'there more often' : 'not there'}. Update scripts/simulate/planted/bugs.ts.`,
      );
    }
    changed.set(
      file,
      read(file).replace(find, () => replacement),
    );
  }
  return changed;
}

/** A temporary copy of the build, with one bug in it. */
export function plant(name: string, bug: PlantedBug): Disposable & { folder: string } {
  const sources = changedSources(name, bug);
  const folder = mkdtempSync(join(tmpdir(), 'zk-cluster-state-planted-'));
  for (const part of BUILT)
    cpSync(join(CHECKOUT, 'dist', part), join(folder, part), { recursive: true });
  symlinkSync(join(CHECKOUT, 'node_modules'), join(folder, 'node_modules'), 'junction');
  writeFileSync(join(folder, 'package.json'), '{ "type": "module" }');
  for (const [file, source] of sources) {
    const { code } = transformSync(source, { loader: 'ts', format: 'esm', target: 'es2022' });
    writeFileSync(join(folder, file.replace(/ts$/, 'js')), code);
  }
  return { folder, [Symbol.dispose]: () => rmSync(folder, { recursive: true }) };
}
