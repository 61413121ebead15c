import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { hasInstalledServer, NO_SERVER } from '../../testing/runtimes.js';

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

/** Has this process and its children use an installed server, Debian's if it must. Exits without one. */
export function ensureInstalledServer(): void {
  if (!hasInstalledServer() && !(installPackages(['zookeeper']) && hasInstalledServer())) {
    console.error(`${NO_SERVER}.`);
    process.exit(1);
  }
  process.env.ZK_TEST_RUNTIME = 'installed';
}
