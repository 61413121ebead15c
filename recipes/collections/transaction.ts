import {
  type ClusterState,
  type FenceOptions,
  InvalidOptionError,
  type TransactionOperation,
} from '../../lib/index.js';
import {
  isPromiseLike,
  mapInBulk,
  parentPath,
  refuse,
  refuseOptions,
  shareClient,
} from '../../lib/support/index.js';
import { QueueWrites } from '../work/queue/queue-writes.js';
import type { WorkItem } from '../work/queue/work-item.js';
import type { ItemOptions, WorkQueue } from '../work/queue/work-queue.js';
import { Collection } from './collection.js';
import { checkAbsent, type ReadSet } from './read-set.js';
import type { Encoded, MaybePromise } from './record-codec.js';

/**
 * The object that the callback of {@link StormClusterState.transaction} uses to read and write
 * records and queue items. The writes are buffered. They are applied together after the callback
 * has returned, and only if everything that it read is unchanged.
 *
 * It cannot be used after its callback has ended, with an ephemeral collection, or with a
 * collection or queue of another client.
 *
 * @category Collections
 */
export interface Transaction {
  /**
   * Reads a record. It sees this transaction's own writes.
   *
   * @returns The record, or `undefined` if there is none. The commit checks an absence too.
   * @throws {@link ValidationError} if the stored record is invalid.
   * @throws {@link InvalidOptionError} if the callback has ended, or the collection is ephemeral or
   * belongs to another client.
   * @throws The errors of any read: see {@link ClusterState}.
   */
  get<T, Input>(collection: Collection<T, Input>, id: string): Promise<T | undefined>;
  /**
   * Creates or replaces a record when the transaction commits. If `get` has read the record first,
   * whatever is unchanged keeps its stored form, as in {@link Collection.update}.
   *
   * @throws {@link ValidationError} if the value is invalid. With an asynchronous schema, the
   * transaction rejects with that error instead.
   * @throws {@link InvalidOptionError} if the callback has ended, or the collection is secret,
   * ephemeral or read-only, or belongs to another client.
   * @throws {@link InvalidPathError} if the collection does not escape ids, and `id` is not a valid
   * node name.
   */
  set<T, Input>(collection: Collection<T, Input>, id: string, value: NoInfer<Input>): void;
  /**
   * Deletes a record when the transaction commits. It is not an error if the record is missing.
   *
   * @throws {@link InvalidOptionError} if the callback has ended, or the collection is ephemeral or
   * read-only, or belongs to another client.
   * @throws {@link InvalidPathError} if the collection does not escape ids, and `id` is not a valid
   * node name.
   */
  delete<T, Input>(collection: Collection<T, Input>, id: string): void;
  /**
   * Adds an item to a work queue when the transaction commits. If the queue is full, the
   * transaction rejects with {@link QueueFullError}.
   *
   * @throws {@link ValidationError} if the value is invalid. With an asynchronous schema, the
   * transaction rejects with that error instead.
   * @throws {@link DataTooLargeError} if the item does not fit in one request.
   * @throws {@link InvalidOptionError} if the callback has ended, an option is wrong, the queue
   * belongs to another client, or a queue of bytes is given neither bytes nor a string.
   * @throws {@link ClosedError} if the queue is closed.
   */
  put<T, Input>(queue: WorkQueue<T, Input>, value: NoInfer<Input>, options?: ItemOptions): void;
  /**
   * Acknowledges an item when the transaction commits, which removes it from its queue.
   *
   * @param item The item, as the queue gave it to you.
   * @throws {@link FencedError} if the consumer no longer holds the item. If that shows only at the
   * commit, the transaction rejects with this error, and is not retried.
   * @throws {@link InvalidOptionError} if the callback has ended, or `item` is not from a queue of
   * this client.
   */
  ack(item: WorkItem<unknown>): void;
}

const HAS_ENDED = 'its callback has ended; is an `await` missing?';

type Write =
  | { type: 'delete'; raisesParent: boolean }
  | { type: 'set'; record: MaybePromise<Encoded<unknown>> };

/** Returns an operation that raises a directory's version, by which transactions detect a delete in it. */
export function raiseVersion(directory: string): TransactionOperation {
  return { type: 'setData', path: directory, data: '' };
}

/** One run of a transaction's callback. It buffers the writes, and then turns them into operations. */
export class TransactionRun implements Transaction {
  readonly #state: ClusterState;
  readonly #queues: QueueWrites;
  readonly #reads: ReadSet;
  readonly #writes = new Map<string, Write>();
  /**
   * By path, the data of the record that `get` last returned, from which the callback may derive a
   * write. It is `undefined` if there was no record, or the callback has deleted it since.
   */
  readonly #lastRead = new Map<string, Buffer | undefined>();
  readonly #validations: PromiseLike<unknown>[] = [];
  #hasEnded = false;

  constructor(state: ClusterState, reads: ReadSet) {
    this.#state = state;
    this.#reads = reads;
    this.#queues = new QueueWrites(state);
  }

  async get<T, Input>(
    collection: Collection<T, Input>,
    id: string,
    ...extra: []
  ): Promise<T | undefined> {
    refuseOptions('get', extra);
    const path = this.#pathOf(collection, id, 'read');
    const write = this.#writes.get(path);
    if (write?.type === 'delete') return undefined;
    const data = (await (write ? write.record : this.#reads.read(path)))?.data;
    const value = await collection.codec.decode(data, path);
    this.#lastRead.set(path, value === undefined ? undefined : data);
    return value;
  }

  set<T, Input>(collection: Collection<T, Input>, id: string, value: Input, ...extra: []): void {
    refuseOptions('set', extra);
    const path = this.#pathOf(collection, id, 'write');
    if (collection.isSecret) {
      const message = `A transaction cannot set the secret ${path}, as it cannot replace an ACL`;
      throw new InvalidOptionError(message, { path });
    }
    const { codec } = collection;
    const record = this.#lastRead.has(path)
      ? codec.encodeChange(value, this.#lastRead.get(path), path)
      : codec.encode(value, path);
    this.#awaitLater(record);
    this.#writes.set(path, { type: 'set', record });
  }

  delete<T, Input>(collection: Collection<T, Input>, id: string, ...extra: []): void {
    refuseOptions('delete', extra);
    const path = this.#pathOf(collection, id, 'write');
    if (this.#lastRead.has(path)) this.#lastRead.set(path, undefined);
    this.#writes.set(path, { type: 'delete', raisesParent: collection.directory.isPackageTree });
  }

  put<T, Input>(queue: WorkQueue<T, Input>, value: Input, options: ItemOptions = {}): void {
    if (this.#hasEnded) throw new InvalidOptionError(`The transaction cannot put: ${HAS_ENDED}`);
    this.#awaitLater(this.#queues.put(queue, value, options));
  }

  ack(item: WorkItem<unknown>, ...extra: []): void {
    refuseOptions('ack', extra);
    if (this.#hasEnded) throw new InvalidOptionError(`The transaction cannot ack: ${HAS_ENDED}`);
    this.#queues.ack(item);
  }

  /** Runs the callback. It also rejects if an asynchronous schema refuses a value that was written. */
  async run<R>(callback: (transaction: Transaction) => R | PromiseLike<R>): Promise<R> {
    let result;
    try {
      result = await callback(this);
    } finally {
      this.#hasEnded = true;
    }
    await Promise.all(this.#validations);
    return result;
  }

  get hasWrites(): boolean {
    return this.#writes.size > 0 || !this.#queues.isEmpty;
  }

  /** Returns the operations to commit: checks of everything that was read, followed by the writes. */
  async operations(signal: AbortSignal): Promise<TransactionOperation[]> {
    const writes = await mapInBulk([...this.#writes], (entry) => this.#operationsFor(...entry));
    // The queue operations come first, so that a stale ack is not mistaken for a conflict.
    return [
      ...(await this.#queues.operations(signal)),
      ...this.#reads.checks(this.#writes),
      ...writes.flat(),
    ];
  }

  async commit(operations: TransactionOperation[], options: FenceOptions): Promise<void> {
    await (this.#queues.isEmpty
      ? this.#state.transaction(operations, options)
      : this.#queues.commit(operations, options));
  }

  /**
   * Saves an asynchronous validation for `run` to await. That may be much later, so a rejection is
   * marked as handled until then.
   */
  #awaitLater(validation: MaybePromise<unknown>): void {
    if (!isPromiseLike(validation)) return;
    validation.then(undefined, () => {});
    this.#validations.push(validation);
  }

  async #operationsFor(path: string, write: Write): Promise<TransactionOperation[]> {
    const { records } = this.#reads;
    const node = records.get(path);
    const exists = records.has(path) ? node !== undefined : await this.#reads.exists(path);
    const version = node?.stat.version;
    if (write.type === 'delete') {
      if (!exists) return checkAbsent(path);
      const raise = write.raisesParent ? [raiseVersion(parentPath(path))] : [];
      return [{ type: 'delete', path, version }, ...raise];
    }
    const { data } = await write.record;
    return [exists ? { type: 'setData', path, data, version } : { type: 'create', path, data }];
  }

  #pathOf<T, Input>(collection: Collection<T, Input>, id: string, use: 'read' | 'write'): string {
    if (!(collection instanceof Collection)) refuse('collection', 'a Collection', collection);
    const path = use === 'read' ? collection.pathOf(id) : collection.pathToWrite(id);
    const problem = this.#findProblem(collection);
    if (!problem) return path;
    throw new InvalidOptionError(`The transaction cannot use ${path}: ${problem}`, { path });
  }

  #findProblem<T, Input>({ directory, isEphemeral }: Collection<T, Input>): string | undefined {
    if (this.#hasEnded) return HAS_ENDED;
    if (!shareClient(directory.state, this.#state))
      return 'that collection is on another ClusterState';
    if (isEphemeral) return 'an ephemeral record can go and return without a check noticing';
    return undefined;
  }
}
