import {
  ClosedError,
  type ClusterState,
  FencedError,
  type Hold,
  internalsOf,
} from '../../lib/index.js';
import {
  checkFunction,
  checkInteger,
  checkNonEmpty,
  checkOptions,
  DRAIN_MS,
  ignoring,
  normalizePath,
  type Owner,
  type WaitOptions,
  withLifetime,
} from '../../lib/support/index.js';
import { encodeName } from '../support/names.js';
import { runUnder } from '../support/run.js';
import { Markers } from './markers.js';
import { addRunningNode } from './running-node.js';

const WEEK_MS = 7 * 24 * 3_600_000;

export interface RunOnceOptions extends WaitOptions {
  /** The text in the lock's node, for operators. Default `<hostname>:<pid>`. */
  id?: string;
  /** How long the work may go on after `close`, or after a request to resign. Default 20 s. */
  drainMs?: number;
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
  /** @internal */ owner: Owner = internalsOf(state),
): Promise<boolean> {
  const internals = internalsOf(state);
  checkOptions(options, ['rememberMs', 'id', 'drainMs', 'signal']);
  const { rememberMs = WEEK_MS, id, drainMs = DRAIN_MS } = options;
  checkInteger('rememberMs', rememberMs, 1, Number.MAX_SAFE_INTEGER);
  checkFunction('work', work);
  const name = encodeName(checkNonEmpty('key', key));
  path = normalizePath(path);
  const workWhileHeld = async (hold: Hold): Promise<void> => {
    await work(hold);
    const { node, reason: cause } = hold.term;
    if (!hold.wasCutShort || node.isAskedToResign || cause instanceof ClosedError) return;
    throw new FencedError(`The run of ${path} lost its lock, and is not complete`, { path, cause });
  };

  return withLifetime([options.signal, owner.lifetime], async ({ signal }) => {
    const markers = new Markers(state, path, signal);
    const lock = markers.lock(name, { id, drainMs });
    internals.requireTransactions('runOnce', path);
    if (await markers.isRemembered(name)) return false;
    for (let isComplete = false; !isComplete;) {
      await using hold = await lock.acquire({ signal });
      const isAlone = await addRunningNode(state, markers.runningPath(name), hold, signal).then(
        () => true,
        (error: unknown) => hold.isHeld && ignoring(FencedError)(error),
      );
      if (await markers.isRemembered(name)) return false;
      if (!isAlone || !hold.isHeld) continue;
      const commit = (): Promise<void> => markers.commit(name, hold, rememberMs);
      await runUnder(owner, hold, { path, drainMs }, workWhileHeld, commit);
      isComplete = true;
    }
    const sweeping = markers.sweep(rememberMs).catch((error: unknown) => {
      if (!signal.aborted) owner.report(error);
    });
    await internals.link.waitUnlessOffline(sweeping);
    return true;
  });
}
