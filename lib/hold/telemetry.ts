import { channel } from 'node:diagnostics_channel';
import { performance } from 'node:perf_hooks';
import { ClusterStateError } from '../errors.js';
import type { Term } from './term.js';

/** `'custom'` is a hold that `ClusterState.hold` gave. */
export type HoldKind = 'mutex' | 'read' | 'write' | 'permit' | 'custom';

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

const CHANNELS = {
  leadership: channel('zk-cluster-state:term'),
  lock: channel('zk-cluster-state:hold'),
  partition: channel('zk-cluster-state:partition'),
};

/** Shows a term in `inspect()` and on its kind's channel, from now until it ends. */
export function announce(
  term: Term,
  kind: keyof typeof CHANNELS,
  id: object,
  path: string,
  askedAt: number,
  details?: { kind?: HoldKind; partition?: string },
): void {
  const { token } = term;
  const target = CHANNELS[kind];
  const startedAt = performance.now();
  const unlist = term.node.session.holding(kind, path, token, details?.partition);
  const publish = (news: object): void => target.publish({ ...news, id, path, token, ...details });
  if (target.hasSubscribers) publish({ event: 'started', waitedMs: startedAt - askedAt });
  term.onEnd(() => {
    unlist();
    if (!target.hasSubscribers) return;
    const reason = term.reason instanceof ClusterStateError ? term.reason.code : 'UNKNOWN';
    publish({ event: 'ended', heldMs: performance.now() - startedAt, reason });
  });
}
