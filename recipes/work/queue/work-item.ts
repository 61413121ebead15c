export interface NackOptions {
  /** Keeps the item from all consumers for this long, and then puts it at the back. It is stored. */
  delayMs?: number;
}

/** One delivery of an item. Pass it whole as the `fence` of a write. Disposing of it nacks. */
export interface WorkItem<T = Buffer> extends AsyncDisposable {
  /** The same in every delivery of this item, and in its dead letter. */
  readonly id: string;
  /** As the queue's schema or codec gives it. Without either, the same as `data`. */
  readonly value: T;
  readonly data: Buffer;
  /** 1 for the first delivery. */
  readonly attempt: number;
  /** Greater than that of every earlier delivery of this item. */
  readonly token: bigint;
  /** Aborts once the item is settled, and on loss before anybody else can hold it. */
  readonly signal: AbortSignal;
  /** Removes the item. Throws `FencedError` if this delivery no longer holds it. */
  ack(): Promise<void>;
  /** Gives the item to the next consumer, or after the last attempt to the dead letters. */
  nack(options?: NackOptions): Promise<void>;
  /** Makes the item a dead letter at once, with the error's text. */
  reject(error?: unknown): Promise<void>;
}
