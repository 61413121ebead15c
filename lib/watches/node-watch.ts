import type { Subscriber } from 'rxjs';
import type { Client } from '../client.js';
import type { Connection } from '../driver/connection.js';
import type { NodeEvent } from '../node.js';
import { SharedWatch } from './shared-watch.js';

export interface NodeReader<T> {
  readonly operation: string;
  /** The kind of event that cannot change the result. */
  readonly ignores: NodeEvent['type'];
  /** Must leave a watch, also on a missing node. */
  read(connection: Connection, path: string): Promise<T>;
}

/** Reads a node again after each event and each reconnection. It may repeat a value. */
export class NodeWatch<T> extends SharedWatch<T> {
  readonly #path: string;
  readonly #reader: NodeReader<T>;
  #latest: { value: T } | undefined;
  #reading = false;

  constructor(client: Client, path: string, reader: NodeReader<T>) {
    super(client);
    this.#path = path;
    this.#reader = reader;
  }

  protected start(): () => void {
    this.#refresh();
    return this.client.events.listen(this.#path, (type) => {
      if (type !== this.#reader.ignores) this.#refresh();
    });
  }

  /** A value that may be outdated is never replayed: the next read serves the newcomer too. */
  protected welcome(subscriber: Subscriber<T>): void {
    if (this.#latest && !this.#reading && this.client.link.connection) {
      subscriber.next(this.#latest.value);
    }
  }

  /** An event that comes before a read's reply is reflected in it, so needs no read of its own. */
  #refresh(): void {
    if (this.#reading) return;
    this.#reading = true;
    this.client
      .persist(this.#reader.operation, this.#path, { signal: this.stopped }, (call) =>
        call.read((connection) => this.#reader.read(connection, this.#path)),
      )
      .then(
        (value) => {
          this.#reading = false;
          this.#latest = { value };
          for (const subscriber of [...this.subscribers]) subscriber.next(value);
        },
        (error: unknown) => this.fail(error),
      );
  }
}
