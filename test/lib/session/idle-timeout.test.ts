import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { IdleTimeout } from '../../../dist/lib/session/idle-timeout.js';

const LIMIT_MS = 40;
const never = new Promise(() => {});

describe('IdleTimeout', () => {
  it('settles as the work does', async () => {
    const timeout = new IdleTimeout(60_000, () => Infinity);
    await timeout.waitFor(Promise.resolve());
    await assert.rejects(timeout.waitFor(Promise.reject(new Error('refused'))), /refused/);
  });

  it('gives each wait the whole limit, also on a link that was quiet before', async () => {
    const timeout = new IdleTimeout(LIMIT_MS, () => Infinity);
    const first = timeout.waitFor(never);
    await sleep(LIMIT_MS / 2);
    const startedAt = performance.now();
    await Promise.all([first, timeout.waitFor(never)]);
    assert.ok(performance.now() - startedAt >= LIMIT_MS);
  });

  it('waits for as long as the server answers', async () => {
    const silences = [LIMIT_MS - 1, LIMIT_MS - 1, LIMIT_MS - 1, LIMIT_MS];
    await new IdleTimeout(LIMIT_MS, () => silences.shift() ?? LIMIT_MS).waitFor(never);
    assert.deepEqual(silences, []);
  });
});
