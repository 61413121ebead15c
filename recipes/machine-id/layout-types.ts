/**
 * The fields that define a {@link SnowflakeLayout}. The three numbers of bits add up to at most 63.
 *
 * @category Machine ids
 */
export interface LayoutFields {
  /** The length of a tick, which is the unit of an id's timestamp. */
  readonly unit: 'milliseconds' | 'seconds';
  /** When tick 0 starts, in milliseconds since 1970. */
  readonly epoch: number;
  /**
   * The number of bits for the timestamp, from 1 to 52. It limits how long after `epoch` ids can be
   * made.
   */
  readonly timestampBits: number;
  /**
   * The number of bits for the machine id, from 1 to 31. It limits how many machines a namespace
   * has.
   */
  readonly machineBits: number;
  /**
   * The number of bits for the sequence, at most 52. It limits how many ids a machine makes in one
   * tick.
   */
  readonly sequenceBits: number;
}

/**
 * The three parts of a Snowflake id.
 *
 * @category Machine ids
 */
export interface SnowflakeParts {
  /** The start of the id's tick, in milliseconds since 1970. */
  readonly timestamp: number;
  /** The machine id of the process that made the id. */
  readonly machineId: number;
  /**
   * The number that tells apart the ids of one machine in one tick. It need not start at 0 in each
   * tick.
   */
  readonly sequence: number;
}
