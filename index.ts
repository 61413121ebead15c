/// <reference types="node" preserve="true" />
export { CREATOR_ONLY_ACL, digestAclEntry, Perms } from './lib/acl.js';
export type { Acl, AclEntry, Auth } from './lib/acl.js';
export { ClusterState } from './lib/cluster-state.js';
export type {
  ConnectionState,
  OperationMessage,
  RetryMessage,
  SessionMessage,
} from './lib/diagnostics.js';
export {
  BadVersionError,
  BindingError,
  ClosedError,
  ClusterStateError,
  ConnectionError,
  DataTooLargeError,
  InvalidDataError,
  InvalidOptionError,
  InvalidPathError,
  LeaseLapsedError,
  NoAuthError,
  NodeExistsError,
  NoNodeError,
  NotEmptyError,
  OutcomeUnknownError,
  ServerError,
  SessionLostError,
} from './lib/errors.js';
export type { ErrorDetails } from './lib/errors.js';
export type { CreateMode } from './lib/driver/connection.js';
export type { Updater } from './lib/operations/write.js';
export type { NodeCallback } from './lib/watches/callback-registry.js';
export type { Inspection } from './lib/inspection.js';
export type { Data, NodeEvent, Stat, ZNode } from './lib/node.js';
export type {
  CreateOptions,
  DeleteOptions,
  EphemeralOptions,
  ReadOptions,
  SetDataOptions,
  TreeOptions,
  WriteOptions,
} from './lib/options.js';
export type { ConnectOptions, RetryOptions } from './lib/settings.js';
export type { WaitOptions } from './lib/waiting.js';
export type { TreeEvent } from './lib/watches/tree-watch.js';

export { LeaderLatch } from './recipes/leader/leader-latch.js';
export type { LatchOptions } from './recipes/leader/leader-latch.js';
export type { Leadership, ResignOptions } from './recipes/leader/leadership.js';
export type { LeaderTask } from './recipes/leader/leader-task.js';
export { Election } from './recipes/leader/election.js';
export type { ElectionOptions, RoleMessage } from './recipes/leader/election.js';
export { ForeignNodeError, SequenceOverflowError } from './recipes/tickets/errors.js';

export type * from './recipes/flink/contract.js';
export { DefaultLeaderElectionService } from './recipes/flink/election-service.js';
export type { ElectionServiceOptions } from './recipes/flink/election-service.js';
export { DefaultLeaderRetrievalService } from './recipes/flink/retrieval-service.js';
export type { RetrievalServiceOptions } from './recipes/flink/retrieval-service.js';
export {
  StandaloneLeaderElectionService,
  StandaloneLeaderRetrievalService,
} from './recipes/flink/standalone.js';

export { MachineIdDistributor } from './recipes/machine-id/distributor.js';
export type {
  DistributeOptions,
  DistributorOptions,
  GuardOptions,
  MachineIdHolder,
} from './recipes/machine-id/distributor.js';
export * from './recipes/machine-id/errors.js';
export type { MachineIdOptions } from './recipes/machine-id/guarded-machine.js';
export { DefaultMachineIdGuarder } from './recipes/machine-id/guarder.js';
export type { GuarderOptions, GuardianState } from './recipes/machine-id/guarder.js';
export type { Instance } from './recipes/machine-id/instance.js';
export { SnowflakeLayout } from './recipes/machine-id/layout.js';
export type {
  LayoutFields,
  LayoutName,
  LayoutOption,
  SnowflakeParts,
} from './recipes/machine-id/layout.js';
export { FileLocalState, MemoryLocalState } from './recipes/machine-id/local-state.js';
export type { LocalState, LocalStateStorage } from './recipes/machine-id/local-state.js';
export type { Machine } from './recipes/machine-id/machine.js';
export { MachineIdLease } from './recipes/machine-id/machine-id-lease.js';
export { Snowflake } from './recipes/machine-id/snowflake.js';

export { StormClusterState } from './recipes/storm/storm-cluster-state.js';
export type { StormOptions } from './recipes/storm/storm-cluster-state.js';
export type { Backpressure } from './recipes/storm/backpressure.js';
export type { Blobs } from './recipes/storm/blobs.js';
export type { Collection, CollectionOptions } from './recipes/storm/collection.js';
export type { Versioned } from './recipes/storm/collection-reader.js';
export type { ComponentErrors, ErrorReport } from './recipes/storm/component-errors.js';
export type { ProfileRequests } from './recipes/storm/profile-requests.js';
export type {
  Assignment,
  BlobReplica,
  ComponentError,
  Credentials,
  LogConfig,
  Nimbus,
  ProfileRequest,
  Supervisor,
  Topology,
  TopologyStatus,
  Worker,
  WorkerHeartbeat,
  WorkerKey,
} from './recipes/storm/records.js';
export type { Topologies } from './recipes/storm/topologies.js';
export type { ExecutorBeat, WorkerHeartbeats } from './recipes/storm/worker-heartbeats.js';
export type { WorkerKeys } from './recipes/storm/worker-keys.js';
export { ValidationError } from './recipes/support/json.js';

export type { Hold } from './recipes/locks/hold.js';
export type { Lock, LockOptions, TryOptions } from './recipes/locks/lock.js';
export { Mutex } from './recipes/locks/mutex.js';
export type { MutexOptions } from './recipes/locks/mutex.js';
export { ReadWriteLock } from './recipes/locks/read-write-lock.js';
export { Semaphore } from './recipes/locks/semaphore.js';
export type { SemaphoreOptions } from './recipes/locks/semaphore.js';
export { Barrier } from './recipes/barriers/barrier.js';
export { DoubleBarrier } from './recipes/barriers/double-barrier.js';
export type { DoubleBarrierOptions } from './recipes/barriers/double-barrier.js';
export { AtomicLong, SharedCount, SharedValue } from './recipes/shared/values.js';
export type { SeedOptions } from './recipes/shared/values.js';
export { GroupMember } from './recipes/discovery/group-member.js';
export type { GroupMemberOptions } from './recipes/discovery/group-member.js';
export { ServiceDiscovery } from './recipes/discovery/service-discovery.js';
export type {
  NewServiceInstance,
  ServiceDetails,
  ServiceInstance,
  UriSpec,
} from './recipes/discovery/service-instance.js';
export type { ProviderOptions, ServiceProvider } from './recipes/discovery/service-provider.js';
export type { ServiceRegistration } from './recipes/discovery/service-registration.js';
