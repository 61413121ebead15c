import type { FenceOptions } from '../../lib/index.js';
import { refuseOptions, type WaitOptions } from '../../lib/support/index.js';
import type { Collection } from '../collections/collection.js';
import type { CollectionReader } from '../collections/collection-reader.js';
import { GIVEN, parseWith } from '../support/json.js';
import { schemas, type Worker, type WorkerHeartbeat } from './records.js';
import { Subtree, workerId } from './subtree.js';

/**
 * One executor's part of its worker's heartbeat, as `executorBeats` returns it.
 *
 * @category Storm's cluster state
 */
export interface ExecutorBeat<Stats = unknown> {
  /** When the worker wrote the heartbeat, in seconds since 1970. */
  readonly timeSecs: number;
  /** How long the worker had been running, in seconds, if the heartbeat says so. */
  readonly uptimeSecs: number | undefined;
  /** The executor's entry in the heartbeat's `executorStats`. */
  readonly stats: Stats;
}

/**
 * The heartbeats of each topology's workers, like Storm's `/workerbeats`. A heartbeat outlives its
 * worker, so only its age tells whether the worker is alive. Get it from
 * {@link StormClusterState.workerHeartbeats}.
 *
 * @category Storm's cluster state
 */
export class WorkerHeartbeats extends Subtree {
  /**
   * Opens the collection of a topology's heartbeats, to list, watch or cache them. This sends no
   * request.
   *
   * @param topology The topology's id.
   * @returns The collection, whose ids are `<node>-<port>`.
   * @throws {@link InvalidOptionError} if `topology` is not a string.
   */
  of(topology: string, ...extra: []): Collection<WorkerHeartbeat> {
    refuseOptions('of', extra);
    return this.layer.collection(this.folder(topology), schemas.workerHeartbeat);
  }

  /**
   * Stores a worker's heartbeat, replacing its last one.
   *
   * @param topology The topology's id.
   * @returns A promise that resolves once the heartbeat is stored.
   * @throws {@link ValidationError} if `worker` or `heartbeat` is invalid.
   * @throws The errors of any write: see {@link ClusterState}.
   */
  async set(
    topology: string,
    worker: Worker,
    heartbeat: WorkerHeartbeat,
    options?: FenceOptions,
  ): Promise<void> {
    await this.of(topology).set(workerId(worker), heartbeat, options);
  }

  /**
   * Reads a worker's last heartbeat.
   *
   * @param topology The topology's id.
   * @returns The heartbeat, or `undefined` if there is none.
   * @throws {@link ValidationError} if `worker` or the stored heartbeat is invalid.
   * @throws The errors of any read: see {@link ClusterState}.
   */
  async get(
    topology: string,
    worker: Worker,
    options?: WaitOptions,
  ): Promise<WorkerHeartbeat | undefined> {
    return this.of(topology).get(workerId(worker), options);
  }

  /**
   * Deletes a worker's heartbeat. It is not an error if there is none.
   *
   * @param topology The topology's id.
   * @returns A promise that resolves once the heartbeat is gone.
   * @throws {@link ValidationError} if `worker` is not a valid {@link Worker}.
   * @throws The errors of any write: see {@link ClusterState}.
   */
  async delete(topology: string, worker: Worker, options?: FenceOptions): Promise<void> {
    await this.of(topology).delete(workerId(worker), options);
  }

  /**
   * Reads each executor's heartbeat from the worker to which the executor is assigned. What any
   * other worker reports about that executor is stale, and is ignored.
   *
   * @param topology The topology's id.
   * @param executorNodePort The worker of each executor, as in the topology's {@link Assignment}.
   * @returns The heartbeats by executor. An executor is left out if its worker has no valid
   * heartbeat, or has not reported on it.
   * @throws {@link ValidationError} if `executorNodePort` is invalid.
   * @throws The errors of any read: see {@link ClusterState}.
   */
  async executorBeats(
    topology: string,
    executorNodePort: Readonly<Record<string, Worker>>,
    options?: WaitOptions,
  ): Promise<ReadonlyMap<string, ExecutorBeat>> {
    return readExecutorBeats(this.of(topology), executorNodePort, options);
  }
}

export async function readExecutorBeats<Stats>(
  workers: CollectionReader<WorkerHeartbeat & { executorStats?: Record<string, Stats> }>,
  executorNodePort: Readonly<Record<string, Worker>>,
  options?: WaitOptions,
): Promise<ReadonlyMap<string, ExecutorBeat<Stats>>> {
  const assigned = parseWith(schemas.executorNodePort, executorNodePort, GIVEN, 'executorNodePort');
  const heartbeats = await workers.getAll(options);
  const beats = new Map<string, ExecutorBeat<Stats>>();
  for (const [executor, worker] of Object.entries(assigned)) {
    const heartbeat = heartbeats.get(workerId(worker));
    if (!heartbeat?.executorStats || !Object.hasOwn(heartbeat.executorStats, executor)) continue;
    const { timeSecs, uptimeSecs, executorStats } = heartbeat;
    beats.set(executor, { timeSecs, uptimeSecs, stats: executorStats[executor] as Stats });
  }
  return beats;
}
