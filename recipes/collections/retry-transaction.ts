import { clearTimeout } from 'node:timers';
import {
  BadVersionError,
  type ClusterState,
  ConnectionError,
  ContentionError,
  type FenceOptions,
  internalsOf,
  NodeExistsError,
  NoNodeError,
} from '../../lib/index.js';
import {
  abortable,
  checkFunction,
  checkOptions,
  type Lifetime,
  type Owner,
  sleep,
  startTimer,
  withLifetime,
} from '../../lib/support/index.js';
import { ReadSet } from './read-set.js';
import { type Transaction, TransactionRun } from './transaction.js';

const FIRST_BACKOFF_MS = 4;
const LONGEST_BACKOFF_MS = 250;
const CONFLICT = Symbol('conflict');

type Callback<R> = (transaction: Transaction) => R | PromiseLike<R>;

/** Runs `callback` until what it read is still true when its writes are applied. */
export async function retryTransaction<R>(
  state: ClusterState,
  owner: Owner,
  callback: Callback<R>,
  options: FenceOptions,
): Promise<R> {
  const internals = internalsOf(state);
  const { fence, signal } = checkOptions(options, ['fence', 'signal']);
  checkFunction('callback', callback);
  internals.requireTransactions('A transaction');
  if (fence !== undefined) internals.checksOf(fence);

  const timeoutMs = internals.settings.operationTimeoutMs;
  const transaction = withLifetime([signal, owner.lifetime], async (lifetime) => {
    let conflicts = 0;
    const timeOut = (): void =>
      lifetime.end(overdue(timeoutMs, conflicts, internals.session.isConnected));
    const timer = startTimer(timeOut, timeoutMs);
    lifetime.onEnd(() => clearTimeout(timer));
    for (;;) {
      lifetime.throwIfOver();
      const result = await attempt(state, callback, { fence, signal }, lifetime);
      if (result !== CONFLICT) return result;
      // At random, or those that collided would collide again.
      const ceilingMs = Math.min(FIRST_BACKOFF_MS * 2 ** conflicts++, LONGEST_BACKOFF_MS);
      await sleep(Math.random() * ceilingMs, lifetime);
    }
  });
  return internals.finishOnClose(owner, transaction);
}

async function attempt<R>(
  state: ClusterState,
  callback: Callback<R>,
  options: FenceOptions,
  lifetime: Lifetime,
): Promise<R | typeof CONFLICT> {
  const reads = new ReadSet(state, lifetime.signal);
  const run = new TransactionRun(state, reads);
  let result;
  try {
    result = await abortable(run.run(callback), lifetime);
  } catch (error) {
    lifetime.throwIfOver();
    // Unless it is a read's own, the error may come from records that were never there together.
    if ((await reads.finish()).includes(error) || (await reads.isCurrent())) throw error;
    return CONFLICT;
  }
  await reads.finish();
  if (!run.hasWrites) return (await reads.isCurrent()) ? result : CONFLICT;
  const operations = await abortable(run.operations(lifetime.signal), lifetime);
  try {
    // The time limit must not end the commit: its error would say that nothing was written.
    await run.commit(operations, options);
    return result;
  } catch (error) {
    const conflicts = [BadVersionError, NodeExistsError, NoNodeError];
    if (conflicts.some((kind) => error instanceof kind)) return CONFLICT;
    throw error;
  }
}

function overdue(timeoutMs: number, conflicts: number, isConnected: boolean): Error {
  if (conflicts > 0 && isConnected) {
    return new ContentionError(
      `A transaction met too much contention: for ${timeoutMs} ms other writes came first, and ` +
        `it started over ${conflicts} times`,
    );
  }
  const cause = isConnected ? 'its callback or a read was still running' : 'no server answered';
  return new ConnectionError(`A transaction did not finish within ${timeoutMs} ms: ${cause}`);
}
