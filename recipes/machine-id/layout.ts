import { InvalidOptionError } from '../../lib/index.js';
import {
  checkChoice,
  checkInteger,
  checkOptions,
  refuse,
  refuseOptions,
} from '../../lib/support/index.js';
import {
  checkFriendlyOptions,
  formatFriendly,
  FRIENDLY,
  type FriendlyOptions,
  parseFriendly,
} from './friendly.js';
import type { LayoutFields, SnowflakeParts } from './layout-types.js';

/**
 * The name of a built-in layout of Snowflake ids. These are CosId's layouts, with its epoch of
 * 2019-12-24T16:00Z. The `safe` ones have 53 bits, so that their ids fit a JavaScript number.
 *
 * | Name                | Tick | Timestamp bits | Machine bits | Sequence bits |
 * | ------------------- | ---- | -------------- | ------------ | ------------- |
 * | `milliseconds`      | 1 ms | 41             | 10           | 12            |
 * | `seconds`           | 1 s  | 31             | 10           | 22            |
 * | `safe-milliseconds` | 1 ms | 41             | 3            | 9             |
 * | `safe-seconds`      | 1 s  | 31             | 3            | 19            |
 *
 * @category Machine ids
 */
export type LayoutName = 'milliseconds' | 'seconds' | 'safe-milliseconds' | 'safe-seconds';

/**
 * A layout of Snowflake ids, given by name or by fields. Fields that are left out come from the
 * built-in layout `'seconds'` if that is the given `unit`, and otherwise from `'milliseconds'`. The
 * default `sequenceBits` shrinks to make room for more bits in the other parts.
 *
 * @category Machine ids
 */
export type LayoutOption = LayoutName | Partial<LayoutFields>;

const COSID_EPOCH = Date.UTC(2019, 11, 24, 16);
const MAX_BITS = 63;
const FIELDS = ['unit', 'epoch', 'timestampBits', 'machineBits', 'sequenceBits'] as const;

const NAMED: Record<LayoutName, Omit<LayoutFields, 'epoch'>> = {
  milliseconds: { unit: 'milliseconds', timestampBits: 41, machineBits: 10, sequenceBits: 12 },
  seconds: { unit: 'seconds', timestampBits: 31, machineBits: 10, sequenceBits: 22 },
  'safe-milliseconds': { unit: 'milliseconds', timestampBits: 41, machineBits: 3, sequenceBits: 9 },
  'safe-seconds': { unit: 'seconds', timestampBits: 31, machineBits: 3, sequenceBits: 19 },
};

/**
 * The division of a Snowflake id's bits into, from high to low, timestamp, machine id and sequence.
 * It builds, parses and formats ids, and needs neither a machine id nor a connection.
 *
 * @example
 * ```ts
 * const layout = new SnowflakeLayout('milliseconds');
 * const { timestamp, machineId } = layout.parse('20250102030405678-3-7');
 * ```
 *
 * @category Machine ids
 */
export class SnowflakeLayout implements LayoutFields {
  /** The length of a tick, which is the unit of an id's timestamp. */
  readonly unit: LayoutFields['unit'];
  /** When tick 0 starts, in milliseconds since 1970. */
  readonly epoch: number;
  /** The number of bits for the timestamp. */
  readonly timestampBits: number;
  /** The number of bits for the machine id. */
  readonly machineBits: number;
  /** The number of bits for the sequence. It is 0 if the other parts leave no room. */
  readonly sequenceBits: number;

  /**
   * Creates a layout.
   *
   * @param layout The name of a built-in layout, or fields of your own. Default `'milliseconds'`.
   * @param machineBits Overrides the layout's `machineBits`. Extra bits are taken from the
   * sequence, unless `sequenceBits` is given. If no sequence bits remain, the layout gives machine
   * ids but no Snowflake ids.
   * @throws {@link InvalidOptionError} if the name is unknown, a field is out of range, an id would
   * have more than 63 bits, or `machineBits` differs from `layout.machineBits`.
   */
  constructor(layout: LayoutOption = 'milliseconds', machineBits?: number, ...extra: []) {
    refuseOptions('new SnowflakeLayout', extra);
    const given = typeof layout === 'string' ? {} : checkOptions(layout, FIELDS);
    const base = NAMED[baseName(layout)];
    if (machineBits !== undefined && (given.machineBits ?? machineBits) !== machineBits) {
      refuse('machineBits', `the same as layout.machineBits, ${given.machineBits}`, machineBits);
    }
    const bits = (name: string, value: number): number => checkInteger(name, value, 1, 52);
    this.unit = base.unit;
    this.epoch = checkInteger('layout.epoch', given.epoch ?? COSID_EPOCH, 0, 2 ** 47);
    this.timestampBits = bits('layout.timestampBits', given.timestampBits ?? base.timestampBits);
    const wanted = machineBits ?? given.machineBits ?? base.machineBits;
    this.machineBits = checkInteger('machineBits', wanted, 1, 31);
    const total = base.timestampBits + base.machineBits + base.sequenceBits;
    const spare = Math.max(0, total - this.timestampBits - this.machineBits);
    this.sequenceBits =
      given.sequenceBits === undefined || (given.sequenceBits === 0 && spare === 0)
        ? Math.min(base.sequenceBits, spare)
        : bits('layout.sequenceBits', given.sequenceBits);
    if (this.sequenceBits > 0 && this.totalBits > MAX_BITS) {
      throw new InvalidOptionError(`A layout has at most ${MAX_BITS} bits, not ${this.totalBits}`);
    }
  }

  /** The number of bits in an id. With at most 53, an id fits a JavaScript number. */
  get totalBits(): number {
    return this.timestampBits + this.machineBits + this.sequenceBits;
  }

  /** The length of a tick in milliseconds: 1 or 1000. */
  get tickMs(): number {
    return this.unit === 'seconds' ? 1000 : 1;
  }

  /**
   * Builds an id from its parts. This is the reverse of `parse`, and does not make the id unique.
   *
   * @returns The id.
   * @throws {@link InvalidOptionError} if a part does not fit its bits, or `timestamp` is not the
   * start of a tick.
   */
  pack({ timestamp, machineId, sequence }: SnowflakeParts, ...extra: []): bigint {
    refuseOptions('pack', extra);
    const field = (name: string, value: number, bits: number): bigint =>
      BigInt(checkInteger(name, value, 0, 2 ** bits - 1));
    const tick = field('The tick', (timestamp - this.epoch) / this.tickMs, this.timestampBits);
    const machine = field('machineId', machineId, this.machineBits);
    const high = (tick << BigInt(this.machineBits)) | machine;
    return (high << BigInt(this.sequenceBits)) | field('sequence', sequence, this.sequenceBits);
  }

  /**
   * Splits an id into its parts.
   *
   * @param id The id as a bigint, a safe integer, decimal text, or text in the friendly form.
   * @param options They apply if `id` is in the friendly form.
   * @returns The id's timestamp, machine id and sequence.
   * @throws {@link InvalidOptionError} if `id` is not an id of this layout, an option is wrong, or
   * {@link SnowflakeLayout.fromFriendly} refuses a friendly id.
   */
  parse(id: bigint | number | string, options?: FriendlyOptions): SnowflakeParts {
    if (options !== undefined) checkFriendlyOptions(options);
    const isFriendly = typeof id === 'string' && FRIENDLY.test(id.trim());
    const value = isFriendly ? this.fromFriendly(id, options) : this.#toBigInt(id);
    const high = value >> BigInt(this.sequenceBits);
    return {
      timestamp: this.epoch + Number(high >> BigInt(this.machineBits)) * this.tickMs,
      machineId: Number(BigInt.asUintN(this.machineBits, high)),
      sequence: Number(BigInt.asUintN(this.sequenceBits, value)),
    };
  }

  /**
   * Formats an id in the friendly form, which shows its time, machine id and sequence.
   *
   * @param id The id, in any form that `parse` takes.
   * @returns The text `yyyyMMddHHmmssSSS-<machine>-<sequence>`, by default in UTC.
   * @throws {@link InvalidOptionError} if `id` is not an id of this layout, or an option is wrong.
   */
  toFriendly(id: bigint | number | string, options: FriendlyOptions = {}): string {
    return formatFriendly(this.parse(id, options), this.unit, options);
  }

  /**
   * Converts the friendly form back to an id.
   *
   * @param options Give the `timeZone` with which the text was made.
   * @returns The id.
   * @throws {@link InvalidOptionError} if the text is malformed or does not fit this layout, if an
   * option is wrong, or if a change of the clocks made its local time occur twice or never. In the
   * last case, give the offset that was in force as `timeZone`.
   */
  fromFriendly(friendly: string, options: FriendlyOptions = {}): bigint {
    return this.pack(parseFriendly(friendly, this.unit, options));
  }

  #toBigInt(id: bigint | number | string): bigint {
    const isExact =
      typeof id === 'string' ? /^\d{1,19}$/.test(id.trim()) : Number.isSafeInteger(id);
    const value = isExact ? BigInt(id) : id;
    if (typeof value === 'bigint' && BigInt.asUintN(this.totalBits, value) === value) return value;
    return refuse('An id', `an exact whole number of at most ${this.totalBits} bits`, id);
  }
}

function baseName(layout: LayoutOption): LayoutName {
  return typeof layout === 'string'
    ? checkChoice('layout', layout, Object.keys(NAMED) as LayoutName[])
    : checkChoice('layout.unit', layout.unit ?? 'milliseconds', ['milliseconds', 'seconds']);
}

export function describeLayout(layout: LayoutFields): string {
  return FIELDS.map((field) => `${field} ${layout[field]}`).join(', ');
}
