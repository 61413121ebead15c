import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { connect as dial } from 'node:net';
import { inspect } from 'node:util';
import { buildSync } from 'esbuild';
import {
  ClusterState,
  CREATOR_ONLY_ACL,
  Mutex,
  NoAuthError,
  Perms,
  StormClusterState,
} from 'zk-cluster-state';
import { startZooKeeper } from 'zk-cluster-state/testing';
import { Authority } from '../../dist/testing/certificates.js';
import { fourLetterWord } from '../../dist/testing/four-letter-words.js';
import { InstalledServer } from '../../dist/testing/host/installed-server.js';
import { Ports } from '../../dist/testing/host/ports.js';
import {
  address,
  closing,
  connect,
  connectViaProxy,
  needsInstalledServer,
  needsRealServer,
  needsServer,
  needsWireDriver,
  scratchFolder,
  shared,
  T,
} from '../support/context.js';
import { useKerberos } from '../support/kerberos.js';
import { fixture, startProgram } from '../support/processes.js';
import { joinLatch } from '../support/recipes.js';
import { listen, relay } from '../support/relay.js';
import { reaches, record, text, track, until } from '../support/waiting.js';

/** With this, a test fails by its own timeout unless the error is prompt. */
const patient = { connectTimeoutMs: 600_000 };
const showAll = (value) => inspect(value, { depth: Infinity, showHidden: true, getters: true });

function useServer(options, version) {
  const used = { zk: undefined };
  before(async function () {
    needsRealServer(this);
    needsServer(this, version);
    used.zk = await startZooKeeper(options);
  });
  after(() => used.zk?.close());
  return used;
}

async function keepsItsTermAcrossCuts(zk) {
  const { state, proxy } = await connectViaProxy(
    { ...zk.connectOptions, acl: CREATOR_ONLY_ACL, sessionTimeoutMs: 2 * T },
    zk,
  );
  const { signal } = await (await joinLatch(state, 'a')).awaitLeadership();
  const seen = record(state.watchData('/x'), text);
  for (const value of ['1', '2', '3']) {
    await Promise.all([reaches(state, 'suspended'), proxy.cut()]);
    await state.setData('/x', value);
    await seen.shows(value);
  }
  assert.equal(signal.reason, undefined);
  return state;
}

describe('TLS', () => {
  before(function () {
    needsWireDriver(this);
  });

  const used = useServer({ tls: true }, '3.5');
  const open = (tls, via = used.zk) => connect({ ...patient, tls }, via);
  const refuses = (tls, message, via?) =>
    assert.rejects(open(tls, via), { name: 'TlsError', message });
  let good;
  beforeEach(() => (good = used.zk.connectOptions.tls));

  it('keeps a term across cuts, with its certificate as the identity in ACLs', async () => {
    const state = await keepsItsTermAcrossCuts(used.zk);
    assert.deepEqual((await state.getAcl('/x')).acl, [
      { scheme: 'x509', id: 'CN=client', perms: Perms.ALL },
    ]);
    const bob = await open({ ...good, ...used.zk.issueCertificate({ name: 'bob' }) });
    await assert.rejects(bob.getData('/x'), NoAuthError);
  });

  it('asks for the certificate anew on each connection, and outlasts a bad one', async () => {
    const { zk } = used;
    let current = good;
    const { state, proxy } = await connectViaProxy({ tls: async () => current }, zk);
    const errors = record(state.errors$, ({ name }) => name);
    const { sessionId } = state.inspect();
    current = { ...good, ...zk.issueCertificate({ name: 'old', expired: true }) };
    await proxy.cut();
    await errors.shows('TlsError');
    current = { ...good, ...zk.issueCertificate({ name: 'rotated' }) };
    await state.create('/x', '', { acl: CREATOR_ONLY_ACL });
    assert.deepEqual(
      [(await state.getAcl('/x')).acl[0].id, state.inspect().sessionId],
      ['CN=rotated', sessionId],
    );
  });

  it('checks the name in the connect string, not the address dialled', async () => {
    const [, port] = used.zk.connectString.split(':');
    await open(good, { connectString: `localhost:${port}` });
    const forward = (socket) =>
      socket.pipe(dial(Number(port), '127.0.0.1').on('error', () => {})).pipe(socket);
    const alias = await listen(forward, '127.0.0.2');
    await refuses(good, /not trusted: .*127\.0\.0\.2.*tls\.servername/, alias);
    await open({ ...good, servername: 'localhost' }, alias);
  });

  it('names an unknown authority', () =>
    refuses({ ...good, ca: undefined }, /not trusted: .*`tls\.ca`/));

  it('names a missing client certificate', () =>
    refuses({ ca: good.ca }, /requires a client certificate/));

  it("names an expired client certificate, and another authority's", async () => {
    await refuses(
      { ...good, ...used.zk.issueCertificate({ name: 'old', expired: true }) },
      /refused the client certificate.*expired/,
    );
    await refuses(
      { ...good, ...new Authority().issue('client', 'stranger') },
      /refused the client certificate.*another authority/,
    );
  });

  it('names a plain client on a TLS port, and the reverse', async () => {
    await refuses(undefined, /expects TLS: pass `tls`/);
    await refuses(good, /does not speak TLS/, shared.zk);
  });

  it('names a key that does not fit, without showing it', async () => {
    const { key } = used.zk.issueCertificate({ name: 'other' });
    const error = await open({ ...good, key }).catch((thrown) => thrown);
    assert.match(error.message, /`tls` option cannot be used.*mismatch/);
    assert.ok(!showAll(error).includes(key.split('\n')[1]));
  });
});

describe('a port that speaks both TLS and plain text', () => {
  it('is waited for while it has no quorum @soak', async function () {
    needsInstalledServer(this);
    needsServer(this, '3.6');
    const authority = new Authority();
    const folder = scratchFolder();
    const [keyStore, trustStore] = [`${folder}/server.pem`, `${folder}/authority.pem`];
    const { key, cert } = authority.issue('server', 'localhost');
    writeFileSync(keyStore, key + cert);
    writeFileSync(trustStore, authority.cert);
    const ports = new Ports();
    const config = {
      'client.portUnification': true,
      'authProvider.x509': 'org.apache.zookeeper.server.auth.X509AuthenticationProvider',
      serverCnxnFactory: 'org.apache.zookeeper.server.NettyServerCnxnFactory',
      'ssl.keyStore.location': keyStore,
      'ssl.trustStore.location': trustStore,
    };
    for (const id of [1, 2]) {
      config[`server.${id}`] = `127.0.0.1:${await ports.take()}:${await ports.take()}`;
    }
    const port = await ports.take();
    const first = closing(new InstalledServer({ port }, { config }, 1));
    const second = closing(new InstalledServer({ port: await ports.take() }, { config }, 2));
    const serving = first.start();
    await until(async () =>
      /not currently serving/.test(await fourLetterWord({ host: '127.0.0.1', port }, 'srvr')),
    );

    const clients = [undefined, { ca: authority.cert, ...authority.issue('client', 'app') }].map(
      async (tls) => {
        let connections = 0;
        const counted = await listen((socket) => {
          connections++;
          socket.pipe(dial(port, '127.0.0.1').on('error', () => socket.destroy())).pipe(socket);
        });
        const options = { ...patient, sessionTimeoutMs: 60_000, driver: 'wire', tls };
        const opening = track(connect(options, counted));
        // More than the first attempt and the probes that look for the cause of its failure.
        await until(() => opening.settled || connections > 4);
        return opening;
      },
    );
    const openings = await Promise.all(clients);
    await Promise.all([serving, second.start()]);
    for (const { promise } of openings) await (await promise).sync();
  });
});

describe('SASL with DIGEST-MD5', () => {
  before(function () {
    needsWireDriver(this);
  });

  const users = { ann: 'hunter2', bob: 'pä"ss\\wörd', cyd: '密码 $x' };
  const used = useServer({ sasl: { users } }, '3.6');
  const login = (username, password = users[username]) => ({
    ...patient,
    sasl: { username, password },
  });

  it('keeps a term across cuts, and logs in on a new session too', async () => {
    const state = await keepsItsTermAcrossCuts(used.zk);
    assert.deepEqual((await state.getAcl('/x')).acl, [
      { scheme: 'sasl', id: 'ann', perms: Perms.ALL },
    ]);
    const { state: second, proxy } = await connectViaProxy(login('ann'), used.zk);
    await Promise.all([reaches(second, 'lost'), proxy.expireSession()]);
    assert.equal(text(await second.getData('/x')), '3');
  });

  it('tells users apart, whatever their passwords hold', async () => {
    await (await connect(login('ann'), used.zk)).create('/x', '', { acl: CREATOR_ONLY_ACL });
    for (const name of ['bob', 'cyd']) {
      await assert.rejects((await connect(login(name), used.zk)).getData('/x'), NoAuthError);
    }
  });

  it('sends nothing else before the login is done', async () => {
    const opcodes = [];
    const request = (frame, number) => (number > 0 && opcodes.push(frame.readInt32BE(8)), frame);
    const auth = [{ scheme: 'digest', credentials: 'a:b' }];
    await connect({ ...login('ann'), auth }, await relay({ to: used.zk, request }));
    assert.deepEqual(opcodes.slice(0, 4), [102, 102, 100, 15]);
  });

  it('names a wrong password, a wrong user and no login at all', async () => {
    const refused = { name: 'NoAuthError', message: /refused the SASL username or password/ };
    await assert.rejects(connect(login('ann', 'wrong'), used.zk), refused);
    await assert.rejects(connect(login('nobody', 'wrong'), used.zk), refused);
    await assert.rejects(connect(patient, used.zk), /requires authentication: pass `sasl`/);
  });

  it('does not go on where the server reports success without a login', async () => {
    await assert.rejects(connect(login('ann')), {
      name: 'NoAuthError',
      message: /does not offer SASL/,
    });
    await using lenient = await startZooKeeper({
      sasl: { users },
      config: { sessionRequireClientSASLAuth: false, allowSaslFailedClients: true },
    });
    await assert.rejects(
      connect(login('ann', 'wrong'), lenient),
      /refused the SASL username or password/,
    );
  });

  it('names FIPS mode, in which a server has no DIGEST-MD5', async function () {
    needsServer(this, '3.9.6');
    await using zk = await startZooKeeper({ sasl: { users }, config: { 'fips-mode': true } });
    await assert.rejects(connect(login('ann'), zk), {
      name: 'NoAuthError',
      message: /zookeeper\.fips-mode=false/,
    });
  });

  it('refuses a server that does not prove that it knows the password', async () => {
    const reply = (frame) =>
      frame.includes('rspauth=') ? frame.fill('0', frame.length - 8) : frame;
    await assert.rejects(
      connect(login('ann'), await relay({ to: used.zk, reply })),
      /did not prove/,
    );
  });
});

describe('secrets', () => {
  const used = useServer({ tls: true, sasl: { users: { ann: 'hunter2' } } }, '3.6');

  it('show in no object, error or log', async () => {
    const { zk } = used;
    const options = {
      ...zk.connectOptions,
      auth: [{ scheme: 'digest', credentials: 'a:hunter2' }],
    };
    const isClean = (shown) =>
      !shown.includes('hunter2') && !shown.includes(options.tls.key.split('\n')[1]);
    const storm = closing(await StormClusterState.connect(address(zk), options));
    const latch = await storm.leaderLatch('x');
    const objects = [
      ...[
        storm,
        storm.state.inspect(),
        latch,
        await latch.awaitLeadership(),
        latch.whileLeader(() => {}),
      ],
      ...[
        await storm.machineId('ids'),
        await new Mutex(storm.state, '/lock').acquire(),
        await storm.state.cache('/'),
      ],
      // The password has to be wrong. A 3.8 server lets an unknown user in with the password of
      // whoever logged in last.
      await connect({ ...options, sasl: { username: 'ann', password: 'hunter2x' } }, zk).then(
        () => assert.fail('The login was accepted'),
        (error) => error,
      ),
      await ClusterState.connect(options).catch((error) => error),
      await ClusterState.connect(address(zk), [options]).catch((error) => error),
      await StormClusterState.open(options.sasl).catch((error) => error),
    ];
    assert.deepEqual(
      objects.map(showAll).filter((shown) => !isClean(shown)),
      [],
    );

    const program = `require('zk-cluster-state').ClusterState
      .connect(process.argv[1], JSON.parse(process.argv[2])).then((state) => state.close())`;
    const env = { ...process.env, DEBUG: 'zk-cluster-state:*' };
    const client = startProgram(
      process.execPath,
      ['-e', program, address(zk), JSON.stringify(options)],
      { env },
    );
    assert.equal(await client.exited, 0);
    assert.ok(client.stderr.includes('connected') && isClean(client.stderr));
  });
});

describe('SASL with Kerberos', () => {
  it('logs in by keytab and by ticket cache, keeps a term across a cut, and names what is missing @soak', async function () {
    needsServer(this, '3.6');
    const { zk, env, keytab, kinit, principal } = await useKerberos(this);
    const proxy = closing(await zk.proxy());
    const start = (more, sasl = {}, via = proxy, host = 'localhost') => {
      const args = [
        address(via).replace('127.0.0.1', host),
        JSON.stringify({ mechanism: 'GSSAPI', ...sasl }),
      ];
      return startProgram(process.execPath, [fixture('kerberos-client.js'), ...args], {
        env: { ...process.env, ...env, ...more },
      });
    };
    const says = (client, pattern) => client.heard((line) => pattern.test(line));

    await says(start(), /^NoAuthError: Kerberos login to zookeeper@localhost failed: .*kinit/);
    const byKeytab = start({ KRB5_CLIENT_KTNAME: keytab, KRB5CCNAME: 'MEMORY:own' });
    await says(byKeytab, new RegExp(`^connected leading ${principal}$`));
    await proxy.cut();
    await says(byKeytab, new RegExp(`^reconnected leading ${principal}$`));
    await byKeytab.kill();

    kinit();
    await says(
      start({}, { service: 'other' }),
      /^NoAuthError: Kerberos login to other@localhost failed/,
    );
    await says(start({}, {}, shared.zk), /^NoAuthError: .*does not offer Kerberos/);
    await proxy.expireSession();
    for (const [service, host] of [
      ['zookeeper/localhost@ZK.TEST', '127.0.0.1'],
      ['zookeeper/_HOST@ZK.TEST', 'LocalHost'],
    ]) {
      const client = start({}, { service }, proxy, host);
      assert.match(await says(client, /./), /^connected leading/);
      await client.kill();
      await proxy.expireSession();
    }
    assert.match(
      await says(start({}, { service: 'zookeeper/_HOST@OTHER.TEST' }), /./),
      /^NoAuthError: .*another realm.*`localhost = OTHER.TEST` under \[domain_realm\]/,
    );
  });

  it('names the missing package', async () => {
    const folder = scratchFolder();
    buildSync({
      entryPoints: [fixture('kerberos-client.js')],
      bundle: true,
      platform: 'node',
      format: 'esm',
      outfile: `${folder}/client.mjs`,
      banner: {
        js: "import { createRequire as r } from 'node:module'; const require = r(import.meta.url);",
      },
    });
    const client = startProgram(
      process.execPath,
      ['client.mjs', address(), '{"mechanism":"GSSAPI"}'],
      { cwd: folder },
    );
    await client.heard((line) =>
      /^BindingError: .*"kerberos".*Cannot find module.*npm install kerberos/.test(line),
    );
  });
});
