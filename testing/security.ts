import { checkFlag, checkNonEmpty, checkOptions, refuse } from '../lib/support/index.js';
import { Authority } from './certificates.js';
import type { Credentials } from './host/ports.js';
import type { ServerSpec } from './host/server-config.js';

/**
 * The options that secure a test server. The embedded server has neither TLS nor SASL.
 *
 * @category Test servers
 */
export interface SecurityOptions {
  /**
   * Serves TLS only, and requires a client certificate. It needs the `openssl` command. Default
   * false.
   */
  tls?: boolean;
  /**
   * Requires a DIGEST-MD5 login. `users` maps each name to its password, and `true` makes the one
   * user `app`. Default false.
   */
  sasl?: boolean | { users: Readonly<Record<string, string>> };
}

/**
 * The options of `ClusterState.connect` with which a client logs in to a secured test server.
 *
 * @category Test servers
 */
export interface TestConnectOptions {
  /**
   * The certificate of the server's authority, and a client certificate for `CN=client` with its
   * key, all in PEM. It is present if the server has `tls`.
   */
  tls?: { ca: string; cert: string; key: string };
  /** The login of the server's first user. It is present if the server has `sasl`. */
  sasl?: { username: string; password: string };
}

/** @internal */
export interface Security {
  readonly authority?: Authority;
  readonly server: Pick<ServerSpec, 'tls' | 'users'>;
  readonly client: TestConnectOptions;
}

/** What a JAAS file can have as the name of an option. */
const USER_NAME = /^[\p{L}\d_.$*-]+$/u;

/** @internal */
export function planSecurity({ tls, sasl }: SecurityOptions): Security {
  const users = usersOf(sasl);
  const authority = checkFlag('tls', tls) ? new Authority() : undefined;
  const issue = (role: 'server' | 'client', name: string): Credentials | undefined =>
    authority && { ca: authority.cert, ...authority.issue(role, name) };
  const [first] = users;
  return {
    authority,
    server: { tls: issue('server', 'localhost'), users },
    client: {
      ...(authority && { tls: issue('client', 'client') }),
      ...(first && { sasl: { username: first[0], password: first[1] } }),
    },
  };
}

function usersOf(sasl: SecurityOptions['sasl']): [string, string][] {
  if (typeof sasl !== 'object') return checkFlag('sasl', sasl) ? [['app', 'app-secret']] : [];
  const { users } = checkOptions(sasl, ['users']);
  const entries = Object.entries(typeof users === 'object' ? (users ?? {}) : {});
  if (entries.length === 0) refuse('sasl.users', 'an object of names and passwords', users);
  for (const [name, password] of entries) {
    if (!USER_NAME.test(name)) refuse('A user name', 'letters, digits and _ . $ * -', name);
    checkNonEmpty(`The password of ${name}`, password);
  }
  return entries;
}
