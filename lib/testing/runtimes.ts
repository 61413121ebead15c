import { existsSync, readdirSync } from 'node:fs';
import { createRequire } from 'node:module';
import { delimiter, join } from 'node:path';

export type Runtime = 'container' | 'installed';

const DEBIAN_JAR = '/usr/share/java/zookeeper.jar';
const HOMEBREW = ['/opt/homebrew/opt/zookeeper/libexec', '/usr/local/opt/zookeeper/libexec'];

export const NO_SERVER =
  'No ZooKeeper server found. Install one (apt-get install zookeeper, brew install zookeeper, or ' +
  'unpack a release and set ZOOKEEPER_HOME)';

/** The class path of an installed server. */
export function findInstallation(): string | undefined {
  const home = process.env.ZOOKEEPER_HOME;
  if (!home && existsSync(DEBIAN_JAR)) return DEBIAN_JAR;
  const folders = home ? [home, join(home, 'lib')] : HOMEBREW.flatMap((h) => [h, join(h, 'lib')]);
  const withJars = folders.filter(
    (folder) => existsSync(folder) && readdirSync(folder).some((name) => name.endsWith('.jar')),
  );
  return withJars.map((folder) => join(folder, '*')).join(delimiter) || undefined;
}

/** The optional peer dependency is loaded only here, and only when it is needed. */
export function loadTestcontainers(): unknown {
  return createRequire(import.meta.url)('testcontainers');
}

let dockerAnswers: Promise<boolean> | undefined;

async function askDocker(): Promise<boolean> {
  try {
    const testcontainers = loadTestcontainers() as typeof import('testcontainers');
    await testcontainers.getContainerRuntimeClient();
    return true;
  } catch {
    return false;
  }
}

/** The ways in which this machine can run a server, the preferred one first. */
export async function availableRuntimes(): Promise<Runtime[]> {
  const runtimes: Runtime[] = (await (dockerAnswers ??= askDocker())) ? ['container'] : [];
  return findInstallation() ? [...runtimes, 'installed'] : runtimes;
}
