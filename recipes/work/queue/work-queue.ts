import { types } from 'node:util';
import * as v from 'valibot';
import {
  type ClusterState,
  type Data,
  type FenceOptions,
  InvalidOptionError,
  NoNodeError,
} from '../../../lib/index.js';
import {
  abortable,
  checkChoice,
  checkInteger,
  checkNonEmpty,
  checkOptions,
  checkString,
  childPath,
  ignoring,
  isPromiseLike,
  mapInBulk,
  normalizePath,
  Resource,
  toBytes,
  type WaitOptions,
  withLifetime,
} from '../../../lib/support/index.js';
import { checkCodec, codecs } from '../../collections/codecs.js';
import type { RecordOptions } from '../../collections/collection.js';
import {
  andThen,
  type MaybePromise,
  parserFor,
  RecordCodec,
} from '../../collections/record-codec.js';
import { type Backoff, backoffOf } from '../../support/backoff.js';
import { checkPlainState, patient, quorumOnly, requireTransactions } from '../../support/client.js';
import { invalid, STORED } from '../../support/json.js';
import { ServerClock } from '../../support/server-clock.js';
import { versioned } from '../../support/versioned.js';
import { hostAndPid } from '../../wait-queue/defaults.js';
import { Claimer } from './claimer.js';
import { type ConsumeOptions, QueueConsumer } from './consumer.js';
import { type DeadLetter, deadLetterPath, readDeadLetter } from './dead-letters.js';
import { forgetFailures } from './failures.js';
import { encodeItems } from './frame.js';
import {
  ITEM_STATES,
  promoteItem,
  type QueuedItem,
  readItems,
  readUpTo,
  removeItem,
} from './items.js';
import { keyPathOf } from './keys.js';
import { pathsOf, type QueueContext } from './layout.js';
import { checkDelay, encodeNewItem, MAX_DELAY_MS, type NewItem } from './new-items.js';
import { Producer } from './producer.js';
import {
  type AgeOptions,
  countChildren,
  type HeldItem,
  type QueueStats,
  readHeld,
  readStats,
} from './stats.js';
import type { WorkItem } from './work-item.js';

/**
 * The options of a {@link WorkQueue}, apart from its `schema` and `codec`.
 *
 * @category Queues
 */
export interface WorkQueueOptions {
  /**
   * The number of attempts after which an item becomes a dead letter. By default an item gets at
   * least ten, and is tried until 24 hours have passed since its first failure.
   */
  maxAttempts?: number;
  /** How long an item waits after a failed attempt. By default 1 s, doubling up to 10 minutes. */
  backoff?: Backoff;
  /**
   * The size limit, which applies separately to ready and held items together, to delayed items, to
   * dead letters and to keys. When items or dead letters reach it, `put` throws
   * {@link QueueFullError}. When keys do, the oldest are forgotten. Concurrent producers may
   * overshoot it. Default 10,000.
   */
  maxSize?: number;
  /** The name of this process, which `held` shows as the holder. Default `<hostname>:<pid>`. */
  id?: string;
  /**
   * The directory of the items, which is the queue path of a Curator `DistributedQueue`. Default
   * `<path>/items`.
   */
  itemsPath?: string;
  /**
   * The directory of the items' locks, which is the lock path of a Curator `DistributedQueue`.
   * Default `<path>/locks`.
   */
  lockPath?: string;
  /**
   * How long the `key` of a put is remembered, in milliseconds. All producers must agree. Default
   * 24 hours.
   */
  keepKeysMs?: number;
  /**
   * How long a crashed producer's receipt is kept, in milliseconds. A receipt is the node that
   * shows whether a put with a lost reply was applied. All producers must agree. Default one hour.
   */
  keepReceiptsMs?: number;
}

/**
 * The options of a new item, for {@link WorkQueue.put} and {@link Transaction.put}.
 *
 * @category Queues
 */
export interface ItemOptions {
  /** How long to keep the item from consumers, in milliseconds by the server's clock. Default 0. */
  delayMs?: number;
  /**
   * Any non-empty text that makes the put safe to repeat: it adds nothing if this key was put
   * within `keepKeysMs`, and is among the latest `maxSize` keys. By default every put adds an item.
   */
  key?: string;
}

/**
 * The options of {@link WorkQueue.put}.
 *
 * @category Queues
 */
export interface PutOptions extends FenceOptions, ItemOptions {}

/**
 * The options of {@link WorkQueue.deadLetters}.
 *
 * @category Queues
 */
export interface DeadLettersOptions extends WaitOptions {
  /** The most entries to read, counted from the first. By default, all are read. */
  limit?: number;
}

/**
 * The options of {@link WorkQueue.items}.
 *
 * @category Queues
 */
export interface ItemsOptions extends DeadLettersOptions, AgeOptions {
  /**
   * Shows only the items in this state. By default all are shown: first the waiting, then the
   * delayed, then the held.
   */
  state?: QueuedItem['state'];
}

/** The data of the node that exists while a queue is paused. */
const PAUSE = versioned<{ by: string }>('version', { by: v.string() });

/**
 * The type that {@link WorkQueue.put} takes if the queue has no schema. It is a string or bytes for
 * a queue of buffers, and otherwise the type of the values.
 *
 * @category Queues
 */
export type InputOf<T> = [T] extends [Buffer] ? Data : T;

/**
 * A queue that hands each item to one consumer at a time, until one acknowledges it. An item is
 * delivered at least once. If it fails, it is tried again, and in the end it is kept as a dead
 * letter.
 *
 * Its nodes are those of Curator's `DistributedQueue` with a lock path. Without a schema or a
 * codec, its values are bytes.
 *
 * @typeParam T The type of the values that consumers get.
 * @typeParam Input The type of the values that `put` takes.
 *
 * @example
 * ```ts
 * await using queue = new WorkQueue(state, '/mail', { schema: z.object({ to: z.string() }) });
 * await queue.put({ to: 'ann' });
 * queue.consume(({ value }) => send(value.to), { concurrency: 4 });
 * ```
 *
 * @category Queues
 */
export class WorkQueue<T = Buffer, Input = InputOf<T>> extends Resource {
  /** The node below which the queue is stored. */
  readonly path: string;
  /** For whatever only looks, which a read-only server may answer. */
  readonly #lookingContext: QueueContext;
  /** For whatever acts on its reads, which therefore wait for a quorum. */
  readonly #context: QueueContext;
  readonly #producer: Producer;
  readonly #codec: RecordCodec<T> | undefined;
  #claimerOnceUsed: Claimer<T> | undefined;
  /** Under an asynchronous schema, resolves once all earlier puts have taken their places. */
  #validating: Promise<unknown> | undefined;

  /**
   * Makes a queue object. It sends no request, and needs no start.
   *
   * @param path The node that all producers and consumers share.
   * @param options The queue's settings. With a `schema`, the codec is JSON by default.
   * @throws {@link InvalidOptionError} if an argument or option is wrong, if `itemsPath` or
   *   `lockPath` overlaps another of the queue's directories, or if `state` has a default `signal`
   *   or `fence`.
   * @throws {@link InvalidPathError} if a path is malformed.
   * @throws {@link UnsupportedError} on the native driver, which has no transactions.
   */
  constructor(
    state: ClusterState,
    path: string,
    options: WorkQueueOptions & RecordOptions<T, Input> = {},
  ) {
    super(checkPlainState(state), `The queue on ${path}`, path);
    checkOptions(options, [
      'schema',
      'codec',
      'maxAttempts',
      'backoff',
      'maxSize',
      'id',
      'itemsPath',
      'lockPath',
      'keepKeysMs',
      'keepReceiptsMs',
    ]);
    const {
      schema,
      codec,
      maxAttempts,
      maxSize = 10_000,
      keepKeysMs = 24 * 3_600_000,
      keepReceiptsMs = 3_600_000,
      id = hostAndPid(),
    } = options;
    const paths = pathsOf((this.path = normalizePath(path)), options);
    this.#context = {
      state: quorumOnly(state),
      patientState: patient(state),
      owner: this,
      report: this.report,
      path: this.path,
      id: checkString('id', id),
      clock: new ServerClock(state, paths.clockPath),
      backoffMs: backoffOf(options.backoff),
      maxAttempts:
        maxAttempts === undefined ? undefined : checkInteger('maxAttempts', maxAttempts, 1),
      maxSize: checkInteger('maxSize', maxSize, 1),
      keepKeysMs: checkInteger('keepKeysMs', keepKeysMs, 1, MAX_DELAY_MS),
      keepReceiptsMs: checkInteger('keepReceiptsMs', keepReceiptsMs, 1),
      ...paths,
    };
    this.#lookingContext = { ...this.#context, state };
    requireTransactions(state, 'A WorkQueue', path);
    this.#producer = new Producer(this.#context);
    if (schema === undefined && codec === undefined) return;
    this.#codec = new RecordCodec(
      checkCodec<unknown>(codec ?? codecs.json),
      schema === undefined ? undefined : parserFor(schema),
    );
  }

  /** @internal */
  get context(): QueueContext {
    return this.#context;
  }

  /**
   * Adds one item to the back of the queue. Puts keep the order of the calls.
   *
   * After {@link OutcomeUnknownError}, or an abort once the put was sent, the item may have been
   * added, but never twice. Give it a `key` to make it safe to repeat.
   *
   * @returns The item's id. If the `key` is remembered, nothing is added, and the result is the id
   *   of the item that was first put with it.
   * @throws {@link QueueFullError} if the queue has `maxSize` dead letters, `maxSize` items of the
   *   kind that is added (delayed, or ready and held), or twice `maxSize` items in all.
   * @throws {@link ValidationError} if the schema or the codec refuses the value.
   * @throws {@link InvalidOptionError} if the queue has no schema or codec, and the value is not a
   *   string or bytes.
   * @throws {@link DataTooLargeError} if the item exceeds `maxRequestBytes`, less a little over 2
   *   KB.
   * @throws {@link SequenceOverflowError} after about 2.1 billion puts on the path.
   * @throws The errors of any write: see {@link ClusterState}.
   *
   * @example
   * ```ts
   * const id = await queue.put('Your order has shipped', { key: 'order-1017-shipped' });
   * ```
   */
  async put(value: Input, options: PutOptions = {}): Promise<string> {
    const { delayMs, key, ...write } = checkOptions(options, ['delayMs', 'key', 'fence', 'signal']);
    const item = this.prepare(value, { delayMs, key });
    if (!isPromiseLike(item) && !this.#validating) return this.#producer.put(item, write);
    const settled = Promise.allSettled([this.#validating, item]);
    this.#validating = settled.then(() => {});
    await abortable(settled, write.signal, this.lifetime);
    return this.#producer.put(await item, write);
  }

  /** @internal Checks and encodes a value. */
  prepare(value: Input, options: ItemOptions): MaybePromise<NewItem> {
    const queue = this.#context;
    this.lifetime.throwIfOver();
    const delayMs = checkDelay(options.delayMs);
    const keyPath = options.key === undefined ? undefined : keyPathOf(queue, options.key);
    if (!this.#codec && typeof value !== 'string' && !types.isUint8Array(value)) {
      const message =
        `An item of ${this.path} must be a string or bytes, not ${value === null ? 'null' : typeof value}. ` +
        'For other values, give the queue a `schema` or a `codec`, such as `codecs.json`';
      throw new InvalidOptionError(message, { path: this.path });
    }
    const encoded = this.#codec?.encode(value, this.path) ?? {
      data: toBytes(value as Data, this.path),
    };
    return andThen<{ data: Buffer }, NewItem>(encoded, ({ data }) => ({
      frame: encodeNewItem(queue, data),
      delayMs,
      keyPath,
    }));
  }

  /**
   * Waits for an item and claims it. It waits through outages, expired sessions and a pause of the
   * queue. An item that the schema or the codec refuses is reported on `errors$`, and is not
   * returned.
   *
   * @returns The item. You must then `ack`, `nack` or `reject` it.
   * @throws {@link NoAuthError} if an ACL denies listing the queue, or creating an item's lock.
   * @throws The errors of any write: see {@link ClusterState}.
   *
   * @example
   * ```ts
   * await using item = await queue.take(); // nacked on leaving the block, unless it was acked
   * await send(item.value);
   * await item.ack();
   * ```
   */
  async take(options: WaitOptions = {}): Promise<WorkItem<T>> {
    const { signal } = checkOptions(options, ['signal']);
    const claimer = this.#claimer;
    const taking = withLifetime([signal, this.lifetime], (until) => claimer.take(until));
    void this.scope.track(Promise.allSettled([taking]));
    return (await taking).item;
  }

  /**
   * Calls the handler for each item, until the consumer is closed. If the handler returns, the item
   * is acked, unless the handler has settled it itself. If it throws, the error goes to `errors$`,
   * and the item is tried again after the backoff, or becomes a dead letter after its last attempt.
   *
   * @param handler Handles one item. It must stop when the item's signal aborts.
   * @returns The consumer, which has already started.
   * @throws {@link ClosedError} if `close` has been called on the queue or its client.
   * @throws {@link InvalidOptionError} if `handler` is not a function, or an option is wrong.
   */
  consume(handler: (item: WorkItem<T>) => unknown, options: ConsumeOptions = {}): QueueConsumer<T> {
    return new QueueConsumer(this.#context, this.#claimer, handler, options);
  }

  /**
   * Counts the items in the queue, without listing them.
   *
   * @returns How many items wait, are delayed or are held. Dead letters are not counted. Several
   *   items that Curator has put in one node count as one.
   * @throws The errors of any read: see {@link ClusterState}.
   */
  async size(options: WaitOptions = {}): Promise<number> {
    const queue = this.#lookingContext;
    checkOptions(options, ['signal']);
    const count = (path: string): Promise<number> => countChildren(queue, path, options);
    const [ready, delayed] = await Promise.all([count(queue.itemsPath), count(queue.delayedPath)]);
    return ready + delayed;
  }

  /**
   * Counts the items in each state. Without the option `now`, it may write a node to learn the
   * server's time.
   *
   * @returns The counts, and how long the oldest item has waited.
   * @throws The errors of any read: see {@link ClusterState}.
   */
  async stats(options: AgeOptions = {}): Promise<QueueStats> {
    return readStats(this.#lookingContext, checkAgeOptions(options));
  }

  /**
   * Reads who holds which item, and since when. Without the option `now`, it may write a node to
   * learn the server's time.
   *
   * @returns The held items, the longest held first.
   * @throws The errors of any read: see {@link ClusterState}.
   */
  async held(options: AgeOptions = {}): Promise<HeldItem[]> {
    return readHeld(this.#lookingContext, checkAgeOptions(options));
  }

  /**
   * Reads the items that are in the queue, with their last errors. It claims none. Without the
   * option `now`, it may write a node to learn the server's time.
   *
   * @returns The items: first the waiting, then the delayed, then the held, each in the queue's
   *   order.
   * @throws The errors of any read: see {@link ClusterState}.
   */
  async items(options: ItemsOptions = {}): Promise<QueuedItem<T>[]> {
    const { state, limit, ...rest } = checkOptions(options, ['state', 'limit', 'now', 'signal']);
    const states = state === undefined ? ITEM_STATES : [checkChoice('state', state, ITEM_STATES)];
    return this.#withValues(
      await readItems(this.#lookingContext, states, checkLimit(limit), checkAgeOptions(rest)),
    );
  }

  /**
   * Makes an item a dead letter, with the reason `'rejected'`. If the item is held, its signal
   * aborts.
   *
   * @param id The item's id, as {@link put} or {@link items} gives it.
   * @returns Whether the item was in the queue.
   * @throws The errors of any write: see {@link ClusterState}.
   */
  async remove(id: string, options: FenceOptions = {}): Promise<boolean> {
    return removeItem(this.#context, checkNonEmpty('id', id), this.#checkWrite(options));
  }

  /**
   * Ends an item's delay or backoff, and moves the item to the back of the queue.
   *
   * @param id The item's id, as {@link put} or {@link items} gives it.
   * @returns Whether the item was moved. It is false if no such item is delayed.
   * @throws The errors of any write: see {@link ClusterState}.
   */
  async promote(id: string, options: FenceOptions = {}): Promise<boolean> {
    return promoteItem(this.#context, checkNonEmpty('id', id), this.#checkWrite(options));
  }

  /**
   * Stops all processes from taking items, until {@link resume}. Running handlers finish, and puts
   * go on. The pause is stored, so it outlasts this process. Curator's consumers ignore it, and so
   * do those of release 0.3.0 and earlier.
   *
   * @returns Resolves once the pause is stored. No item that is claimed after that is delivered.
   * @throws The errors of any write: see {@link ClusterState}.
   */
  async pause(options: FenceOptions = {}): Promise<void> {
    const { state, pausedPath, id } = this.#context;
    await state.setData(pausedPath, PAUSE.encode({ by: id }), this.#checkWrite(options));
  }

  /**
   * Ends a pause, for all processes. It does nothing if the queue is not paused.
   *
   * @returns Resolves once the pause is removed.
   * @throws The errors of any write: see {@link ClusterState}.
   */
  async resume(options: FenceOptions = {}): Promise<void> {
    await this.#context.state.deleteNode(this.#context.pausedPath, this.#checkWrite(options));
  }

  /**
   * Reads whether the queue is paused.
   *
   * @returns Whether any process has called {@link pause}, and none has called {@link resume}
   *   since.
   * @throws The errors of any read: see {@link ClusterState}.
   */
  async isPaused(options: WaitOptions = {}): Promise<boolean> {
    const { state, pausedPath } = this.#lookingContext;
    return state.exists(pausedPath, checkOptions(options, ['signal']));
  }

  /**
   * Reads the dead letters, which are the items that the queue has given up.
   *
   * @returns The dead letters, sorted by id. That is the order of their puts, as far as the
   *   producers' clocks agree.
   * @throws The errors of any read: see {@link ClusterState}.
   */
  async deadLetters(options: DeadLettersOptions = {}): Promise<DeadLetter<T>[]> {
    const queue = this.#lookingContext;
    const { limit, signal } = checkOptions(options, ['limit', 'signal']);
    const maxLetters = checkLimit(limit);
    const ids = await queue.state.getChildren(queue.deadPath, { signal });
    const letters = await readUpTo(maxLetters, ids, async (id) => {
      const found = await readDeadLetter(queue, id, { signal });
      return found ? [found.letter] : [];
    });
    return this.#withValues(letters);
  }

  /**
   * Moves a dead letter to the back of the queue. It keeps its id, and its attempts are counted
   * from the start.
   *
   * @returns Whether there was such a dead letter.
   * @throws {@link QueueFullError} if the queue has `maxSize` ready and held items, or twice
   *   `maxSize` items in all.
   * @throws {@link SequenceOverflowError} after about 2.1 billion puts on the path.
   * @throws The errors of any write: see {@link ClusterState}.
   */
  async retryDeadLetter(id: string, options: FenceOptions = {}): Promise<boolean> {
    const write = this.#checkWrite(options);
    const found = await readDeadLetter(this.#context, id, { signal: write.signal });
    if (!found) return false;
    // Release 0.3.0 leaves the failure record behind when it gives an item up. Delete the record, so
    // that the retried item gets a new 24 hours of attempts.
    void forgetFailures(this.#context, id);
    const item = { frame: encodeItems([found.letter.data]), delayMs: 0 };
    const moving = this.#producer.put(item, write, { id, deletions: found.deletions });
    return (await moving.catch(ignoring(NoNodeError))) !== undefined;
  }

  /**
   * Deletes a dead letter for good. A missing one is no error.
   *
   * @returns Resolves once the dead letter has gone.
   * @throws The errors of any write: see {@link ClusterState}.
   */
  async dropDeadLetter(id: string, options: FenceOptions = {}): Promise<void> {
    const { state, reasonsPath } = this.#context;
    checkOptions(options, ['fence', 'signal']);
    await state.deleteNode(deadLetterPath(this.#context, id), options);
    // If this fails, a later sweep deletes the reason.
    await state.deleteNode(childPath(reasonsPath, id)).catch(() => {});
  }

  #checkWrite(options: FenceOptions): FenceOptions {
    const { fence, signal } = checkOptions(options, ['fence', 'signal']);
    this.lifetime.throwIfOver();
    return { fence, signal };
  }

  /** Adds each item's `value`, which is `undefined` if its data does not fit. */
  #withValues<Item extends { data: Buffer }>(
    items: Item[],
  ): Promise<(Item & { value: T | undefined })[]> {
    const decode = async ({ data }: Item): Promise<T> => this.#decode(data, this.path);
    return mapInBulk(items, async (item) => ({
      ...item,
      value: await decode(item).catch(() => undefined),
    }));
  }

  get #claimer(): Claimer<T> {
    this.lifetime.throwIfOver();
    return (this.#claimerOnceUsed ??= new Claimer(this.#context, (data, path) =>
      this.#decode(data, path),
    ));
  }

  #decode(data: Buffer, path: string): MaybePromise<T> {
    if (!this.#codec) return data as T;
    return andThen(this.#codec.decode(data, path), (value) => {
      if (value === undefined) throw invalid(STORED, path, 'it holds no value');
      return value;
    });
  }
}

function checkLimit(limit: number | undefined): number {
  return limit === undefined ? Infinity : checkInteger('limit', limit, 0);
}

function checkAgeOptions(options: AgeOptions): AgeOptions {
  const { now, signal } = checkOptions(options, ['now', 'signal']);
  if (now !== undefined) checkInteger('now', now, 0, Number.MAX_SAFE_INTEGER);
  return { now, signal };
}
