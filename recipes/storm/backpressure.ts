import { distinctUntilChanged, map, type Observable, of, startWith, switchMap } from 'rxjs';
import type { FenceOptions } from '../../lib/index.js';
import {
  checkInteger,
  MAX_INT32,
  ofValues,
  refuseOptions,
  timer,
  type WaitOptions,
  wallTime,
} from '../../lib/support/index.js';
import type { Collection } from '../collections/collection.js';
import { type BackpressureStamp, schemas, type Worker } from './records.js';
import { Subtree, workerId } from './subtree.js';

/**
 * The backpressure signals of topologies, like Storm's `/backpressure`. A congested worker stores a
 * timestamp, and a topology counts as throttled while any of its workers' timestamps is recent. The
 * writer's clock is compared with the reader's. Get it from {@link StormClusterState.backpressure}.
 *
 * @category Storm's cluster state
 */
export class Backpressure extends Subtree {
  /**
   * Records that a worker is congested now. Call it again for as long as the congestion lasts.
   *
   * @param topology The topology's id.
   * @returns A promise that resolves once the timestamp is stored.
   * @throws {@link ValidationError} if `worker` is not a valid {@link Worker}.
   * @throws The errors of any write: see {@link ClusterState}.
   */
  async set(topology: string, worker: Worker, options?: FenceOptions): Promise<void> {
    await this.#of(topology).set(workerId(worker), { timeMs: wallTime() }, options);
  }

  /**
   * Deletes a worker's timestamp. It is not an error if there is none.
   *
   * @param topology The topology's id.
   * @returns A promise that resolves once the timestamp is gone.
   * @throws {@link ValidationError} if `worker` is not a valid {@link Worker}.
   * @throws The errors of any write: see {@link ClusterState}.
   */
  async delete(topology: string, worker: Worker, options?: FenceOptions): Promise<void> {
    await this.#of(topology).delete(workerId(worker), options);
  }

  /**
   * Tells whether a topology is throttled.
   *
   * @param topology The topology's id.
   * @param timeoutMs How long a timestamp counts as recent, in milliseconds. It is not a time limit
   * for the call.
   * @returns Whether any worker of the topology has reported congestion within the last
   * `timeoutMs`.
   * @throws The errors of any read: see {@link ClusterState}.
   */
  async isActive(topology: string, timeoutMs: number, options?: WaitOptions): Promise<boolean> {
    checkInteger('timeoutMs', timeoutMs, 1);
    return timeLeftMs(await this.#of(topology).getAll(options), timeoutMs) > 0;
  }

  /**
   * Watches whether a topology is throttled.
   *
   * @param topology The topology's id.
   * @param timeoutMs How long a timestamp counts as recent, in milliseconds.
   * @returns An observable that emits what `isActive` returns, now and after each change. It turns
   * false by itself as the timestamps age, also during an outage. It completes when the
   * `StormClusterState` is closed, and fails with {@link NoAuthError} if an ACL hides the
   * topology's node.
   * @throws {@link InvalidOptionError} if `topology` is not a string, or `timeoutMs` is not a whole
   * number from 1 to 2^31 - 1.
   */
  watch(topology: string, timeoutMs: number, ...extra: []): Observable<boolean> {
    refuseOptions('watch', extra);
    checkInteger('timeoutMs', timeoutMs, 1);
    const untilAged = (leftMs: number): Observable<boolean> =>
      timer(Math.min(leftMs, MAX_INT32)).pipe(
        map(() => false),
        startWith(true),
      );
    return ofValues(
      this.layer.watch(() =>
        this.#of(topology)
          .watchAll()
          .pipe(
            map((stamps) => timeLeftMs(stamps, timeoutMs)),
            switchMap((leftMs) => (leftMs > 0 ? untilAged(leftMs) : of(false))),
            distinctUntilChanged(),
          ),
      ),
    );
  }

  #of(topology: string): Collection<BackpressureStamp> {
    return this.layer.collection(this.folder(topology), schemas.backpressureStamp);
  }
}

function timeLeftMs(stamps: ReadonlyMap<string, BackpressureStamp>, timeoutMs: number): number {
  const newest = [...stamps.values()].reduce((max, { timeMs }) => Math.max(max, timeMs), -Infinity);
  return newest + timeoutMs - wallTime();
}
