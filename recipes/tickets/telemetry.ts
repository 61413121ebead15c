import { type Channel, channel } from 'node:diagnostics_channel';
import { performance } from 'node:perf_hooks';
import { ClusterStateError, type Internals, type Lifetime } from '../../lib/index.js';
import type { HoldKind } from './participants.js';

/** Published on `zk-cluster-state:term` when a latch starts to lead, and when it stops. */
export type TermMessage = {
  /** The same object in both messages of one term or hold. */
  readonly id: object;
  readonly path: string;
  readonly token: bigint;
} & (
  | {
      readonly event: 'started';
      /** Since the lock was asked for, or since the latch's start or previous term. */
      readonly waitedMs: number;
    }
  | {
      readonly event: 'ended';
      readonly heldMs: number;
      /** The `code` of the signal's reason, such as `'CLOSED'` or `'LEASE_LAPSED'`. */
      readonly reason: string;
    }
);

/** Published on `zk-cluster-state:hold` when a lock is granted, and when it is released or lost. */
export type HoldMessage = TermMessage & { readonly kind: HoldKind };

/** Published on `zk-cluster-state:partition` when an ownership starts, and when its signal aborts. */
export type PartitionMessage = TermMessage & { readonly partition: string };

/** Shows a term in `inspect()` and on a channel, from now until it ends. */
function publisher<Details extends object>(
  target: Channel,
  holding: 'leadership' | 'lock' | 'partition',
) {
  return (
    internals: Internals,
    term: Lifetime & { readonly token: bigint },
    id: object,
    path: string,
    askedAt: number,
    details?: Details,
  ): void => {
    const { token } = term;
    const startedAt = performance.now();
    const unlist = internals.holding(holding, path, token);
    const publish = (news: object): void =>
      target.publish({ ...news, id, path, token, ...details });
    if (target.hasSubscribers) publish({ event: 'started', waitedMs: startedAt - askedAt });
    term.onEnd(() => {
      unlist();
      if (!target.hasSubscribers) return;
      const reason = term.reason instanceof ClusterStateError ? term.reason.code : 'UNKNOWN';
      publish({ event: 'ended', heldMs: performance.now() - startedAt, reason });
    });
  };
}

export const publishTerm = publisher(channel('zk-cluster-state:term'), 'leadership');
export const publishHold = publisher<{ kind: HoldKind }>(channel('zk-cluster-state:hold'), 'lock');
export const publishOwnership = publisher<{ partition: string }>(
  channel('zk-cluster-state:partition'),
  'partition',
);
