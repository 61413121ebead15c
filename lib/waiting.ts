import { type Observable, take } from 'rxjs';
import { ClosedError } from './errors.js';

export interface WaitOptions {
  /** Ends the wait, which then rejects with the signal's reason. */
  signal?: AbortSignal;
}

export type Signals = readonly (AbortSignal | undefined)[];

const listenersOf = new WeakMap<AbortSignal, Set<(reason: unknown) => void>>();

function dispatchAbort(event: Event): void {
  const signal = event.target as AbortSignal;
  for (const listener of listenersOf.get(signal) ?? []) listener(signal.reason);
}

/**
 * Calls `listener` when the first of the signals aborts, at once if one already has, and returns a
 * function that stops listening. Waits share one listener per signal, because Node prints a warning
 * past ten. `AbortSignal.any` is no substitute: on Node 20 it leaks into long-lived signals.
 */
export function onAbort(signals: Signals, listener: (reason: unknown) => void): () => void {
  const aborted = signals.find((signal) => signal?.aborted);
  if (aborted) {
    listener(aborted.reason);
    return () => {};
  }
  const fire = (reason: unknown): void => {
    stop();
    listener(reason);
  };
  const stop = (): void => {
    for (const signal of signals) {
      const listeners = signal && listenersOf.get(signal);
      if (!signal || !listeners?.delete(fire) || listeners.size > 0) continue;
      listenersOf.delete(signal);
      signal.removeEventListener('abort', dispatchAbort);
    }
  };
  for (const signal of signals) {
    if (!signal) continue;
    if (!listenersOf.has(signal)) signal.addEventListener('abort', dispatchAbort);
    listenersOf.set(signal, (listenersOf.get(signal) ?? new Set()).add(fire));
  }
  return stop;
}

/** Runs `work` with a controller that follows the signals, and is aborted when the work ends. */
export async function withScope<T>(
  signals: Signals,
  work: (scope: AbortController) => Promise<T>,
): Promise<T> {
  const scope = new AbortController();
  const stop = onAbort(signals, (reason) => scope.abort(reason));
  try {
    return await work(scope);
  } finally {
    stop();
    scope.abort(null);
  }
}

/** A wait that the signals can end. `start` returns its own clean-up, which always runs. */
function wait<T>(
  signals: Signals,
  start: (resolve: (value: T) => void, reject: (reason: unknown) => void) => (() => void) | void,
): Promise<T> {
  let cleanUp: (() => void) | void;
  let stop: () => void;
  return new Promise<T>((resolve, reject) => {
    stop = onAbort(signals, reject);
    cleanUp = start(resolve, reject);
  }).finally(() => {
    stop();
    cleanUp?.();
  });
}

export function abortable<T>(promise: Promise<T>, ...signals: Signals): Promise<T> {
  return wait(signals, (resolve, reject) => void promise.then(resolve, reject));
}

export function sleep(delayMs: number, ...signals: Signals): Promise<void> {
  return wait(signals, (resolve) => {
    const timer = setTimeout(resolve, delayMs);
    return () => clearTimeout(timer);
  });
}

/** Resolves when one of the signals has aborted. */
export function whenAborted(...signals: Signals): Promise<void> {
  return new Promise((resolve) => void onAbort(signals, () => resolve()));
}

/** The first value of a stream. A stream that completes first belongs to something closed. */
export function firstValue<T>(source: Observable<T>, ...signals: Signals): Promise<T> {
  return wait(signals, (resolve, reject) => {
    let seen = false;
    const subscription = source.pipe(take(1)).subscribe({
      next: (value) => {
        seen = true;
        resolve(value);
      },
      error: reject,
      complete: () => seen || reject(new ClosedError('Closed while waiting')),
    });
    return () => subscription.unsubscribe();
  });
}

/** A condition variable: waiters check their own condition again after each `notify`. */
export class Notifier {
  readonly #waiters = new Set<() => void>();

  wait(...signals: Signals): Promise<void> {
    return wait(signals, (resolve) => {
      this.#waiters.add(resolve);
      return () => this.#waiters.delete(resolve);
    });
  }

  notify(): void {
    for (const wake of this.#waiters) wake();
  }
}
