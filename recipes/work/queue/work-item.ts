/**
 * The options of {@link WorkItem.nack}.
 *
 * @category Queues
 */
export interface NackOptions {
  /**
   * How long to keep the item from all consumers, in milliseconds, before it goes to the back of
   * the queue. The delay is stored in ZooKeeper, so it outlasts this process. With the default, 0,
   * the queue decides: see {@link WorkItem.nack}.
   */
  delayMs?: number;
}

/**
 * One delivery of a queue's item. Settle it with {@link ack}, {@link nack} or {@link reject}.
 * Disposing of an item that is not settled nacks it. Pass the whole object as the `fence` of a
 * write.
 *
 * @category Queues
 */
export interface WorkItem<T = Buffer> extends AsyncDisposable {
  /**
   * The id that `put` resolved with. It is the same in every delivery, in a dead letter, and after
   * that letter's retry.
   */
  readonly id: string;
  /** The item, as the queue's schema or codec gives it. Without either, the same as `data`. */
  readonly value: T;
  /** The item's bytes, before the codec and the schema are applied. */
  readonly data: Buffer;
  /**
   * The number of this attempt, from 1. An earlier delivery that a `close` or a resignation cut
   * short is not counted. After a fault a number may be skipped or come again, so use `token` to
   * tell deliveries apart.
   */
  readonly attempt: number;
  /** The fencing token. It is greater than that of every earlier delivery of this item. */
  readonly token: bigint;
  /**
   * Aborts once the item is settled, or when this delivery loses the item's lock, before anybody
   * else can hold the item.
   */
  readonly signal: AbortSignal;
  /**
   * Acknowledges the item, which removes it from the queue. A second call has the result of the
   * first. If the call fails and the item is still in the queue, it is delivered again.
   *
   * @returns Resolves once the item is removed.
   * @throws {@link FencedError} if this delivery has lost the item, or has nacked or rejected it.
   * @throws {@link OutcomeUnknownError} if the reply was lost, and the item has gone or cannot be
   *   looked up. Another consumer may have removed it.
   * @throws The errors of any write: see {@link ClusterState}.
   */
  ack(): Promise<void>;
  /**
   * Gives the item back. That counts as a failed attempt, unless a `close` or a resignation has
   * aborted the item's signal. It does nothing if this delivery has already been settled, or has
   * lost the item.
   *
   * An item's first two nacks without `delayMs` make it ready again at once, in its old place.
   * After later ones it waits out the backoff. After its last attempt it becomes a dead letter.
   *
   * @returns Resolves once the nack is stored. It does not wait out an outage, and a write that the
   *   server refuses is reported on the queue's `errors$`.
   * @throws {@link InvalidOptionError} if an option is wrong.
   */
  nack(options?: NackOptions): Promise<void>;
  /**
   * Makes the item a dead letter at once, with the reason `'rejected'`. It does nothing if this
   * delivery has already been settled, or has lost the item.
   *
   * @param error Why the item is given up. The first 400 characters of its text are stored.
   * @returns Resolves once the dead letter is stored. It does not wait out an outage, and a write
   *   that the server refuses is reported on the queue's `errors$`.
   * @throws {@link InvalidOptionError} if options follow `error`.
   */
  reject(error?: unknown): Promise<void>;
}
