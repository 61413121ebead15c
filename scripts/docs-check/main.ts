// Type-checks every TypeScript example of the manual, runs the README's, and follows its links.
import assert from 'node:assert/strict';
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { startZooKeeper } from '../../lib/testing/index.js';
import { run, typeCheck } from '../support/commands.js';
import { ensureServer } from '../support/system-packages.js';

/** What the pages take as given. */
const GIVEN = `
declare const state: import('zk-cluster-state').ClusterState;
declare const storm: import('zk-cluster-state').StormClusterState;
declare const latch: import('zk-cluster-state').LeaderLatch;
`;

// Inside the checkout, where the package can be imported by its name.
const folder = join('reports', 'examples');
rmSync(folder, { recursive: true, force: true });
mkdirSync(folder, { recursive: true });
writeFileSync(join(folder, 'given.d.ts'), GIVEN);

const pages = ['README.md', ...readdirSync('docs').map((name) => join('docs', name))];
const examples = pages
  .filter((page) => page.endsWith('.md'))
  .flatMap((page) => {
    const text = readFileSync(page, 'utf8');
    for (const [, target = ''] of text.matchAll(/\]\((?!\w+:)([^)#]+)[^)]*\)/g)) {
      assert.ok(existsSync(join(dirname(page), target)), `${page} links to the missing ${target}`);
    }
    return [...text.matchAll(/^```(?:ts|typescript)\n(.*?)^```/gms)].map(([, code = ''], index) => {
      const file = `${basename(page, '.md')}-${index + 1}.mts`;
      writeFileSync(join(folder, file), code);
      return { file, code };
    });
  });
typeCheck(['given.d.ts', ...examples.map(({ file }) => file)], folder);
console.log(`${examples.length} examples type-check.`);

await ensureServer();
await using zk = await startZooKeeper();
const inReadme = examples.filter(({ file }) => file.startsWith('README'));
assert.ok(inReadme.length > 0, 'the README has no example');
for (const { file, code } of inReadme) {
  // As plain JavaScript, so that it can be pasted into a file and run.
  const script = join(folder, file.replace(/ts$/, 'js'));
  assert.match(code, /localhost:2181/);
  writeFileSync(script, code.replaceAll('localhost:2181', zk.connectString));
  console.log(`${file} ran, and printed:\n${run(process.execPath, [script])}`);
}
