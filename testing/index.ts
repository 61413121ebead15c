/// <reference types="node" preserve="true" />
/**
 * ZooKeeper servers for tests, and faults to test against. {@link startZooKeeper} starts one
 * server, {@link startEnsemble} starts three, and a {@link FaultProxy} breaks a client's link to
 * them.
 *
 * Servers and proxies run under a helper process, so they work while the test's event loop is
 * blocked, and they end when the test's process does. Keep this module out of bundles.
 *
 * @module zk-cluster-state/testing
 */
export { startEnsemble, TestEnsemble, TestServer } from './ensemble.js';
export type { EnsembleOptions } from './ensemble.js';

export { FaultProxy } from './fault-proxy.js';
export { availableRuntimes } from './runtimes.js';
export type { Runtime } from './runtimes.js';
export type { Certificate } from './certificates.js';
export type { SecurityOptions, TestConnectOptions } from './security.js';
export type { ProxyStats } from './host/client-proxy.js';
export type { LossRule } from './host/loss-rules.js';
export type { Operation } from './host/requests.js';
export { startZooKeeper, TestZooKeeper } from './zookeeper.js';
export type { ServerOptions, ZooKeeperOptions } from './zookeeper.js';
