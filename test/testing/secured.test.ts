import assert from 'node:assert/strict';
import { X509Certificate } from 'node:crypto';
import { startZooKeeper } from 'zk-cluster-state/testing';
import { afterTest, closing, needsRealServer, shared } from '../support/context.js';
import { useKerberos } from '../support/kerberos.js';
import { logIn, openRaw, raw } from '../support/raw-client.js';
import { track } from '../support/waiting.js';

const NO_NODE = -101;
const LOGIN_REQUIRED = -124;
const NO_SESSION = /granted no session/;

describe("the testing kit's secured servers", () => {
  before(function () {
    needsRealServer(this);
  });

  describe('with TLS and SASL', () => {
    let zk, tls;
    before(async () => {
      zk = await startZooKeeper({ tls: true, sasl: true });
      tls = zk.connectOptions.tls;
    });
    after(() => zk.close());

    it('lets in only a client with a valid certificate and a login', async () => {
      const client = await openRaw(zk, tls);
      const certificate = client.socket.getPeerX509Certificate();
      assert.ok(certificate.checkHost('localhost') && certificate.checkIP('127.0.0.1'));
      assert.ok(await logIn(client, zk.connectOptions.sasl));
      assert.equal(await client.code(raw.exists('/')), 0);
      assert.ok((await zk.metrics()).znode_count > 2);
      assert.equal(await (await openRaw(zk, tls)).code(raw.exists('/')), LOGIN_REQUIRED);
      await assert.rejects(openRaw(zk), NO_SESSION);
      await assert.rejects(openRaw(zk, { ca: tls.ca }), NO_SESSION);
    });

    it('issues more certificates, also expired ones', async () => {
      const other = zk.issueCertificate({ name: 'Zoë/ops' });
      assert.equal(new X509Certificate(other.cert).subject, 'CN=Zoë/ops');
      await openRaw(zk, { ...tls, ...other });
      const expired = zk.issueCertificate({ name: 'old', expired: true });
      await assert.rejects(openRaw(zk, { ...tls, ...expired }), NO_SESSION);
    });

    it('delays, silences, cuts and refuses TLS, and says what it cannot do', async () => {
      const proxy = closing(await zk.proxy());
      const client = await openRaw(proxy, tls);
      await logIn(client, zk.connectOptions.sasl);
      await proxy.delay(50);
      const startedAt = performance.now();
      await client.send(raw.exists('/'));
      assert.ok(performance.now() - startedAt >= 100);

      await proxy.heal();
      await proxy.silence();
      const reply = track(client.code(raw.exists('/')));
      await logIn(await openRaw(zk, tls), zk.connectOptions.sasl);
      assert.equal(reply.settled, false);
      await proxy.heal();
      assert.equal(await reply.promise, 0);

      await proxy.refuse();
      await client.closed;
      await assert.rejects(openRaw(proxy, tls), NO_SESSION);
      assert.equal((await proxy.stats()).connections, 1);
      for (const fault of ['expireSession', 'loseReply', 'loseRequest', 'holdRequest']) {
        await assert.rejects(proxy[fault](), new RegExp(`^Error: ${fault} .* TLS`));
      }
    });
  });

  describe('with several users', () => {
    const users = { ann: 'pässwörd', zoë: '密码🔑', 'a.b-c': 'a"b\\n ${user.home} $&;\n' };
    let zk;
    before(async () => (zk = await startZooKeeper({ sasl: { users } })));
    after(() => zk.close());

    it('takes each password as it is, and no other', async () => {
      assert.deepEqual(zk.connectOptions, { sasl: { username: 'ann', password: users.ann } });
      for (const [username, password] of Object.entries(users)) {
        assert.ok(await logIn(await openRaw(zk), { username, password }), username);
        assert.equal(await logIn(await openRaw(zk), { username, password: 'wrong' }), false);
      }
    });

    it('expires a session although closing one needs a login', async () => {
      const proxy = closing(await zk.proxy());
      const [owner, other] = [await openRaw(proxy), await openRaw(zk)];
      for (const client of [owner, other]) await logIn(client, zk.connectOptions.sasl);
      assert.equal(await owner.code(raw.create('/mine', { flags: 1 })), 0);
      assert.equal((await proxy.expireSession()).length, 1);
      assert.equal(await other.code(raw.exists('/mine')), NO_NODE);
    });
  });

  it('lets config make the certificate and the login optional', async () => {
    const config = { 'ssl.clientAuth': 'none', sessionRequireClientSASLAuth: false };
    await using zk = await startZooKeeper({ tls: true, sasl: true, config });
    const client = await openRaw(zk, { ca: zk.connectOptions.tls.ca });
    assert.equal(await client.code(raw.exists('/')), 0);
  });

  it('refuses what no server could be started with', async () => {
    for (const options of [
      { tls: 'yes' },
      { sasl: { users: {} } },
      { sasl: { users: { 'a b': 'x' } } },
      { sasl: { users: { a: '' } } },
      { sasl: { username: 'a' } },
      { jvmOptions: '-Xmx1g' },
    ]) {
      await assert.rejects(startZooKeeper(options), { code: 'INVALID_OPTION' });
    }
    assert.deepEqual(shared.zk.connectOptions, {});
    assert.throws(() => shared.zk.issueCertificate({ name: 'a' }), /tls: true/);
  });

  it('has a Kerberos server for our own tests', async function () {
    const { zk, service, env, kinit } = await useKerberos(this);
    const { default: kerberos } = await import('kerberos');
    Object.assign(process.env, env);
    afterTest(() => Object.keys(env).forEach((name) => delete process.env[name]));
    const start = () => kerberos.initializeClient(service, { mechOID: kerberos.GSS_MECH_OID_KRB5 });
    await assert.rejects((await start()).step(''), /No Kerberos credentials/);

    kinit();
    const [client, context] = [await openRaw(zk), await start()];
    const exchange = async (token) =>
      (await client.sasl(Buffer.from(token ?? '', 'base64'))).toString('base64');
    let challenge = '';
    while (!context.contextComplete) challenge = await exchange(await context.step(challenge));
    await context.unwrap(challenge);
    await exchange(await context.wrap(Buffer.of(1, 0, 0, 0).toString('base64'), {}));
    assert.equal(await client.code(raw.exists('/')), 0);
    assert.equal(await (await openRaw(zk)).code(raw.exists('/')), LOGIN_REQUIRED);
  });
});
