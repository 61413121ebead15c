// The one door into `lib/`: recipes and the testing kit import nothing else of it.

export { ClusterState, internalsOf } from './cluster-state.js';
export type { Internals, TicketNode, TicketRequest } from './recipe-api/internals.js';
export type { Session } from './recipe-api/session.js';

export * from './errors.js';
export type * from './options.js';
export { CONNECT_OPTIONS } from './settings.js';
export type { ConnectOptions } from './settings.js';
export { formatHost, type Host, parseConnectString } from './session/connect-string.js';

export * from './nodes/node.js';
export * from './nodes/paths.js';
export { type Acl, type AclEntry, CREATOR_ONLY_ACL, Perms } from './nodes/acl.js';
export { hasLostNoChild } from './nodes/child-losses.js';
export { protectedName } from './nodes/create.js';
export type { Fence, FencedNode } from './nodes/fence.js';
export type { KeepOptions } from './nodes/kept-node.js';
export type { TransactionOperation } from './nodes/transaction-types.js';
export type { Rewriter } from './nodes/update.js';
export { ignoreRace } from './nodes/versioned.js';
export { WriteOrder } from './nodes/write-order.js';
export type { TreeEvent, TreeNotice } from './watches/tree-watch.js';
export type { WatchNotice } from './watches/watch-registry.js';

export * from './support/bulk.js';
export * from './support/checks.js';
export { wallTime } from './support/clock.js';
export * from './support/closeable.js';
export * from './support/error-stream.js';
export * from './support/fifo.js';
export * from './support/lifetime.js';
export * from './support/resource.js';
export * from './support/retry.js';
export { DRAIN_MS, type Drainable } from './support/scope.js';
export { HeldNode, REVOKE } from './hold/held-node.js';
export { Hold } from './hold/hold.js';
export { NodeGuard } from './hold/node-guard.js';
export { announce, type HoldKind } from './hold/telemetry.js';
export type { Term } from './hold/term.js';
export * from './support/waiting.js';
export { ofValues } from './watches/iterate.js';
export { Cache } from './watches/cache.js';
