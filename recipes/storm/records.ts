import * as v from 'valibot';
import { isDataObject, shape, wholeNumber } from '../support/json.js';

/**
 * A worker slot: one port on one supervisor's node. Its id is `<node>-<port>`.
 *
 * @category Storm's cluster state
 */
export interface Worker {
  /** The id of the node on which the worker runs, as in the keys of {@link Assignment.nodeHost}. */
  node: string;
  /** The worker's port, from 0 to 65535. */
  port: number;
}

/**
 * The record of where a topology's executors run, like Storm's `Assignment`.
 *
 * @category Storm's cluster state
 */
export interface Assignment {
  /** The worker on which each executor runs, by executor. */
  executorNodePort: Record<string, Worker>;
  /** The directory on Nimbus that holds the topology's code. */
  masterCodeDir?: string;
  /** The host name of each node, by node id. */
  nodeHost?: Record<string, string>;
  /** When each executor was assigned to its worker, in seconds since 1970, by executor. */
  executorStartTimeSecs?: Record<string, number>;
  /** The resources that are assigned to each worker, by worker and then by resource. */
  workerResources?: Record<string, Record<string, number>>;
  /** The user who owns the topology. */
  owner?: string;
}

/**
 * The status of a topology, with Storm's names.
 *
 * @category Storm's cluster state
 */
export type TopologyStatus = 'ACTIVE' | 'INACTIVE' | 'REBALANCING' | 'KILLED';

/**
 * The record of a submitted topology, like Storm's `StormBase`.
 *
 * @category Storm's cluster state
 */
export interface Topology {
  /** The name under which the topology was submitted. It is not the topology's id. */
  name: string;
  /** The topology's current status. */
  status: TopologyStatus;
  /** The number of workers that the topology asks for. */
  numWorkers?: number;
  /** The number of executors, by component. */
  componentExecutors?: Record<string, number>;
  /** When the topology was launched, in seconds since 1970. */
  launchTimeSecs?: number;
  /** The user who owns the topology. */
  owner?: string;
  /** The status before the current one. Storm uses it to return from a rebalance. */
  prevStatus?: TopologyStatus;
  /**
   * The settings for logging tuples, by component: whether it is on, and what percentage of the
   * tuples is sampled.
   */
  componentDebug?: Record<string, { enable?: boolean; samplingPct?: number }>;
}

/**
 * The record by which a supervisor shows that it is alive, like Storm's `SupervisorInfo`. A
 * supervisor is the daemon that runs the workers of one host.
 *
 * @category Storm's cluster state
 */
export interface Supervisor {
  /** The name of the supervisor's host. */
  hostname: string;
  /** When the supervisor wrote this record, in seconds since 1970. */
  timeSecs: number;
  /** The id by which assignments name this supervisor, as the `node` of a worker. */
  assignmentId?: string;
  /** The ports of the worker slots that are in use. */
  usedPorts?: number[];
  /** Any JSON value that describes the supervisor. Storm lists the ports of all its slots here. */
  meta?: unknown;
  /** Labels for a scheduler to use, like Storm's `supervisor.scheduler.meta`. */
  schedulerMeta?: Record<string, string>;
  /** How long the supervisor had been running when it wrote this record, in seconds. */
  uptimeSecs?: number;
  /** The version of the supervisor's software. */
  version?: string;
  /** The supervisor's total capacity, by resource. */
  resourcesMap?: Record<string, number>;
}

/**
 * A worker's heartbeat, like Storm's `ClusterWorkerHeartbeat`.
 *
 * @category Storm's cluster state
 */
export interface WorkerHeartbeat {
  /** When the worker wrote the heartbeat, in seconds since 1970. */
  timeSecs: number;
  /** The id of the worker's topology. */
  stormId?: string;
  /** The statistics of the worker's executors, by executor. */
  executorStats?: Record<string, unknown>;
  /** How long the worker had been running when it wrote the heartbeat, in seconds. */
  uptimeSecs?: number;
}

/**
 * An error that a spout or a bolt has reported, like Storm's `ErrorInfo`.
 *
 * @category Storm's cluster state
 */
export interface ComponentError {
  /** The text of the error, usually with its stack trace. */
  error: string;
  /** When the error happened, in seconds since 1970. */
  errorTimeSecs: number;
  /** The host of the worker that reported the error. */
  host?: string;
  /** The port of the worker that reported the error. */
  port?: number;
}

/**
 * The credentials of a topology, like Storm's `Credentials`.
 *
 * @category Storm's cluster state
 */
export interface Credentials {
  /** The secrets as text, by name. */
  creds: Record<string, string>;
}

/**
 * The record by which a Nimbus shows that it is alive, like Storm's `NimbusSummary`. A Nimbus is a
 * master daemon, of which one leads the cluster.
 *
 * @category Storm's cluster state
 */
export interface Nimbus {
  /** The name of the host on which the Nimbus runs. */
  host: string;
  /** The port on which the Nimbus listens. */
  port: number;
  /** How long the Nimbus had been running when it wrote this record, in seconds. */
  uptimeSecs?: number;
  /**
   * Whether the Nimbus led when it wrote this record. No election updates this field: use
   * {@link StormClusterState.currentLeader} to learn who leads.
   */
  isLeader?: boolean;
  /** The version of the Nimbus's software. */
  version?: string;
}

/**
 * The log levels that are set for a topology at run time, like Storm's `LogConfig`.
 *
 * @category Storm's cluster state
 */
export interface LogConfig {
  /** The setting of each logger as any JSON value, by the logger's name. */
  namedLoggerLevel: Record<string, unknown>;
}

/**
 * A request to profile one worker, like Storm's `ProfileRequest`.
 *
 * @category Storm's cluster state
 */
export interface ProfileRequest {
  /** The worker to profile. */
  nodeInfo: Worker;
  /** What to do. Any text is valid. Storm's actions have names such as `JSTACK_DUMP`. */
  action: string;
  /**
   * A time that goes with the request, such as when the profiling should stop. This package only
   * stores it.
   */
  timeStamp?: number;
}

/**
 * The record of one Nimbus's copy of a blob.
 *
 * @category Storm's cluster state
 */
export interface BlobReplica {
  /** The version of the blob that the Nimbus has, a whole number of at least 0. */
  version: number;
}

export interface BackpressureStamp {
  timeMs: number;
}

/**
 * One version of a secret key for a topology's workers, like Storm's `PrivateWorkerKey`.
 *
 * @category Storm's cluster state
 */
export interface WorkerKey {
  /** The key as text. Encode a binary key as base64. */
  key: string;
  /**
   * When the key expires, in milliseconds since 1970. An expired key can still be read until
   * {@link WorkerKeys.removeExpired} deletes it.
   */
  expirationTimeMillis: number;
  /** The user for whom the key was made. */
  userName?: string;
}

const text = v.optional(v.string());
const number = v.optional(v.number());
const port = wholeNumber(0, 65535);
const status = v.picklist(['ACTIVE', 'INACTIVE', 'REBALANCING', 'KILLED']);

/**
 * A schema for an object that is used as a map. Unlike `v.record`, it keeps keys such as `constructor`,
 * which can be a component's name.
 */
function mapOf<T>(value: v.GenericSchema<unknown, T>): v.GenericSchema<unknown, Record<string, T>> {
  return v.pipe(
    v.custom<object>(isDataObject, 'must be an object'),
    v.transform((object) => new Map(Object.entries(object))),
    v.map(v.string(), value),
    v.transform((entries) => Object.fromEntries(entries)),
  );
}

const worker = shape<Worker>({ node: v.string(), port });

export const schemas = {
  worker,
  object: mapOf(v.unknown()),
  executorNodePort: mapOf(worker),
  assignment: shape<Assignment>({
    executorNodePort: mapOf(worker),
    masterCodeDir: text,
    nodeHost: v.optional(mapOf(v.string())),
    executorStartTimeSecs: v.optional(mapOf(v.number())),
    workerResources: v.optional(mapOf(mapOf(v.number()))),
    owner: text,
  }),
  topology: shape<Topology>({
    name: v.string(),
    status,
    numWorkers: v.optional(wholeNumber()),
    componentExecutors: v.optional(mapOf(wholeNumber())),
    launchTimeSecs: number,
    owner: text,
    prevStatus: v.optional(status),
    componentDebug: v.optional(
      mapOf(v.looseObject({ enable: v.optional(v.boolean()), samplingPct: number })),
    ),
  }),
  supervisor: shape<Supervisor>({
    hostname: v.string(),
    timeSecs: v.number(),
    assignmentId: text,
    usedPorts: v.optional(v.array(port)),
    meta: v.optional(v.unknown()),
    schedulerMeta: v.optional(mapOf(v.string())),
    uptimeSecs: number,
    version: text,
    resourcesMap: v.optional(mapOf(v.number())),
  }),
  workerHeartbeat: shape<WorkerHeartbeat>({
    timeSecs: v.number(),
    stormId: text,
    executorStats: v.optional(mapOf(v.unknown())),
    uptimeSecs: number,
  }),
  componentError: shape<ComponentError>({
    error: v.string(),
    errorTimeSecs: v.number(),
    host: text,
    port: v.optional(port),
  }),
  credentials: shape<Credentials>({ creds: mapOf(v.string()) }),
  nimbus: shape<Nimbus>({
    host: v.string(),
    port,
    uptimeSecs: number,
    isLeader: v.optional(v.boolean()),
    version: text,
  }),
  logConfig: shape<LogConfig>({ namedLoggerLevel: mapOf(v.unknown()) }),
  profileRequest: shape<ProfileRequest>({
    nodeInfo: worker,
    action: v.string(),
    timeStamp: number,
  }),
  blobReplica: shape<BlobReplica>({ version: wholeNumber() }),
  keyVersion: wholeNumber(),
  backpressureStamp: shape<BackpressureStamp>({ timeMs: v.number() }),
  workerKey: shape<WorkerKey>({
    key: v.string(),
    expirationTimeMillis: v.number(),
    userName: text,
  }),
};
