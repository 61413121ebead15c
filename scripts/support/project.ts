import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { run } from './commands.js';

/** Outside the checkout, and removed on exit. */
export function scratchFolder(): string {
  const folder = mkdtempSync(join(tmpdir(), 'zk-cluster-state-package-'));
  process.on('exit', () => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** Packs what is built, and returns the tarball's path. */
export function pack(folder: string): string {
  const name = run('npm', ['pack', '--silent', '--ignore-scripts', '--pack-destination', folder]);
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
