/// <reference types="node" preserve="true" />
/**
 * OpenTelemetry metrics and spans for the clients and recipes of this package. Call
 * {@link instrument} once. It needs the optional package `@opentelemetry/api`.
 *
 * @module zk-cluster-state/otel
 */
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { type MeterProvider, metrics, trace, type TracerProvider } from '@opentelemetry/api';
import { checkOptions } from '../lib/support/index.js';
import { callbackListeners } from './callback-metrics.js';
import { metricListeners } from './metrics.js';
import { spanListeners } from './spans.js';
import { workListeners } from './work-metrics.js';

const SCOPE = 'zk-cluster-state';

/**
 * The options of {@link instrument}.
 *
 * @category Monitoring
 */
export interface InstrumentOptions {
  /**
   * The provider of the metrics. By default the global one, which must be registered before
   * `instrument` is called.
   */
  meterProvider?: MeterProvider;
  /** The provider of the spans. By default the global one. */
  tracerProvider?: TracerProvider;
}

/**
 * The handle that {@link instrument} returns. Disposing of it, as with `using`, calls `stop`.
 *
 * @category Monitoring
 */
export interface Instrumentation extends Disposable {
  /**
   * Stops listening to the clients, and updating the gauges. A second call does nothing.
   *
   * @throws Nothing.
   */
  stop(): void;
}

/**
 * Turns what every client of this thread publishes on its diagnostics channels into OpenTelemetry
 * metrics and spans. Call it once, before connecting.
 *
 * The metrics are named `zk.*`, and cover calls, connections, locks and leaderships, running
 * callbacks, queues and schedules. Each leadership, lock and owned partition is a span, and so is
 * each call that is made within another span.
 *
 * @returns A handle that stops the instrumentation.
 * @throws `InvalidOptionError` if an option is unknown.
 *
 * @example
 * ```ts
 * import { instrument } from 'zk-cluster-state/otel';
 *
 * instrument(); // after your OpenTelemetry SDK has started
 * ```
 *
 * @category Monitoring
 */
export function instrument(options: InstrumentOptions = {}): Instrumentation {
  const { meterProvider = metrics, tracerProvider = trace } = checkOptions(options, [
    'meterProvider',
    'tracerProvider',
  ]);
  const stopping = new AbortController();
  const listeners = [
    metricListeners(meterProvider.getMeter(SCOPE)),
    workListeners(meterProvider.getMeter(SCOPE), stopping.signal),
    callbackListeners(meterProvider.getMeter(SCOPE), stopping.signal),
    spanListeners(tracerProvider.getTracer(SCOPE)),
  ].flatMap((each) => Object.entries(each) as [string, (message: unknown) => void][]);
  for (const [name, listener] of listeners) subscribe(`${SCOPE}:${name}`, listener);
  const stop = (): void => {
    stopping.abort();
    for (const [name, listener] of listeners) unsubscribe(`${SCOPE}:${name}`, listener);
  };
  return { stop, [Symbol.dispose]: stop };
}
