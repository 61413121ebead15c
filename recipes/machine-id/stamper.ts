import { performance } from 'node:perf_hooks';
import { wallTime } from '../../lib/support/index.js';
import { TimestampOverflowError } from './errors.js';
import type { SnowflakeLayout } from './layout.js';

/** Renewal starts with this much reserved time left, so that it can finish before that runs out. */
const LOW_ROOM_MS = 500;

/**
 * The clock and sequence of one holder of a machine id. It stamps only ticks that start after its
 * floor and no later than `reservedUntil`, and it never goes back.
 */
export class Stamper {
  /** Raised only after ZooKeeper has acknowledged it. */
  reservedUntil = 0;
  onLowRoom: () => void = () => {};
  readonly #layout: SnowflakeLayout;
  readonly #machineId: number;
  readonly #floor: number;
  readonly #clock: () => number;
  readonly #tickMs: number;
  readonly #sequences: number;
  #tick: number;
  #sequence: number;
  /** The id of this tick's sequence 0. Absent until something has been stamped. */
  #base: bigint | undefined;

  constructor(layout: SnowflakeLayout, machineId: number, floor: number, clock = wallTime) {
    this.#layout = layout;
    this.#machineId = machineId;
    this.#floor = floor;
    this.#clock = clock;
    this.#tickMs = layout.tickMs;
    this.#sequences = 2 ** layout.sequenceBits;
    // The last holder may have stamped in the floor's own tick, so that counts as used up.
    this.#tick = Math.max(this.#tickAt(floor), -1);
    this.#sequence = this.#sequences - 1;
  }

  /** The floor of whoever holds the machine id next, if this holder stops now. */
  get highWater(): number {
    return this.#base === undefined ? this.#floor : this.#startOf(this.#tick);
  }

  /** `undefined` if the reservation has run out. */
  next(): bigint | undefined {
    const now = this.#tickAt(this.#clock());
    let tick = this.#tick;
    let sequence = this.#sequence + 1;
    if (now > tick) {
      tick = now;
      // As in CosId, the sequence carries on, so that ids issued slowly do not all end alike.
      if (sequence >= this.#sequences / 2) sequence = 1;
    } else if (sequence === this.#sequences) {
      tick = now === tick && this.#base !== undefined ? this.#awaitTickAfter(tick) : tick + 1;
      sequence = 0;
    }
    const base = tick === this.#tick ? this.#base : this.#enter(tick);
    if (base === undefined) return undefined;
    this.#sequence = sequence;
    return base + BigInt(sequence);
  }

  #enter(tick: number): bigint | undefined {
    const timestamp = this.#startOf(tick);
    if (this.reservedUntil - timestamp < Math.max(LOW_ROOM_MS, this.#tickMs)) this.onLowRoom();
    if (timestamp > this.reservedUntil) return undefined;
    if (tick >= 2 ** this.#layout.timestampBits) {
      throw new TimestampOverflowError(
        `The layout's ${this.#layout.timestampBits} timestamp bits are used up`,
      );
    }
    this.#tick = tick;
    return (this.#base = this.#layout.pack({ timestamp, machineId: this.#machineId, sequence: 0 }));
  }

  /** Bounded by the monotonic clock, because the other may have stopped or gone back. */
  #awaitTickAfter(tick: number): number {
    const giveUpAt = performance.now() + this.#tickMs + 1;
    while (this.#tickAt(this.#clock()) === tick && performance.now() < giveUpAt);
    return tick + 1;
  }

  #tickAt(time: number): number {
    return Math.floor((time - this.#layout.epoch) / this.#tickMs);
  }

  #startOf(tick: number): number {
    return this.#layout.epoch + tick * this.#tickMs;
  }
}
