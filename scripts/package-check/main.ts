// Installs the package as users do, outside the checkout, and uses it. The git install takes HEAD.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import {
  cpSync,
  existsSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  symlinkSync,
} from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { stripVTControlCharacters } from 'node:util';
import { build } from 'esbuild';
import { asError } from '../../lib/support/index.js';
import { startZooKeeper } from '../../testing/index.js';
import { run, tool } from '../support/commands.js';
import { pack, Project, scratchFolder } from '../support/project.js';
import { ensureInstalledServer } from '../support/system-packages.js';
import {
  BUNDLES,
  EXAMPLE,
  EXAMPLE_OUTPUT,
  LATE_LOADING,
  liveStormProgram,
  NATIVE,
  program,
  TYPES,
} from './programs.js';
import { checkDeployedService, checkFastifyService, writeFilesOf } from './services.js';

const USERS_TOOLS = ['jest@30.5.2', 'vitest@4.1.12', 'webpack@5.114.5', '@opentelemetry/api@1'];
const GUIDES_PACKAGES = ['fastify@5', 'zod@4'];
const ADDONS = ['zookeeper', 'koffi', 'kerberos'];

const WEBPACK = `
const [entry, path] = process.argv.slice(2);
const config = { mode: 'production', target: 'node', entry, output: { path, filename: 'webpack.cjs' } };
require('webpack')(config, (error, stats) => console.log(error ?? stats.toString('errors-warnings')));
`;

const scratch = scratchFolder();

/** All checks run, whichever fail. */
async function check(claim: string, verify: () => unknown): Promise<void> {
  try {
    await verify();
    console.log(`ok      ${claim}`);
  } catch (error) {
    console.log(`FAILED  ${claim}\n${asError(error).message}`);
    process.exitCode = 1;
  }
}

const ranExample = (output: string): void =>
  assert.match(stripVTControlCharacters(output), EXAMPLE_OUTPUT);

const tarball = pack(scratch);

await check('publint and attw find nothing', () => {
  run(tool('publint'), ['--strict', tarball]);
  run(tool('attw'), [tarball]);
});

await check('no declaration shows `any` or an addon', () => {
  for (const file of readdirSync('dist', { recursive: true, encoding: 'utf8' })) {
    if (!file.endsWith('.d.ts') || file.startsWith('scripts')) continue;
    const code = readFileSync(join('dist', file), 'utf8').replace(/\/\*.*?\*\//gs, '');
    assert.doesNotMatch(code, /\bany\b|(from |import\()['"](zookeeper|koffi|kerberos)['"]/, file);
  }
});

// The projects below have no Testcontainers.
ensureInstalledServer();
await using server = await startZooKeeper();
process.env.ZK_CONNECT = server.connectString;

const app = new Project(join(scratch, 'app'));
app.install('--ignore-scripts', tarball, ...USERS_TOOLS, ...GUIDES_PACKAGES);
const installed = (name: string): string => join(app.folder, 'node_modules', name);
const entries = [
  app.write('import.mjs', program({ modules: 'import' })),
  app.write('require.cjs', program({ modules: 'require' })),
];

await check("the README's example runs as it stands, with only Node", () =>
  ranExample(app.bareNode(app.write('hello.mjs', EXAMPLE))),
);

await check('npm has no install script to run or to warn of', () => {
  const { scripts } = JSON.parse(
    readFileSync(installed('zk-cluster-state/package.json'), 'utf8'),
  ) as { scripts: object };
  const hooks = ['preinstall', 'install', 'postinstall', 'prepare'];
  assert.deepEqual(
    hooks.filter((name) => name in scripts),
    [],
  );
});

await check('it installs without an addon', () => {
  assert.deepEqual(ADDONS.map(installed).filter(existsSync), []);
});

await check('import and require load one copy', () => {
  const same = "(await import('zk-cluster-state')).ClusterState === required.ClusterState";
  const load = "const required = require('zk-cluster-state');";
  assert.equal(app.node('-e', `${load} (async () => console.log(${same}))()`), 'true\n');
});

await check('live-storm loads by import and both kinds of require, and shares its classes', () => {
  const imported = app.write('live-storm.mjs', liveStormProgram('import'));
  const required = app.write('live-storm.cjs', liveStormProgram('require'));
  for (const args of [[imported], [required], ['--no-experimental-require-module', required]]) {
    assert.equal(app.node(...args), 'shop ACTIVE true\n');
  }
});

await check('no source file is in two bundles', () => {
  const dist = installed('zk-cluster-state/dist');
  const maps = readdirSync(dist, { recursive: true, encoding: 'utf8' }).filter(
    (file) => file.endsWith('.js.map') && !file.startsWith('cjs'),
  );
  const sources = maps.flatMap((file) => {
    const map = JSON.parse(readFileSync(join(dist, file), 'utf8')) as { sources: string[] };
    return map.sources.map((source) => resolve(dist, dirname(file), source));
  });
  assert.ok(sources.some((source) => source.endsWith('errors.ts')));
  assert.equal(new Set(sources).size, sources.length);
});

for (const [format, flag] of [
  ['the ES modules', '--experimental-require-module'],
  ['CommonJS', '--no-experimental-require-module'],
] as const) {
  await check(`${format} keep the names of classes, map to the source, and share RxJS`, () => {
    const file = app.write('bundles.cjs', BUNDLES);
    assert.equal(app.node(flag, '--enable-source-maps', file), 'checked\n');
  });

  await check(`${format} load RxJS and Croner at first use`, () => {
    assert.equal(app.node(flag, app.write('late.cjs', LATE_LOADING)), 'none\nrxjs\nrxjs,croner\n');
  });
}

await check('the command is installed, and works', () => {
  const command = (...args: string[]): string =>
    run(installed('.bin/zk-cluster-state'), args, app.folder, 60_000);
  const { version } = JSON.parse(readFileSync('package.json', 'utf8')) as { version: string };
  assert.equal(command('--version'), `${version}\n`);
  assert.match(command('status'), /standalone .* ok$/m);
  command('set', '/command/greeting', 'héllo');
  assert.equal(command('get', '/command/greeting'), 'héllo');
  const inner = [installed('.bin/zk-cluster-state'), 'who', '/command/lock'];
  assert.match(command('lock', '/command/lock', '--id', 'me', '--', ...inner), /^holds .* me$/m);
  command('rm', '-rf', '/command');
});

await check("the library does not load the command's parser", () => {
  // Webpack brings an older one, which npm may put first.
  const parser = dirname(
    createRequire(installed('zk-cluster-state/package.json')).resolve('commander'),
  );
  renameSync(parser, `${parser}-away`);
  try {
    for (const entry of entries) ranExample(app.node(entry));
  } finally {
    renameSync(`${parser}-away`, parser);
  }
});

for (const entry of entries) {
  await check(`${entry} runs`, () => ranExample(app.node(entry)));

  await check(`${entry} runs in two worker threads`, () => {
    const start = `new worker_threads.Worker('./${entry}')`;
    const output = app.node('-e', `${start}.on('exit', () => ${start})`);
    assert.equal(output.match(new RegExp(EXAMPLE_OUTPUT, 'g'))?.length, 2);
  });

  for (const format of ['cjs', 'esm'] as const) {
    await check(`${entry} runs when esbuild bundles it as ${format}`, async () => {
      // Away from node_modules, so that the one file must hold everything.
      const outfile = join(scratch, format === 'esm' ? 'esbuild.mjs' : 'esbuild.cjs');
      const { warnings } = await build({
        ...{ entryPoints: [join(app.folder, entry)], outfile, format },
        ...{ bundle: true, minify: true, platform: 'node' },
      });
      assert.deepEqual(warnings, []);
      ranExample(app.node(outfile));
      const env = { ...process.env, DEBUG: 'zk-cluster-state:*' };
      const { stderr } = spawnSync(process.execPath, [outfile], { env, encoding: 'utf8' });
      assert.match(stderr, /zk-cluster-state:session/);
    });
  }

  await check(`${entry} runs when webpack bundles it`, () => {
    const report = app.node(app.write('bundle.cjs', WEBPACK), `./${entry}`, scratch);
    assert.equal(report, 'webpack compiled successfully\n');
    ranExample(app.node(join(scratch, 'webpack.cjs')));
  });
}

await check("it runs under Jest's defaults, with the kit", () => {
  const file = app.write('jest.test.js', program({ modules: 'require', kit: true, test: true }));
  ranExample(app.node(installed('jest/bin/jest.js'), file));
});

for (const pool of ['forks', 'threads']) {
  await check(`it runs under Vitest's ${pool}, with the kit`, () => {
    const file = app.write('vite.test.mjs', program({ modules: 'import', kit: true, test: true }));
    ranExample(app.node(installed('vitest/vitest.mjs'), 'run', '--globals', '--pool', pool, file));
  });
}

await check("the manual's tests pass under Vitest and Jest, with only Node", () => {
  writeFilesOf('docs/testing.md', app);
  app.bareNode(installed('vitest/vitest.mjs'), 'run', 'billing.test.mjs');
  app.bareNode(installed('jest/bin/jest.js'), '--runTestsByPath', 'billing.test.js');
});

await check("the guide's Fastify service passes its tests, and starts during an outage", () =>
  checkFastifyService(app, server),
);

await check("the guide's deployed service starts during an outage", () =>
  checkDeployedService(app, server),
);

await check(
  'with only Node, the kit names the embedded server and does not fall back to it',
  () => {
    const start = "require('zk-cluster-state/testing').startZooKeeper()";
    assert.throws(
      () => app.bareNode('-e', start),
      /No ZooKeeper server found.*runtime: 'embedded'/,
    );
  },
);

await check('with only Node, the demo runs on the embedded server', () => {
  // A checkout's build, but where there is no Testcontainers to find an engine with.
  const checkout = installed('zk-cluster-state/checkout');
  for (const name of ['dist', 'package.json'])
    cpSync(name, join(checkout, name), { recursive: true });
  const output = app.bareNode(join(checkout, 'dist', 'scripts', 'demo', 'main.js'));
  rmSync(checkout, { recursive: true });
  assert.match(output, /^Starting the embedded server.*^Failover to .*^Cleaned up/ms);
});

for (const [file, module, resolution] of [
  ['typed.mts', 'nodenext', 'nodenext'],
  ['typed.cts', 'node16', 'node16'],
  ['typed.ts', 'commonjs', 'node10'],
] as const) {
  await check(`${file} compiles under ${resolution} and runs, with the kit`, () => {
    app.write(file, program({ modules: 'import', kit: true }) + TYPES);
    const options = ['--strict', '--target', 'es2022', '--ignoreDeprecations', '6.0'];
    const modules = ['--module', module, '--moduleResolution', resolution];
    run(tool('tsc'), [...options, ...modules, file], app.folder);
    ranExample(app.node(file.replace(/ts$/, 'js')));
  });
}

const native = app.write('native.mjs', NATIVE);

await check('the native driver names a missing addon', () => {
  assert.match(app.node(native), /^BindingError: .*Cannot find module '(zookeeper|koffi)'/s);
});

// Other systems get a prebuilt binding, which needs no script.
if (process.platform === 'linux') {
  await check('the native driver names an addon that is not built', () => {
    app.install('--ignore-scripts', 'zookeeper@~7.3.0', 'koffi@3');
    assert.match(app.node(native), /^BindingError: .*"zookeeper".*No native build/s);
  });
}

await check("the native driver connects, with this checkout's addons", () => {
  for (const name of ['zookeeper', 'koffi']) {
    rmSync(installed(name), { recursive: true, force: true });
    symlinkSync(resolve('node_modules', name), installed(name));
  }
  assert.equal(app.node(native), 'connected true\n');
});

await check('it installs from git with no compiler, and runs', () => {
  Object.assign(process.env, { CC: 'false', CXX: 'false' });
  const fromGit = new Project(join(scratch, 'git'));
  fromGit.install(`git+${pathToFileURL('.').href}`);
  assert.ok(existsSync(join(fromGit.folder, 'node_modules/zk-cluster-state/dist/chunks')));
  ranExample(fromGit.bareNode(fromGit.write('hello.mjs', EXAMPLE)));
  ranExample(fromGit.node(fromGit.write('import.mjs', program({ modules: 'import' }))));
  ranExample(fromGit.node(fromGit.write('require.cjs', program({ modules: 'require' }))));
});
