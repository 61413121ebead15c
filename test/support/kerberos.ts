import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { startZooKeeper } from 'zk-cluster-state/testing';
import { Ports } from '../../dist/testing/host/ports.js';
import { findInstallation } from '../../dist/testing/runtimes.js';
import { canLoad } from './addons.js';
import { afterTest, closing, needsRealServer, scratchFolder } from './context.js';
import { until } from './waiting.js';

const REALM = 'ZK.TEST';
const PROGRAMS = {
  kdc: '/usr/sbin/krb5kdc',
  database: '/usr/sbin/kdb5_util',
  admin: '/usr/sbin/kadmin.local',
  kinit: '/usr/bin/kinit',
};

/** One file serves the KDC, the server and the clients. None of them asks DNS. */
const configuration = (folder: string, port: number) => `
[libdefaults]
  default_realm = ${REALM}
  dns_lookup_kdc = false
  dns_lookup_realm = false
  dns_canonicalize_hostname = false
  qualify_shortname = ""
  rdns = false
  udp_preference_limit = 1
[realms]
  ${REALM} = {
    kdc = 127.0.0.1:${port}
    kdc_listen = 127.0.0.1:${port}
    kdc_tcp_listen = 127.0.0.1:${port}
    database_name = ${folder}/principals
    key_stash_file = ${folder}/stash
  }
[logging]
  kdc = FILE:${folder}/kdc.log
`;

/**
 * Starts MIT's KDC and a server that requires a Kerberos login, for the length of the test. The test
 * counts as skipped without Debian's KDC, an installed ZooKeeper or the `kerberos` addon.
 */
export async function useKerberos(test, { config = {} } = {}) {
  const hasKdc = Object.values(PROGRAMS).every(existsSync);
  needsRealServer(test);
  if (!hasKdc || !findInstallation() || !canLoad('kerberos')) test.skip();

  const folder = scratchFolder();
  const [krb5Conf, jaas, keytab, serverKeytab] = [
    'krb5.conf',
    'jaas',
    'app.keytab',
    'zk.keytab',
  ].map((name) => join(folder, name));
  writeFileSync(krb5Conf, configuration(folder, await new Ports().take()));
  const env = { KRB5_CONFIG: krb5Conf, KRB5CCNAME: `FILE:${join(folder, 'tickets')}` };
  const options = { cwd: folder, env: { ...process.env, ...env, KRB5_KDC_PROFILE: krb5Conf } };
  const run = (program, ...args) => execFileSync(program, args, { ...options, stdio: 'pipe' });

  run(PROGRAMS.database, 'create', '-s', '-P', 'master-secret');
  for (const [name, file] of [
    ['zookeeper/localhost', serverKeytab],
    ['app', keytab],
  ]) {
    run(PROGRAMS.admin, 'addprinc', '-randkey', name);
    run(PROGRAMS.admin, 'ktadd', '-k', file, name);
  }
  const kdc = spawn(PROGRAMS.kdc, ['-n'], { ...options, stdio: 'ignore' });
  const exited = once(kdc, 'exit');
  afterTest(() => kdc.kill() && exited);
  const logIn = (...args) => run(PROGRAMS.kinit, ...args, '-k', '-t', keytab, 'app');
  await until(() => logIn('-c', 'MEMORY:probe'));

  writeFileSync(
    jaas,
    `Server { com.sun.security.auth.module.Krb5LoginModule required useKeyTab=true storeKey=true
      keyTab="${serverKeytab}" principal="zookeeper/localhost@${REALM}"; };`,
  );
  const zk = await startZooKeeper({
    runtime: 'installed',
    jvmOptions: [
      `-Djava.security.auth.login.config=${jaas}`,
      `-Djava.security.krb5.conf=${krb5Conf}`,
    ],
    config: {
      'authProvider.1': 'org.apache.zookeeper.server.auth.SASLAuthenticationProvider',
      sessionRequireClientSASLAuth: true,
      ...config,
    },
  });
  return {
    zk: closing(zk),
    service: 'zookeeper@localhost',
    /** The client's id in a `sasl` ACL. */
    principal: `app@${REALM}`,
    /** For a client process. Its ticket cache is empty until `kinit`. */
    env,
    /** For `KRB5_CLIENT_KTNAME`, in place of `kinit`. */
    keytab,
    kinit: () => void logIn(),
  };
}
