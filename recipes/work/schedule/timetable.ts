import { InvalidOptionError } from '../../../lib/index.js';
import { checkInteger, checkString } from '../../../lib/support/index.js';
import { type Calendar, parseCron } from './cron.js';
import { DAY_MS, instantsOf, offsetsOf } from './time-zone.js';

/** When a schedule is due: by a cron expression, in UTC by default, or at each multiple of `everyMs` since 1970. */
export type Timing =
  | { cron: string; timeZone?: string; everyMs?: undefined }
  | { everyMs: number; cron?: undefined; timeZone?: undefined };

/** Some due times in a row. */
export interface Span {
  readonly count: number;
  /** The latest of them, or the start of the span if there is none. */
  readonly last: number;
}

/** A schedule's due times, in milliseconds since 1970. */
export interface Timetable {
  /** Equal for equal timetables. */
  readonly timing: Timing;
  next(after: number): number;
  between(after: number, upTo: number): Span;
}

const LONGEST_PERIOD_MS = 2 ** 40;

export function timetableOf({ cron, timeZone, everyMs }: Timing): Timetable {
  if ((cron === undefined) === (everyMs === undefined)) {
    throw new InvalidOptionError('A schedule needs either cron or everyMs');
  }
  if (cron !== undefined)
    return byCalendar(parseCron(cron), checkString('timeZone', timeZone ?? 'UTC').trim());
  if (timeZone !== undefined) throw new InvalidOptionError('everyMs takes no timeZone: use cron');
  return byPeriod(checkInteger('everyMs', everyMs, 1, LONGEST_PERIOD_MS));
}

function byPeriod(everyMs: number): Timetable {
  const periodOf = (time: number): number => Math.floor(time / everyMs);
  return {
    timing: { everyMs },
    next: (after) => (periodOf(after) + 1) * everyMs,
    between(after, upTo) {
      const count = Math.max(0, periodOf(upTo) - periodOf(after));
      return { count, last: count > 0 ? periodOf(upTo) * everyMs : after };
    },
  };
}

/** It goes a day at a time, so that a long outage of a frequent schedule is counted quickly. */
function byCalendar(calendar: Calendar, timeZone: string): Timetable {
  const offsets = offsetsOf(timeZone);
  function* dueAfter(after: number): Generator<number, never> {
    // A time that a gap has moved past midnight belongs to the day before.
    const first = (Math.floor((after + offsets(after)) / DAY_MS) - 1) * DAY_MS;
    for (let day = calendar.dayFrom(first); ; day = calendar.dayFrom(day + DAY_MS)) {
      for (const instant of instantsOf(day, calendar.times, offsets, calendar.isForEveryHour)) {
        if (instant > after) yield (after = instant);
      }
    }
  }
  return {
    timing: { cron: calendar.expression, timeZone },
    next: (after) => dueAfter(after).next().value,
    between(after, upTo) {
      let [count, last] = [0, after];
      for (const instant of dueAfter(after)) {
        if (instant > upTo) break;
        count++;
        last = instant;
      }
      return { count, last };
    },
  };
}
