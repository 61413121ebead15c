import { checkFlag, checkNonEmpty, checkOptions, refuse } from '../lib/support/index.js';
import { Authority } from './certificates.js';
import type { Credentials } from './host/ports.js';
import type { ServerSpec } from './host/server-config.js';

export interface SecurityOptions {
  /** Serves TLS only, and asks for a client certificate. It needs the `openssl` command. */
  tls?: boolean;
  /** Requires a DIGEST-MD5 login. `users` maps each name to its password. */
  sasl?: boolean | { users: Readonly<Record<string, string>> };
}

/** The options with which a client gets into a test server. */
export interface TestConnectOptions {
  tls?: { ca: string; cert: string; key: string };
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
