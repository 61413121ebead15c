import { spawnSync } from 'node:child_process';
import { resolve } from 'node:path';

/** Runs a program to its end and returns its output. If it fails, the error holds that output. */
export function run(
  command: string,
  args: string[],
  cwd = '.',
  timeoutMs = 600_000,
  variables = process.env,
): string {
  // What `npm run` exports would point a nested npm back at this checkout.
  const inherited = Object.entries(variables).filter(
    ([name]) => !/^npm_(config_local_prefix|package_|lifecycle_)/.test(name),
  );
  const options = {
    cwd,
    env: Object.fromEntries(inherited),
    encoding: 'utf8',
    timeout: timeoutMs,
  } as const;
  const { status, stdout, stderr, error } = spawnSync(command, args, options);
  if (status === 0) return stdout;
  throw new Error(`${[command, ...args].join(' ')} failed in ${cwd}:\n${stdout}${stderr}`, {
    cause: error,
  });
}

export function tool(name: string): string {
  return resolve('node_modules', '.bin', name);
}

/** Checks files as a strict user would, our declarations included. */
export function typeCheck(files: string[], cwd: string): void {
  const options = [
    '--ignoreConfig',
    '--noEmit',
    '--strict',
    '--module',
    'nodenext',
    '--target',
    'es2022',
  ];
  run(tool('tsc'), [...options, ...files], cwd);
}
