import { InvalidOptionError } from '../../../lib/index.js';
import { checkInteger } from '../../../lib/support/index.js';
import {
  DAY_MS,
  instantsOf,
  offsetsAround,
  type TimeZone,
  timeZoneNamed,
} from '../../support/time-zone.js';
import { type Calendar, parseCron, parseStoredCron } from './cron.js';

/**
 * When a schedule is due. Give either `cron` or `everyMs`.
 *
 * - `cron` is an expression of five fields, or of six with the second in front. `@hourly`,
 *   `@daily`, `@weekly`, `@monthly` and `@yearly` work too. Sunday is 0 or 7.
 * - `timeZone` is the zone of `cron`: an IANA name, or an offset such as `'+08:00'`. Default
 *   `'UTC'`.
 * - `everyMs` is a period in milliseconds. The schedule is due at each multiple of it since 1970.
 *
 * @category Schedules
 */
export type Timing =
  | { cron: string; timeZone?: string; everyMs?: undefined }
  | { everyMs: number; cron?: undefined; timeZone?: undefined };

/** A summary of the due times in some stretch of time. */
export interface Span {
  readonly count: number;
  /** The latest of the due times, or the start of the stretch if there is none. */
  readonly last: number;
}

/** A set of times, in milliseconds since 1970. Each range excludes `after`, and includes `upTo`. */
export interface Times {
  readonly next: (after: number) => number;
  readonly between: (after: number, upTo: number) => Span;
}

/** All the times at which a `Timing` is due. */
export interface Timetable extends Times {
  /** The timing in the form in which it is stored. */
  readonly timing: Timing;
  /** An id that is equal for timings that differ only in case, spaces or the zone's name. */
  readonly id: string;
  /** Set if the times are fixed local times, which depend on this process's zone data. */
  readonly zone?: TimeZone;
  /** Set for a cron expression. It lists the times in order, without end. */
  readonly timesAfter?: (after: number) => Generator<number, never>;
}

const MAX_PERIOD_MS = 2 ** 40;

/** The timetable of a timing that a user has given. Throws `InvalidOptionError` for a bad one. */
export function timetableOf({ cron, timeZone, everyMs }: Timing): Timetable {
  if ((cron === undefined) === (everyMs === undefined)) {
    throw new InvalidOptionError('A schedule needs either cron or everyMs');
  }
  if (cron !== undefined) return byCalendar(parseCron(cron), timeZone);
  if (timeZone !== undefined) throw new InvalidOptionError('everyMs takes no timeZone: use cron');
  return byPeriod(checkInteger('everyMs', everyMs, 1, MAX_PERIOD_MS));
}

/** The timetable of a timing in a ledger. It also takes the ambiguous expressions that 0.3.0 took. */
export function storedTimetable({ cron, timeZone, everyMs }: Timing): Timetable {
  return cron === undefined ? byPeriod(everyMs) : byCalendar(parseStoredCron(cron), timeZone);
}

export function describeTiming({ cron, timeZone, everyMs }: Timing): string {
  return cron === undefined ? `every ${everyMs} ms` : `${cron} in ${timeZone}`;
}

/** The times that all the timetables have. There may be none, so `next` gives `Infinity` past `limit`. */
export function commonTimes(timetables: readonly Timetable[], limit: number): Times {
  if (timetables.length === 1) return timetables[0]!;
  const period = timetables.map(({ timing }) => timing.everyMs ?? 1).reduce(leastCommonMultiple);
  const [first, ...others] = timetables.flatMap(({ timesAfter }) => timesAfter ?? []);
  if (!first) return byPeriod(period);
  function* common(after: number, upTo: number): Generator<number, undefined> {
    const cursors = others.map((timesAfter) => ({ times: timesAfter(after), at: after }));
    for (const time of first!(after)) {
      if (time > upTo) return;
      for (const cursor of cursors) while (cursor.at < time) cursor.at = cursor.times.next().value;
      if (time % period === 0 && cursors.every(({ at }) => at === time)) yield time;
    }
  }
  return {
    next: (after) => common(after, limit).next().value ?? Infinity,
    between(after, upTo) {
      let [count, last] = [0, after];
      for (last of common(after, upTo)) count++;
      return { count, last };
    },
  };
}

function leastCommonMultiple(a: number, b: number): number {
  let [divisor, rest] = [a, b];
  while (rest > 0) [divisor, rest] = [rest, divisor % rest];
  return (a / divisor) * b;
}

function byPeriod(everyMs: number): Timetable {
  const periodOf = (time: number): number => Math.floor(time / everyMs);
  return {
    timing: { everyMs },
    id: String(everyMs),
    next: (after) => (periodOf(after) + 1) * everyMs,
    between(after, upTo) {
      const count = Math.max(0, periodOf(upTo) - periodOf(after));
      return { count, last: count > 0 ? periodOf(upTo) * everyMs : after };
    },
  };
}

/** The due times of one local day, which are `start` plus each of `times`. */
interface Day {
  readonly start: number;
  readonly times: readonly number[];
}

function byCalendar(calendar: Calendar, timeZone?: string): Timetable {
  const name = timeZone ?? 'UTC';
  const zone = timeZoneNamed(name);
  function* daysAfter(after: number): Generator<Day, never> {
    // A time that daylight saving has moved past midnight belongs to the day before.
    const first = (Math.floor((after + zone.offsetAt(after)) / DAY_MS) - 1) * DAY_MS;
    for (let day = calendar.dayFrom(first); ; day = calendar.dayFrom(day + DAY_MS))
      yield dueTimesOn(day, calendar, zone);
  }
  function* timesAfter(after: number): Generator<number, never> {
    for (const days = daysAfter(after); ;) {
      const { start, times } = days.next().value;
      for (const time of times) if (start + time > after) yield (after = start + time);
    }
  }
  return {
    timing: { cron: calendar.expression, timeZone: name.trim() },
    id: `${calendar.expression} ${zone.id}`,
    zone: calendar.isForEveryHour ? undefined : zone,
    timesAfter,
    next: (after) => timesAfter(after).next().value,
    // Whole days are counted in one step, so that years of a frequent schedule take little time.
    between(after, upTo) {
      let [count, last] = [0, after];
      for (const days = daysAfter(after); ;) {
        const { start, times } = days.next().value;
        if (times.length === 0) continue;
        const [earliest, latest] = [start + times[0]!, start + times.at(-1)!];
        const due =
          earliest > last && latest <= upTo
            ? times
            : times.filter((time) => start + time > last && start + time <= upTo);
        count += due.length;
        if (due.length > 0) last = start + due.at(-1)!;
        if (latest >= upTo) return { count, last };
      }
    },
  };
}

/**
 * A time that daylight saving skips is due right after the gap, and one that it repeats is due once.
 * An expression for every hour is instead due whenever the clocks show one of its times.
 */
function dueTimesOn(day: number, { times, isForEveryHour }: Calendar, zone: TimeZone): Day {
  const offsets = offsetsAround(zone, day);
  if (offsets.changeAt === Infinity) return { start: day - offsets.before, times };
  const instants = times.flatMap((time) => {
    const shown = instantsOf(day + time, offsets);
    return isForEveryHour ? shown : [shown[0] ?? offsets.changeAt];
  });
  return { start: 0, times: [...new Set(instants)].sort((a, b) => a - b) };
}
