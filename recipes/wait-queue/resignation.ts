import { filter } from 'rxjs';
import {
  BadVersionError,
  type ClusterState,
  InvalidOptionError,
  NodeExistsError,
  NoNodeError,
  OutcomeUnknownError,
  type ZNode,
} from '../../lib/index.js';
import {
  baseName,
  checkInteger,
  checkOptions,
  DRAIN_MS,
  firstValue,
  ignoring,
  Lifetime,
  mapInBulk,
  normalizePath,
  parentPath,
  REVOKE,
  sleep,
  type WaitOptions,
  withLifetime,
} from '../../lib/support/index.js';
import { checkState, patient, quorumOnly } from '../support/client.js';
import { afterLostReplies } from '../support/outages.js';
import { ResignationTimeoutError } from './errors.js';
import { placeOfKey } from './keys.js';
import { type Participant, readAnyWaitQueue, readWaitQueue } from './participants.js';
import { requestPathOf } from './resignation-request.js';

/**
 * The options of {@link requestResignation}.
 *
 * @category Leadership
 */
export interface ResignationOptions extends WaitOptions {
  /**
   * How long to wait after the request is stored before throwing {@link ResignationTimeoutError},
   * in milliseconds. Default 30,000.
   */
  timeoutMs?: number;
  /**
   * For a `KeyedMutex`, the key whose holder is asked. By default, the holders of all keys are
   * asked.
   */
  key?: string;
}

/**
 * Asks the leader of a latch, or every holder of a lock, to step down, and waits until their nodes
 * have gone. Any process may ask.
 *
 * Each holder's signal aborts with {@link ResignationRequestedError}, and its node stays for up to
 * its `drainMs` while its work finishes. So, unlike deleting the nodes, this gives the holders time
 * to stop before a successor starts. Curator's latch and kazoo never answer, and Curator's mutex
 * answers only if it was made revocable.
 *
 * @param path The path that the latch or lock was given.
 * @returns The participants that were asked. The list is empty if there was no holder.
 * @throws {@link ResignationTimeoutError} if a holder still has its node after `timeoutMs`. A
 *   request to a latch is then withdrawn, while a request to a lock stands.
 * @throws {@link InvalidOptionError} if the first node in the wait queue is no latch's or lock's.
 * @throws The errors of any write: see {@link ClusterState}.
 *
 * @example
 * ```ts
 * const [former] = await requestResignation(state, '/app/leader');
 * ```
 *
 * @category Leadership
 */
export async function requestResignation(
  state: ClusterState,
  path: string,
  options: ResignationOptions = {},
): Promise<Participant[]> {
  checkOptions(options, ['timeoutMs', 'key', 'signal']);
  const { signal, key, timeoutMs } = options;
  if (timeoutMs !== undefined) checkInteger('timeoutMs', timeoutMs, 1);
  state = quorumOnly(checkState(state));
  path = normalizePath(path);
  const place = key === undefined ? undefined : placeOfKey(path, key);
  await state.sync(path, { signal });
  const queue = await (place
    ? readWaitQueue(state, place.path, { signal }, place.key)
    : readAnyWaitQueue(state, path, { signal }));
  const holders = queue.filter(({ holds }) => holds);
  await askToResign(state, path, holders, { signal, timeoutMs });
  return holders;
}

/** Asks these holders of the recipe at `path` to step down, and resolves once their nodes have gone. */
export async function askToResign(
  state: ClusterState,
  path: string,
  holders: readonly Participant[],
  { signal, timeoutMs = DRAIN_MS + 10_000 }: Omit<ResignationOptions, 'key'>,
): Promise<void> {
  const unknown = holders.find(({ kind }) => kind === 'other');
  if (unknown) {
    const message = `${path} is not a latch or a lock: its first node is ${unknown.path}`;
    throw new InvalidOptionError(message, { path });
  }
  const leader = holders.find(({ kind }) => kind === 'latch');
  const untilGone = (fateOfRequest: string): Promise<void> =>
    withLifetime([signal, state.lifetime], async (waiting) => {
      const staying = new Set(holders);
      const giveUp = (): void => {
        const who = [...staying]
          .map(({ id, sessionId }) => id || `Session ${sessionId}`)
          .join(', ');
        const message = `${who} did not give up ${path} within ${timeoutMs} ms; ${fateOfRequest}`;
        waiting.end(new ResignationTimeoutError(message, { path }));
      };
      sleep(timeoutMs, waiting).then(giveUp, () => {});
      const leaving = holders.map(async (holder) => {
        await firstValue(
          state.watchNode(holder.path).pipe(filter((node) => !isNodeOf(holder, node))),
          waiting,
        );
        staying.delete(holder);
      });
      await Promise.all(leaving);
    });
  if (leader) {
    await whileAsking(state, leader, signal, () => untilGone('the request is withdrawn'));
  } else {
    await mapInBulk(holders, (holder) => revoke(state, holder, signal));
    await untilGone('the request stands');
  }
}

/** The lock of a queue's item has the same name for each holder, so only its `czxid` tells them apart. */
function isNodeOf({ token }: Participant, node: ZNode | undefined): node is ZNode {
  return node !== undefined && (token === undefined || node.stat.czxid === token);
}

/**
 * Keeps a request to resign in place for a latch's leader while `wait` runs. Another caller's request
 * works as well as ours, and is left for that caller to remove. So we create ours whenever there is
 * none, including after another caller has given up or our session has expired.
 */
async function whileAsking(
  state: ClusterState,
  leader: Participant,
  signal: AbortSignal | undefined,
  wait: () => Promise<void>,
): Promise<void> {
  const path = requestPathOf(leader.path);
  let hasAsked = false;
  const ask = async (client: ClusterState): Promise<void> => {
    // The request holds the leader's id, because Curator treats any child as a participant and its data
    // as an id.
    const options = { mode: 'ephemeral' } as const;
    const made = await client.create(path, leader.id, options).catch(ignoring(NodeExistsError));
    hasAsked ||= made !== undefined;
  };
  await ask(state.with({ signal }));
  const asking = new Lifetime([signal]);
  const keepAsking = async (): Promise<never> => {
    for (;;) {
      await firstValue(state.watchChildren(parentPath(path)).pipe(filter(lacksRequest)), asking);
      await afterLostReplies(() => ask(patient(state, asking.signal)));
    }
  };
  // This uses a listing rather than a read, because an ACL may hide another caller's request.
  const lacksRequest = (names: string[]): boolean =>
    names.includes(baseName(leader.path)) && !names.includes(baseName(path));
  const repeating = keepAsking();
  try {
    await Promise.race([wait(), repeating]);
  } finally {
    asking.end(null);
    await repeating.catch(() => {});
    if (hasAsked) await state.releaseEphemeralNode(path);
  }
}

/**
 * Asks a lock's holder to resign, by writing `REVOKE` into its lock node. The write is versioned, so
 * that it cannot recreate a node that has gone. Repeating it is harmless.
 */
async function revoke(
  state: ClusterState,
  holder: Participant,
  signal: AbortSignal | undefined,
): Promise<void> {
  const { path } = holder;
  for (;;) {
    const node = await state.getNode(path, { signal });
    if (!isNodeOf(holder, node)) return;
    const written = await state
      .setData(path, REVOKE, { version: node.stat.version, signal })
      .catch(ignoring(BadVersionError, NoNodeError, OutcomeUnknownError));
    if (written) return;
  }
}
