import assert from 'node:assert/strict';
import { digestAclEntry, Mutex, Semaphore } from 'zk-cluster-state';
import { formatAcl, parseAcl } from '../../dist/cli/acl-text.js';
import { cli, COMMAND, launch, piped, refused, run } from '../support/command.js';
import { as, connect, needsWireDriver } from '../support/context.js';
import { text } from '../support/waiting.js';

describe('the command, given a slip', () => {
  const ANN = { ZK_DIGEST: 'ann:pass:word' };
  let state;
  beforeEach(async () => {
    state = await connect(as('ann'));
    await state.create('/n', '{"a":1}');
  });
  const isUntouched = async () => {
    const { data, stat } = await state.getNode('/n');
    assert.deepEqual([text(data), stat.version, stat.aversion], ['{"a":1}', 0, 0]);
  };
  const shell = (line: string) => launch(['bash', '-c', line, 'bash', ...COMMAND]).ended;

  it('tells the entries of an ACL apart, however they are separated', () => {
    const entries = 'sasl:app:cdrwa,x509:CN=a b, OU=c:r';
    for (const separator of [',', ', ', ' ', ';']) {
      const acl = parseAcl([`sasl:app:cdrwa${separator}x509:CN=a b, OU=c:r,`]);
      assert.deepEqual([acl.length, formatAcl(acl)], [2, entries]);
    }
    assert.throws(() => parseAcl(['sasl:app:cdrwx,world:anyone:r']), /Entry 1 .* is not scheme/);
    assert.throws(() => parseAcl(['world:anyone:r', 'sasl::cdrwa']), /Entry 2 .* empty id/);
    assert.throws(() => parseAcl(['digest:ann:secret:r']), /needs user:hash/);
  });

  it('sets no ACL that locks the caller out, unless forced', async function () {
    needsWireDriver(this);
    const acl = (...args) => run(['acl', '/n', ...args], ANN);
    const digest = (credentials) => `digest:${digestAclEntry(credentials).id}:cdrwa`;
    await Promise.all([
      refused(acl('sasl:app:cdrwa,world:anyone:r'), 1, /takes ADMIN .* --force/),
      refused(acl(digest('ann:mistyped'), 'ip:10.0.0.0/8:a'), 1, /takes ADMIN/),
      refused(acl('auth:bob:cdrwa'), 2, /auth means your own login/),
    ]);
    await isUntouched();
    assert.equal((await acl(digest(ANN.ZK_DIGEST))).code, 0);
    assert.equal((await acl('ip:10.0.0.1:cdrwa,world:anyone:r', '--force')).stderr, '');
    assert.deepEqual((await state.getAcl('/n')).acl, [
      { scheme: 'ip', id: '10.0.0.1', perms: 31 },
      { scheme: 'world', id: 'anyone', perms: 1 },
    ]);
  });

  it('does not write what a failed pipeline leaves, unless forced', async () => {
    await Promise.all([
      refused(piped('', 'set', '/n', '-'), 1, /new data is empty: pass --force/),
      refused(cli('set', '/n', ''), 1, /new data is empty/),
      refused(piped('{"a":', 'set', '/n', '-'), 1, /holds JSON, and the new data is not JSON/),
      refused(piped('null\n', 'set', '/n', '-'), 1, /is no JSON object or array/),
      refused(shell('"$@" set /n - < /dev/zero'), 1, /over 1048575 bytes/),
      refused(shell(`"$@" set /n -f $'\\xff'`), 2, /not UTF-8/),
      refused(run(['set', '/n', '{}', '--creator-only'], ANN), 1, /open to everyone/),
    ]);
    await isUntouched();
    assert.equal((await piped('[]', 'set', '/n', '-')).code, 0);
    await piped('', 'set', '/n', '-', '--force');
    assert.equal(text(await state.getData('/n')), '');
  });

  it('refuses to replace a JSON string with text that lacks its quotes', async () => {
    await state.setData('/mode', '"busy"');
    await refused(cli('set', '/mode', 'idle'), 1, /JSON string.*quotes.*--force/);
    await cli('set', '/mode', '"idle"');
    assert.equal(text(await state.getData('/mode')), '"idle"');
  });

  it('fails where it would do nothing, or something else than was meant', async () => {
    await state.create('/owned', '', { mode: 'ephemeral' });
    await new Semaphore(state, '/permits', { permits: 1 }).acquire();
    await new Mutex(state, '/mutex').acquire();
    const cases = [
      ['set /n {} --version 3', 2, /--version stands alone/],
      ['lock /l psql -h db1', 2, /Nothing was done/],
      ['rm -rf /n/', 2, /empty name.*did you mean \/n\?/],
      ['rm /owned', 1, /belongs to a running client/],
      ['lock /permits -- true', 2, /is a semaphore/],
      ['lock /mutex --permits 2 -- true', 2, /is a lock/],
      ['ls --tls-ca=', 2, /--tls-ca is empty/],
      ['ls --session-timeout 30000', 2, /as in 30000ms/],
      ['find --name a --name b', 2, /--name is given twice/],
      ['find --name a/b', 2, /no slash/],
    ];
    await Promise.all(
      cases.map(([line, code, message]) => refused(cli(...line.split(' ')), code, message)),
    );
    await isUntouched();
    const [help, version] = await Promise.all([cli('lock', '--help'), cli('--version')]);
    assert.deepEqual([help.code, version.code], [0, 0]);
  });

  it('reads a secret from a pipe once', async () => {
    await state.setAcl('/', [digestAclEntry(ANN.ZK_DIGEST)]);
    const { stderr } = await shell(`"$@" rm /n --digest-file <(echo ${ANN.ZK_DIGEST})`);
    assert.deepEqual([stderr, await state.exists('/n')], ['', false]);
  });
});
