import { type Acl, type ClusterState, NoAuthError, Perms } from '../../lib/index.js';
import { ignoring, parentPath } from '../../lib/support/index.js';
import { formatAcl, isMasked } from '../acl-text.js';

const OPEN: Acl = [{ scheme: 'world', id: 'anyone', perms: Perms.ALL }];

export function isOpen(acl: Acl): boolean {
  return acl.length === 1 && acl[0]?.scheme === 'world' && acl[0].perms === Perms.ALL;
}

/** Whether everyone may read under the `present` ACL, and not under the `wanted` one. */
export function exposes(present: Acl, wanted: Acl): boolean {
  const isPublic = (acl: Acl): boolean =>
    acl.some(({ scheme, perms }) => scheme === 'world' && perms & Perms.READ);
  return isPublic(present) && !isPublic(wanted);
}

/** Whether a node has the wanted ACL, as far as can be seen: the server may have hidden its hashes. */
export function isSameAcl(present: Acl, wanted: Acl): boolean {
  if (isOpen(present)) return isOpen(wanted);
  const masked = (): Acl =>
    wanted.map((entry) =>
      entry.scheme === 'digest' ? { ...entry, id: entry.id.replace(/:.*/s, ':x') } : entry,
    );
  return formatAcl(present) === formatAcl(present.some(isMasked) ? masked() : wanted);
}

/** Gives a new node that has no ACL of its own the one that its parent has after the import. */
export class InheritedAcls {
  readonly #acls = new Map<string, Acl | Promise<Acl>>();

  constructor(private readonly state: ClusterState) {}

  /** Records the ACL that the import gives to a node. */
  set(path: string, acl: Acl): void {
    this.#acls.set(path, acl);
  }

  for(path: string): Acl | Promise<Acl> {
    // Only a dry run meets a missing root, which is a chroot that it has not created.
    if (path === '/') return OPEN;
    const parent = parentPath(path);
    const acl = this.#acls.get(parent) ?? this.#read(parent, path);
    this.#acls.set(parent, acl);
    return acl;
  }

  async #read(parent: string, child: string): Promise<Acl> {
    const acl = (await this.state.getAcl(parent).catch(ignoring(NoAuthError)))?.acl;
    if (acl && !acl.some(isMasked)) return acl;
    throw new Error(
      `The input has no ACL for ${child}, and that of ${parent} cannot be read in full: ` +
        'log in with ADMIN on it, or pass --creator-only',
    );
  }
}
