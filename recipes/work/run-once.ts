import { runLoop } from '../../lib/for-recipes.js';
import type { ClusterState, Hold } from '../../lib/index.js';
import {
  checkFunction,
  checkInteger,
  checkNonEmpty,
  checkOptions,
  normalizePath,
  refuseOptions,
  type WaitOptions,
  withLifetime,
} from '../../lib/support/index.js';
import { checkPlainState, quorumOnly, requireTransactions } from '../support/client.js';
import { encodeName } from '../support/names.js';
import { sweepMarkersIfDue } from './marker-sweep.js';
import { Markers } from './markers.js';
import { addRunningNode } from './running-node.js';

/**
 * The options of {@link runOnce}. The `signal` ends only the waiting: work that has begun sees the
 * signal of its hold.
 *
 * @category Partitions and jobs
 */
export interface RunOnceOptions extends WaitOptions {
  /** The text that is stored in the lock node, for operators. Default `<hostname>:<pid>`. */
  id?: string;
  /**
   * How long the work may go on after `close`, or after a request to resign, in milliseconds.
   * Default 20,000.
   */
  drainMs?: number;
  /**
   * How long the work may take, in milliseconds. After that its signal aborts, and the call throws
   * {@link HandlerTimeoutError}. By default there is no limit.
   */
  timeoutMs?: number;
  /**
   * How long a completed key is remembered, in milliseconds by the server's clock. A key that has
   * been forgotten runs again.
   *
   * By default keys are remembered for good while the path has at most 10,000. Beyond that, the
   * oldest keys are forgotten once they are seven days old.
   */
  rememberMs?: number;
}

/**
 * Runs `work` so that exactly one run of `key` completes, across all processes. Every other call
 * waits for any run in progress, through outages too.
 *
 * If the work throws, is cut short or its process dies, the next caller runs the work again, even
 * if it had already taken effect. So make the work safe to repeat. Also fence its writes with the
 * {@link Hold} that it is given, or pass the hold's `token` to the system that it writes to.
 *
 * @param path The node below which the job's locks and completed keys are stored.
 * @param key Any non-empty text that identifies one piece of work, such as a date or an order's id.
 * @param work The work. It must stop when the hold's signal aborts. Its result is ignored.
 * @returns `true` if this call ran the work and recorded the key as complete, and `false` if
 *   another call did.
 * @throws Whatever `work` throws.
 * @throws {@link HandlerTimeoutError} if the work is still running after `timeoutMs`.
 * @throws {@link FencedError} if the key's lock node has gone before the key is recorded as
 *   complete.
 * @throws {@link LeaseLapsedError} if, during the work, the session goes unconfirmed for so long
 *   that it could expire.
 * @throws {@link SessionLostError} if the session ends during the work.
 * @throws {@link ResignationRequestedError} if the lock's holder is asked to resign during the
 *   work.
 * @throws {@link InvalidDataError} if the key's stored record is damaged, or has a later format.
 * @throws {@link InvalidOptionError} if `key` is empty, or `state` has a default `signal` or
 *   `fence`.
 * @throws {@link UnsupportedError} on the native driver, which has no transactions.
 * @throws The errors of any write: see {@link ClusterState}.
 *
 * @example
 * ```ts
 * const ran = await runOnce(state, '/jobs/report', '2027-01-31', () => sendReport());
 * ```
 *
 * @category Partitions and jobs
 */
export async function runOnce(
  state: ClusterState,
  path: string,
  key: string,
  work: (hold: Hold) => unknown,
  options: RunOnceOptions = {},
  ...extra: []
): Promise<boolean> {
  refuseOptions('runOnce', extra);
  state = quorumOnly(checkPlainState(state));
  checkOptions(options, ['rememberMs', 'id', 'timeoutMs', 'drainMs', 'signal']);
  const { rememberMs, id, timeoutMs, drainMs, signal } = options;
  if (rememberMs !== undefined) checkInteger('rememberMs', rememberMs, 1, Number.MAX_SAFE_INTEGER);
  if (timeoutMs !== undefined) checkInteger('timeoutMs', timeoutMs, 1);
  checkFunction('work', work);
  const name = encodeName(checkNonEmpty('key', key));
  path = normalizePath(path);
  requireTransactions(state, 'runOnce', path);

  return withLifetime([signal, state.lifetime], async (until) => {
    const markers = new Markers(state, path, until.signal);
    const lock = markers.lock(name, { id, drainMs });
    /**
     * Takes the key's lock and creates its running node. Resolves `undefined` if the key has been
     * completed.
     */
    const holdUnlessDone = async (): Promise<Hold | undefined> => {
      while (!(await markers.isRemembered(name))) {
        const hold = await lock.acquire({ signal: until.signal });
        let isOurs = false;
        try {
          const isAlone = await addRunningNode(state, markers.runningPath(name), hold, until);
          if (await markers.isRemembered(name)) break;
          if ((isOurs = isAlone)) return hold;
        } finally {
          if (!isOurs) await hold.release();
        }
      }
      return undefined;
    };
    const hasRun = await runLoop({
      timeoutMs,
      async acquire() {
        const hold = await holdUnlessDone();
        return (
          hold && {
            hold,
            kind: 'runOnce',
            path,
            key,
            work: async () => {
              await work(hold);
              return true;
            },
            settle: ({ type }) =>
              type === 'returned' ? markers.commit(name, hold, rememberMs) : undefined,
          }
        );
      },
    });
    if (hasRun) sweepMarkersIfDue(state, path, rememberMs);
    return hasRun ?? false;
  });
}
