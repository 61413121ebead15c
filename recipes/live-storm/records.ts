import type {
  Assignment,
  LogConfig,
  Nimbus,
  Supervisor,
  Topology,
  WorkerHeartbeat,
} from '../storm/records.js';

/** An executor's key is `<first task>-<last task>`, and a worker's is `<node>-<port>`. */
export interface LiveAssignment extends Omit<Assignment, 'workerResources'> {
  workerResources?: Record<string, WorkerResources>;
  /** Megabytes, by node. */
  totalSharedOffHeap?: Record<string, number>;
}

/** Memory is in megabytes, and `cpu` in percent of one core. */
export interface WorkerResources {
  memOnHeap?: number;
  memOffHeap?: number;
  cpu?: number;
  sharedMemOnHeap?: number;
  sharedMemOffHeap?: number;
  resources?: Record<string, number>;
  sharedResources?: Record<string, number>;
}

export interface LiveTopology extends Topology {
  /** What the last kill or rebalance asked for. */
  topologyActionOptions?: {
    killOptions?: { waitSecs?: number };
    rebalanceOptions?: RebalanceOptions;
  };
  principal?: string;
  topologyVersion?: string;
}

export interface RebalanceOptions {
  waitSecs?: number;
  numWorkers?: number;
  /** By component. */
  numExecutors?: Record<string, number>;
  /** By component, then resource. */
  topologyResourcesOverrides?: Record<string, Record<string, number>>;
  /** JSON. */
  topologyConfOverrides?: string;
  principal?: string;
}

export interface LiveSupervisor extends Supervisor {
  /** The ports of all its slots. */
  meta?: number[];
  serverPort?: number;
}

/** It has no `isLeader`, which Storm always stores as false: see `currentLeader`. */
export interface LiveNimbus extends Omit<Nimbus, 'uptimeSecs' | 'isLeader'> {
  /** Storm stores this under the name of the uptime. */
  startTimeSecs?: number;
  tlsPort?: number;
}

export interface LiveWorkerHeartbeat extends WorkerHeartbeat {
  executorStats?: Record<string, ExecutorStats>;
}

/** By window (`600`, `10800` and `86400` seconds, and `:all-time`), then by stream. */
export type StreamFigures = Record<string, Record<string, number>>;

/** By window, then by the component that sent the tuples, then by stream. */
export type InputFigures = Record<string, Record<string, Record<string, number>>>;

export interface ExecutorStats {
  emitted: StreamFigures;
  transferred: StreamFigures;
  /** One of the two. */
  specific: { bolt?: BoltStats; spout?: SpoutStats };
  /** One tuple in this many is sampled. The counts are already scaled by it. */
  rate: number;
}

export interface BoltStats {
  acked: InputFigures;
  failed: InputFigures;
  processMsAvg: InputFigures;
  executed: InputFigures;
  executeMsAvg: InputFigures;
}

export interface SpoutStats {
  acked: StreamFigures;
  failed: StreamFigures;
  completeMsAvg: StreamFigures;
}

export interface LiveLogConfig extends LogConfig {
  namedLoggerLevel: Record<string, LogLevel>;
}

export interface LogLevel {
  action: 'UNCHANGED' | 'UPDATE' | 'REMOVE';
  targetLogLevel?: string;
  resetLogLevelTimeoutSecs?: number;
  /** In milliseconds since 1970. */
  resetLogLevelTimeoutEpoch?: number;
  resetLogLevel?: string;
}
