import { spawnSync } from 'node:child_process';
import { existsSync, readdirSync } from 'node:fs';
import { createRequire } from 'node:module';
import { delimiter, join, resolve } from 'node:path';

/**
 * A way to run a test server. `'container'` runs ZooKeeper in Docker, and needs the optional
 * package `testcontainers`. `'installed'` runs the ZooKeeper of this machine with Java.
 * `'embedded'` is this package's own stand-in, which keeps its data in memory and needs only Node.
 *
 * @category Test servers
 */
export type Runtime = 'container' | 'installed' | 'embedded';

const DEBIAN_JAR = '/usr/share/java/zookeeper.jar';
/** Debian's ZooKeeper leaves this off its class path, and TLS fails without it. */
const DEBIAN_NETTY_CODEC = '/usr/share/java/netty-codec.jar';
const HOMEBREW = ['/opt/homebrew/opt', '/usr/local/opt', '/home/linuxbrew/.linuxbrew/opt'];

export const NO_SERVER =
  'No ZooKeeper server found, or no Java to run it. Install one (apt-get install zookeeper, ' +
  'brew install zookeeper, or unpack a release and set ZOOKEEPER_HOME)';

export const OR_EMBEDDED =
  "The embedded server needs only Node: pass { runtime: 'embedded' }, or set ZK_TEST_RUNTIME=embedded.";

/** The class path of an installed server. */
export function findInstallation(): string | undefined {
  const home = process.env.ZOOKEEPER_HOME;
  if (!home && existsSync(DEBIAN_JAR)) return DEBIAN_JAR + delimiter + DEBIAN_NETTY_CODEC;
  const homes = home
    ? [resolve(home)]
    : HOMEBREW.map((prefix) => join(prefix, 'zookeeper', 'libexec'));
  const folders = homes.flatMap((each) => [each, join(each, 'lib')]);
  const withJars = folders.filter(
    (folder) => existsSync(folder) && readdirSync(folder).some((name) => name.endsWith('.jar')),
  );
  return withJars.map((folder) => join(folder, '*')).join(delimiter) || undefined;
}

/** Homebrew installs a JDK for ZooKeeper, but does not put it on the PATH. */
export function findJava(): string {
  const { JAVA_HOME } = process.env;
  if (JAVA_HOME) return join(JAVA_HOME, 'bin', 'java');
  return (
    HOMEBREW.map((prefix) => join(prefix, 'openjdk', 'bin', 'java')).find(existsSync) ?? 'java'
  );
}

/**
 * Whether an installed server can run. It tries Java, because the jars can be there without it, and
 * macOS has a stub in its place.
 */
export function hasInstalledServer(): boolean {
  return findInstallation() !== undefined && spawnSync(findJava(), ['-version']).status === 0;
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

/**
 * Finds the ways in which this machine can run a real ZooKeeper. An installed one is looked for in
 * `ZOOKEEPER_HOME`, or else where Debian and Homebrew put it.
 *
 * @returns `'container'` and `'installed'` as far as they are available, in that order of
 * preference. The list never has `'embedded'`, which always works.
 * @throws Node's own error if the folder of an installation cannot be read.
 * @category Test servers
 */
export async function availableRuntimes(): Promise<Runtime[]> {
  const runtimes: Runtime[] = (await (dockerAnswers ??= askDocker())) ? ['container'] : [];
  return hasInstalledServer() ? [...runtimes, 'installed'] : runtimes;
}
