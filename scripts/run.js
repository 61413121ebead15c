// The entry of the npm scripts. It is plain JavaScript, as it runs before anything is installed.
import { spawn, spawnSync } from 'node:child_process';
import { existsSync, readFileSync, renameSync, rmSync } from 'node:fs';
import { createRequire } from 'node:module';
import { fileURLToPath } from 'node:url';

process.chdir(fileURLToPath(new URL('..', import.meta.url)));
const require = createRequire(import.meta.url);

/** @type {(command: string, args: string[]) => void} */
function runOrExit(command, args) {
  const { status } = spawnSync(command, args, { stdio: 'inherit' });
  if (status !== 0) process.exit(status ?? 1);
}

function installDependencies() {
  /** @type {{ dependencies: object, devDependencies: object }} */
  const { dependencies, devDependencies } = JSON.parse(readFileSync('package.json', 'utf8'));
  const names = Object.keys({ ...dependencies, ...devDependencies });
  if (names.every((name) => existsSync(`node_modules/${name}/package.json`))) return;
  console.log(
    'Installing the npm dependencies. With a C++ compiler, the optional addons take a while.',
  );
  runOrExit('npm', ['ci', '--include=dev', '--no-audit', '--no-fund']);
}

function build() {
  rmSync('dist', { recursive: true, force: true });
  runOrExit(process.execPath, [require.resolve('typescript/bin/tsc')]);
}

/** npm prepares a package to pack it or to install it from git, but also when a checkout is set up. */
function isSettingUpCheckout() {
  const { npm_command: command = '', INIT_CWD: startedIn } = process.env;
  return ['ci', 'install'].includes(command) && startedIn === process.cwd();
}

/** Tests and scripts need a file for each module, so only what is published gets the bundles. */
function replaceWithBundles() {
  runOrExit(process.execPath, ['scripts/bundle.js']);
  rmSync('dist', { recursive: true });
  renameSync('bundles', 'dist');
}

const [task = '', ...args] = process.argv.slice(2);
const isScript = task !== 'build' && task !== 'prepare';
if (isScript) installDependencies();
build();
if (task === 'prepare' && !isSettingUpCheckout()) replaceWithBundles();
if (isScript) {
  const child = spawn(process.execPath, [`dist/scripts/${task}/main.js`, ...args], {
    stdio: 'inherit',
  });
  // The task cleans up on these, and we wait for it.
  for (const signal of /** @type {const} */ (['SIGINT', 'SIGTERM'])) {
    process.on(signal, () => child.kill(signal));
  }
  child.on('exit', (code) => process.exit(code ?? 1));
}
