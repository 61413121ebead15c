import { FencedError, OutcomeUnknownError } from '../../../lib/index.js';
import { Resource, retryUntilEnded, whenEnded } from '../../../lib/support/index.js';
import { Run } from '../../support/run.js';
import type { WorkItem } from './claim.js';
import type { QueueContext } from './layout.js';
import type { Delivery, Taker } from './taker.js';

export interface ConsumeOptions {
  /** How many items are handled at once. Default 1. */
  concurrency?: number;
  /** How long `close` waits for the handlers, before it takes their items away. Default 20,000. */
  drainMs?: number;
}

/** What `consume` returns. Closing it takes no more items, and lets the running handlers finish. */
export class QueueConsumer extends Resource {
  readonly #queue: QueueContext;
  readonly #taker: Taker;
  readonly #handler: (item: WorkItem) => unknown;
  readonly #drainMs: number;

  /** @internal */
  constructor(
    queue: QueueContext,
    taker: Taker,
    handler: (item: WorkItem) => unknown,
    { concurrency, drainMs }: Required<ConsumeOptions>,
  ) {
    super(queue.owner, `The consumer of ${queue.path}`, queue.path);
    this.#queue = queue;
    this.#taker = taker;
    this.#handler = handler;
    this.#drainMs = drainMs;
    for (let lane = 0; lane < concurrency; lane++) void this.scope.track(this.#runLane());
  }

  async #runLane(): Promise<void> {
    const { closing } = this.scope;
    const take = (): Promise<Delivery> => this.#taker.take(closing);
    const settings = { path: this.#queue.path, drainMs: this.#drainMs };
    while (!closing.isOver) {
      const delivery = await retryUntilEnded(take, this.report, closing).catch(
        (error: unknown) => void (closing.isOver || this.report(error)),
      );
      if (!delivery) continue;
      const { claim, term } = delivery;
      if (closing.isOver) return claim.session.waitUnlessOffline(claim.refund());
      const run = new Run(this, term, settings);
      // The lane does not wait for the ack, so that its next claim can carry that.
      await Promise.race([this.#handle(delivery, run), whenEnded(run)]);
      // A run that is cut short gives its item back, and `close` waits for that.
      if (run.isOver && !claim.wasSettledByHolder) await claim.release();
    }
  }

  /** The run ends once the item is settled, so that `close` does not cut off an ack. */
  async #handle({ claim, item, term }: Delivery, run: Run): Promise<void> {
    try {
      await run.call(() => this.#handler(item));
      if (!claim.wasSettledByHolder && !term.isOver) {
        claim.ack(this.#taker.acks.send).catch(this.#onFailedAck);
      } else if (!claim.wasSettledByHolder && !run.isOver) {
        const { path } = this.#queue;
        const message = `An item of ${path} was lost while it was handled, and is not acknowledged`;
        this.report(new FencedError(message, { path, cause: term.reason }));
      }
    } catch (error) {
      if (!run.isAbort(error)) this.report(error);
      await item.nack();
    }
    run.onEnd(claim.session.onEnd(() => run.end()));
    void claim.settled.then(() => run.end());
  }

  /** After an unknown outcome the item has gone or comes again, so nobody needs to act. */
  readonly #onFailedAck = (error: unknown): void => {
    if (error instanceof OutcomeUnknownError) return;
    if (!this.#queue.internals.lifetime.isOver) this.report(error);
  };
}
