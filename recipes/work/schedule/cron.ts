import { Cron, CronPattern } from 'croner';
import { InvalidOptionError } from '../../../lib/index.js';
import { asError, checkString, quote } from '../../../lib/support/index.js';
import { DAY_MS } from './time-zone.js';

const FIELDS = ['second', 'minute', 'hour', 'day of the month', 'month', 'day of the week'];
const LONGEST_EXPRESSION = 1000;

/** The library knows days and months by their first three letters. */
const LONG_NAME =
  /\b(?:(?:mon|tues|wednes|thurs|fri|satur|sun)day|january|february|march|april|june|july|august|september|october|november|december)\b/g;

/** The library works out days on a clock without daylight saving. `5/15` is as common as it is sloppy. */
const OPTIONS = { utcOffset: 0, sloppyRanges: true };

/** What a cron expression means on a wall clock. */
export interface Calendar {
  /** The same for expressions that differ only in case and spaces. */
  readonly expression: string;
  /** Milliseconds after midnight, in order. */
  readonly times: readonly number[];
  readonly isForEveryHour: boolean;
  /** The midnight of the first day that matches, from the one given on. Both are as if in UTC. */
  dayFrom(day: number): number;
}

export function parseCron(given: string): Calendar {
  const expression = checkString('cron', given)
    .slice(0, LONGEST_EXPRESSION + 1)
    .trim()
    .toLowerCase()
    .replace(/\s*,\s*/g, ',')
    .replace(/\s+/g, ' ')
    .replace(LONG_NAME, (name) => name.slice(0, 3));
  const malformed = (problem: string): never => {
    throw new InvalidOptionError(`Invalid cron expression ${quote(given)}: ${problem}`);
  };
  if (given.length > LONGEST_EXPRESSION)
    malformed(`it is longer than ${LONGEST_EXPRESSION} characters`);
  const problem = findProblem(expression);
  if (problem) malformed(problem);
  const cron = new Cron(expression, OPTIONS);
  const { hour, minute, second } = new CronPattern(expression, undefined, OPTIONS);
  const chosen = (flags: number[], unitMs: number): number[] =>
    flags.flatMap((flag, value) => (flag ? [value * unitMs] : []));
  const [minutes, seconds] = [chosen(minute, 60_000), chosen(second, 1000)];
  const dayFrom = (day: number): number => {
    const next = cron.nextRun(new Date(day - 1)) ?? malformed('no month has that day');
    return Math.floor(next.getTime() / DAY_MS) * DAY_MS;
  };
  dayFrom(DAY_MS);
  return {
    expression,
    times: chosen(hour, 3_600_000).flatMap((h) =>
      minutes.flatMap((m) => seconds.map((s) => h + m + s)),
    ),
    isForEveryHour: hour.every(Boolean),
    dayFrom,
  };
}

/** Each field is tried alone, as the library's messages do not always name it. */
function findProblem(expression: string): string | undefined {
  const complaintOf = (pattern: string): string | undefined => {
    try {
      return void new CronPattern(pattern, undefined, OPTIONS);
    } catch (error) {
      return asError(error).message.replace(/^CronPattern: /, '');
    }
  };
  if (/^@\w+$/.test(expression)) {
    return (
      complaintOf(expression) && 'the nicknames are @hourly, @daily, @weekly, @monthly and @yearly'
    );
  }
  const fields = expression.split(' ');
  if (fields.length === 5) fields.unshift('0');
  if (fields.length !== 6)
    return `it needs ${FIELDS.slice(1).join(', ')}, and may start with a second`;
  for (const [place, field] of fields.entries()) {
    const complaint = complaintOf(fields.map((_, at) => (at === place ? field : '*')).join(' '));
    if (complaint) return `the ${FIELDS[place]} cannot be ${quote(field)} (${complaint})`;
  }
  return undefined;
}
