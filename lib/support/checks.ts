import { inspect } from 'node:util';
import { InvalidOptionError } from '../errors.js';

/**
 * Formats a value for an error message. An object's contents are left out, as they may include a
 * password.
 */
export function quote(value: unknown): string {
  const depth = Array.isArray(value) ? 0 : -1;
  return inspect(value, { maxStringLength: 200, maxArrayLength: 5, depth, breakLength: 1e6 });
}

/** Throws `InvalidOptionError`, which says what `name` must be and what it was. */
export function refuse(name: string, expected: string, value: unknown): never {
  throw new InvalidOptionError(`${name} must be ${expected}, not ${quote(value)}`);
}

/** Validates a whole number. The default maximum is also the longest delay that a timer can take. */
export function checkInteger(name: string, value: number, min: number, max = 2 ** 31 - 1): number {
  if (Number.isInteger(value) && value >= min && value <= max) return value;
  return refuse(name, `a whole number from ${min} to ${max}`, value);
}

export function checkString(name: string, value: string): string {
  return typeof value === 'string' ? value : refuse(name, 'a string', value);
}

export function checkNonEmpty(name: string, value: string): string {
  return checkString(name, value) || refuse(name, 'a non-empty string', value);
}

export function checkFlag(name: string, value: boolean | undefined): boolean {
  if (value === undefined || typeof value === 'boolean') return value ?? false;
  return refuse(name, 'true or false', value);
}

export function checkFunction<T>(name: string, value: T): T {
  return typeof value === 'function' ? value : refuse(name, 'a function', value);
}

export function checkChoice<T extends string>(name: string, value: T, choices: readonly T[]): T {
  if (choices.includes(value)) return value;
  return refuse(name, `one of ${choices.map(quote).join(', ')}`, value);
}

/** Makes it a type error if the list of known options leaves out an option that the type allows. */
type ListsAll<T, Listed> = [Exclude<keyof T, Listed>] extends [never]
  ? unknown
  : { missing: Exclude<keyof T, Listed> };

/**
 * Validates an options object, and refuses unknown keys. A misspelt option would otherwise silently
 * give the default, such as a persistent node or an open ACL.
 */
export function checkOptions<T extends object, const Known extends readonly (keyof T)[]>(
  options: T,
  known: Known & ListsAll<T, Known[number]>,
): T {
  const isObject = typeof options === 'object' && options !== null;
  if (!isObject || options instanceof AbortSignal || ArrayBuffer.isView(options)) {
    refuse('Options', `an object with any of ${known.join(', ')}`, options);
  }
  for (const key in options) {
    if (known.includes(key)) continue;
    throw new InvalidOptionError(`Unknown option ${quote(key)}; expected ${known.join(', ')}`);
  }
  if ('signal' in options && options.signal !== undefined) {
    if (!(options.signal instanceof AbortSignal))
      refuse('signal', 'an AbortSignal', options.signal);
  }
  return options;
}

/**
 * Throws if a method that takes no options was given some, because it would otherwise silently ignore a
 * signal, a fence or a callback. An index or an event's name is allowed, because `map` and event
 * emitters add those to their calls.
 */
export function refuseOptions(method: string, extra: readonly unknown[]): void {
  if (extra.length === 0) return;
  const [given] = extra;
  if (typeof given === 'function') throw new InvalidOptionError(`${method} takes no callback here`);
  if (typeof given !== 'object' || Array.isArray(given)) return;
  for (const key in given) {
    const what = given instanceof AbortSignal ? 'an AbortSignal' : quote(key);
    throw new InvalidOptionError(`${method} takes no options here, but was given ${what}`);
  }
}
