import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { availableRuntimes, type Runtime } from '../../testing/index.js';
import { NO_SERVER } from '../../testing/runtimes.js';

/** Installs Debian packages, saying so first. False where there is no apt, or it fails. */
export function installPackages(packages: string[]): boolean {
  if (!existsSync('/usr/bin/apt-get')) return false;
  console.log(`Installing Debian's ${packages.join(', ')} with apt-get.`);
  const sudo = process.getuid?.() === 0 ? [] : ['sudo'];
  const apt = (...args: string[]): boolean => {
    const [command = '', ...rest] = [...sudo, 'env', 'DEBIAN_FRONTEND=noninteractive', 'apt-get'];
    return spawnSync(command, [...rest, '-qq', ...args], { stdio: 'inherit' }).status === 0;
  };
  return apt('update') && apt('install', '-y', '--no-install-recommends', ...packages);
}

/** A server of the given runtime, or else any real one. It installs Debian's if it must. */
export async function findOrInstallServer(asked?: string): Promise<Runtime | undefined> {
  if (asked === 'embedded') return asked;
  const find = async (): Promise<Runtime | undefined> =>
    (await availableRuntimes()).find((runtime) => !asked || runtime === asked);
  const found = await find();
  if (found || asked === 'container') return found;
  return installPackages(['zookeeper']) ? find() : undefined;
}

/** Finds or installs a server, and spares later starts the search. Exits if there is none. */
export async function ensureServer(wanted?: Runtime): Promise<Runtime> {
  const asked = wanted ?? process.env.ZK_TEST_RUNTIME;
  const runtime = await findOrInstallServer(asked);
  if (!runtime) {
    console.error(asked === 'container' ? 'Docker does not answer.' : `${NO_SERVER}.`);
    process.exit(1);
  }
  return (process.env.ZK_TEST_RUNTIME = runtime);
}
