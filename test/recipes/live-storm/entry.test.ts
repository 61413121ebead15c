import assert from 'node:assert/strict';
import { build } from 'esbuild';

/** The files that an import of `entry` loads at once. */
async function loadedBy(entry: string) {
  const { metafile } = await build({
    ...{ entryPoints: [entry], bundle: true, packages: 'external', platform: 'node' },
    ...{ format: 'esm', write: false, metafile: true },
  });
  const loaded = new Set([entry]);
  for (const file of loaded) {
    for (const { path, kind, external } of metafile.inputs[file].imports) {
      if (!external && kind !== 'dynamic-import') loaded.add(path);
    }
  }
  return [...loaded];
}

describe('the entry point live-storm', () => {
  for (const entry of ['dist/index.js', 'dist/cli/main.js']) {
    it(`is not loaded by ${entry}`, async () => {
      const files = await loadedBy(entry);
      assert.ok(files.includes('dist/recipes/support/json.js'));
      assert.deepEqual(
        files.filter((file) => file.includes('live-storm')),
        [],
      );
    });
  }
});
