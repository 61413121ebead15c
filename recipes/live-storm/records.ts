import type {
  Assignment,
  LogConfig,
  Nimbus,
  Supervisor,
  Topology,
  WorkerHeartbeat,
} from '../storm/records.js';

/**
 * The record of where a topology's executors run, decoded from Storm's `Assignment`. An executor's
 * key is `<first task>-<last task>`, such as `2-3`.
 *
 * @category A live Storm
 */
export interface LiveAssignment extends Omit<Assignment, 'workerResources'> {
  /** The resources that are assigned to each worker, by `<node>-<port>`. */
  workerResources?: Record<string, WorkerResources>;
  /**
   * The off-heap memory that the topology's workers share on each node, in megabytes, by node id.
   */
  totalSharedOffHeap?: Record<string, number>;
}

/**
 * The resources that Storm's scheduler has assigned to one worker.
 *
 * @category A live Storm
 */
export interface WorkerResources {
  /** The memory on the JVM's heap, in megabytes. */
  memOnHeap?: number;
  /** The memory off the JVM's heap, in megabytes. */
  memOffHeap?: number;
  /** The CPU, in percent of one core. */
  cpu?: number;
  /** The shared memory on the heap, in megabytes. Storm uses it only for accounting. */
  sharedMemOnHeap?: number;
  /** The shared memory off the heap, in megabytes. Storm uses it only for accounting. */
  sharedMemOffHeap?: number;
  /** The amount of each resource, by name. It includes generic resources, such as GPUs. */
  resources?: Record<string, number>;
  /** The amount of each shared resource, by name. */
  sharedResources?: Record<string, number>;
}

/**
 * The record of a submitted topology, decoded from Storm's `StormBase`.
 *
 * @category A live Storm
 */
export interface LiveTopology extends Topology {
  /**
   * The options of the last kill or rebalance. For a kill, `waitSecs` is the time in seconds
   * between deactivating the spouts and stopping the workers.
   */
  topologyActionOptions?: {
    killOptions?: { waitSecs?: number };
    rebalanceOptions?: RebalanceOptions;
  };
  /** The authenticated principal that submitted the topology. */
  principal?: string;
  /** The version that the topology's submitter gave it, in the setting `topology.version`. */
  topologyVersion?: string;
}

/**
 * The changes that a rebalance of a topology has asked for.
 *
 * @category A live Storm
 */
export interface RebalanceOptions {
  /** The time between deactivating the spouts and moving the executors, in seconds. */
  waitSecs?: number;
  /** The new number of workers. */
  numWorkers?: number;
  /** The new number of executors, by component. */
  numExecutors?: Record<string, number>;
  /** The new amounts of resources, by component and then by resource. */
  topologyResourcesOverrides?: Record<string, Record<string, number>>;
  /** The overridden configuration, as JSON text. */
  topologyConfOverrides?: string;
  /** The authenticated principal that asked for the rebalance. */
  principal?: string;
}

/**
 * The record of a live supervisor, decoded from Storm's `SupervisorInfo`.
 *
 * @category A live Storm
 */
export interface LiveSupervisor extends Supervisor {
  /** The ports of all the supervisor's worker slots. */
  meta?: number[];
  /** The port of the supervisor's Thrift server. */
  serverPort?: number;
}

/**
 * The record of a live Nimbus, decoded from Storm's `NimbusSummary`. It has no `isLeader`, because
 * Storm always stores that as false. Use {@link LiveStorm.currentLeader} instead.
 *
 * @category A live Storm
 */
export interface LiveNimbus extends Omit<Nimbus, 'uptimeSecs' | 'isLeader'> {
  /**
   * When this Nimbus started, in seconds since 1970. Storm stores this time in its field
   * `uptime_secs`.
   */
  startTimeSecs?: number;
  /** The port on which the Nimbus listens for TLS connections. An older Storm does not store it. */
  tlsPort?: number;
}

/**
 * A worker's heartbeat, decoded from Storm's `ClusterWorkerHeartbeat`.
 *
 * @category A live Storm
 */
export interface LiveWorkerHeartbeat extends WorkerHeartbeat {
  /** The statistics of the worker's executors, by `<first task>-<last task>`. */
  executorStats?: Record<string, ExecutorStats>;
}

/**
 * One statistic, by time window and then by stream. The windows are `600`, `10800` and `86400`
 * (seconds), and `:all-time`.
 *
 * @category A live Storm
 */
export type StreamFigures = Record<string, Record<string, number>>;

/**
 * One statistic of a bolt's input: by time window as in {@link StreamFigures}, then by the
 * component that sent the tuples, and then by stream.
 *
 * @category A live Storm
 */
export type InputFigures = Record<string, Record<string, Record<string, number>>>;

/**
 * The statistics of one executor, as of its worker's last heartbeat.
 *
 * @category A live Storm
 */
export interface ExecutorStats {
  /** The number of tuples that the executor has emitted. */
  emitted: StreamFigures;
  /**
   * The number of tuples that it has sent to other tasks. A tuple counts once for each receiver.
   */
  transferred: StreamFigures;
  /** The statistics that depend on the kind of executor. Either `bolt` or `spout` is set. */
  specific: { bolt?: BoltStats; spout?: SpoutStats };
  /** The sampling rate: one tuple in this many is sampled. The counts are already scaled by it. */
  rate: number;
}

/**
 * The statistics that only a bolt's executor has.
 *
 * @category A live Storm
 */
export interface BoltStats {
  /** The number of input tuples that the bolt has acked. */
  acked: InputFigures;
  /** The number of input tuples that the bolt has failed. */
  failed: InputFigures;
  /** The average time from receiving a tuple to acking it, in milliseconds. */
  processMsAvg: InputFigures;
  /** The number of input tuples that the bolt has executed. */
  executed: InputFigures;
  /** The average time that the bolt's `execute` method took for a tuple, in milliseconds. */
  executeMsAvg: InputFigures;
}

/**
 * The statistics that only a spout's executor has.
 *
 * @category A live Storm
 */
export interface SpoutStats {
  /** The number of the spout's tuples that were fully processed. */
  acked: StreamFigures;
  /** The number of the spout's tuples that failed or timed out. */
  failed: StreamFigures;
  /** The average time from emitting a tuple until it was fully processed, in milliseconds. */
  completeMsAvg: StreamFigures;
}

/**
 * The log levels that were set for a topology at run time, decoded from Storm's `LogConfig`.
 *
 * @category A live Storm
 */
export interface LiveLogConfig extends LogConfig {
  /** The setting of each logger, by the logger's name. */
  namedLoggerLevel: Record<string, LogLevel>;
}

/**
 * The level that was set for one logger at run time.
 *
 * @category A live Storm
 */
export interface LogLevel {
  /** What the last request did to this setting. */
  action: 'UNCHANGED' | 'UPDATE' | 'REMOVE';
  /** The level that the logger is to have, such as `DEBUG`. */
  targetLogLevel?: string;
  /** How long the logger keeps that level, in seconds. With 0 it is never reset. */
  resetLogLevelTimeoutSecs?: number;
  /** When the level is reset, in milliseconds since 1970. */
  resetLogLevelTimeoutEpoch?: number;
  /** The level to which the logger is reset. */
  resetLogLevel?: string;
}
