import { performance } from 'node:perf_hooks';
import {
  ConnectionError,
  DataTooLargeError,
  type FenceOptions,
  OutcomeUnknownError,
  type TransactionOperation,
} from '../../../lib/index.js';
import { onEnd, sleep, withLifetime } from '../../../lib/support/index.js';
import type { QueueContext } from './layout.js';
import { creationsOf, type NewItem, readRoom, type Room } from './new-items.js';
import { commitWithReceipt } from './receipts.js';

const MOST_BATCH_ITEMS = 32;
const MOST_BATCH_BYTES = 64 * 1024;

interface Put extends FenceOptions, NewItem {
  /** When an outage makes it fail, by `performance.now()`. */
  readonly deadline: number;
  /** Applied along with it. */
  readonly also: TransactionOperation | undefined;
  resolve(): void;
  reject(reason: unknown): void;
  /** Stops listening for an abort, which from then on is the request's business. */
  detach(): void;
}

/** Adds each item exactly once, in the order of the calls. Those that wait share a transaction. */
export class Producer {
  readonly #waiting = new Set<Put>();
  #isSending = false;
  /** Those whose transaction is under way. */
  #batch: readonly Put[] = [];
  #batchItems = MOST_BATCH_ITEMS;

  constructor(private readonly queue: QueueContext) {}

  put(item: NewItem, { fence, signal }: FenceOptions, also?: TransactionOperation): Promise<void> {
    const { internals } = this.queue;
    signal?.throwIfAborted();
    return new Promise((resolve, reject) => {
      const detach = onEnd([signal], ({ reason }) => {
        this.#waiting.delete(put);
        reject(reason);
      });
      const deadline = performance.now() + internals.settings.operationTimeoutMs;
      const put = { deadline, fence, signal, also, resolve, reject, detach, ...item };
      this.#waiting.add(put);
      if (!this.#isSending) void this.#sendAll();
    });
  }

  /** On `close`, puts are finished while the server answers, and fail when it does not. */
  async #sendAll(): Promise<void> {
    const { internals, owner } = this.queue;
    const finish = (): Promise<void> =>
      internals.link.waitUnlessOffline(sending).then(() => this.#abandon(owner.lifetime.reason));
    this.#isSending = true;
    const sending = this.#sendWaiting();
    await sending.finally(owner.lifetime.onEnd(() => void owner.scope.track(finish())));
  }

  async #sendWaiting(): Promise<void> {
    let outage: ConnectionError | undefined;
    for (let oldest; ([oldest] = this.#waiting), oldest;) {
      const { deadline, delayMs } = oldest;
      const isDelayed = delayMs > 0;
      const isAlike = (put: Put): boolean => put.delayMs > 0 === isDelayed;
      try {
        const room = await withLifetime([], (reading) => {
          // After one put has failed, each of the others still has its own time.
          const giveUp = (): void => reading.end(outage);
          if (outage) sleep(deadline - performance.now(), reading).then(giveUp, () => {});
          return readRoom(this.queue, isDelayed, outage && reading.signal);
        });
        outage = undefined;
        await this.#sendBatch(this.#nextBatch(room.size, isAlike), room);
      } catch (error) {
        outage = error instanceof ConnectionError ? error : undefined;
        const isDue = (put: Put): boolean => put.deadline <= Math.max(deadline, performance.now());
        for (const put of this.#waiting)
          if (outage ? isDue(put) : isAlike(put)) this.#remove(put).reject(error);
      }
    }
    this.#isSending = false;
  }

  #abandon(cause: unknown): void {
    const { path } = this.queue;
    const message = `An item may have been put on ${path} before it was closed`;
    for (const put of this.#batch) put.reject(new OutcomeUnknownError(message, { path, cause }));
    for (const put of this.#waiting) this.#remove(put).reject(cause);
  }

  async #sendBatch(batch: Put[], room: Room): Promise<void> {
    if (!batch[0]) return;
    const [{ fence, signal, also }] = batch;
    this.#batch = batch;
    for (const put of batch) put.detach();
    try {
      const creations = await creationsOf(this.queue, batch, room, signal);
      await commitWithReceipt(this.queue, also ? [also, ...creations] : creations, {
        fence,
        signal,
      });
      for (const put of batch) this.#remove(put).resolve();
    } catch (error) {
      if (error instanceof DataTooLargeError && batch.length > 1) {
        this.#batchItems = batch.length >> 1;
        return;
      }
      for (const put of batch) this.#remove(put).reject(error);
    } finally {
      this.#batch = [];
    }
  }

  #remove(put: Put): Put {
    put.detach();
    this.#waiting.delete(put);
    return put;
  }

  /** A batch succeeds or fails as one, so its puts must be on the same terms. */
  #nextBatch(room: number, fitsRoom: (put: Put) => boolean): Put[] {
    const batch: Put[] = [];
    let bytes = 0;
    for (const put of this.#waiting) {
      const [first] = batch;
      bytes += put.frame.length;
      const isAlike =
        first?.fence === put.fence && first?.signal === put.signal && !first?.also && !put.also;
      const fits = bytes <= MOST_BATCH_BYTES && batch.length < Math.min(room, this.#batchItems);
      if (!fitsRoom(put) || (first && !(isAlike && fits))) break;
      batch.push(put);
    }
    return batch;
  }
}
