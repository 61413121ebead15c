// The one door to the client. Recipes, the command and the kit import only this and `support/index.ts`.

export { ClusterState } from './cluster-state.js';
export * from './errors.js';
export { Hold } from './hold/hold.js';
export type { HoldKind } from './hold/telemetry.js';
export type { DeleteOptions, FenceOptions, SetDataOptions, WriteOptions } from './options.js';
export {
  type AclEntry,
  CREATOR_ONLY_ACL,
  digestAclEntry,
  type Identity,
  Perms,
} from './protocol/acl.js';
export type { Data, Stat, ZNode } from './protocol/node.js';
export type { TransactionOperation } from './protocol/transaction-types.js';
export type { ConnectOptions } from './settings.js';
export { Cache } from './watches/cache.js';
export type { TreeEvent } from './watches/tree-watch.js';
export type { Fence } from './writes/fence.js';

// What follows is not public.

export { internalsOf } from './cluster-state.js';
export { HeldNode, REVOKE } from './hold/held-node.js';
export { type GuardListener, NodeGuard } from './hold/node-guard.js';
export { announce } from './hold/telemetry.js';
export type { Term } from './hold/term.js';
export type { Internals, SequentialNode } from './internals.js';
export type { KeepOptions } from './kept/kept-node.js';
export { sequenceOverflow } from './protocol/child-counter.js';
export type { Session } from './session.js';
export { CONNECT_OPTIONS } from './settings.js';
export { ofValues } from './watches/iterate.js';
export type { TreeNotice } from './watches/tree-watch.js';
export { hasLostNoChild } from './writes/child-losses.js';
export type { FencedNode } from './writes/fence.js';
export type { WriteExtras } from './nodes/writes.js';
export type { Rewriter } from './nodes/update.js';
export { PathReservations } from './writes/path-reservations.js';
