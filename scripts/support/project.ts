import { cpSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { run } from './commands.js';

/** Outside the checkout, and removed on exit. */
export function scratchFolder(): string {
  const folder = mkdtempSync(join(tmpdir(), 'zk-cluster-state-package-'));
  process.on('exit', () => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** Lays the package out as `prepack` does, but in a copy, as this script is running from `dist`. */
export function stage(folder: string): string {
  for (const name of ['package.json', 'README.md', 'CHANGELOG.md', 'LICENSE', 'docs']) {
    cpSync(name, join(folder, name), { recursive: true });
  }
  run(process.execPath, ['scripts/bundle.js']);
  cpSync('bundles', join(folder, 'dist'), { recursive: true });
  rmSync('bundles', { recursive: true });
  return folder;
}

/** Packs what would be published, and returns the tarball's path. */
export function pack(folder: string): string {
  const options = ['--silent', '--ignore-scripts', '--pack-destination', folder];
  const name = run('npm', ['pack', ...options], stage(join(folder, 'staged')));
  return join(folder, name.trim());
}

/** A user's project, outside the checkout. */
export class Project {
  readonly folder: string;

  constructor(folder: string) {
    this.folder = folder;
    mkdirSync(folder);
    this.write('package.json', '{ "private": true }');
  }

  install(...args: string[]): void {
    run('npm', ['install', '--no-audit', '--no-fund', '--prefer-offline', ...args], this.folder);
  }

  /** Returns the name. */
  write(name: string, content: string): string {
    writeFileSync(join(this.folder, name), content);
    return name;
  }

  /** A program that does not exit by itself fails. */
  node(...args: string[]): string {
    return run(process.execPath, args, this.folder, 60_000);
  }

  /** As `node`, on a machine that has nothing else: no Java, no Docker and no settings. */
  bareNode(...args: string[]): string {
    return run(process.execPath, args, this.folder, 60_000, { PATH: this.folder });
  }
}
