import { Observable } from 'rxjs';
import { ClosedError } from '../../lib/errors.js';
import { onAbort } from '../../lib/waiting.js';

/** From a recipe's start until it or its `ClusterState` is closed. */
export class Lifetime {
  readonly #ended = new AbortController();

  constructor(parent?: AbortSignal) {
    onAbort(
      [this.signal],
      onAbort([parent], (reason) => this.#ended.abort(reason)),
    );
  }

  get signal(): AbortSignal {
    return this.#ended.signal;
  }

  /** For `takeUntil`. */
  get ended$(): Observable<unknown> {
    return new Observable((subscriber) => onAbort([this.signal], (why) => subscriber.next(why)));
  }

  end(what: string, path?: string): void {
    this.fail(new ClosedError(`${what} is closed`, { path }));
  }

  fail(reason: Error): void {
    this.#ended.abort(reason);
  }
}
