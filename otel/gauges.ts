import type { BatchObservableCallback, Meter, ObservableGauge } from '@opentelemetry/api';

/** Has `observe` fill the gauges until `stopped` aborts. After that, nothing would keep them current. */
export function observeUntil(
  stopped: AbortSignal,
  meter: Meter,
  gauges: ObservableGauge[],
  observe: BatchObservableCallback,
): void {
  meter.addBatchObservableCallback(observe, gauges);
  stopped.addEventListener('abort', () => meter.removeBatchObservableCallback(observe, gauges));
}
