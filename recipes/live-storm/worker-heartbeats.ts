import { refuseOptions, type WaitOptions } from '../../lib/support/index.js';
import type { CollectionReader } from '../collections/collection-reader.js';
import type { Worker } from '../storm/records.js';
import { workerId } from '../storm/subtree.js';
import { type ExecutorBeat, readExecutorBeats } from '../storm/worker-heartbeats.js';
import type { ExecutorStats, LiveWorkerHeartbeat } from './records.js';
import { workerHeartbeat } from './structs.js';
import { LiveSubtree } from './subtree.js';

/**
 * Reads Storm's `/workerbeats`. By default a worker writes its heartbeat once a minute. The
 * heartbeat outlives the worker. A cluster that uses Pacemaker stores none here. Get it from
 * {@link LiveStorm.workerHeartbeats}.
 *
 * @category A live Storm
 */
export class LiveWorkerHeartbeats extends LiveSubtree {
  /**
   * Opens a reader for a topology's heartbeats, to list, watch or cache them. This sends no
   * request.
   *
   * @param topology The topology's id.
   * @returns The reader, whose ids are `<node>-<port>`.
   * @throws `InvalidOptionError` if `topology` is not a non-empty string.
   * @throws `InvalidPathError` if `topology` is not a valid node name.
   */
  of(topology: string, ...extra: []): CollectionReader<LiveWorkerHeartbeat> {
    refuseOptions('of', extra);
    return this.recordsIn([topology], workerHeartbeat);
  }

  /**
   * Reads a worker's last heartbeat.
   *
   * @param topology The topology's id.
   * @returns The heartbeat, or `undefined` if there is none.
   * @throws `ValidationError` if `worker` is invalid, or the record cannot be decoded.
   * @throws `UnsupportedError` if the record is compressed with zstd, and Node is older than 22.15.
   * @throws The errors of any read: see `ClusterState`.
   */
  async get(
    topology: string,
    worker: Worker,
    options?: WaitOptions,
  ): Promise<LiveWorkerHeartbeat | undefined> {
    return this.of(topology).get(workerId(worker), options);
  }

  /**
   * Reads each executor's heartbeat from the worker to which the executor is assigned. What any
   * other worker reports about that executor is stale, and is ignored.
   *
   * @param topology The topology's id.
   * @param executorNodePort The worker of each executor, as in the topology's
   * {@link LiveAssignment}.
   * @returns The heartbeats by executor. An executor is left out if its worker has no readable
   * heartbeat, or has not reported on it.
   * @throws `ValidationError` if `executorNodePort` is invalid.
   * @throws The errors of any read: see `ClusterState`.
   *
   * @example
   * ```ts
   * for (const [id, { executorNodePort }] of await cluster.assignments.getAll()) {
   *   const beats = await cluster.workerHeartbeats.executorBeats(id, executorNodePort);
   *   for (const [executor, { stats }] of beats) console.log(executor, stats.emitted['600']);
   * }
   * ```
   */
  async executorBeats(
    topology: string,
    executorNodePort: Readonly<Record<string, Worker>>,
    options?: WaitOptions,
  ): Promise<ReadonlyMap<string, ExecutorBeat<ExecutorStats>>> {
    return readExecutorBeats(this.of(topology), executorNodePort, options);
  }
}
