import {
  checkFunction,
  checkInteger,
  checkNonEmpty,
  checkOptions,
  type ClusterState,
  FencedError,
  ignoring,
  internalsOf,
  normalizePath,
  type WaitOptions,
} from '../../lib/index.js';
import type { Hold } from '../locks/hold.js';
import type { LockOptions } from '../locks/lock.js';
import { encodeName } from '../support/names.js';
import { Markers } from './markers.js';
import { addRunningNode } from './running-node.js';
import { requireTransactions } from './support.js';

const WEEK_MS = 7 * 24 * 3_600_000;

export interface RunOnceOptions extends Omit<LockOptions, 'removeWhenEmpty'>, WaitOptions {
  /** How long a completed key is remembered, by the server's clock. Default 7 days. */
  rememberMs?: number;
}

/**
 * Has one run of `key` complete across the fleet. Resolves `true` for that run, and `false` for
 * every other call, which first waits for a run that is under way.
 *
 * A runner that dies or throws, even after its work took effect, is run again by the next caller.
 * Fence the effect with the hold, or give its `token` to the system that is written to.
 *
 * @example
 * ```ts
 * const ran = await runOnce(state, '/jobs/report', '2027-01-31', () => sendReport());
 * ```
 */
export async function runOnce(
  state: ClusterState,
  path: string,
  key: string,
  work: (hold: Hold) => unknown,
  options: RunOnceOptions = {},
): Promise<boolean> {
  const internals = internalsOf(state);
  const {
    rememberMs = WEEK_MS,
    id,
    signal,
  } = checkOptions(options, ['rememberMs', 'id', 'signal']);
  checkInteger('rememberMs', rememberMs, 1, Number.MAX_SAFE_INTEGER);
  checkFunction('work', work);
  const name = encodeName(checkNonEmpty('key', key));
  const markers = new Markers(state, normalizePath(path), signal);
  const lock = markers.lock(name, id);
  requireTransactions(internals, 'runOnce', path);

  if (await markers.isRemembered(name)) return false;
  for (let isComplete = false; !isComplete;) {
    await using hold = await lock.acquire({ signal });
    const isAlone = await addRunningNode(state, markers.runningPath(name), hold, signal).then(
      () => true,
      (error: unknown) => hold.isHeld && ignoring(FencedError)(error),
    );
    if (await markers.isRemembered(name)) return false;
    if (!isAlone || !hold.isHeld) continue;
    await work(hold);
    await markers.commit(name, hold, rememberMs);
    isComplete = true;
  }
  const sweeping = markers.sweep(rememberMs).catch((error: unknown) => {
    if (!signal?.aborted && !internals.lifetime.isOver) internals.report(error);
  });
  await internals.linger(sweeping);
  return true;
}
