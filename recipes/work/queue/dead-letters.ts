import * as v from 'valibot';
import { DataTooLargeError, type TransactionOperation } from '../../../lib/index.js';
import { childPath, shield, type WaitOptions } from '../../../lib/support/index.js';
import { wholeNumber } from '../../support/json.js';
import { literalChild } from '../../support/names.js';
import { versioned } from '../../support/versioned.js';
import { decodeItems } from './frame.js';
import { type Entry, pastOf, type QueueContext } from './layout.js';

const REASONS = ['attempts', 'crashed', 'rejected', 'invalid', 'undecodable'] as const;

export interface DeadLetter<T = Buffer> {
  /** The `id` that its deliveries had. */
  readonly id: string;
  /** The item, or the node's bytes as they were if they could not be decoded. */
  readonly data: Buffer;
  /** `undefined` if the data does not fit the schema or the codec. */
  readonly value: T | undefined;
  readonly reason: (typeof REASONS)[number];
  /** The start of the last error's text, if there was one. */
  readonly error: string | undefined;
  /** `undefined` for a letter of release 0.2.0, which did not store it. */
  readonly attempts: number | undefined;
  /** By the server's clock, in milliseconds since 1970. */
  readonly failedAt: number;
}

/** Why an item is given up. */
export interface Verdict {
  readonly reason: DeadLetter['reason'];
  readonly attempts: number;
  readonly error?: string;
}

const VERDICT = versioned<Verdict>('version', {
  reason: v.picklist(REASONS),
  attempts: wholeNumber(),
  error: v.optional(v.string()),
});

/** Has `replace` put a dead letter in the entry's place. The largest items leave no room for the error. */
export async function bury(
  { deadPath, reasonsPath }: QueueContext,
  entry: Entry,
  verdict: Verdict,
  replace: (creations: TransactionOperation[]) => Promise<unknown>,
): Promise<void> {
  const { id } = pastOf(entry);
  const withError = (error: string | undefined): Promise<unknown> =>
    replace([
      { type: 'create', path: childPath(deadPath, id), data: entry.data },
      {
        type: 'create',
        path: childPath(reasonsPath, id),
        data: VERDICT.encode({ ...verdict, error }),
      },
    ]);
  await withError(verdict.error).catch((error: unknown) => {
    if (!(error instanceof DataTooLargeError)) throw error;
    return withError(undefined);
  });
}

export function deadLetterPath({ deadPath }: QueueContext, id: string): string {
  return literalChild(deadPath, id, "A dead letter's id");
}

export async function readDeadLetter(
  queue: QueueContext,
  id: string,
  options: WaitOptions,
): Promise<Omit<DeadLetter, 'value'> | undefined> {
  const { state, reasonsPath, report } = queue;
  const [path, reasonPath] = [deadLetterPath(queue, id), childPath(reasonsPath, id)];
  const [node, stored] = await Promise.all([
    state.getNode(path, options),
    state.getData(reasonPath, options),
  ]);
  if (!node) return undefined;
  let verdict: Verdict | undefined;
  shield(() => (verdict = stored && VERDICT.decode(stored, reasonPath)), report);
  const [data] = decodeItems(node.data) ?? [];
  const {
    reason = data ? 'attempts' : 'undecodable',
    error,
    attempts,
  }: Partial<Verdict> = verdict ?? {};
  return { id, data: data ?? node.data, reason, error, attempts, failedAt: node.stat.ctime };
}

/** After its letter has gone. If this fails, a later sweep removes it. */
export async function forgetReason(
  { state, reasonsPath }: QueueContext,
  id: string,
): Promise<void> {
  await state.deleteNode(childPath(reasonsPath, id)).catch(() => {});
}
