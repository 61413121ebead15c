/// <reference types="node" preserve="true" />
export { LiveStorm, type LiveStormOptions } from './live-storm.js';
export type { CollectionReader } from '../collections/collection-reader.js';
export type { LiveComponentErrors } from './component-errors.js';
export type * from './records.js';
export type { LiveTopologies } from './topologies.js';
export type { LiveWorkerHeartbeats } from './worker-heartbeats.js';
