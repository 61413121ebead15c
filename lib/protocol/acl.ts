import { createHash, type Hash } from 'node:crypto';
import { InvalidOptionError, NoAuthError } from '../errors.js';
import {
  checkInteger,
  checkNonEmpty,
  checkOptions,
  checkString,
  refuse,
} from '../support/checks.js';
import { frozen } from '../support/isolate.js';

/**
 * ZooKeeper's permission bits. Combine them with `|`.
 *
 * @category Security
 */
export const Perms = frozen({
  /** Allows reading the node's data and listing its children. */
  READ: 1,
  /** Allows writing the node's data. */
  WRITE: 2,
  /** Allows creating children. */
  CREATE: 4,
  /** Allows deleting children. */
  DELETE: 8,
  /** Allows setting the node's ACL. */
  ADMIN: 16,
  /** All five permissions. */
  ALL: 31,
} as const);

/**
 * One entry of an ACL, which grants permissions to one identity.
 *
 * @category Security
 */
export interface AclEntry {
  /**
   * How the identity is established, such as `'world'`, `'digest'`, `'sasl'`, `'x509'` or `'ip'`.
   */
  readonly scheme: string;
  /** The identity within the scheme, such as `'anyone'` for `'world'`. */
  readonly id: string;
  /** The permissions, as bits of {@link Perms}. */
  readonly perms: number;
}

/**
 * A node's access control list. It needs at least one entry.
 *
 * @category Security
 */
export type Acl = readonly AclEntry[];

/**
 * Credentials for the `auth` option of a client.
 *
 * @category Security
 */
export interface Auth {
  /** The authentication scheme, which is usually `'digest'`. */
  readonly scheme: string;
  /** What the scheme takes as proof. For `'digest'`, that is `'user:password'`. */
  readonly credentials: string;
}

/**
 * An ACL with full access for the identities of the writing connection, and none for anyone else.
 * Java calls it `CREATOR_ALL_ACL`. A client that has no `auth`, `sasl` or client certificate gets
 * {@link NoAuthError} for it.
 *
 * @category Security
 */
export const CREATOR_ONLY_ACL: Acl = frozen([{ scheme: 'auth', id: '', perms: Perms.ALL }]);

export const OPEN_ACL: Acl = [{ scheme: 'world', id: 'anyone', perms: Perms.ALL }];

/**
 * One of the identities that a server knows a connection by.
 *
 * @category Security
 */
export interface Identity {
  /** The authentication scheme, such as `'digest'`, `'sasl'`, `'x509'` or `'ip'`. */
  readonly scheme: string;
  /** The identity within the scheme, such as a user's name or an address. */
  readonly id: string;
}

/**
 * The options of {@link digestAclEntry}.
 *
 * @category Security
 */
export interface DigestOptions {
  /**
   * The hash, which must be the servers' `DigestAuthenticationProvider.digestAlg`, such as
   * `'SHA-256'`. Default SHA-1.
   */
  algorithm?: string;
}

/**
 * Makes the ACL entry that matches a client with `auth: [{ scheme: 'digest', credentials }]`.
 *
 * @param credentials The client's `user:password`.
 * @param perms The permissions to grant, as bits of {@link Perms}. By default, all.
 * @returns The entry, whose id has the user's name and a hash in place of the password.
 * @throws {@link InvalidOptionError} if an option is unknown, or Node has no such hash algorithm.
 *
 * @example
 * ```ts
 * const acl = [...CREATOR_ONLY_ACL, digestAclEntry('reader:secret', Perms.READ)];
 * await state.setData('/token', 'abc', { acl });
 * ```
 *
 * @category Security
 */
export function digestAclEntry(
  credentials: string,
  perms: number = Perms.ALL,
  options: DigestOptions = {},
): AclEntry {
  const { algorithm = 'SHA1' } = checkOptions(options, ['algorithm']);
  let hash: Hash;
  try {
    hash = createHash(algorithm);
  } catch {
    refuse('algorithm', "a hash such as 'SHA-256' or 'SHA3-256'", algorithm);
  }
  const digest = hash.update(credentials).digest('base64');
  return { scheme: 'digest', id: `${credentials.split(':', 1).join()}:${digest}`, perms };
}

export function checkAcl(acl: Acl, hasIdentity: boolean): Acl {
  if (!Array.isArray(acl) || acl.length === 0) {
    refuse('acl', 'a non-empty array of { scheme, id, perms }', acl);
  }
  return (acl as Acl).map((entry, index) => {
    const scheme = checkNonEmpty(`acl[${index}].scheme`, entry?.scheme);
    if (scheme === 'auth' && !hasIdentity) {
      throw new NoAuthError(
        'A creator-only ACL needs an identity, and this connection has none: ' +
          'pass `auth`, `sasl` or a client certificate to connect',
      );
    }
    const id = checkString(`acl[${index}].id`, entry.id);
    return { scheme, id, perms: checkInteger(`acl[${index}].perms`, entry.perms, 0, Perms.ALL) };
  });
}

/**
 * Validates and copies the `auth` option. The error never quotes the value, which may hold a password.
 */
export function checkAuth(auth: readonly Auth[]): readonly Auth[] {
  const isText = (value: unknown): boolean => typeof value === 'string' && value !== '';
  const isValid = (entry?: Auth): boolean => isText(entry?.scheme) && isText(entry?.credentials);
  if (!Array.isArray(auth) || !auth.every(isValid)) {
    throw new InvalidOptionError('auth must be an array of { scheme, credentials }, both strings');
  }
  return (auth as readonly Auth[]).map(({ scheme, credentials }) => ({ scheme, credentials }));
}
