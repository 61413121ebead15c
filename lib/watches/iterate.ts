import { type Observable, tap } from 'rxjs';
import { DataTooLargeError } from '../errors.js';
import { asError } from '../support/catching.js';
import { checkInteger, checkOptions } from '../support/checks.js';
import { Fifo } from '../support/fifo.js';
import { OF_VALUES } from '../support/of-values.js';
import { Notifier, type WaitOptions } from '../support/waiting.js';

const MAX_BUFFERED = 100_000;

/**
 * The options of {@link iterate}.
 *
 * @category Watches and caches
 */
export interface IterateOptions extends WaitOptions {
  /**
   * How many events may wait for the loop before it fails. It may be `Infinity`. Default 100,000.
   */
  maxBuffered?: number;
}

/**
 * Lets `for await` read a watch. While the loop's body runs, a watch of values, such as
 * `watchData`, buffers only its latest value. Any other observable, such as `watchTree` or a result
 * of `pipe`, buffers its events in order.
 *
 * @returns An async generator that subscribes when the loop starts, and unsubscribes when the loop
 * is left. It ends when the watch completes. The errors below are thrown by the loop.
 * @throws {@link DataTooLargeError} if more than `maxBuffered` events wait. The loop first gets the
 * buffered ones.
 * @throws {@link InvalidOptionError} if an option is wrong.
 * @throws The error with which the watch fails, after the buffered values.
 * @throws The signal's reason, if it aborts.
 *
 * @example
 * ```ts
 * for await (const level of iterate(state.watchData('/config/level'))) console.log(String(level));
 * ```
 *
 * @category Watches and caches
 */
export async function* iterate<T>(
  watch: Observable<T>,
  options: IterateOptions = {},
): AsyncGenerator<T, void> {
  const { signal, maxBuffered = MAX_BUFFERED } = checkOptions(options, ['signal', 'maxBuffered']);
  if (maxBuffered !== Infinity) checkInteger('maxBuffered', maxBuffered, 1);
  signal?.throwIfAborted();
  const buffered = new Fifo<T>();
  const changed = new Notifier();
  let ending: { error?: Error } | undefined;
  const end = (error?: Error): void => {
    ending = { error };
    changed.notify();
  };
  const addToBuffer = (value: T): void => {
    if (OF_VALUES in watch) buffered.shift();
    if (buffered.size === maxBuffered) throw fellBehind(maxBuffered);
    buffered.push(value);
    changed.notify();
  };
  const subscription = watch
    .pipe(tap(addToBuffer))
    .subscribe({ error: (error) => end(asError(error)), complete: end });
  try {
    while (buffered.size > 0 || !ending) {
      signal?.throwIfAborted();
      if (buffered.size > 0) yield buffered.shift() as T;
      else await changed.wait(signal);
    }
    signal?.throwIfAborted();
    if (ending.error) throw ending.error;
  } finally {
    subscription.unsubscribe();
  }
}

function fellBehind(maxBuffered: number): Error {
  return new DataTooLargeError(
    `A loop over iterate fell more than ${maxBuffered} events behind (maxBuffered). ` +
      'Make its body faster, or subscribe to the stream',
  );
}
