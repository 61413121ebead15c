import { channel } from 'node:diagnostics_channel';
import { performance } from 'node:perf_hooks';
import { asError } from '../../lib/support/index.js';

/** Published on `zk-cluster-state:run` when a queue's handler or a schedule's job has ended. */
export interface RunMessage {
  readonly kind: 'queue' | 'schedule';
  readonly path: string;
  readonly durationMs: number;
  /** `'returned'` and `'threw'` say how it ended while it still held. */
  readonly outcome: 'returned' | 'threw' | 'timed-out' | 'cut-short';
}

const runChannel = channel('zk-cluster-state:run');

/** Many failures are stored side by side, and one must fit beside the largest item. */
const LONGEST_DESCRIPTION = 400;

export function publishRun(
  kind: RunMessage['kind'],
  path: string,
  startedAt: number,
  outcome: RunMessage['outcome'],
): void {
  if (!runChannel.hasSubscribers) return;
  runChannel.publish({ kind, path, durationMs: performance.now() - startedAt, outcome });
}

/** What is stored of an error. */
export function describeFailure(thrown: unknown): string {
  const { name, message } = asError(thrown);
  return (name === 'Error' ? `${message}` : `${name}: ${message}`).slice(0, LONGEST_DESCRIPTION);
}
