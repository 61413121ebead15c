import {
  type ClusterState,
  type Data,
  type FenceOptions,
  internalsOf,
  InvalidOptionError,
  NoNodeError,
} from '../../../lib/index.js';
import {
  checkFunction,
  checkInteger,
  checkOptions,
  childPath,
  DRAIN_MS,
  ignoring,
  isWithin,
  mapInBulk,
  normalizePath,
  type Owner,
  Resource,
  toBytes,
  type WaitOptions,
  withLifetime,
} from '../../../lib/support/index.js';
import { literalChild } from '../../support/names.js';
import type { WorkItem } from './claim.js';
import { type ConsumeOptions, QueueConsumer } from './consumer.js';
import { decodeItems } from './frame.js';
import type { QueueContext } from './layout.js';
import { Producer } from './producer.js';
import { Taker } from './taker.js';

const MOST_CONCURRENCY = 10_000;

export interface WorkQueueOptions {
  /** How often an item is delivered before it becomes a dead letter. Default 5. */
  maxAttempts?: number;
  /** With this many items, held ones included, `put` throws `QueueFullError`. Default 10,000. */
  maxSize?: number;
  /** Curator's queue path. Default `<path>/items`. */
  itemsPath?: string;
  /** Curator's lock path. Default `<path>/locks`. */
  lockPath?: string;
  /** When a crashed producer's receipt is swept. All producers must agree. Default one hour. */
  keepReceiptsMs?: number;
}

export interface DeadLetter {
  readonly id: string;
  /** The item, or the node's bytes as they were if they could not be decoded. */
  readonly data: Buffer;
  readonly reason: 'attempts' | 'undecodable';
}

/**
 * A queue whose items are each held by one consumer at a time, until one acknowledges it. Its nodes
 * are those of Curator's `DistributedQueue` with a lock path.
 *
 * @example
 * ```ts
 * await using queue = new WorkQueue(state, '/mail');
 * await queue.put('hello');
 * queue.consume((item) => send(item.data), { concurrency: 4 });
 * ```
 */
export class WorkQueue extends Resource {
  readonly path: string;
  readonly #context: QueueContext;
  readonly #producer: Producer;
  #takerOnceUsed: Taker | undefined;

  constructor(
    state: ClusterState,
    path: string,
    options: WorkQueueOptions = {},
    /** @internal */ owner: Owner = internalsOf(state),
  ) {
    super(owner, `The queue on ${path}`, path);
    checkOptions(options, ['maxAttempts', 'maxSize', 'itemsPath', 'lockPath', 'keepReceiptsMs']);
    this.path = path = normalizePath(path);
    const { maxAttempts = 5, maxSize = 10_000, keepReceiptsMs = 3_600_000 } = options;
    const directories = {
      itemsPath: normalizePath(options.itemsPath ?? childPath(path, 'items')),
      lockPath: normalizePath(options.lockPath ?? childPath(path, 'locks')),
      deadPath: childPath(path, 'dead'),
      receiptsPath: childPath(path, 'receipts'),
    };
    checkApart(Object.values(directories));
    this.#context = {
      state,
      internals: internalsOf(state),
      owner: this,
      report: this.report,
      path,
      ...directories,
      maxAttempts: checkInteger('maxAttempts', maxAttempts, 1),
      maxSize: checkInteger('maxSize', maxSize, 1),
      keepReceiptsMs: checkInteger('keepReceiptsMs', keepReceiptsMs, 1),
    };
    this.#context.internals.requireTransactions('A WorkQueue', path);
    this.#producer = new Producer(this.#context);
  }

  /** If it resolves, it has added one item. After `OutcomeUnknownError`, at most one. */
  async put(data: Data, options: FenceOptions = {}): Promise<void> {
    checkOptions(options, ['fence', 'signal']);
    this.lifetime.throwIfOver();
    await this.#producer.put(toBytes(data, this.path), options);
  }

  /** Waits for an item, through outages and expired sessions. It must be given `ack` or `nack`. */
  async take(options: WaitOptions = {}): Promise<WorkItem> {
    const { signal } = checkOptions(options, ['signal']);
    const taker = this.#taker;
    const taking = withLifetime([signal, this.lifetime], (until) => taker.take(until));
    void this.scope.track(Promise.allSettled([taking]));
    return (await taking).item;
  }

  /** A handler that returns acks its item. One that throws nacks it, and is reported on `errors$`. */
  consume(handler: (item: WorkItem) => unknown, options: ConsumeOptions = {}): QueueConsumer {
    checkFunction('handler', handler);
    checkOptions(options, ['concurrency', 'drainMs']);
    const { concurrency = 1, drainMs = DRAIN_MS } = options;
    this.scope.closing.throwIfOver();
    return new QueueConsumer(this.#context, this.#taker, handler, {
      concurrency: checkInteger('concurrency', concurrency, 1, MOST_CONCURRENCY),
      drainMs: checkInteger('drainMs', drainMs, 0),
    });
  }

  /** How many items wait or are held. Several that Curator has put in one node count as one. */
  async size(options: WaitOptions = {}): Promise<number> {
    const { state, itemsPath } = this.#context;
    return (
      (await state.getNode(itemsPath, checkOptions(options, ['signal'])))?.stat.numChildren ?? 0
    );
  }

  /** In the order in which they were put. */
  async deadLetters(options: WaitOptions = {}): Promise<DeadLetter[]> {
    const { state, deadPath } = this.#context;
    const ids = await state.getChildren(deadPath, checkOptions(options, ['signal']));
    const letters = await mapInBulk(ids, (id) => this.#readDeadLetter(id, options));
    return letters.filter((letter) => letter !== undefined);
  }

  /** Moves a dead letter to the back of the queue, with no attempts. False if there is no such. */
  async retryDeadLetter(id: string, options: FenceOptions = {}): Promise<boolean> {
    const { signal } = checkOptions(options, ['fence', 'signal']);
    this.lifetime.throwIfOver();
    const letter = await this.#readDeadLetter(id, { signal });
    if (!letter) return false;
    const removal = { type: 'delete', path: this.#deadLetterPath(id) } as const;
    const moving = this.#producer.put(letter.data, options, removal).then(() => true);
    return (await moving.catch(ignoring(NoNodeError))) ?? false;
  }

  /** Deletes a dead letter for good. A missing one is no error. */
  async dropDeadLetter(id: string, options: FenceOptions = {}): Promise<void> {
    checkOptions(options, ['fence', 'signal']);
    await this.#context.state.deleteNode(this.#deadLetterPath(id), options);
  }

  get #taker(): Taker {
    this.lifetime.throwIfOver();
    return (this.#takerOnceUsed ??= new Taker(this.#context));
  }

  #deadLetterPath(id: string): string {
    return literalChild(this.#context.deadPath, id, "A dead letter's id");
  }

  async #readDeadLetter(id: string, options: WaitOptions): Promise<DeadLetter | undefined> {
    const bytes = await this.#context.state.getData(this.#deadLetterPath(id), options);
    if (!bytes) return undefined;
    const [data] = decodeItems(bytes) ?? [];
    return data ? { id, data, reason: 'attempts' } : { id, data: bytes, reason: 'undecodable' };
  }
}

/** A directory within another would be counted, and by Curator consumed, as one of its nodes. */
function checkApart(directories: string[]): void {
  directories.forEach((path, index) => {
    const outer = directories.find((other, at) => at !== index && isWithin(path, other));
    if (outer === undefined) return;
    const message = `A queue's directories must lie apart, but ${path} is within ${outer}`;
    throw new InvalidOptionError(message, { path });
  });
}
