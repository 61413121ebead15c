import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { getHeapCodeStatistics } from 'node:v8';
import { filter, firstValueFrom, type Observable } from 'rxjs';
import { afterTest } from './context.js';

/**
 * Polls until `check` returns something truthy without throwing. A long wait polls less often, as
 * its requests would otherwise cost more CPU than the test itself.
 */
export async function until<V>(check: () => V | Promise<V>, timeoutMs = 30_000) {
  const startedAt = performance.now();
  for (;;) {
    let failure;
    try {
      const value = await check();
      if (value) return value;
    } catch (error) {
      failure = error;
    }
    const waitedMs = performance.now() - startedAt;
    if (waitedMs > timeoutMs) throw failure ?? new Error(`Still false: ${check.toString()}`);
    await sleep(Math.min(2 + waitedMs / 10, 25));
  }
}

export function untilEqual(read: () => unknown, expected: unknown) {
  return until(async () => {
    assert.deepEqual(await read(), expected);
    return true;
  });
}

export function reaches(state, wanted: string) {
  return firstValueFrom(state.connection$.pipe(filter((current) => current === wanted)));
}

/** Loses a create's request or reply, and runs `meanwhile` between the loss and the reconnection. */
export async function losingCreate({ state, proxy }, lose: string, path: string, write, meanwhile) {
  await proxy[lose]({ operation: 'create', path, thenRefuse: true });
  const writing = write();
  writing.catch(() => {});
  await reaches(state, 'suspended');
  await meanwhile();
  await proxy.heal();
  return writing;
}

export function aborted(signal: AbortSignal) {
  return until(() => signal.aborted);
}

/** Collects what a stream emits, for the length of the test. */
export function record<V, M = V>(
  source: Observable<V>,
  view = (value: V) => value as unknown as M,
) {
  const seen = {
    values: [] as M[],
    error: undefined,
    completed: false,
    /** Waits until the latest value is this one. */
    shows: (expected: M) => untilEqual(() => seen.values.slice(-1), [expected]),
  };
  const subscription = source.subscribe({
    next: (value) => seen.values.push(view(value)),
    error: (error) => (seen.error = error),
    complete: () => (seen.completed = true),
  });
  afterTest(() => subscription.unsubscribe());
  return seen;
}

/** Tells whether a promise has settled, without waiting for it. */
export function track<V>(promise: Promise<V>) {
  const tracked = { promise, settled: false };
  const settle = () => (tracked.settled = true);
  promise.then(settle, settle);
  return tracked;
}

/** Lets each client finish the exchanges under way, before a test asserts that nothing happened. */
export async function quiesce(...states) {
  for (let round = 0; round < 6; round++) await Promise.all(states.map((state) => state.sync()));
}

/** The length of a fault. Never a way to wait for an outcome. */
export const faultLasts = sleep;

export function blockEventLoop(durationMs: number) {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, durationMs);
}

export const text = (data?: Buffer) => data?.toString();

export const range = (length: number) => Array.from({ length }, (_, index) => index);

/** Without compiled code, which grows by some 400 KB while V8 optimises what a test runs first. */
export function heapAfterGc() {
  globalThis.gc();
  globalThis.gc();
  return process.memoryUsage().heapUsed - getHeapCodeStatistics().code_and_metadata_size;
}

export { whenEnded as whenAborted } from '../../dist/lib/support/index.js';
