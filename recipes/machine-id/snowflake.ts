import { refuse } from '../../lib/checks.js';
import { InvalidOptionError } from '../../lib/errors.js';
import type { SnowflakeLayout, SnowflakeParts } from './layout.js';
import { Machine } from './machine.js';

/**
 * Ids that never repeat within a namespace, and grow within a machine. All generators on one
 * machine share its sequence.
 *
 * @example
 * ```ts
 * await using machine = await storm.machineId('orders');
 * const id = new Snowflake(machine).next();
 * ```
 */
export class Snowflake {
  readonly layout: SnowflakeLayout;
  readonly #machine: Machine;

  constructor(machine: Machine) {
    if (!(machine instanceof Machine))
      refuse('machine', 'the result of `await machineId`', machine);
    this.#machine = machine;
    this.layout = machine.layout;
    if (this.layout.sequenceBits === 0) {
      throw new InvalidOptionError(
        `${this.layout.machineBits} machine bits leave no room for a sequence; use fewer, or fewer timestamp bits`,
      );
    }
  }

  /** Throws `MachineIdLostError` while the machine id's reservation has run out. */
  next(): bigint {
    return this.#machine.nextId();
  }

  /** For layouts of at most 53 bits. */
  nextNumber(): number {
    if (this.layout.totalBits <= 53) return Number(this.next());
    throw new InvalidOptionError(
      `A number cannot hold ${this.layout.totalBits} bits; use next(), or the layout 'safe-milliseconds'`,
    );
  }

  parse(id: bigint | number | string): SnowflakeParts {
    return this.layout.parse(id);
  }

  toFriendly(id: bigint | number | string): string {
    return this.layout.toFriendly(id);
  }

  fromFriendly(friendly: string): bigint {
    return this.layout.fromFriendly(friendly);
  }
}
