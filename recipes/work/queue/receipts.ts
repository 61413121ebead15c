import { randomUUID } from 'node:crypto';
import {
  type FenceOptions,
  OutcomeUnknownError,
  type TransactionOperation,
} from '../../../lib/index.js';
import { childPath, mapInBulk, wallTime } from '../../../lib/support/index.js';
import type { QueueContext } from './layout.js';
import { isSweepDue, tidyUp } from './sweep.js';

const RECEIPT = JSON.stringify({ version: 1 });

/**
 * Makes a transaction take effect exactly once. After a lost reply its items may have been consumed,
 * but its receipt is still there.
 */
export async function commitWithReceipt(
  queue: QueueContext,
  operations: TransactionOperation[],
  { fence, signal }: FenceOptions,
): Promise<void> {
  const { state, receiptsPath, keepReceiptsMs } = queue;
  const receipt = childPath(receiptsPath, randomUUID());
  const all = [{ type: 'create', path: receipt, data: RECEIPT } as const, ...operations];
  const startedAt = wallTime();
  for (let isApplied = false; !isApplied;) {
    try {
      await state.transaction(all, { fence, signal });
      isApplied = true;
    } catch (error) {
      if (!(error instanceof OutcomeUnknownError)) throw error;
      isApplied = await state.exists(receipt, { signal }).catch(() => Promise.reject(error));
      // After so long, the receipt may be missing because it was swept.
      if (!isApplied && Math.abs(wallTime() - startedAt) > keepReceiptsMs / 2) throw error;
    }
  }
  if (isSweepDue(queue, receiptsPath, keepReceiptsMs)) tidyUp(queue, sweepReceipts(queue, receipt));
  tidyUp(queue, state.deleteNode(receipt));
}

/** Deletes the receipts of crashed producers. Our own new one tells the server's time. */
async function sweepReceipts(
  { state, receiptsPath, keepReceiptsMs }: QueueContext,
  own: string,
): Promise<void> {
  const [now, names] = await Promise.all([state.getNode(own), state.getChildren(receiptsPath)]);
  const others = names.map((name) => childPath(receiptsPath, name)).filter((path) => path !== own);
  await mapInBulk(others, async (path) => {
    const node = await state.getNode(path);
    if (now && node && now.stat.ctime - node.stat.ctime > keepReceiptsMs)
      await state.deleteNode(path);
  });
}
