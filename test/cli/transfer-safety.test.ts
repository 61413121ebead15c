import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import {
  CREATOR_ONLY_ACL,
  digestAclEntry,
  MachineIdDistributor,
  NULL_DATA,
  Partitioner,
  Perms,
  runOnce,
  Schedule,
  WorkQueue,
} from 'zk-cluster-state';
import { END, HEADER } from '../../dist/cli/transfer/format.js';
import { cli, COMMAND, launch, piped, refused, run } from '../support/command.js';
import { address, as, closing, connect, scratchFolder, shared } from '../support/context.js';
import { range, text, until } from '../support/waiting.js';

const exportOf = (...nodes: object[]) =>
  [HEADER, ...nodes.map((node) => JSON.stringify(node)), END, ''].join('\n');
const ANN = { ZK_DIGEST: 'ann:pass:word' };
const ONLY_ANN = [digestAclEntry(ANN.ZK_DIGEST)];
const OPEN = [{ scheme: 'world', id: 'anyone', perms: Perms.ALL }];

describe('a copy by export and import', () => {
  let state;
  beforeEach(async () => (state = await connect({ ...as('ann'), driver: 'wire' })));
  const aclOf = async (path) => (await state.getAcl(path)).acl;
  const save = async (...args) => (await run(['export', ...args], ANN)).stdout;
  const load = (file, ...args) => run(['import', ...args], ANN, file);

  describe('of ACLs', () => {
    beforeEach(() => state.create('/from/secret', 's', { acl: CREATOR_ONLY_ACL }));

    it("gives a node without one its parent's, or with --creator-only the caller's", async () => {
      await state.create('/closed', '', { acl: CREATOR_ONLY_ACL });
      await load(await save('/from', '--no-acl'), '/closed/new/to');
      await load(await save('/from'), '/own', '--creator-only');
      for (const path of ['/closed/new', '/closed/new/to/secret', '/own']) {
        assert.deepEqual(await aclOf(path), ONLY_ANN);
      }
    });

    it("names an existing node's other one, and replaces it only on request", async () => {
      await state.create('/to/secret', 's');
      const file = await save('/from');
      const kept = await load(file, '/to');
      assert.match(kept.stderr, /^\/to\/secret keeps its ACL.*--replace-acl.*\n$/);
      assert.deepEqual([kept.code, await aclOf('/to/secret')], [0, OPEN]);
      await load(file, '/to', '--replace-acl');
      assert.deepEqual(await aclOf('/to/secret'), ONLY_ANN);
    });

    it('puts protected data into a node that everyone may read only with --yes', async () => {
      await state.create('/to/secret', 'old');
      const file = await save('/from');
      await refused(load(file, '/to'), 1, /Everyone may read \/to\/secret.*--replace-acl.*--yes/);
      assert.equal(text(await state.getData('/to/secret')), 'old');
      await load(file, '/to', '--yes');
      assert.equal(text(await state.getData('/to/secret')), 's');
    });

    it('closes such a node before it writes, even if the new ACL forbids that write', async () => {
      const readOnly = [digestAclEntry(ANN.ZK_DIGEST, Perms.READ | Perms.ADMIN)];
      await state.setAcl('/from/secret', readOnly);
      await state.create('/to/secret', 'old');
      const proxy = closing(await shared.zk.proxy());
      await proxy.loseReply({ operation: 'setData', path: '/to/secret', thenRefuse: true });
      const file = await save('/from');
      const env = { ...ANN, ZK_CONNECT: address(proxy) };
      await run(['import', '/to', '--replace-acl', '--timeout', '1s'], env, file);
      const stranger = await connect();
      assert.equal(text(await state.getData('/to/secret')), 's');
      await assert.rejects(stranger.getData('/to/secret'), { name: 'NoAuthError' });
      await load(file, '/to', '--replace-acl');
      assert.deepEqual(await aclOf('/to/secret'), readOnly);
    });

    it('closes a chroot that the import creates', async () => {
      const env = { ...ANN, ZK_CONNECT: `${address()}/new/root` };
      const file = await save('/from/secret');
      assert.match(
        (await run(['import', '/', '-n'], env, file)).stdout,
        /^create \/\n {2}acl digest:ann/,
      );
      await run(['import', '/'], env, file);
      assert.deepEqual(
        [await aclOf('/new/root'), text(await state.getData('/new/root'))],
        [ONLY_ANN, 's'],
      );
    });

    it('fails on one whose digests the server hides', async () => {
      await state.create('/shared', '', {
        acl: [...ONLY_ANN, { ...OPEN[0], perms: Perms.READ | Perms.CREATE }],
      });
      const exported = cli('export', '/shared');
      await refused(exported, 1, /ACL of \/shared cannot be exported.*--no-acl/);
      assert.ok(!(await exported).stdout.includes(END));
      assert.equal((await cli('export', '/shared', '--no-acl')).code, 0);
      await refused(
        piped(exportOf({ path: '/', data: '' }), 'import', '/shared/new'),
        1,
        /that of \/shared cannot be read/,
      );
    });
  });

  describe('of counters', () => {
    const next = (path) => state.create(`${path}/n-`, '', { sequential: true });

    it('puts new nodes last, also in an emptied or an existing directory', async () => {
      for (const [path, kept] of [
        ['/from/some', 2],
        ['/from/none', -1],
      ]) {
        const made = await Promise.all(range(5).map(() => next(path)));
        await Promise.all(made.filter((_, n) => n !== kept).map((each) => state.deleteNode(each)));
      }
      await next('/to/none');
      const { stdout } = await load(await save('/from'), '/to');
      assert.equal(stdout, 'Created 2, changed 0 and deleted 0.\nRaised 2 sequence counters.\n');
      assert.deepEqual(
        [await next('/to/some'), await next('/to/none')],
        ['/to/some/n-0000000005', '/to/none/n-0000000005'],
      );
    });

    it('names and leaves one that is too far, and does not mistake a time for one', async () => {
      const file = exportOf(
        { path: '/far/n-0000100001', data: '' },
        { path: '/near/n-0000000003', data: '' },
        { path: '/times/at-1798875876', data: '' },
      );
      const { code, stderr } = await load(file, '/to');
      assert.match(
        stderr,
        /^The sequence counter of \/to\/far is left 100001 too low.*\nzk-cluster-state: .*\n$/,
      );
      assert.deepEqual(
        [code, await next('/to/far'), await next('/to/near')],
        [1, '/to/far/n-0000000001', '/to/near/n-0000000004'],
      );
      const { json } = await load(file, '/other', '--max-counter-steps', '2', '--json');
      assert.deepEqual(
        json.lowCounters.map(({ path }) => path),
        ['/other/far', '/other/near'],
      );
    });

    it('names one that an ACL keeps it from raising, and imports the rest', async () => {
      await state.create('/to', '', {
        acl: [digestAclEntry(ANN.ZK_DIGEST, Perms.ALL & ~Perms.DELETE)],
      });
      const { code, stderr } = await load(exportOf({ path: '/n-0000000003', data: '' }), '/to');
      assert.match(stderr, /counter of \/to is left 3 too low.*CREATE and DELETE/);
      assert.deepEqual([code, await state.getChildren('/to')], [1, ['n-0000000003']]);
    });

    it("leaves out a lock's", async () => {
      await state.deleteNode(await next('/lock'));
      await state.create('/lock/lock-', '', { mode: 'ephemeral', sequential: true });
      assert.doesNotMatch(await save('/lock'), /counter/);
    });

    for (const version of [1, 2]) {
      it(`restores a queue that keeps its order, from version ${version}`, async () => {
        const queue = closing(new WorkQueue(state, '/from'));
        for (const value of 'abcde') await queue.put(value);
        for (let n = 0; n < 3; n++) await (await queue.take()).ack();
        const file = await save('/from');
        const old = file.replace('"version":2', '"version":1').replaceAll(/,"counter":\d+/g, '');
        assert.match(
          (await load(version === 1 ? old : file, '/to')).stdout,
          /Raised 1 sequence counter/,
        );
        const copy = closing(new WorkQueue(state, '/to'));
        await copy.put('f');
        const taken = [];
        while (taken.length < 3) taken.push(text((await copy.take()).data));
        assert.deepEqual(taken, ['d', 'e', 'f']);
      });
    }
  });

  describe('over live work', () => {
    it('rolls back a setting, and no recipe without --force', async () => {
      let runs = 0;
      await state.create('/app/level', 'info');
      const queue = closing(new WorkQueue(state, '/app/mail'));
      await queue.put('sent');
      const schedule = closing(
        new Schedule(state, '/app/nightly', { cron: '0 0 1 1 *' }, () => void runs++),
      );
      await schedule.start();
      await until(() => state.exists('/app/nightly/schedule-ledger'));
      const file = await save('/app');

      await state.setData('/app/level', 'debug');
      await state.create('/app/extra');
      await (await queue.take()).ack();
      await schedule.trigger();
      await until(async () => (await schedule.history()).length === 1 && runs === 1);
      await runOnce(state, '/app/later/books', 'day', () => {});
      const shards = closing(new Partitioner(state, '/app/shards', { partitions: 2 }));
      shards.whileOwner(() => {});
      await shards.start();
      await until(() => state.exists('/app/shards/partition-plan'));
      await Promise.all([queue.close(), schedule.close(), shards.close()]);
      const recipes = ['/app/later/books', '/app/mail', '/app/nightly', '/app/shards'];
      // Without the empty nodes, as the server may remove those that are containers at any time.
      const contentOf = async (path) => (await save(path)).replaceAll(/^.*"data":"",.*\n/gm, '');
      const before = await Promise.all(recipes.map(contentOf));

      const { code, stdout, stderr } = await load(file, '/app', '--prune', '--yes');
      assert.deepEqual([code, stdout], [0, 'Created 0, changed 1 and deleted 1.\n']);
      assert.deepEqual(stderr.match(/(?<=Left the ).*(?= as it is)/g), [
        'runOnce path /app/later/books',
        'queue /app/mail',
        'schedule /app/nightly',
        'partitioner /app/shards',
      ]);
      assert.deepEqual(await Promise.all(recipes.map(contentOf)), before);
      assert.equal(text(await state.getData('/app/level')), 'info');

      assert.equal((await load(file, '/app', '--prune', '--force')).code, 0);
      assert.deepEqual(await state.getChildren('/app'), ['level', 'mail', 'nightly']);
      assert.equal((await state.getChildren('/app/mail/items')).length, 1);
    });

    it('writes nothing at or inside an id namespace', async () => {
      const distributor = new MachineIdDistributor(state, { root: '/ids' });
      await distributor.distribute('orders', 10, { instanceId: 'a', stable: true });
      const before = await save('/ids');
      const file = exportOf({ path: '/', data: 'other' }, { path: '/new', data: '' });
      for (const root of [
        '/ids/@machine-ids/orders',
        '/ids/@machine-ids/orders/slots',
        '/ids/@machine-ids/orders/new/deep',
      ]) {
        const { json } = await load(file, root, '--prune', '--json');
        assert.deepEqual(
          [json.changes, json.liveWork],
          [[], [{ path: '/ids/@machine-ids/orders', kind: 'ids' }]],
        );
      }
      assert.equal(await save('/ids'), before);
    });
  });

  describe('that destroys data', () => {
    beforeEach(() => Promise.all([state.create('/t/a', '{"a":1}'), state.create('/t/b')]));

    it('empties a node, or breaks its JSON, only with --yes', async () => {
      await refused(load(exportOf({ path: '/a', data: '{' }), '/t'), 1, /\/t\/a holds JSON/);
      const file = exportOf({ path: '/a', data: null });
      await refused(load(file, '/t'), 1, /\/t\/a has data, and the new data is empty/);
      assert.equal(text(await state.getData('/t/a')), '{"a":1}');
      await load(file, '/t', '--yes');
      assert.equal((await state.getNode('/t/a')).hasNullData, true);
    });

    for (const [answer, keys, code, children] of [
      ['yes', 'y\n', 0, ['a', 'c']],
      ['Enter @soak', '\n', 1, ['a', 'b']],
      ['Ctrl-C @soak', '\u0003', 130, ['a', 'b']],
    ]) {
      it(`asks on the terminal before it prunes, and obeys ${answer}`, async function () {
        if (process.platform !== 'linux') this.skip();
        const FILE = join(scratchFolder(), 'export.jsonl');
        writeFileSync(FILE, exportOf({ path: '/a', data: '{"a":1}' }, { path: '/c', data: '' }));
        const line = 'exec "$NODE" "$MAIN" import /t --prune < "$FILE"';
        const env = { SHELL: '/bin/sh', NODE: COMMAND[0], MAIN: COMMAND[1], FILE };
        const running = launch(['script', '-qefc', line, '/dev/null'], env);
        await running.shows(/Delete 1 node below \/t .* \/t\/b\?\s+\[y\/N\]/);
        running.child.stdin.write(keys);
        assert.deepEqual(
          [(await running.ended).code, await state.getChildren('/t')],
          [code, children],
        );
      });
    }
  });

  it('says how to finish after a lost reply, and then has every node, ACL and counter', async () => {
    const proxy = closing(await shared.zk.proxy());
    const acl = [{ scheme: 'world', id: 'anyone', permissions: 'ra' }];
    const file = exportOf(
      { path: '/', data: '', acl, counter: 50 },
      { path: '/n-0000000007', data: 'x' },
    );
    await proxy.loseReply({ operation: 'delete', skip: 1 });
    const args = ['import', '/to', '--max-request-bytes', '2048'];
    const cut = await run(args, { ...ANN, ZK_CONNECT: address(proxy) }, file);
    assert.match(cut.stderr, /was lost.* Run it again with --replace-acl/);
    const again = await load(file, '/to', '--replace-acl');
    assert.deepEqual([cut.code, again.code], [1, 0]);
    assert.deepEqual(await aclOf('/to'), [{ ...OPEN[0], perms: Perms.READ | Perms.ADMIN }]);
    assert.equal(await save('/to').then((saved) => /"counter":(\d+)/.exec(saved)[1]), '50');
  });

  it('reads what 0.3.0 exported, whose empty data may have been null', async () => {
    await state.create('/to/null', NULL_DATA);
    const { code } = await load(readFileSync('test/fixtures/exported-by-0.3.0.jsonl'), '/to');
    assert.deepEqual([code, await aclOf('/to/secret')], [0, ONLY_ANN]);
    assert.deepEqual(await state.getData('/to/bytes é'), Buffer.of(0, 255));
    assert.equal((await state.getNode('/to/null')).hasNullData, true);
    assert.equal(
      await state.create('/to/log/n-', '', { sequential: true }),
      '/to/log/n-0000000003',
    );
  });
});
