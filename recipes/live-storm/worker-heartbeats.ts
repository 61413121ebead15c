import { refuseOptions, type WaitOptions } from '../../lib/support/index.js';
import type { CollectionReader } from '../collections/collection-reader.js';
import type { Worker } from '../storm/records.js';
import { workerId } from '../storm/subtree.js';
import { type ExecutorBeat, readExecutorBeats } from '../storm/worker-heartbeats.js';
import type { ExecutorStats, LiveWorkerHeartbeat } from './records.js';
import { workerHeartbeat } from './structs.js';
import { LiveSubtree } from './subtree.js';

/** Storm's `/workerbeats`. A worker writes its own once a minute by default, and it outlives the worker. */
export class LiveWorkerHeartbeats extends LiveSubtree {
  /** A topology's heartbeats, by `<node>-<port>`. */
  of(topology: string, ...extra: []): CollectionReader<LiveWorkerHeartbeat> {
    refuseOptions('of', extra);
    return this.recordsIn([topology], workerHeartbeat);
  }

  async get(
    topology: string,
    worker: Worker,
    options?: WaitOptions,
  ): Promise<LiveWorkerHeartbeat | undefined> {
    return this.of(topology).get(workerId(worker), options);
  }

  /** The beat of each executor that the worker assigned to it reports. Others' reports are stale. */
  async executorBeats(
    topology: string,
    executorNodePort: Readonly<Record<string, Worker>>,
    options?: WaitOptions,
  ): Promise<ReadonlyMap<string, ExecutorBeat<ExecutorStats>>> {
    return readExecutorBeats(this.of(topology), executorNodePort, options);
  }
}
