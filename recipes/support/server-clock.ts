import { performance } from 'node:perf_hooks';
import { type ClusterState, internalsOf, type Stat } from '../../lib/index.js';
import { afterLostReplies } from './outages.js';

/** The ensemble's time, read from the `mtime` that it gives a write to a node of no other use. */
export class ServerClock {
  #sample = { serverTime: 0, at: -Infinity };

  constructor(
    private readonly state: ClusterState,
    private readonly path: string,
  ) {}

  /** As of the last `read`. It is never ahead of the truth, as it counts from when the reply arrived. */
  get time(): number {
    return this.#sample.serverTime + this.ageMs;
  }

  /** Since the last `read`. This host's monotonic clock drifts, and stops during suspend. */
  get ageMs(): number {
    return performance.now() - this.#sample.at;
  }

  async read(signal?: AbortSignal): Promise<number> {
    const { writes } = internalsOf(this.state);
    const write = (): Promise<unknown> =>
      writes.setData(this.path, '', { signal }, { mustBeOwnWrite: true });
    const { mtime } = (await afterLostReplies(write)) as Stat;
    this.#sample = { serverTime: mtime, at: performance.now() };
    return mtime;
  }
}
