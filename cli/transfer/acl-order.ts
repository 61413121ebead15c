import { Perms } from '../../lib/index.js';
import { parentPath } from '../../lib/support/index.js';
import type { Caller } from '../caller.js';
import { exposes } from './acls.js';
import type { Change } from './plan.js';

const NEEDED_TO_IMPORT = [Perms.READ, Perms.WRITE, Perms.CREATE, Perms.DELETE];

/**
 * Sorts an import's changes into the ACLs to set `first`, the other `writes`, and the ACLs to set `last`.
 *
 * An ACL is set before any data is written, so that the old one never shows new data. One that would
 * hinder the import is set last, children first. Until then a new node, or one that everyone may read,
 * has the wanted ACL with an entry for the caller added.
 */
export function orderAroundAcls(
  changes: Change[],
  caller: Caller,
): Record<'first' | 'writes' | 'last', Change[]> {
  const [first, writes, last]: [Change[], Change[], Change[]] = [[], [], []];
  const needs = permissionsToFill(changes);
  /** Returns the change with an ACL that admits the caller, and sets the wanted ACL last. */
  const admitCaller = (
    change: Extract<Change, { type: 'create' | 'setAcl' }>,
    perms: number,
    version: number,
  ): Change => {
    const { path, acl } = change;
    const meanwhile = [...acl, caller.entry(perms)];
    last.push({ type: 'setAcl', path, acl, old: meanwhile, version });
    return { ...change, acl: meanwhile };
  };
  for (const change of changes) {
    if (change.type === 'setAcl') {
      if (caller.mayAll(NEEDED_TO_IMPORT, change.acl)) first.push(change);
      else if (!exposes(change.old, change.acl)) last.push(change);
      else first.push(admitCaller(change, Perms.ALL, change.version + 1));
    } else if (change.type === 'create' && !caller.mayAll(needs.get(change.path) ?? [], change.acl))
      writes.push(admitCaller(change, Perms.ALL & ~Perms.WRITE, 0));
    else writes.push(change);
  }
  return { first, writes, last: last.reverse() };
}

/** What the caller needs on each node to create its children, or to raise its counter. */
function permissionsToFill(changes: Change[]): Map<string, number[]> {
  const needs = new Map<string, number[]>();
  for (const { type, path } of changes)
    if (type === 'create') needs.set(parentPath(path), [Perms.CREATE]);
  for (const { type, path } of changes)
    if (type === 'raiseCounter') needs.set(path, [Perms.CREATE, Perms.DELETE]);
  return needs;
}
