import { InvalidOptionError } from '../../lib/index.js';
import { checkFlag, checkOptions, checkString, quote, refuse } from '../../lib/support/index.js';
import type { LayoutFields, SnowflakeParts } from './layout-types.js';

export interface FriendlyOptions {
  /** Such as `'Asia/Shanghai'` or `'+08:00'`. Default UTC. CosId uses its JVM's. */
  timeZone?: string;
  /** Prints a layout of seconds as CosId does, without milliseconds. Parsing takes both forms. */
  cosid?: boolean;
}

export const FRIENDLY = /^(\d{4})(\d\d)(\d\d)(\d\d)(\d\d)(\d\d)(\d{3})?-(\d+)-(\d+)$/;
const OFFSET = /^(?:UTC|GMT|Z|(?:UTC|GMT)?([+-])(1[0-8]|0?\d)(?::?([0-5]\d)(?::([0-5]\d))?)?)$/i;
const DAY_MS = 86_400_000;

/** How far a zone's clocks are ahead of UTC at a time, in milliseconds. */
type Zone = (time: number) => number;

/** A formatter takes far longer to make than to use. */
const zones = new Map<string, Zone>();

export function checkFriendlyOptions(options: FriendlyOptions): { zone: Zone; cosid: boolean } {
  const { timeZone = 'UTC', cosid } = checkOptions(options, ['timeZone', 'cosid']);
  const zone = zones.get(timeZone) ?? zoneNamed(checkString('timeZone', timeZone).trim());
  zones.set(timeZone, zone);
  return { zone, cosid: checkFlag('cosid', cosid) };
}

export function formatFriendly(
  { timestamp, machineId, sequence }: SnowflakeParts,
  unit: LayoutFields['unit'],
  options: FriendlyOptions,
): string {
  const { zone, cosid } = checkFriendlyOptions(options);
  const digits = new Date(timestamp + zone(timestamp)).toISOString().replace(/\D/g, '');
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
  // When a zone's clocks change, a local time can have two readings, or none.
  const offsets = [...new Set([zone(local - DAY_MS), zone(local + DAY_MS)])];
  const [offset, other] = offsets.filter((each) => zone(local - each) === each);
  if (offset !== undefined && other === undefined)
    return { timestamp: local - offset, machineId: Number(machineId), sequence: Number(sequence) };
  throw new InvalidOptionError(
    `The time of ${quote(friendly)} ${offset === undefined ? 'never came' : 'came twice'} in ` +
      `${options.timeZone}: give the offset that was in force as timeZone, such as '+01:00'`,
  );
}

/** Node 20's `Intl` takes no offsets, and none takes Java's `GMT+08:00`. */
function zoneNamed(timeZone: string): Zone {
  const fixed = parseOffset(timeZone);
  if (!Number.isNaN(fixed)) return () => fixed;
  try {
    const format = new Intl.DateTimeFormat('en-US', { timeZone, timeZoneName: 'longOffset' });
    return (time) => parseOffset(format.format(time).replace(/^.*(?=GMT)/, ''));
  } catch {
    return refuse(
      'timeZone',
      "a name such as 'Asia/Shanghai', or an offset such as '+08:00'",
      timeZone,
    );
  }
}

function parseOffset(text: string): number {
  const [isOffset, sign, hours = 0, minutes = 0, seconds = 0] = OFFSET.exec(text) ?? [];
  const ms = ((Number(hours) * 60 + Number(minutes)) * 60 + Number(seconds)) * 1000;
  return isOffset ? (sign === '-' ? -ms : ms) : NaN;
}
