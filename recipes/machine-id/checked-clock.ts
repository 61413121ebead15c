import { wallTime } from '../../lib/support/index.js';
import { ServerClock } from '../support/server-clock.js';
import { ClockSkewError } from './errors.js';

const MAX_SKEW_MS = 60_000;
const SAMPLE_LIFE_MS = 600_000;

/** The ensemble's time, and how far this host's is from it. */
export class CheckedClock extends ServerClock {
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
    for (let tries = 0; isOff() || this.ageMs > SAMPLE_LIFE_MS; tries++) {
      if (tries === 2) {
        const offset = `${Math.round(Math.abs(this.#skewMs) / 1000)} s`;
        const side = this.#skewMs > 0 ? 'ahead of' : 'behind';
        throw new ClockSkewError(
          `This host's clock is ${offset} ${side} ZooKeeper's; 60 s is the limit`,
        );
      }
      await this.read(signal);
    }
  }

  get #skewMs(): number {
    return wallTime() - this.time;
  }
}
