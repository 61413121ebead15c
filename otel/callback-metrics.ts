import type { Meter } from '@opentelemetry/api';
import type { RunKind } from '../index.js';
import type { Listeners } from './channels.js';
import { observeUntil } from './gauges.js';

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
  observeUntil(stopped, meter, [count, longest], (result) => {
    const now = performance.now();
    for (const { labels, starts } of allSeries.values()) {
      const [oldest = now] = starts.values();
      result.observe(count, starts.size, labels);
      result.observe(longest, (now - oldest) / 1000, labels);
    }
  });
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
