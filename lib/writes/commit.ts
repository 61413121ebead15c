import type { Client } from '../client.js';
import type { Connection } from '../driver/connection.js';
import {
  BadVersionError,
  ClusterStateError,
  DataTooLargeError,
  FencedError,
  NoNodeError,
  OutcomeUnknownError,
} from '../errors.js';
import {
  aclBytes,
  payloadBytes,
  type ResultOf,
  type Results,
  type Step,
} from '../protocol/operations.js';
import type { Call, WriteAttempt } from '../session/call.js';
import { OverBudget } from './ephemerals.js';

/** A step's header, lengths, flags, TTL and open ACL. */
const STEP_OVERHEAD_BYTES = 56;

/** The session that owned the nodes to be written has been replaced. Nothing was sent. */
export class SessionReplaced extends Error {}

export interface CommitOptions {
  readonly before?: readonly Step[];
  readonly after?: readonly Step[];
  /** Keeps it out of batches. */
  readonly travelsAlone?: boolean;
}

/**
 * Sends one write. Under a fence, or with other steps before or after it, it travels in a
 * transaction, and an error is still that of a single write.
 */
export function commit<S extends Step>(
  call: Call,
  connection: Connection,
  step: S,
  options?: CommitOptions,
): Promise<ResultOf<S>> {
  const isOneStep = !options?.before?.length && !options?.after?.length;
  const mayJoinBatch = isOneStep && !options?.travelsAlone;
  if (isOneStep && !call.plan.checks && isOnItsSession(call, connection)) {
    return call.host.ephemerals.request(connection, step, call, mayJoinBatch);
  }
  const { before = [], after = [] } = options ?? {};
  return commitAll(call, connection, [...before, step, ...after], mayJoinBatch).then(
    (results) => results[before.length] as ResultOf<S>,
    (error: unknown) => Promise.reject(withIndex(error, undefined)),
  );
}

/** Sends a transaction behind the call's fence. An error's `index` counts from the first of `steps`. */
export async function commitAll(
  call: Call,
  connection: Connection,
  steps: readonly Step[],
  mayJoinBatch = false,
): Promise<Results['multi']> {
  if (!isOnItsSession(call, connection)) throw new SessionReplaced();
  const { path, checks = [] } = call.plan;
  try {
    const multi = { type: 'multi', path, steps: [...checks, ...steps] } as const;
    const results = await call.host.ephemerals.request(connection, multi, call, mayJoinBatch);
    return results.slice(checks.length);
  } catch (error) {
    if (!(error instanceof ClusterStateError) || error.index === undefined) throw error;
    if (error.index >= checks.length) throw withIndex(error, error.index - checks.length);
    withIndex(error, undefined);
    if (!(error instanceof NoNodeError || error instanceof BadVersionError)) throw error;
    const details = { path, cause: error };
    const problem = `its fence has lost ${error.path}`;
    throw call.hasPerhapsWritten
      ? new OutcomeUnknownError(
          `A write to ${path} may have been applied before ${problem}`,
          details,
        )
      : new FencedError(`Refused a write to ${path}: ${problem}`, details);
  }
}

/** As `call.write`, for a write that may create ephemeral nodes. It recounts them before it refuses. */
export async function writeWithinBudget<T>(call: Call, attempt: WriteAttempt<T>): Promise<T> {
  for (;;) {
    try {
      return await call.write(attempt);
    } catch (error) {
      if (!(error instanceof OverBudget)) throw error;
      await call.read((connection) => call.host.ephemerals.requireRoom(connection, error));
    }
  }
}

export function isOnItsSession({ onlyOnSession }: Call, connection: Connection): boolean {
  return onlyOnSession === undefined || onlyOnSession === connection.sessionId;
}

export function withIndex(error: unknown, index: number | undefined): unknown {
  if (!(error instanceof ClusterStateError)) return error;
  if (index === undefined) Reflect.deleteProperty(error, 'index');
  return index === undefined ? error : Object.assign(error, { index });
}

/** The most that these steps add to a request. */
export function bytesOf({ settings }: Client, steps: readonly Step[] = []): number {
  const bytesOfStep = (step: Step): number =>
    STEP_OVERHEAD_BYTES +
    Buffer.byteLength(settings.chroot + step.path) +
    payloadBytes(step) +
    (step.type === 'create' ? aclBytes(step.acl) : 0);
  return steps.reduce((sum, step) => sum + bytesOfStep(step), 0);
}

export function checkTransactionSize(client: Client, steps: readonly Step[], path: string): void {
  const bytes = bytesOf(client, steps) + STEP_OVERHEAD_BYTES;
  const { maxRequestBytes } = client.settings;
  if (bytes <= maxRequestBytes) return;
  throw new DataTooLargeError(
    `A transaction of about ${bytes} bytes is larger than a request may be: ${maxRequestBytes} ` +
      '(maxRequestBytes)',
    { path },
  );
}
