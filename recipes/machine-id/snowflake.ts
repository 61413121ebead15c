import { InvalidOptionError } from '../../lib/index.js';
import { checkOptions, refuse, refuseOptions } from '../../lib/support/index.js';
import type { FriendlyOptions } from './friendly.js';
import type { SnowflakeLayout } from './layout.js';
import type { SnowflakeParts } from './layout-types.js';
import { Machine } from './machine.js';

/**
 * A generator of Snowflake ids, which are unique numbers made of a timestamp, a machine id and a
 * sequence. Making one needs no request.
 *
 * Ids never repeat within a namespace, and those of one {@link Machine} always increase, even if
 * the clock goes back. All generators on one `Machine` share its sequence.
 *
 * @example
 * ```ts
 * await using machine = await storm.machineId('orders');
 * const id = new Snowflake(machine).next();
 * ```
 *
 * @category Machine ids
 */
export class Snowflake {
  /** The layout of the ids, which is that of the machine. */
  readonly layout: SnowflakeLayout;
  readonly #machine: Machine;

  /**
   * Creates a generator on a machine id.
   *
   * @throws {@link InvalidOptionError} if `machine` is not a {@link Machine}, or its layout has no
   * sequence bits.
   */
  constructor(machine: Machine, ...extra: []) {
    refuseOptions('new Snowflake', extra);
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

  /**
   * Generates an id. If the current tick's sequence is used up, it blocks the event loop until the
   * next tick, which can take a second in a layout of seconds.
   *
   * @returns The new id.
   * @throws {@link MachineIdLostError} if the machine id is lost or closed, and for as long as its
   * reservation has run out, as in a long outage.
   * @throws {@link TimestampOverflowError} if the layout's timestamp bits are used up.
   */
  next(...extra: []): bigint {
    refuseOptions('next', extra);
    return this.#machine.nextId();
  }

  /**
   * Generates an id as `next` does, for a layout of at most 53 bits such as `'safe-milliseconds'`.
   *
   * @returns The new id, as a safe integer.
   * @throws {@link InvalidOptionError} if the layout has more than 53 bits.
   * @throws {@link MachineIdLostError} if the machine id is lost or closed, and for as long as its
   * reservation has run out.
   * @throws {@link TimestampOverflowError} if the layout's timestamp bits are used up.
   */
  nextNumber(...extra: []): number {
    refuseOptions('nextNumber', extra);
    if (this.layout.totalBits <= 53) return Number(this.next());
    throw new InvalidOptionError(
      `A number cannot hold ${this.layout.totalBits} bits; use next(), or the layout 'safe-milliseconds'`,
    );
  }

  /**
   * Splits an id of this layout into its parts, whichever machine made it.
   *
   * @param id The id as a bigint, a safe integer, decimal text, or text in the friendly form.
   * @param options They apply if `id` is in the friendly form.
   * @returns The id's timestamp, machine id and sequence.
   * @throws {@link InvalidOptionError} if `id` is not an id of this layout, an option is wrong, or
   * {@link Snowflake.fromFriendly} refuses a friendly id.
   */
  parse(id: bigint | number | string, options?: FriendlyOptions): SnowflakeParts {
    return this.layout.parse(id, options);
  }

  /**
   * Formats an id in the friendly form, which shows its time, machine id and sequence.
   *
   * @param id The id, in any form that `parse` takes.
   * @param options In a namespace that is shared with CosId, `cosid` is true by default.
   * @returns The text `yyyyMMddHHmmssSSS-<machine>-<sequence>`, by default in UTC.
   * @throws {@link InvalidOptionError} if `id` is not an id of this layout, or an option is wrong.
   */
  toFriendly(id: bigint | number | string, options: FriendlyOptions = {}): string {
    const { timeZone, cosid = this.#machine.isSharedWithCosId } = checkOptions(options, [
      'timeZone',
      'cosid',
    ]);
    return this.layout.toFriendly(id, { timeZone, cosid });
  }

  /**
   * Converts the friendly form back to an id.
   *
   * @param options Give the `timeZone` with which the text was made.
   * @returns The id.
   * @throws {@link InvalidOptionError} if the text is malformed or does not fit the layout, if an
   * option is wrong, or if a change of the clocks made its local time occur twice or never.
   */
  fromFriendly(friendly: string, options?: FriendlyOptions): bigint {
    return this.layout.fromFriendly(friendly, options);
  }
}
