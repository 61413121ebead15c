// All that recipes may use of the client beyond its public API. There are at most eight names, and
// docs/internals/architecture.md gives the reason for each.

export { extendedWrites, ownedBy, watchTreeChanges } from './cluster-state.js';
export { HeldNode } from './hold/held-node.js';
export { runLoop } from './hold/loop.js';
export { NodeGuard } from './hold/node-guard.js';
export { waitUnlessOffline } from './view.js';
export { ChildWatch } from './watches/child-watch.js';
