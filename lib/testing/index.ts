/// <reference types="node" preserve="true" />
export { startEnsemble, TestEnsemble, TestServer } from './ensemble.js';

export { FaultProxy } from './fault-proxy.js';
export { availableRuntimes } from './runtimes.js';
export type { Runtime } from './runtimes.js';
export type { LossRule, ProxyStats } from './host/client-proxy.js';
export type { Operation } from './host/wire.js';
export { startZooKeeper, TestZooKeeper } from './zookeeper.js';
export type { ServerOptions, ZooKeeperOptions } from './zookeeper.js';
