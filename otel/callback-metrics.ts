import type { BatchObservableCallback, Meter } from '@opentelemetry/api';
import type { RunKind } from '../index.js';
import type { Listeners } from './channels.js';

/** The callbacks of one series that are running, with their starts by `performance.now()`, oldest first. */
interface Series {
  readonly labels: { kind: RunKind; path?: string };
  readonly starts: Map<object, number>;
}

/** Gauges of the callbacks that are running. Only a queue's or a schedule's path is a label. */
export function callbackListeners(meter: Meter, stopped: AbortSignal): Listeners {
  const count = meter.createObservableGauge('zk.running', {
    description: 'Callbacks that are running',
  });
  const longest = meter.createObservableGauge('zk.running.longest', {
    description: 'How long the oldest running callback has run',
    unit: 's',
  });
  const allSeries = new Map<string, Series>();
  const observe: BatchObservableCallback = (result) => {
    const now = performance.now();
    for (const { labels, starts } of allSeries.values()) {
      const [oldest = now] = starts.values();
      result.observe(count, starts.size, labels);
      result.observe(longest, (now - oldest) / 1000, labels);
    }
  };
  meter.addBatchObservableCallback(observe, [count, longest]);
  // After `stop`, nothing would tell these gauges that a callback has ended.
  stopped.addEventListener('abort', () =>
    meter.removeBatchObservableCallback(observe, [count, longest]),
  );
  return {
    callback({ event, id, kind, path }) {
      const labels = kind === 'queue' || kind === 'schedule' ? { kind, path } : { kind };
      const name = `${kind} ${labels.path ?? ''}`;
      const series = allSeries.get(name) ?? { labels, starts: new Map<object, number>() };
      allSeries.set(name, series);
      if (event === 'started') series.starts.set(id, performance.now());
      else series.starts.delete(id);
    },
  };
}
