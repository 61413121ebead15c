import { randomUUID } from 'node:crypto';
import { ownedBy, runLoop } from '../../../lib/for-recipes.js';
import {
  ClosedError,
  HandlerTimeoutError,
  OutcomeUnknownError,
  ResignationRequestedError,
  type RunOptions,
} from '../../../lib/index.js';
import {
  abortable,
  checkFunction,
  checkInteger,
  checkOptions,
  childPath,
  DRAIN_MS,
  Resource,
} from '../../../lib/support/index.js';
import { afterLostReplies } from '../../support/outages.js';
import type { Claim } from './claim.js';
import type { Claimer } from './claimer.js';
import type { QueueContext } from './layout.js';
import { publishStatsUntil } from './stats.js';
import type { WorkItem } from './work-item.js';

/**
 * The options of {@link WorkQueue.consume}.
 *
 * @category Queues
 */
export interface ConsumeOptions {
  /** How many items are handled at once, from 1 to 10,000. Default 1. */
  concurrency?: number;
  /**
   * How long a handler may take, in milliseconds. After that its signal aborts, and the attempt
   * fails with {@link HandlerTimeoutError}, without waiting for the handler to end. By default
   * there is no limit.
   */
  timeoutMs?: number;
  /**
   * How long `close` waits for the handlers before it takes their items away, in milliseconds.
   * Default 20,000.
   */
  drainMs?: number;
}

const MAX_CONCURRENCY = 10_000;

/**
 * A running consumer, as {@link WorkQueue.consume} returns it. Once `close` is called, it takes no
 * more items, and waits up to `drainMs` for the running handlers. What a handler throws is reported
 * on its `errors$`.
 *
 * @category Queues
 */
export class QueueConsumer<T = never> extends Resource {
  readonly #queue: QueueContext;
  readonly #claimer: Claimer<T>;
  readonly #handler: (item: WorkItem<T>) => unknown;
  readonly #limits: RunOptions;

  /** @internal */
  constructor(
    queue: QueueContext,
    claimer: Claimer<T>,
    handler: (item: WorkItem<T>) => unknown,
    options: ConsumeOptions,
  ) {
    const { path } = queue;
    super(queue.owner, `The consumer of ${path}`, path);
    checkOptions(options, ['concurrency', 'timeoutMs', 'drainMs']);
    const { concurrency = 1, timeoutMs, drainMs = DRAIN_MS } = options;
    checkInteger('concurrency', concurrency, 1, MAX_CONCURRENCY);
    if (timeoutMs !== undefined) checkInteger('timeoutMs', timeoutMs, 1);
    this.#queue = queue;
    this.#claimer = claimer;
    this.#handler = checkFunction('handler', handler);
    this.#limits = { timeoutMs, drainMs: checkInteger('drainMs', drainMs, 0) };
    this.scope.closing.throwIfOver();
    this.#register();
    publishStatsUntil(queue, this.lifetime);
    for (let lane = 0; lane < concurrency; lane++) void this.scope.track(this.#runLane());
  }

  /** Creates the node by which consumers count each other. The consumer also works without it. */
  #register(): void {
    const { patientState, consumersPath, id } = this.#queue;
    const { closing } = this.scope;
    const client = ownedBy(patientState, this);
    const path = childPath(consumersPath, randomUUID());
    afterLostReplies(() => client.setEphemeralNode(path, id, { signal: closing.signal })).catch(
      (error: unknown) => closing.isOver || this.report(error),
    );
    closing.onEnd(() => void this.scope.track(client.releaseEphemeralNode(path)));
  }

  /**
   * Handles one item at a time. The lane does not wait for an ack's reply, so that its next claim can
   * share a batch with the ack.
   */
  async #runLane(): Promise<void> {
    const { closing } = this.scope;
    await runLoop({
      ...this.#limits,
      acquire: async () => {
        const { claim, item, hold } = await this.#claimer.take(closing, this);
        if (closing.isOver) return void (await claim.unclaim());
        return {
          hold,
          work: () => this.#handler(item),
          wasEndedByHolder: () => claim.wasSettledByHolder,
          skipsDrain: (reason) => reason instanceof HandlerTimeoutError,
          settle: (outcome, hasStarted, until) => {
            if (!hasStarted) return this.scope.track(claim.unclaim());
            if (outcome.type === 'cut-short') return this.scope.track(claim.release());
            if (outcome.type === 'threw') void this.#settleThrown(claim, outcome.error);
            else if (!claim.wasSettledByHolder) claim.ack().catch(this.#onFailedAck);
            // The run lasts until the outcome is stored, so that `close` does not cut off an ack.
            return abortable(claim.stored, claim.session, until).catch(() => {});
          },
        };
      },
      background: { until: closing, report: this.report, goesOnWhen: 'outcome-known' },
    });
  }

  /**
   * Settles an item whose handler threw. If the error comes from a `close` or a resignation, the
   * attempt is not counted.
   */
  #settleThrown(claim: Claim, error: unknown): Promise<void> {
    const isCausedBy = (kind: typeof ClosedError | typeof ResignationRequestedError): boolean =>
      error instanceof kind || (error as Error | undefined)?.cause instanceof kind;
    if (this.scope.closing.isOver && isCausedBy(ClosedError)) return claim.unclaim();
    // This consumer goes on, so without a pause it might take the item again in a tight loop.
    if (isCausedBy(ResignationRequestedError)) return claim.unclaim(this.#queue.backoffMs(1));
    return claim.fail(error);
  }

  /**
   * Reports a failed ack, unless its outcome is unknown or the queue is closed. In those cases the item
   * has either gone or will be delivered again, so nobody needs to act.
   */
  readonly #onFailedAck = (error: unknown): void => {
    if (!(error instanceof OutcomeUnknownError || error instanceof ClosedError)) this.report(error);
  };
}
