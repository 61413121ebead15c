// Fills .servers from Maven Central and PyPI, at the versions that the checkout pins.
import { copyFileSync, existsSync, readFileSync, renameSync, rmSync } from 'node:fs';
import { basename, join, relative, resolve } from 'node:path';
import { run } from '../support/commands.js';

export const SERVERS_POM = 'scripts/servers/pom.xml';

const PLUGIN = 'org.apache.maven.plugins:maven-dependency-plugin:3.9.0';

/** The ids of a pom's profiles, each of which is a release line. */
export function releaseLines(pom: string): string[] {
  const profiles = readFileSync(pom, 'utf8').matchAll(/<profile>\s*<id>(.+?)<\/id>/g);
  return [...profiles].map(([, line = '']) => line);
}

/** Returns a `ZOOKEEPER_HOME`. */
export function fetchServer(line: string): string {
  const home = resolve('.servers', line);
  fill(home, SERVERS_POM, (folder) =>
    copyJars(SERVERS_POM, join(folder, 'lib'), line, [`${PLUGIN}:copy`]),
  );
  return home;
}

/** Gets what `test/systems/<name>` pins. Each release line of a pom has a folder of its own. */
export function fetchSystem(name: string): void {
  const target = resolve('.servers', 'systems', name);
  const pom = join('test', 'systems', name, 'pom.xml');
  const requirements = join('test', 'systems', name, 'requirements.txt');
  if (existsSync(pom)) {
    fill(target, pom, (folder) => {
      const lines = releaseLines(pom);
      if (lines.length === 0) copyJars(pom, folder);
      for (const line of lines) copyJars(pom, join(folder, line), line);
    });
  } else if (existsSync(requirements)) {
    fill(target, requirements, (folder) =>
      run('python3', ['-m', 'pip', 'install', '--target', folder, '--requirement', requirements]),
    );
  }
}

function copyJars(pom: string, folder: string, line?: string, otherGoals: string[] = []): void {
  const profile = line ? ['--activate-profiles', line] : [];
  const goals = [`${PLUGIN}:copy-dependencies`, ...otherGoals];
  const settings = ['-DincludeScope=runtime', `-DoutputDirectory=${folder}`];
  run('mvn', ['--batch-mode', '--quiet', '--file', pom, ...profile, ...goals, ...settings]);
}

/** A folder keeps a copy of the file that pins it, and is fetched again when that changes. */
function fill(folder: string, pins: string, download: (into: string) => unknown): void {
  const copy = join(folder, basename(pins));
  if (existsSync(copy) && readFileSync(copy).equals(readFileSync(pins))) return;
  console.log(`Fetching ${relative('.', folder)}.`);
  // Moved into place when whole, so that a failed download never passes for a good one.
  const partial = `${folder}.partial`;
  rmSync(partial, { recursive: true, force: true });
  download(partial);
  copyFileSync(pins, join(partial, basename(pins)));
  rmSync(folder, { recursive: true, force: true });
  renameSync(partial, folder);
}
