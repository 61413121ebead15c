import { channel } from 'node:diagnostics_channel';
import { performance } from 'node:perf_hooks';
import { ClusterStateError } from '../errors.js';
import { Holdings } from '../support/diagnostics.js';
import { perClient } from '../support/per-client.js';
import type { Hold, HoldSettings } from './hold.js';

/**
 * The kind of lock in a {@link HoldMessage}. `'read'` and `'write'` are the sides of a
 * `ReadWriteLock`, `'permit'` is a semaphore's, and `'custom'` is a hold from `ClusterState.hold`.
 *
 * @category Monitoring
 */
export type HoldKind = 'mutex' | 'read' | 'write' | 'permit' | 'custom';

/**
 * The message on the diagnostics channel `zk-cluster-state:term`, published when a latch starts to
 * lead, and when it stops. The messages about locks and partitions have the same fields.
 *
 * @category Monitoring
 */
export type TermMessage = {
  /** Pairs the two messages of one term or hold, which have the same object here. */
  readonly id: object;
  /** The path of the latch, lock or other recipe. */
  readonly path: string;
  /** The holder's fencing token. */
  readonly token: bigint;
} & (
  | {
      /** The term or hold has started. */
      readonly event: 'started';
      /**
       * The milliseconds since the lock was asked for, or since the latch's start or previous term.
       */
      readonly waitedMs: number;
    }
  | {
      /** The term or hold has ended. */
      readonly event: 'ended';
      /** How long the term or hold lasted, in milliseconds. */
      readonly heldMs: number;
      /**
       * The `code` of the error with which the holder's signal aborted, such as `'CLOSED'` or
       * `'LEASE_LAPSED'`. It is `'UNKNOWN'` if that is no `ClusterStateError`.
       */
      readonly reason: string;
    }
);

/**
 * The message on the diagnostics channel `zk-cluster-state:hold`, published when a lock is granted,
 * and when it is released or lost. `kind` is the kind of lock.
 *
 * @category Monitoring
 */
export type HoldMessage = TermMessage & { readonly kind: HoldKind };

/**
 * The message on the diagnostics channel `zk-cluster-state:partition`, published when a member
 * starts to own a partition, and when that ownership's signal aborts. `partition` is the
 * partition's name.
 *
 * @category Monitoring
 */
export type PartitionMessage = TermMessage & { readonly partition: string };

const CHANNELS = {
  leadership: channel('zk-cluster-state:term'),
  lock: channel('zk-cluster-state:hold'),
  partition: channel('zk-cluster-state:partition'),
};

/** How a hold appears in `inspect()` and on the channels. */
export interface Announcement {
  readonly as: keyof typeof CHANNELS;
  /** When the hold was asked for, by `performance.now()`. */
  readonly askedAt: number;
  readonly details?: { readonly kind?: HoldKind; readonly partition?: string };
}

/** @internal Shows a hold in `inspect()` and on its channel, from now until it ends. */
export function announce(
  hold: Hold,
  { owner, path }: HoldSettings,
  { as: kind, askedAt, details }: Announcement,
): void {
  const { token, term } = hold;
  const target = CHANNELS[kind];
  const startedAt = performance.now();
  const partition = details?.partition;
  const holding =
    partition === undefined ? { kind, path, token } : { kind, path, token, partition };
  const holdings = perClient(owner, Holdings).add(holding);
  const publish = (fields: object): void =>
    target.publish({ ...fields, id: hold, path, token, ...details });
  if (target.hasSubscribers) publish({ event: 'started', waitedMs: startedAt - askedAt });
  term.onEnd(() => {
    holdings.delete(holding);
    if (!target.hasSubscribers) return;
    const reason = term.reason instanceof ClusterStateError ? term.reason.code : 'UNKNOWN';
    publish({ event: 'ended', heldMs: performance.now() - startedAt, reason });
  });
}
