import { InvalidOptionError } from '../../lib/index.js';
import { checkFlag, checkOptions, quote, refuse } from '../../lib/support/index.js';
import { instantsOf, offsetsAround, type TimeZone, timeZoneNamed } from '../support/time-zone.js';
import type { LayoutFields, SnowflakeParts } from './layout-types.js';

/**
 * The options for the friendly form of a Snowflake id, which is the text
 * `yyyyMMddHHmmssSSS-<machine>-<sequence>`.
 *
 * @category Machine ids
 */
export interface FriendlyOptions {
  /**
   * The time zone of the time in the text, as an IANA name such as `'Asia/Shanghai'` or an offset
   * such as `'+08:00'`. Default UTC. CosId uses its JVM's zone.
   */
  timeZone?: string;
  /**
   * Leaves out the milliseconds if the layout's unit is seconds, as CosId does. Parsing takes both
   * forms. Default false, except on a {@link Snowflake} whose namespace is shared with CosId.
   */
  cosid?: boolean;
}

export const FRIENDLY = /^(\d{4})(\d\d)(\d\d)(\d\d)(\d\d)(\d\d)(\d{3})?-(\d+)-(\d+)$/;

/** Zones by name, as one takes far longer to make than to use. */
const zones = new Map<string, TimeZone>();

export function checkFriendlyOptions(options: FriendlyOptions): { zone: TimeZone; cosid: boolean } {
  const { timeZone = 'UTC', cosid } = checkOptions(options, ['timeZone', 'cosid']);
  const zone = zones.get(timeZone) ?? timeZoneNamed(timeZone);
  zones.set(timeZone, zone);
  return { zone, cosid: checkFlag('cosid', cosid) };
}

export function formatFriendly(
  { timestamp, machineId, sequence }: SnowflakeParts,
  unit: LayoutFields['unit'],
  options: FriendlyOptions,
): string {
  const { zone, cosid } = checkFriendlyOptions(options);
  const digits = new Date(timestamp + zone.offsetAt(timestamp)).toISOString().replace(/\D/g, '');
  const time = cosid && unit === 'seconds' ? digits.replace(/000$/, '') : digits;
  return `${time}-${machineId}-${sequence}`;
}

export function parseFriendly(
  friendly: string,
  unit: LayoutFields['unit'],
  options: FriendlyOptions,
): SnowflakeParts {
  const { zone } = checkFriendlyOptions(options);
  const [, year, month, day, hour, minute, second, millis, machineId, sequence] =
    FRIENDLY.exec(String(friendly).trim()) ?? [];
  const iso = `${year}-${month}-${day}T${hour}:${minute}:${second}.${millis ?? '000'}Z`;
  const local = Date.parse(iso);
  if (new Date(local).toJSON() !== iso || (!millis && unit !== 'seconds')) {
    const time = unit === 'seconds' ? 'yyyyMMddHHmmss[SSS]' : 'yyyyMMddHHmmssSSS';
    refuse('A friendly id', `${time}-<machine>-<sequence>`, friendly);
  }
  const [timestamp, other] = instantsOf(local, offsetsAround(zone, local));
  if (timestamp !== undefined && other === undefined)
    return { timestamp, machineId: Number(machineId), sequence: Number(sequence) };
  throw new InvalidOptionError(
    `The time of ${quote(friendly)} ${timestamp === undefined ? 'never came' : 'came twice'} in ` +
      `${options.timeZone}: give the offset that was in force as timeZone, such as '+01:00'`,
  );
}
