import { channel } from 'node:diagnostics_channel';

/**
 * The kind of recipe that runs a callback. A hold from `ClusterState.hold` counts as a `'lock'`.
 *
 * @category Monitoring
 */
export type RunKind = 'leadership' | 'partition' | 'queue' | 'schedule' | 'runOnce' | 'lock';

/**
 * A callback that a recipe has started, and that has not yet returned or thrown, as `inspect()`
 * lists it.
 *
 * @category Monitoring
 */
export interface RunningCallback {
  /** The kind of recipe that runs the callback. */
  kind: RunKind;
  /** The recipe's path. */
  path: string;
  /**
   * What the callback works on, if the recipe has more than one thing: a partition, the id of a
   * queue's item, a schedule's due time, or the key of a `KeyedMutex` or of `runOnce`.
   */
  key?: string;
  /** When the callback started, by this host's clock, in milliseconds since 1970. */
  startedAt: number;
  /** How long the callback has been running, in milliseconds. */
  runningMs: number;
}

/**
 * The message on the diagnostics channel `zk-cluster-state:callback`, published when a recipe's
 * callback starts, and when it returns or throws.
 *
 * @category Monitoring
 */
export interface CallbackMessage {
  /** Whether the callback has started or ended. */
  readonly event: 'started' | 'ended';
  /** Pairs the two messages of one callback, which have the same object here. */
  readonly id: object;
  /** The kind of recipe that runs the callback. */
  readonly kind: RunKind;
  /** The recipe's path. */
  readonly path: string;
}

/**
 * The message on the diagnostics channel `zk-cluster-state:run`, published when the outcome of a
 * queue's handler or a schedule's job is decided.
 *
 * @category Monitoring
 */
export interface RunMessage {
  /** Whether it was a queue's handler or a schedule's job. */
  readonly kind: 'queue' | 'schedule';
  /** The path of the queue or schedule. */
  readonly path: string;
  /** The milliseconds from the start of the callback until its outcome was decided. */
  readonly durationMs: number;
  /**
   * How the run ended. `'returned'` and `'threw'` say how the callback ended while it still held
   * its item or run. `'timed-out'` means that it outlasted its `timeoutMs`. `'cut-short'` means
   * that its hold ended first, whatever the callback then did.
   */
  readonly outcome: 'returned' | 'threw' | 'timed-out' | 'cut-short';
}

export const callbackChannel = channel('zk-cluster-state:callback');
export const runChannel = channel('zk-cluster-state:run');

/** One client's running callbacks, oldest first. Their `since` is by `performance.now()`. */
export class RunningCallbacks extends Set<
  Pick<RunningCallback, 'kind' | 'path' | 'key'> & { readonly since: number }
> {}
