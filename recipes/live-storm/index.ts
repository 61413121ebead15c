/// <reference types="node" preserve="true" />
/**
 * Reads and watches what a running Apache Storm cluster keeps in ZooKeeper: its leader,
 * supervisors, topologies, assignments, heartbeats and errors. Start with {@link LiveStorm}.
 *
 * @module zk-cluster-state/live-storm
 */
export { LiveStorm, type LiveStormOptions } from './live-storm.js';
export type { CollectionReader } from '../collections/collection-reader.js';
export type { LiveComponentErrors } from './component-errors.js';
export type * from './records.js';
export type { LiveTopologies } from './topologies.js';
export type { LiveWorkerHeartbeats } from './worker-heartbeats.js';
