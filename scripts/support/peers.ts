import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';

/** Debian's packages of the other clients, for the interop tests and the benchmark. */
export const PEER_PACKAGES = [
  'zookeeper',
  'libcurator-recipes-java',
  'libcurator-discovery-java',
  'python3-kazoo',
  'default-jdk-headless',
];

/** The interpreter that sees Debian's Python packages, whatever is first on the PATH. */
export const PYTHON = '/usr/bin/python3';

const JARS = [
  ...['curator-client', 'curator-framework', 'curator-recipes', 'curator-x-discovery'],
  ...['zookeeper', 'zookeeper-jute', 'guava', 'slf4j-api', 'slf4j-nop'],
  ...['jackson-core', 'jackson-databind', 'jackson-annotations'],
].map((name) => `/usr/share/java/${name}.jar`);

export const CURATOR_CLASS_PATH = JARS.join(':');

export function hasCurator(): boolean {
  return JARS.every(existsSync) && spawnSync('javac', ['-version']).status === 0;
}

export function hasKazoo(): boolean {
  return spawnSync(PYTHON, ['-c', 'import kazoo']).status === 0;
}
