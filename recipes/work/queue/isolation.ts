import { performance } from 'node:perf_hooks';
import { type Lifetime, Notifier } from '../../../lib/support/index.js';

const FIRST_WAIT_MS = 20_000;
const LONGEST_WAIT_MS = 600_000;

/**
 * Counts the items that one client has in hand, in all its queues, so that an item which may have
 * crashed its holders can be handled alone. Each way in gives a function that leaves.
 */
export class Isolation {
  /** How long a suspect holds the others back, while it waits for those in hand. */
  waitMs = FIRST_WAIT_MS;
  readonly #changed = new Notifier();
  #inHand = 0;
  /** Whether a suspect is in hand, or is waiting to be. */
  #isReserved = false;

  get isReserved(): boolean {
    return this.#isReserved;
  }

  nextChange(until: Lifetime): Promise<void> {
    return this.#changed.wait(until);
  }

  enter(): () => void {
    this.#inHand++;
    return () => {
      this.#inHand--;
      this.#changed.notify();
    };
  }

  /**
   * Resolves `undefined` if other items stay in hand for too long: one handler that hangs must not
   * stop all the rest. The next wait is then longer, in case they were merely slow.
   */
  async enterAlone(until: Lifetime): Promise<(() => void) | undefined> {
    while (this.#isReserved) await this.#changed.wait(until);
    this.#isReserved = true;
    const leave = (): void => {
      this.#isReserved = false;
      this.#changed.notify();
    };
    const giveUpAt = performance.now() + this.waitMs;
    try {
      while (this.#inHand > 0 && performance.now() < giveUpAt) {
        await this.#changed.waitAtMost(giveUpAt - performance.now(), until);
      }
    } catch (error) {
      leave();
      throw error;
    }
    const isAlone = this.#inHand === 0;
    this.waitMs = isAlone ? FIRST_WAIT_MS : Math.min(2 * this.waitMs, LONGEST_WAIT_MS);
    return isAlone ? leave : void leave();
  }
}
