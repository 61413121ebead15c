import type { WaitOptions } from '../../lib/support/index.js';

/** One term of office. Pass it whole as the `fence` of a write. */
export interface Leadership {
  /** Greater than every earlier leader's. Pass it to whatever the leader writes to. */
  readonly token: bigint;
  /** Aborts when the term ends, before anybody else can lead. */
  readonly signal: AbortSignal;
}

export interface ResignOptions extends WaitOptions {
  /** How long to stay out of the line. Default 0. */
  rejoinAfterMs?: number;
}
