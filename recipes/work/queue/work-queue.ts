import {
  type ClusterState,
  type Data,
  type FenceOptions,
  internalsOf,
  NoNodeError,
} from '../../../lib/index.js';
import {
  abortable,
  checkInteger,
  checkOptions,
  checkString,
  ignoring,
  isPromiseLike,
  mapInBulk,
  normalizePath,
  type Owner,
  Resource,
  toBytes,
  type WaitOptions,
  withLifetime,
} from '../../../lib/support/index.js';
import { checkCodec, codecs } from '../../collections/codecs.js';
import type { RecordOptions } from '../../collections/collection.js';
import { andThen, type Eventual, parserFor, RecordCodec } from '../../collections/record-codec.js';
import { type Backoff, backoffOf } from '../../support/backoff.js';
import { invalid, STORED } from '../../support/json.js';
import { ServerClock } from '../../support/server-clock.js';
import { processId } from '../../tickets/defaults.js';
import { type ConsumeOptions, QueueConsumer } from './consumer.js';
import { type DeadLetter, deadLetterPath, forgetReason, readDeadLetter } from './dead-letters.js';
import { encodeItems } from './frame.js';
import { pathsOf, type QueueContext } from './layout.js';
import { checkDelay, type NewItem, newItem } from './new-items.js';
import { Producer } from './producer.js';
import { countChildren, type HeldItem, type QueueStats, readHeld, readStats } from './stats.js';
import { Taker } from './taker.js';
import type { WorkItem } from './work-item.js';

export interface WorkQueueOptions {
  /** How often an item is delivered before it becomes a dead letter. Default 10. */
  maxAttempts?: number;
  /** How long an item waits after its handler has thrown. By default from 1 s, doubling to 10 minutes. */
  backoff?: Backoff;
  /** With this many items, held ones included, `put` throws `QueueFullError`. Default 10,000, and as many delayed ones. */
  maxSize?: number;
  /** What `held` shows as the holder. Default `<hostname>:<pid>`. */
  id?: string;
  /** Curator's queue path. Default `<path>/items`. */
  itemsPath?: string;
  /** Curator's lock path. Default `<path>/locks`. */
  lockPath?: string;
  /** When a crashed producer's receipt is swept. All producers must agree. Default one hour. */
  keepReceiptsMs?: number;
}

export interface PutOptions extends FenceOptions {
  /** Keeps the item from consumers for this long, by the server's clock. */
  delayMs?: number;
}

/** What `put` takes if only a codec, or nothing, says what the values are. */
export type InputOf<T> = [T] extends [Buffer] ? Data : T;

/**
 * A queue whose items are each held by one consumer at a time, until one acknowledges it. Its nodes
 * are those of Curator's `DistributedQueue` with a lock path. Without a schema or a codec, its values are bytes.
 *
 * @example
 * ```ts
 * await using queue = new WorkQueue(state, '/mail', { schema: z.object({ to: z.string() }) });
 * await queue.put({ to: 'ann' });
 * queue.consume(({ value }) => send(value.to), { concurrency: 4 });
 * ```
 */
export class WorkQueue<T = Buffer, Input = InputOf<T>> extends Resource {
  readonly path: string;
  readonly #context: QueueContext;
  readonly #producer: Producer;
  readonly #codec: RecordCodec<T> | undefined;
  #takerOnceUsed: Taker<T> | undefined;
  /** Under an asynchronous schema, resolves once all earlier puts have taken their places. */
  #validating: Promise<unknown> | undefined;

  constructor(
    state: ClusterState,
    path: string,
    options: WorkQueueOptions & RecordOptions<T, Input> = {},
    /** @internal */ owner: Owner = internalsOf(state),
  ) {
    super(owner, `The queue on ${path}`, path);
    checkOptions(options, [
      'schema',
      'codec',
      'maxAttempts',
      'backoff',
      'maxSize',
      'id',
      'itemsPath',
      'lockPath',
      'keepReceiptsMs',
    ]);
    const {
      schema,
      codec,
      maxAttempts = 10,
      maxSize = 10_000,
      keepReceiptsMs = 3_600_000,
      id = processId(),
    } = options;
    const paths = pathsOf((this.path = normalizePath(path)), options);
    this.#context = {
      state,
      internals: internalsOf(state),
      owner: this,
      report: this.report,
      path: this.path,
      id: checkString('id', id),
      clock: new ServerClock(state, paths.clockPath),
      backoffMs: backoffOf(options.backoff),
      maxAttempts: checkInteger('maxAttempts', maxAttempts, 1),
      maxSize: checkInteger('maxSize', maxSize, 1),
      keepReceiptsMs: checkInteger('keepReceiptsMs', keepReceiptsMs, 1),
      ...paths,
    };
    this.#context.internals.requireTransactions('A WorkQueue', path);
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

  /** If it resolves, it has added one item. After `OutcomeUnknownError`, at most one. */
  async put(value: Input, options: PutOptions = {}): Promise<void> {
    const { delayMs, ...write } = checkOptions(options, ['delayMs', 'fence', 'signal']);
    const item = this.prepare(value, delayMs);
    if (!isPromiseLike(item) && !this.#validating) return this.#producer.put(item, write);
    const settled = Promise.allSettled([this.#validating, item]);
    this.#validating = settled.then(() => {});
    await abortable(settled, write.signal, this.lifetime);
    await this.#producer.put(await item, write);
  }

  /** @internal Checks and encodes a value. */
  prepare(value: Input, delayMs: number | undefined): Eventual<NewItem> {
    this.lifetime.throwIfOver();
    delayMs = checkDelay(delayMs);
    const encoded = this.#codec?.encode(value, this.path) ?? {
      data: toBytes(value as Data, this.path),
    };
    return andThen<{ data: Buffer }, NewItem>(encoded, ({ data }) =>
      newItem(this.#context, data, delayMs),
    );
  }

  /** Waits for an item, through outages and expired sessions. It must be given `ack`, `nack` or `reject`. */
  async take(options: WaitOptions = {}): Promise<WorkItem<T>> {
    const { signal } = checkOptions(options, ['signal']);
    const taker = this.#taker;
    const taking = withLifetime([signal, this.lifetime], (until) => taker.take(until, false));
    void this.scope.track(Promise.allSettled([taking]));
    return (await taking).item;
  }

  /** A handler that returns acks its item. One that throws is reported on `errors$`, and tried again later. */
  consume(handler: (item: WorkItem<T>) => unknown, options: ConsumeOptions = {}): QueueConsumer<T> {
    return new QueueConsumer(this.#context, this.#taker, handler, options);
  }

  /** How many items wait, are delayed or are held. Several that Curator has put in one node count as one. */
  async size(options: WaitOptions = {}): Promise<number> {
    const queue = this.#context;
    checkOptions(options, ['signal']);
    const count = (path: string): Promise<number> => countChildren(queue, path, options);
    const [ready, delayed] = await Promise.all([count(queue.itemsPath), count(queue.delayedPath)]);
    return ready + delayed;
  }

  async stats(options: WaitOptions = {}): Promise<QueueStats> {
    return readStats(this.#context, { ...checkOptions(options, ['signal']) });
  }

  /** Who holds which item since when, the longest held first. */
  async held(options: WaitOptions = {}): Promise<HeldItem[]> {
    return readHeld(this.#context, { ...checkOptions(options, ['signal']) });
  }

  /** In the order in which they were put. */
  async deadLetters(options: WaitOptions = {}): Promise<DeadLetter<T>[]> {
    const queue = this.#context;
    options = { ...checkOptions(options, ['signal']) };
    const ids = await queue.state.getChildren(queue.deadPath, options);
    const letters = await mapInBulk(ids, async (id) => {
      const letter = await readDeadLetter(queue, id, options);
      if (!letter) return [];
      const decode = async (): Promise<T> => this.#decode(letter.data, this.path);
      return [{ ...letter, value: await decode().catch(() => undefined) }];
    });
    return letters.flat();
  }

  /** Moves a dead letter to the back of the queue, with no attempts. False if there is no such. */
  async retryDeadLetter(id: string, options: FenceOptions = {}): Promise<boolean> {
    const { fence, signal } = checkOptions(options, ['fence', 'signal']);
    const queue = this.#context;
    this.lifetime.throwIfOver();
    const letter = await readDeadLetter(queue, id, { signal });
    if (!letter) return false;
    const removal = { type: 'delete', path: deadLetterPath(queue, id) } as const;
    const moving = this.#producer
      .put({ frame: encodeItems([letter.data]), delayMs: 0 }, { fence, signal }, removal)
      .then(() => true);
    const wasMoved = (await moving.catch(ignoring(NoNodeError))) ?? false;
    await forgetReason(queue, id);
    return wasMoved;
  }

  /** Deletes a dead letter for good. A missing one is no error. */
  async dropDeadLetter(id: string, options: FenceOptions = {}): Promise<void> {
    checkOptions(options, ['fence', 'signal']);
    await this.#context.state.deleteNode(deadLetterPath(this.#context, id), options);
    await forgetReason(this.#context, id);
  }

  get #taker(): Taker<T> {
    this.lifetime.throwIfOver();
    return (this.#takerOnceUsed ??= new Taker(this.#context, (data, path) =>
      this.#decode(data, path),
    ));
  }

  #decode(data: Buffer, path: string): Eventual<T> {
    if (!this.#codec) return data as T;
    return andThen(this.#codec.decode(data, path), (value) => {
      if (value === undefined) throw invalid(STORED, path, 'it holds no value');
      return value;
    });
  }
}
