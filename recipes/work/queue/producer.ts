import { randomUUID } from 'node:crypto';
import { performance } from 'node:perf_hooks';
import {
  ConnectionError,
  DataTooLargeError,
  type FenceOptions,
  OutcomeUnknownError,
  type Stat,
  type TransactionOperation,
} from '../../../lib/index.js';
import {
  childPath,
  mapInBulk,
  MAX_INT32,
  onEnd,
  sleep,
  wallTime,
  withLifetime,
} from '../../../lib/support/index.js';
import { isOutage } from '../../support/outages.js';
import { SequenceOverflowError } from '../../tickets/errors.js';
import { QueueFullError } from '../errors.js';
import { encodeItems } from './frame.js';
import { ITEM_PREFIX, type QueueContext } from './layout.js';

const MOST_BATCH_ITEMS = 32;
const MOST_BATCH_BYTES = 64 * 1024;

/** The rest is left for the puts of other producers that are under way, and for splits. */
const LAST_SEQUENCE = MAX_INT32 - 1_000_000;

/** An item must also fit the transactions that claim it and that move it to the dead letters. */
const RESERVED_BYTES = 2048;
const RESERVED_PATHS = 8;

const RECEIPT = JSON.stringify({ version: 1 });

interface Put extends FenceOptions {
  readonly frame: Buffer;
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
  #sweptAt = -Infinity;

  constructor(private readonly queue: QueueContext) {}

  put(data: Buffer, { fence, signal }: FenceOptions, also?: TransactionOperation): Promise<void> {
    const { internals, itemsPath, lockPath, deadPath } = this.queue;
    const pathBytes = Math.max(...[itemsPath, lockPath, deadPath].map((p) => Buffer.byteLength(p)));
    internals.checkSize(itemsPath, data.length + RESERVED_BYTES + RESERVED_PATHS * pathBytes);
    signal?.throwIfAborted();
    return new Promise((resolve, reject) => {
      const detach = onEnd([signal], ({ reason }) => {
        this.#waiting.delete(put);
        reject(reason);
      });
      const deadline = performance.now() + internals.settings.operationTimeoutMs;
      const put = {
        frame: encodeItems([data]),
        deadline,
        fence,
        signal,
        also,
        resolve,
        reject,
        detach,
      };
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
    const { state, itemsPath } = this.queue;
    let outage: ConnectionError | undefined;
    for (let oldest; ([oldest] = this.#waiting), oldest;) {
      const { deadline } = oldest;
      try {
        const directory = await withLifetime([], (reading) => {
          // After one put has failed, each of the others still has its own time.
          const giveUp = (): void => reading.end(outage);
          if (outage) sleep(deadline - performance.now(), reading).then(giveUp, () => {});
          return state.getNode(itemsPath, { signal: outage && reading.signal });
        });
        outage = undefined;
        await this.#sendBatch(directory?.stat);
      } catch (error) {
        outage = error instanceof ConnectionError ? error : undefined;
        const isDue = (put: Put): boolean => put.deadline <= Math.max(deadline, performance.now());
        for (const put of this.#waiting) if (!outage || isDue(put)) this.#remove(put).reject(error);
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

  async #sendBatch(directory: Stat | undefined): Promise<void> {
    const batch = (this.#batch = this.#nextBatch(this.#roomIn(directory)));
    if (batch.length === 0) return;
    for (const put of batch) put.detach();
    try {
      await this.#commit(batch);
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

  #roomIn(directory: Stat | undefined): number {
    const { itemsPath: path, maxSize } = this.queue;
    const { numChildren = 0, cversion = 0 } = directory ?? {};
    // The server reports creates plus deletes, in 32 bits, and numbers nodes by the creates alone.
    if (((cversion + numChildren) >>> 0) / 2 > LAST_SEQUENCE) {
      const message = `${path} has run out of sequence numbers: let it become empty, and delete it`;
      throw new SequenceOverflowError(message, { path });
    }
    if (numChildren < maxSize) return maxSize - numChildren;
    const message = `${path} is full: it holds ${numChildren} items, and maxSize is ${maxSize}`;
    throw new QueueFullError(message, { path });
  }

  /** A batch succeeds or fails as one, so its puts must be on the same terms. */
  #nextBatch(room: number): Put[] {
    const batch: Put[] = [];
    let bytes = 0;
    for (const put of this.#waiting) {
      const [first] = batch;
      bytes += put.frame.length;
      const isAlike =
        first?.fence === put.fence && first?.signal === put.signal && !first?.also && !put.also;
      const fits = bytes <= MOST_BATCH_BYTES && batch.length < Math.min(room, this.#batchItems);
      if (first && !(isAlike && fits)) break;
      batch.push(put);
    }
    return batch;
  }

  /** After a lost reply the items may have been consumed, but their receipt is still there. */
  async #commit(batch: Put[]): Promise<void> {
    const { state, itemsPath, receiptsPath, keepReceiptsMs } = this.queue;
    const [{ fence, signal, also }] = batch as [Put];
    const receipt = childPath(receiptsPath, randomUUID());
    const path = childPath(itemsPath, ITEM_PREFIX);
    const operations: TransactionOperation[] = [
      { type: 'create', path: receipt, data: RECEIPT },
      ...(also ? [also] : []),
      ...batch.map(
        ({ frame }) => ({ type: 'create', path, data: frame, sequential: true }) as const,
      ),
    ];
    const startedAt = wallTime();
    for (let isAdded = false; !isAdded;) {
      try {
        await state.transaction(operations, { fence, signal });
        isAdded = true;
      } catch (error) {
        if (!(error instanceof OutcomeUnknownError)) throw error;
        isAdded = await state.exists(receipt, { signal }).catch(() => Promise.reject(error));
        // After so long, the receipt may be missing because it was swept.
        if (!isAdded && Math.abs(wallTime() - startedAt) > keepReceiptsMs / 2) throw error;
      }
    }
    this.#tidyUp(receipt);
  }

  #tidyUp(receipt: string): void {
    const { state, internals, keepReceiptsMs, report } = this.queue;
    // What an outage leaves behind is swept later.
    const fail = (error: unknown): void => {
      if (!internals.lifetime.isOver && !isOutage(error)) report(error);
    };
    if (performance.now() - this.#sweptAt > keepReceiptsMs) {
      this.#sweptAt = performance.now();
      this.#sweep(receipt).catch(fail);
    }
    state.deleteNode(receipt).catch(fail);
  }

  /** Deletes the receipts of crashed producers. Our own new one tells the server's time. */
  async #sweep(own: string): Promise<void> {
    const { state, receiptsPath, keepReceiptsMs } = this.queue;
    const [now, names] = await Promise.all([state.getNode(own), state.getChildren(receiptsPath)]);
    const others = names.map((name) => childPath(receiptsPath, name)).filter((p) => p !== own);
    await mapInBulk(others, async (path) => {
      const node = await state.getNode(path);
      if (!now || !node || now.stat.ctime - node.stat.ctime <= keepReceiptsMs) return;
      await state.deleteNode(path);
    });
  }
}
