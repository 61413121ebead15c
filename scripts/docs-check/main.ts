// Follows the manual's links, and type-checks its examples, the API reference's and those of earlier
// releases. Then runs the programs of all those manuals, in an empty folder that has only the tarball
// installed. Last, it types the commands of the page for being on call.
import assert from 'node:assert/strict';
import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { Ports } from '../../testing/host/ports.js';
import { startZooKeeper } from '../../testing/index.js';
import { typeCheck } from '../support/commands.js';
import { pack, Project, scratchFolder } from '../support/project.js';
import { ensureInstalledServer } from '../support/system-packages.js';
import { failOver, startServer } from './getting-started.js';
import { checkLinks, codeBlocks, pagesUnder } from './pages.js';
import { REFERENCE_GIVEN, referenceExamples } from './reference-examples.js';
import { unpackReleasedManuals } from './released-manuals.js';
import { runProgram } from './run-program.js';
import { runSessions } from './sessions.js';
import { withSymptoms } from './symptoms.js';

/** What the pages take as given. */
const GIVEN = `
declare const state: import('zk-cluster-state').ClusterState;
declare const storm: import('zk-cluster-state').StormClusterState;
declare const latch: import('zk-cluster-state').LeaderLatch;
`;

/** The index of the guides, and those that need Fastify, Jest or Vitest, which `check:package` has. */
const NO_PROGRAM = ['README.md', 'fastify-service.md', 'testing-a-service.md'];
const isGuide = (page: string): boolean =>
  /\b(guides|how-to)\b/.test(page) && !NO_PROGRAM.includes(basename(page));

const scratch = scratchFolder();
const pages = ['README.md', 'CHANGELOG.md', ...pagesUnder('docs')];
const releasedPages = unpackReleasedManuals(scratch).flatMap(pagesUnder);
pages.forEach(checkLinks);

/** A name for files and nodes, which differs for each page. */
const nameOf = (page: string): string => page.replace(`${scratch}/`, '').replace(/\W+/g, '-');

// Inside the checkout, where the package can be imported by its name.
const folder = join('reports', 'examples');
rmSync(folder, { recursive: true, force: true });
mkdirSync(folder, { recursive: true });
writeFileSync(join(folder, 'given.d.ts'), GIVEN);
const [examples = [], releasedExamples = []] = [pages, releasedPages].map((manual) =>
  manual.flatMap((page) =>
    codeBlocks(page, 'ts').map((code, index) => {
      const file = `${nameOf(page)}-${index + 1}.mts`;
      writeFileSync(join(folder, file), code);
      return file;
    }),
  ),
);
typeCheck(['given.d.ts', ...examples, ...releasedExamples], folder);
// These are checked apart, so that a page cannot use the names that only they are given.
writeFileSync(join(folder, 'reference.d.mts'), REFERENCE_GIVEN);
const commentExamples = (await referenceExamples()).map(({ source, code }, index) => {
  const file = `${nameOf(source)}-${index + 1}.mts`;
  writeFileSync(join(folder, file), code);
  return file;
});
assert.ok(commentExamples.length > 0, 'The API reference has no examples');
typeCheck(['given.d.ts', 'reference.d.mts', ...commentExamples], folder);
console.log(
  `${examples.length} examples of the manual type-check, ${commentExamples.length} of the API reference, ` +
    `and ${releasedExamples.length} of earlier releases.`,
);

const project = new Project(join(scratch, 'reader'));
project.install(pack(scratch));

// That project has no Testcontainers.
ensureInstalledServer();
await using zk = await startZooKeeper();
const port = String(await new Ports().take());
const onlyNode = { PATH: project.folder, ZK_TEST_RUNTIME: 'embedded' };
using _server = await startServer(project, port);
console.log(
  `Getting started sent ${await failOver(project, port)} invoices, through three failovers.`,
);

/** Runs a page's first program against a real server, and at the same time with nothing but Node. */
async function runPage(page: string): Promise<string> {
  const name = nameOf(page);
  const [code] = codeBlocks(page, 'js');
  assert.ok(code, `${page} has no program`);
  const on = (server: string): string => code.replaceAll('localhost:2181', `${server}/${name}`);
  const [output] = await Promise.all([
    runProgram(project, `${name}.mjs`, on(zk.connectString)),
    runProgram(project, `${name}-only-node.mjs`, on(`localhost:${port}`), onlyNode),
  ]);
  return output;
}

for (const page of ['README.md', 'docs/testing.md', ...pages.filter(isGuide)]) {
  console.log(`${page} ran, and printed:\n${await runPage(page)}`);
}
const releasedGuides = releasedPages.filter(isGuide);
for (const page of releasedGuides) await runPage(page);
console.log(`${releasedGuides.length} programs of earlier releases ran.`);

const ON_CALL = 'docs/operating/on-call.md';
const typed = await withSymptoms((servers) => runSessions(ON_CALL, project, servers));
console.log(`${typed} commands of ${ON_CALL} print what it shows.`);
