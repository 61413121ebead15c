// How the model's paths, data and ACLs are stored on a server.
import { type Acl, Perms } from '../../../index.js';
import { DEFAULT_ACL, UNREADABLE } from './model.js';

export const PROGRAMS = '/programs';
const LARGE_BYTES = 40_000;
const STORED_PATH = new RegExp(`${PROGRAMS}/([a-z]+\\d+)-(.*)`);

/** Each program has nodes of its own. They share a parent that exists, so its top nodes need none. */
export function encodePath(program: string, path: string): string {
  return `${PROGRAMS}/${program}-${path.slice(1)}`;
}

/** `undefined` for a node of no program. */
export function decodePath(stored: string): { program: string; path: string } | undefined {
  const [, program, rest] = STORED_PATH.exec(stored) ?? [];
  return program ? { program, path: `/${rest}` } : undefined;
}

export function encodeData(data: string, isLarge = false): string {
  return isLarge ? data.padEnd(LARGE_BYTES) : data;
}

export function decodeData(stored: Buffer | null): string {
  return (stored?.toString() ?? '').trimEnd();
}

/** Its name is in an entry for a user who never logs in. */
export function encodeAcl(name: string): Acl {
  const perms = name.startsWith(UNREADABLE) ? Perms.ALL & ~Perms.READ : Perms.ALL;
  return [
    { scheme: 'world', id: 'anyone', perms },
    { scheme: 'digest', id: `${name}:x`, perms: Perms.READ },
  ];
}

export function decodeAcl(stored: Acl): string {
  return stored.find(({ scheme }) => scheme === 'digest')?.id.split(':')[0] ?? DEFAULT_ACL;
}
