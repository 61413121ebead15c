import type { Meter } from '@opentelemetry/api';
import type { QueueMessage } from '../index.js';
import type { Listeners } from './channels.js';
import { observeUntil } from './gauges.js';

const RUN_BUCKETS = [0.005, 0.025, 0.1, 0.5, 1, 2.5, 10, 30, 60, 300, 1800, 7200];
/** A consumer publishes four times in this time. Older figures would hide that it has gone. */
const STATS_LIFE_MS = 60_000;

/** Queues and schedules are few, and an alert must name one, so these have its path as a label. */
export function workListeners(meter: Meter, stopped: AbortSignal): Listeners {
  const runs = meter.createHistogram('zk.run.duration', {
    description: 'How long handlers and scheduled jobs ran',
    unit: 's',
    advice: { explicitBucketBoundaries: RUN_BUCKETS },
  });
  const depth = meter.createObservableGauge('zk.queue.depth', {
    description: 'Items in each state',
  });
  const oldest = meter.createObservableGauge('zk.queue.oldest_wait', {
    description: 'How long the first waiting item has been ready',
    unit: 's',
  });
  const success = meter.createGauge('zk.schedule.last_success', {
    description: 'When a run was last completed, since 1970',
    unit: 's',
  });
  const queues = new Map<string, { stats: QueueMessage; at: number }>();
  observeUntil(stopped, meter, [depth, oldest], (result) => {
    for (const [path, { stats, at }] of queues) {
      if (performance.now() - at > STATS_LIFE_MS && queues.delete(path)) continue;
      result.observe(oldest, stats.oldestWaitingMs / 1000, { path });
      for (const state of ['waiting', 'delayed', 'held', 'dead'] as const) {
        result.observe(depth, stats[state], { path, state });
      }
    }
  });
  return {
    run: ({ kind, path, outcome, durationMs }) =>
      runs.record(durationMs / 1000, { kind, path, outcome }),
    queue: (stats) => queues.set(stats.path, { stats, at: performance.now() }),
    schedule: ({ path, lastSuccessAt = 0 }) => success.record(lastSuccessAt / 1000, { path }),
  };
}
