import * as v from 'valibot';
import { DataTooLargeError, type TransactionOperation } from '../../../lib/index.js';
import { callSafely, childPath, type WaitOptions } from '../../../lib/support/index.js';
import { wholeNumber } from '../../support/json.js';
import { literalChild } from '../../support/names.js';
import { versioned } from '../../support/versioned.js';
import { forgetFailures } from './failures.js';
import { decodeItems, encodeItems } from './frame.js';
import type { QueueContext } from './layout.js';

const REASONS = ['attempts', 'crashed', 'rejected', 'invalid', 'undecodable'] as const;

/**
 * An item that the queue has given up. It is kept until it is retried or dropped.
 *
 * @category Queues
 */
export interface DeadLetter<T = Buffer> {
  /** The `id` that its deliveries had. */
  readonly id: string;
  /** The item's bytes. If its node was not in the format of an item, these are the node's bytes. */
  readonly data: Buffer;
  /** The decoded item, or `undefined` if the data does not fit the schema or the codec. */
  readonly value: T | undefined;
  /**
   * Why the item was given up.
   *
   * - `'attempts'`: its last attempt failed.
   * - `'invalid'`: its attempts ran out, and no consumer's schema or codec had accepted it.
   * - `'crashed'`: five consumers died while they held it.
   * - `'rejected'`: somebody called {@link WorkItem.reject} or {@link WorkQueue.remove}.
   * - `'undecodable'`: its node was not in the format of an item.
   */
  readonly reason: (typeof REASONS)[number];
  /** The first 400 characters of the last error's text, if that was stored. */
  readonly error: string | undefined;
  /**
   * How many attempts it had. `undefined` for a letter of release 0.2.0, which did not store that.
   */
  readonly attempts: number | undefined;
  /** When it was given up, by the server's clock, in milliseconds since 1970. */
  readonly failedAt: number;
}

/** Why an item is given up. */
export interface DeadLetterCause {
  readonly reason: DeadLetter['reason'];
  readonly attempts: number;
  readonly error?: string;
}

const CAUSE = versioned<DeadLetterCause>('version', {
  reason: v.picklist(REASONS),
  attempts: wholeNumber(),
  error: v.optional(v.string()),
});

/**
 * Makes an item a dead letter. `replace` must delete the item's node and apply the creations in one
 * transaction. The error's text is left out if the item is too large to leave room for it.
 */
export async function deadLetter(
  queue: QueueContext,
  { id, frame }: { id: string; frame: Buffer },
  cause: DeadLetterCause,
  replace: (creations: TransactionOperation[]) => Promise<unknown>,
): Promise<void> {
  const items = decodeItems(frame) ?? [];
  // A letter holds one item, and `remove` may meet a node in which Curator has put several.
  const letters =
    items.length > 1
      ? items.map((item, index) => ({ name: `${id}-${index}`, data: encodeItems([item]) }))
      : [{ name: id, data: frame }];
  const withError = (error: string | undefined): Promise<unknown> =>
    replace(
      letters.flatMap(({ name, data }) => [
        { type: 'create', path: childPath(queue.deadPath, name), data },
        {
          type: 'create',
          path: childPath(queue.reasonsPath, name),
          data: CAUSE.encode({ ...cause, error }),
        },
      ]),
    );
  await withError(cause.error).catch((error: unknown) => {
    if (!(error instanceof DataTooLargeError)) throw error;
    return withError(undefined);
  });
  if (cause.attempts > 0) await forgetFailures(queue, id);
}

export function deadLetterPath({ deadPath }: QueueContext, id: string): string {
  return literalChild(deadPath, id, "A dead letter's id");
}

/** A letter as it is stored, and the operations that delete it. They fail if it has gone meanwhile. */
export async function readDeadLetter(
  queue: QueueContext,
  id: string,
  options: WaitOptions,
): Promise<{ letter: Omit<DeadLetter, 'value'>; deletions: TransactionOperation[] } | undefined> {
  const { state, reasonsPath, report } = queue;
  const [path, reasonPath] = [deadLetterPath(queue, id), childPath(reasonsPath, id)];
  const [node, stored] = await Promise.all([
    state.getNode(path, options),
    state.getData(reasonPath, options),
  ]);
  if (!node) return undefined;
  let cause: DeadLetterCause | undefined;
  callSafely(() => (cause = stored && CAUSE.decode(stored, reasonPath)), report);
  const [data] = decodeItems(node.data) ?? [];
  const {
    reason = data ? 'attempts' : 'undecodable',
    error,
    attempts,
  }: Partial<DeadLetterCause> = cause ?? {};
  return {
    letter: { id, data: data ?? node.data, reason, error, attempts, failedAt: node.stat.ctime },
    // The letter and its reason are deleted together, because a retried item keeps its id, and needs
    // both names if it fails again.
    deletions: (stored ? [path, reasonPath] : [path]).map((each) => ({
      type: 'delete',
      path: each,
    })),
  };
}
