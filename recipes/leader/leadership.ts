import type { WaitOptions } from '../../lib/support/index.js';

/**
 * One term of leadership: an unbroken stretch in which a latch leads. Pass the whole object as the
 * `fence` of a write.
 *
 * @category Leadership
 */
export interface Leadership {
  /**
   * The fencing token, which is greater than every earlier leader's. Pass it to any system that the
   * leader writes to. If a term ends in an outage that the latch's node survives, the next term has
   * the same token.
   */
  readonly token: bigint;
  /**
   * Aborts when the term ends. That is before anybody else can lead, unless somebody deletes the
   * latch's node or closes its session from outside.
   */
  readonly signal: AbortSignal;
}

/**
 * The options of {@link LeaderLatch.resign}.
 *
 * @category Leadership
 */
export interface ResignOptions extends WaitOptions {
  /** How long to stay out of the election before joining it again, in milliseconds. Default 0. */
  rejoinAfterMs?: number;
}
