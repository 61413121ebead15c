import type { ConnectionOptions } from 'node:tls';
import { InvalidOptionError } from '../errors.js';
import type { Auth } from '../protocol/acl.js';
import { checkChoice, checkNonEmpty, checkOptions } from '../support/checks.js';
import { deepCopy } from '../support/isolate.js';

/**
 * The options of Node's `tls.connect`, such as `ca`, `cert`, `key`, `pfx` and `passphrase`. They
 * take the contents of files, and not their paths.
 *
 * @category Security
 */
export type TlsOptions = Omit<ConnectionOptions, 'host' | 'port' | 'path' | 'socket'>;

/**
 * TLS options, or a function that returns them. The function is called for each connection, so that
 * certificates can be rotated without a restart.
 *
 * @category Security
 */
export type TlsOption = TlsOptions | (() => TlsOptions | Promise<TlsOptions>);

/**
 * A SASL login with a name and password. It does not encrypt the connection, so use TLS with it.
 *
 * @category Security
 */
export interface DigestMd5Options {
  /** The SASL mechanism. `'DIGEST-MD5'` is the default. */
  mechanism?: 'DIGEST-MD5';
  /** The user's name, which is also the id of the user's `sasl` entry in an ACL. */
  username: string;
  /** The user's password. */
  password: string;
}

/**
 * A Kerberos login, which needs the optional package `kerberos`. The ticket comes from the ticket
 * cache, or from the keytab in `KRB5_CLIENT_KTNAME`.
 *
 * @category Security
 */
export interface KerberosOptions {
  /** The SASL mechanism, which selects Kerberos. */
  mechanism: 'GSSAPI';
  /**
   * The servers' principal, as `service[/host[@REALM]]`. If the host is missing or is `_HOST`, the
   * name of the server being dialled is used. Default `zookeeper`.
   */
  service?: string;
  /** The client's principal, whose ticket is used. By default, the first in the cache or keytab. */
  principal?: string;
}

/**
 * The `sasl` option of a client: a login with DIGEST-MD5 or with Kerberos.
 *
 * @category Security
 */
export type SaslOptions = DigestMd5Options | KerberosOptions;

// The errors here never quote a value, which may be a key or a password.

export function checkTls(tls: TlsOption | boolean | undefined): TlsOption | undefined {
  if (tls === undefined || typeof tls === 'boolean') return tls ? {} : undefined;
  return typeof tls === 'function' ? tls : checkTlsOptions(tls);
}

export function checkTlsOptions(options: TlsOptions): TlsOptions {
  if (typeof options !== 'object' || options === null) {
    throw new InvalidOptionError(
      'tls must be true, the options of node:tls, or a function that returns those',
    );
  }
  for (const name of ['ca', 'cert', 'key'] as const) {
    const isNoPem = (value: unknown): boolean =>
      typeof value === 'string' && !value.includes('-----BEGIN');
    if (![options[name]].flat().some(isNoPem)) continue;
    throw new InvalidOptionError(`tls.${name} must be the contents of a PEM file, not its path`);
  }
  // Copied because every reconnection reads the options, also after the caller has wiped or reused a
  // key's buffer.
  return deepCopy({ ...options });
}

/**
 * Whether `tls` gives a client certificate. A function's result is unknown in advance, so a function is
 * assumed to give one.
 */
export function hasClientCertificate(tls: TlsOption | undefined): boolean {
  return typeof tls === 'function' || Boolean(tls?.cert ?? tls?.pfx ?? tls?.secureContext);
}

export function checkSasl(sasl: SaslOptions | undefined): SaslOptions | undefined {
  if (sasl === undefined) return undefined;
  const expected = "sasl must be { username, password } or { mechanism: 'GSSAPI' }";
  if (typeof sasl !== 'object' || sasl === null) throw new InvalidOptionError(expected);
  checkChoice('sasl.mechanism', sasl.mechanism ?? 'DIGEST-MD5', ['DIGEST-MD5', 'GSSAPI']);
  if (sasl.mechanism === 'GSSAPI') {
    const { service, principal } = checkOptions(sasl, ['mechanism', 'service', 'principal']);
    if (service !== undefined) checkNonEmpty('sasl.service', service);
    if (principal !== undefined) checkNonEmpty('sasl.principal', principal);
  } else {
    const { username, password } = checkOptions(sasl, ['mechanism', 'username', 'password']);
    if (typeof username !== 'string' || !username || typeof password !== 'string') {
      throw new InvalidOptionError(`${expected}, with strings for both`);
    }
  }
  return { ...sasl };
}

/** The bytes of an ACL entry's permissions, lengths and scheme, and of the longest hash of a digest. */
const ENTRY_BYTES = 72;
/**
 * The bytes allowed for a name that only the server knows, as it takes it from a certificate or
 * Kerberos ticket.
 */
const UNKNOWN_NAME_BYTES = 512;

/** The most bytes that an ACL takes if it has one entry for each identity of these logins. */
export function identityBytesOf(
  auth: readonly Auth[],
  sasl: SaslOptions | undefined,
  tls: TlsOption | undefined,
): number {
  const names = auth.map(({ scheme, credentials }) => {
    const bytes = Buffer.from(credentials);
    if (scheme !== 'digest') return Buffer.byteLength(scheme) + bytes.length + UNKNOWN_NAME_BYTES;
    return bytes.includes(':') ? bytes.indexOf(':') : bytes.length;
  });
  if (sasl) names.push('username' in sasl ? Buffer.byteLength(sasl.username) : UNKNOWN_NAME_BYTES);
  if (hasClientCertificate(tls)) names.push(UNKNOWN_NAME_BYTES);
  return names.reduce((sum, bytes) => sum + ENTRY_BYTES + bytes, 0);
}
