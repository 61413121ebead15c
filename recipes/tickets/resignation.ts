import { filter } from 'rxjs';
import {
  BadVersionError,
  checkInteger,
  checkOptions,
  type ClusterState,
  firstValue,
  ignoring,
  internalsOf,
  InvalidOptionError,
  mapInBulk,
  NodeExistsError,
  NoNodeError,
  normalizePath,
  OutcomeUnknownError,
  sleep,
  type WaitOptions,
  withLifetime,
} from '../../lib/index.js';
import { DRAIN_MS } from './defaults.js';
import { ResignationTimeoutError } from './errors.js';
import { placeOfKey } from './keys.js';
import { REVOKE } from './line.js';
import { type Participant, readAnyLine, readLine } from './participants.js';
import { requestPathOf } from './resignation-request.js';

export interface ResignationOptions extends WaitOptions {
  /** How long to wait once the request is stored, before `ResignationTimeoutError`. Default 30 s. */
  timeoutMs?: number;
  /** For a `KeyedMutex`, the key whose holder is asked. By default those of all keys are. */
  key?: string;
}

/**
 * Asks the leader of a latch, or every holder of a lock, to step down. Unlike deleting their nodes,
 * this never lets a successor start before they have stopped. It resolves when their nodes have
 * gone, with those who were asked: nobody, if nobody held.
 *
 * @example
 * ```ts
 * const [former] = await requestResignation(state, '/app/leader');
 * ```
 */
export async function requestResignation(
  state: ClusterState,
  path: string,
  options: ResignationOptions = {},
): Promise<Participant[]> {
  checkOptions(options, ['timeoutMs', 'key', 'signal']);
  const { signal, key, timeoutMs = DRAIN_MS + 10_000 } = options;
  checkInteger('timeoutMs', timeoutMs, 1);
  const { lifetime } = internalsOf(state);
  path = normalizePath(path);
  const place = key === undefined ? undefined : placeOfKey(path, key);
  await state.sync(path, { signal });
  const line = await (place
    ? readLine(state, place.path, { signal }, place.key)
    : readAnyLine(state, path, { signal }));
  const holders = line.filter(({ holds }) => holds);
  const stranger = holders.find(({ kind }) => kind === 'other');
  if (stranger) {
    const message = `${path} is not a latch or a lock: its first node is ${stranger.path}`;
    throw new InvalidOptionError(message, { path });
  }
  const leader = holders.find(({ kind }) => kind === 'latch');
  const untilGone = (fateOfRequest: string): Promise<void> =>
    withLifetime([signal, lifetime], async (waiting) => {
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
        await firstValue(state.watchNode(holder.path).pipe(filter((node) => !node)), waiting);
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
  return holders;
}

/** A request that somebody else has made does as well as our own, and is theirs to remove. */
async function whileAsking(
  state: ClusterState,
  leader: Participant,
  signal: AbortSignal | undefined,
  wait: () => Promise<void>,
): Promise<void> {
  const internals = internalsOf(state);
  // Curator takes any child for a participant, and its data for an id.
  const request = await state
    .create(requestPathOf(leader.path), leader.id, { mode: 'ephemeral', signal })
    .catch(ignoring(NodeExistsError));
  const { session } = internals;
  try {
    await wait();
  } finally {
    if (request) await internals.linger(session.deleteNode(request));
  }
}

/**
 * The write is versioned, so that it cannot create a node that has gone. Repeating it is harmless:
 * no later ticket has the same name.
 */
async function revoke(
  state: ClusterState,
  { path }: Participant,
  signal: AbortSignal | undefined,
): Promise<void> {
  for (;;) {
    const node = await state.getNode(path, { signal });
    if (!node) return;
    const written = await state
      .setData(path, REVOKE, { version: node.stat.version, signal })
      .catch(ignoring(BadVersionError, NoNodeError, OutcomeUnknownError));
    if (written) return;
  }
}
