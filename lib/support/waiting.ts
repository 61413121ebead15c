import { clearTimeout } from 'node:timers';
import { Observable, take } from 'rxjs';
import { ClosedError } from '../errors.js';
import { startTimer } from './clock.js';
import { type Cancellation, onEnd } from './lifetime.js';

/**
 * The options of any call that waits.
 *
 * @category Clients
 */
export interface WaitOptions {
  /** Aborts the call, which then rejects with the signal's reason. */
  signal?: AbortSignal;
}

/** A wait that the cancellations can reject. `start` returns its own clean-up, which always runs. */
function wait<T>(
  cancellations: readonly Cancellation[],
  start: (resolve: (value: T) => void, reject: (reason: unknown) => void) => (() => void) | void,
): Promise<T> {
  let cleanUp: (() => void) | void;
  let cancel: () => void;
  return new Promise<T>((resolve, reject) => {
    cancel = onEnd(cancellations, ({ reason }) => reject(reason));
    cleanUp = start(resolve, reject);
  }).finally(() => {
    cancel();
    cleanUp?.();
  });
}

/** Settles as `promise` does, but rejects as soon as one of the cancellations ends. */
export function abortable<T>(
  promise: PromiseLike<T>,
  ...cancellations: Cancellation[]
): Promise<T> {
  return wait(cancellations, (resolve, reject) => void promise.then(resolve, reject));
}

export function sleep(delayMs: number, ...cancellations: Cancellation[]): Promise<void> {
  return wait(cancellations, (resolve) => {
    const timer = startTimer(resolve, delayMs);
    return () => clearTimeout(timer);
  });
}

/** Emits once after the delay. RxJS's own `timer` stops under an application's fake timers. */
export function timer(delayMs: number): Observable<void> {
  return new Observable((subscriber) => {
    const timeout = startTimer(() => {
      subscriber.next();
      subscriber.complete();
    }, delayMs);
    return () => clearTimeout(timeout);
  });
}

/** Resolves when one of the cancellations has ended. */
export function whenEnded(...cancellations: Cancellation[]): Promise<void> {
  return new Promise((resolve) => void onEnd(cancellations, () => resolve()));
}

/**
 * Resolves with the first value of a stream. Rejects with `ClosedError` if the stream completes without
 * a value.
 */
export function firstValue<T>(source: Observable<T>, ...cancellations: Cancellation[]): Promise<T> {
  return wait(cancellations, (resolve, reject) => {
    let hasValue = false;
    const subscription = source.pipe(take(1)).subscribe({
      next: (value) => {
        hasValue = true;
        resolve(value);
      },
      error: reject,
      complete: () => hasValue || reject(new ClosedError('Closed while waiting')),
    });
    return () => subscription.unsubscribe();
  });
}

export function isPromiseLike<T>(value: T | PromiseLike<T>): value is PromiseLike<T> {
  return typeof (value as PromiseLike<T> | undefined)?.then === 'function';
}

/** A condition variable: waiters check their own condition again after each `notify`. */
export class Notifier {
  readonly #waiters = new Set<() => void>();

  wait(...cancellations: Cancellation[]): Promise<void> {
    return new Promise((resolve, reject) => {
      const wake = (): void => resolve(cancel());
      this.#waiters.add(wake);
      const cancel = onEnd(cancellations, ({ reason }) => {
        this.#waiters.delete(wake);
        reject(reason);
      });
    });
  }

  /** Like `wait`, but it also resolves after `limitMs`, which may be `Infinity`. */
  async waitAtMost(limitMs: number, ...cancellations: Cancellation[]): Promise<void> {
    const timeout = startTimer(() => this.notify(), Math.ceil(limitMs));
    await this.wait(...cancellations).finally(() => clearTimeout(timeout));
  }

  notify(): void {
    if (this.#waiters.size === 0) return;
    for (const wake of this.#waiters) wake();
    this.#waiters.clear();
  }
}
