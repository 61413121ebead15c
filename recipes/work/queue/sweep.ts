import { performance } from 'node:perf_hooks';
import { childPath, mapInBulk } from '../../../lib/support/index.js';
import { isOutage } from '../../support/outages.js';
import type { QueueContext } from './layout.js';

const SWEEP_INTERVAL_MS = 3_600_000;
/** A client that uses more queues than this forgets when it swept them, and sweeps again. */
const MOST_REMEMBERED = 1000;

/** When this client last swept each directory. A queue may be opened anew for each request. */
class Sweeps extends Map<string, number> {}

export function isSweepDue({ internals }: QueueContext, path: string, intervalMs: number): boolean {
  const sweeps = internals.singleton(Sweeps);
  if (performance.now() - (sweeps.get(path) ?? -Infinity) <= intervalMs) return false;
  if (sweeps.size >= MOST_REMEMBERED) sweeps.clear();
  sweeps.set(path, performance.now());
  return true;
}

/** For work in the background. What an outage leaves behind is swept later. */
export function tidyUp({ internals, report }: QueueContext, work: Promise<unknown>): void {
  work.catch((error: unknown) => internals.lifetime.isOver || isOutage(error) || report(error));
}

/**
 * Deletes the records whose item or dead letter has gone: Curator and release 0.2.0 know nothing of
 * them. About one of the consumers does so in each hour.
 */
export function sweepRecords(queue: QueueContext, consumers: number): void {
  const { state } = queue;
  if (!isSweepDue(queue, queue.claimsPath, SWEEP_INTERVAL_MS) || Math.random() * consumers >= 1)
    return;
  const sweep = async (records: string, subjects: string): Promise<void> => {
    // In this order: no record is older than its subject, and no subject comes back.
    const names = await state.getChildren(records);
    const present = new Set(names.length > 0 ? await state.getChildren(subjects) : []);
    const orphans = names.filter((name) => !present.has(name));
    await mapInBulk(orphans, (name) => state.deleteNode(childPath(records, name)));
  };
  tidyUp(queue, sweep(queue.claimsPath, queue.itemsPath));
  tidyUp(queue, sweep(queue.reasonsPath, queue.deadPath));
}
