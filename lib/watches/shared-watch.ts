import { Observable, type Subscriber } from 'rxjs';
import type { Client } from '../client.js';
import { onAbort } from '../waiting.js';

/** One watch on the server, and the subscribers that it serves. */
export abstract class SharedWatch<T> {
  protected readonly client: Client;
  protected readonly subscribers = new Set<Subscriber<T>>();
  readonly #stopped = new AbortController();

  constructor(client: Client) {
    this.client = client;
  }

  /** Aborts when the last subscriber has gone. */
  get stopped(): AbortSignal {
    return this.#stopped.signal;
  }

  /** Starts reading and listening, and returns a function that stops listening. */
  protected abstract start(): () => void;

  /** Brings a new subscriber up to date. */
  protected abstract welcome(subscriber: Subscriber<T>): void;

  subscribe(subscriber: Subscriber<T>): void {
    const isFirst = this.subscribers.size === 0;
    this.subscribers.add(subscriber);
    if (isFirst) {
      onAbort([this.stopped], this.start());
      const complete = (): void => this.#end((each) => each.complete());
      onAbort([this.stopped], onAbort([this.client.link.closed], complete));
    }
    subscriber.add(() => {
      this.subscribers.delete(subscriber);
      if (this.subscribers.size === 0) this.#stopped.abort(null);
    });
    if (!subscriber.closed) this.welcome(subscriber);
  }

  protected fail(error: unknown): void {
    if (!this.stopped.aborted) this.#end((each) => each.error(error));
  }

  /** Stops first, so that a subscriber which retries at once starts a new watch. */
  #end(tell: (subscriber: Subscriber<T>) => void): void {
    this.#stopped.abort(null);
    for (const subscriber of [...this.subscribers]) tell(subscriber);
  }
}

/** Gives all subscribers with one key the same watch, for as long as there are any. */
export class WatchPool<T> {
  readonly #watches = new Map<string, SharedWatch<T>>();

  observe(key: string, create: () => SharedWatch<T>): Observable<T> {
    return new Observable((subscriber) => {
      if (subscriber.closed) return;
      let watch = this.#watches.get(key);
      if (!watch) {
        watch = create();
        this.#watches.set(key, watch);
        onAbort([watch.stopped], () => this.#watches.delete(key));
      }
      watch.subscribe(subscriber);
    });
  }
}
