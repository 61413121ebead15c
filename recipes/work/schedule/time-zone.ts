import { refuse } from '../../../lib/support/index.js';

export const DAY_MS = 86_400_000;

const OFFSET = /GMT(?:([+-])(\d+):(\d+)(?::(\d+))?)?$/;

/** What a zone's clocks add to UTC, in milliseconds, at any instant. */
export type Offsets = (instant: number) => number;

export function offsetsOf(timeZone: string): Offsets {
  let format: Intl.DateTimeFormat;
  try {
    format = new Intl.DateTimeFormat('en-US', { timeZone, timeZoneName: 'longOffset' });
  } catch {
    refuse('timeZone', "an IANA name, such as 'Europe/Berlin'", timeZone);
  }
  return (instant) => {
    const [, sign, hours = 0, minutes = 0, seconds = 0] = OFFSET.exec(format.format(instant)) ?? [];
    return (
      (sign === '-' ? -1000 : 1000) *
      (3600 * Number(hours) + 60 * Number(minutes) + Number(seconds))
    );
  };
}

/**
 * The instants, in order, at which a zone's clocks show these times of one day. `day` is that day's
 * midnight as if it were UTC's.
 *
 * Where daylight saving skips a time, it comes right after the gap, and one that is repeated comes
 * once. With `keepsPace`, the times come as often as the clocks show them.
 */
export function instantsOf(
  day: number,
  times: readonly number[],
  offsets: Offsets,
  keepsPace: boolean,
): number[] {
  let [from, to] = [day - DAY_MS, day + 2 * DAY_MS];
  const [before, after] = [offsets(from), offsets(to)];
  if (before === after) return times.map((time) => day + time - before);
  while (to - from > 1) {
    const middle = Math.floor((from + to) / 2);
    if (offsets(middle) === before) from = middle;
    else to = middle;
  }
  const changeAt = to;
  const instants = times.flatMap((time) => {
    const [early, late] = [day + time - before, day + time - after];
    const shown = [...(early < changeAt ? [early] : []), ...(late >= changeAt ? [late] : [])];
    return keepsPace ? shown : [shown[0] ?? changeAt];
  });
  return [...new Set(instants)].sort((a, b) => a - b);
}
