/// <reference types="node" preserve="true" />
/**
 * A ZooKeeper client for Node.js, with recipes in the manner of Apache Curator: leader election,
 * locks, work queues, schedules, service discovery and machine ids.
 *
 * Start with {@link ClusterState}, the client on which every recipe runs. {@link StormClusterState}
 * adds typed records in the layout of Apache Storm's cluster state.
 *
 * @module zk-cluster-state
 */
export * from './lib/index.js';

export { LeaderLatch } from './recipes/leader/leader-latch.js';
export type { LatchOptions, LeaderTask } from './recipes/leader/leader-latch.js';
export type { Task } from './recipes/support/role.js';
export type { Leadership, ResignOptions } from './recipes/leader/leadership.js';
export { Election } from './recipes/leader/election.js';
export type { ElectionOptions, RoleMessage } from './recipes/leader/election.js';
export * from './recipes/wait-queue/errors.js';
export type { Participant } from './recipes/wait-queue/participants.js';
export { requestResignation } from './recipes/wait-queue/resignation.js';
export type { ResignationOptions } from './recipes/wait-queue/resignation.js';

export type * from './recipes/flink/contract.js';
export { DefaultLeaderElectionService } from './recipes/flink/election-service.js';
export type { ElectionServiceOptions } from './recipes/flink/election-service.js';
export { DefaultLeaderRetrievalService } from './recipes/flink/retrieval-service.js';
export type { RetrievalServiceOptions } from './recipes/flink/retrieval-service.js';
export {
  StandaloneLeaderElectionService,
  StandaloneLeaderRetrievalService,
} from './recipes/flink/standalone.js';

export type { CosIdOption } from './recipes/machine-id/cosid/options.js';
export type { FriendlyOptions } from './recipes/machine-id/friendly.js';
export { MachineIdDistributor } from './recipes/machine-id/cosid/distributor.js';
export type {
  DistributeOptions,
  DistributorOptions,
  GuardOptions,
} from './recipes/machine-id/cosid/distributor.js';
export * from './recipes/machine-id/errors.js';
export type { MachineIdOptions } from './recipes/machine-id/machine-id.js';
export type { MachineIdHolder } from './recipes/machine-id/holders.js';
export { DefaultMachineIdGuarder } from './recipes/machine-id/cosid/guarder.js';
export type { GuarderOptions, GuardianState } from './recipes/machine-id/cosid/guarder.js';
export type { Instance } from './recipes/machine-id/instance.js';
export { SnowflakeLayout } from './recipes/machine-id/layout.js';
export type { LayoutName, LayoutOption } from './recipes/machine-id/layout.js';
export type * from './recipes/machine-id/layout-types.js';
export { FileLocalState, MemoryLocalState } from './recipes/machine-id/local-state.js';
export type { LocalState, LocalStateStorage } from './recipes/machine-id/local-state.js';
export type { Machine } from './recipes/machine-id/machine.js';
export { MachineIdLease } from './recipes/machine-id/cosid/lease.js';
export { Snowflake } from './recipes/machine-id/snowflake.js';

export { StormClusterState } from './recipes/storm/storm-cluster-state.js';
export type { StormOptions } from './recipes/storm/storm-cluster-state.js';
export type { Backpressure } from './recipes/storm/backpressure.js';
export type { Blobs } from './recipes/storm/blobs.js';
export { type Codec, codecs, type ReadOnlyCodec } from './recipes/collections/codecs.js';
export { Collection } from './recipes/collections/collection.js';
export type {
  CollectionOptions,
  NewCollectionOptions,
  RecordOptions,
} from './recipes/collections/collection.js';
export type {
  CollectionCache,
  CollectionCacheOptions,
} from './recipes/collections/collection-cache.js';
export type { Transaction } from './recipes/collections/transaction.js';
export type { Versioned } from './recipes/collections/collection-reader.js';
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

export type {
  AcquireOptions,
  Lock,
  LockOptions,
  LockRunOptions,
  TryOptions,
} from './recipes/locks/lock.js';
export { KeyedMutex } from './recipes/locks/keyed-mutex.js';
export type { KeyedMutexOptions } from './recipes/locks/keyed-mutex.js';
export { Mutex } from './recipes/locks/mutex.js';
export type { MutexOptions } from './recipes/locks/mutex.js';
export { ReadWriteLock } from './recipes/locks/read-write-lock.js';
export { Semaphore } from './recipes/locks/semaphore.js';
export type { SemaphoreOptions } from './recipes/locks/semaphore.js';
export { Barrier } from './recipes/barriers/barrier.js';
export { DoubleBarrier } from './recipes/barriers/double-barrier.js';
export type { DoubleBarrierOptions } from './recipes/barriers/double-barrier.js';
export { AtomicLong, SharedCount, SharedValue } from './recipes/values/values.js';
export type { SeedOptions } from './recipes/values/values.js';
export { GroupMember } from './recipes/discovery/group-member.js';
export type { GroupMemberOptions } from './recipes/discovery/group-member.js';
export { ServiceDiscovery } from './recipes/discovery/service-discovery.js';
export type * from './recipes/discovery/instance-types.js';
export type { ProviderOptions, ServiceProvider } from './recipes/discovery/service-provider.js';
export type { ServiceRegistration } from './recipes/discovery/service-registration.js';

export { Partitioner } from './recipes/work/partitions/partitioner.js';
export type { PartitionerOptions } from './recipes/work/partitions/partitioner.js';
export type { Ownership, OwnerTask } from './recipes/work/partitions/share.js';
export { readPartitionOwners } from './recipes/work/partitions/owners.js';
export { partitionFor } from './recipes/work/partitions/partition-list.js';
export type { Partitions } from './recipes/work/partitions/partition-list.js';
export { WorkQueue } from './recipes/work/queue/work-queue.js';
export type {
  DeadLettersOptions,
  InputOf,
  ItemOptions,
  ItemsOptions,
  PutOptions,
  WorkQueueOptions,
} from './recipes/work/queue/work-queue.js';
export type { NackOptions, WorkItem } from './recipes/work/queue/work-item.js';
export type { QueuedItem } from './recipes/work/queue/items.js';
export type { DeadLetter } from './recipes/work/queue/dead-letters.js';
export type { AgeOptions, HeldItem, QueueMessage, QueueStats } from './recipes/work/queue/stats.js';
export type { Backoff } from './recipes/support/backoff.js';
export { Schedule } from './recipes/work/schedule/schedule.js';
export type { ScheduledRun, ScheduleOptions } from './recipes/work/schedule/schedule.js';
export type { CatchUp, CurrentRun, HistoryEntry } from './recipes/work/schedule/ledger.js';
export {
  pauseSchedule,
  readSchedule,
  resumeSchedule,
  skipSchedule,
  triggerSchedule,
} from './recipes/work/schedule/store.js';
export type { ScheduleMessage, ScheduleStatus } from './recipes/work/schedule/store.js';
export type { Timing } from './recipes/work/schedule/timetable.js';
export type { ConsumeOptions, QueueConsumer } from './recipes/work/queue/consumer.js';
export { runOnce } from './recipes/work/run-once.js';
export type { RunOnceOptions } from './recipes/work/run-once.js';
export * from './recipes/work/errors.js';
export * from './recipes/work/schedule/errors.js';
