import { performance } from 'node:perf_hooks';
import { type ClusterState, wallTime } from '../../lib/index.js';
import { ClockSkewError } from './errors.js';

const MAX_SKEW_MS = 60_000;
/** The monotonic clock drifts, and stops during suspend. */
const SAMPLE_LIFE_MS = 600_000;

/** The ensemble's time, read from the `mtime` that it gives a write. */
export class ServerClock {
  readonly #state: ClusterState;
  readonly #path: string;
  #sample = { serverTime: 0, at: -Infinity };

  constructor(state: ClusterState, path: string) {
    this.#state = state;
    this.#path = path;
  }

  /** Never ahead of the truth, as it counts from when the reply arrived. */
  get time(): number {
    return this.#sample.serverTime + (performance.now() - this.#sample.at);
  }

  /**
   * The time to reserve from. A slow clock is made up for, or its reservations would already have
   * ended by the server's.
   */
  get reservationTime(): number {
    return wallTime() + Math.min(Math.max(-this.#skewMs, 0), MAX_SKEW_MS);
  }

  /**
   * One host with a clock years ahead could reserve every slot for years. A clock that has fallen
   * behind harms nobody, so a holder that is already running may go on with one.
   */
  async check(refuses: 'ahead' | 'both', signal?: AbortSignal): Promise<void> {
    const isOff = (): boolean =>
      (refuses === 'both' ? Math.abs(this.#skewMs) : this.#skewMs) > MAX_SKEW_MS;
    // Twice, because a pause before a reply is seen makes the server look slow.
    for (let tries = 0; isOff() || performance.now() - this.#sample.at > SAMPLE_LIFE_MS; tries++) {
      if (tries === 2) {
        const offset = `${Math.round(Math.abs(this.#skewMs) / 1000)} s`;
        const side = this.#skewMs > 0 ? 'ahead of' : 'behind';
        throw new ClockSkewError(
          `This host's clock is ${offset} ${side} ZooKeeper's; 60 s is the limit`,
        );
      }
      const { mtime } = await this.#state.setData(this.#path, '', { signal });
      this.#sample = { serverTime: mtime, at: performance.now() };
    }
  }

  get #skewMs(): number {
    return wallTime() - this.time;
  }
}
