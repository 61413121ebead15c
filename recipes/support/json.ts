import { isUtf8 } from 'node:buffer';
import { types } from 'node:util';
import type { StandardSchemaV1 } from '@standard-schema/spec';
import * as v from 'valibot';
import { InvalidDataError } from '../../lib/index.js';
import { asError } from '../../lib/support/index.js';
import { describeEncodingFault, describeSyntaxFault } from './json-faults.js';

const MAX_ISSUES_IN_MESSAGE = 5;

/**
 * A value does not fit its schema, or cannot be encoded or decoded. {@link issues} names each field
 * at fault. Its `code` is that of {@link InvalidDataError}.
 *
 * @category Errors
 */
export class ValidationError extends InvalidDataError {
  override name = 'ValidationError';
  /**
   * What is wrong, with one entry for each problem. `field` is a dotted path such as
   * `'address.port'`, or `''` if the problem concerns the whole value.
   */
  readonly issues: readonly { readonly field: string; readonly message: string }[];

  /** @internal */
  constructor(subject: string, path: string, issues: readonly StandardSchemaV1.Issue[]) {
    const named = issues.map(({ message, path: steps = [] }) => ({
      field: steps.map((step) => String(typeof step === 'object' ? step.key : step)).join('.'),
      message,
    }));
    const list = named.map(({ field, message }) => (field ? `${field}: ${message}` : message));
    super(`${subject} ${path} is not valid: ${list.slice(0, MAX_ISSUES_IN_MESSAGE).join('; ')}`, {
      path,
    });
    this.issues = named;
  }
}

/** The start of a `ValidationError`'s message, for data that was read from a node. */
export const STORED = 'The record in';
/** The start of a `ValidationError`'s message, for a value that the caller wants to write. */
export const GIVEN = 'The value for';

/** Serializes a value as JSON. It throws on anything that JSON would silently turn into something else. */
export function toJson(value: unknown, path: string): string {
  const fields = new Map<unknown, string[]>();
  function check(this: Record<string, unknown>, key: string, each: unknown): unknown {
    const problem = findLoss(this[key], each, Array.isArray(this));
    if (!problem && typeof each !== 'object') return each;
    const above = fields.get(this);
    const field = above ? [...above, key] : [];
    if (problem) {
      const message = `JSON cannot hold ${problem}`;
      throw new ValidationError(GIVEN, path, [{ message, path: field }]);
    }
    fields.set(each, field);
    return each;
  }
  let json: string | undefined;
  try {
    json = JSON.stringify(value, check);
  } catch (error) {
    throw error instanceof ValidationError ? error : invalid(GIVEN, path, asError(error).message);
  }
  if (json === undefined) throw invalid(GIVEN, path, 'JSON cannot hold undefined');
  return json;
}

/**
 * Describes the value if JSON cannot hold it, and otherwise returns `undefined`. `stored` is the result
 * of the `toJSON` method of `given`, or `given` itself if it has none.
 */
function findLoss(given: unknown, stored: unknown, isElement: boolean): string | undefined {
  if (types.isDate(given) && Number.isNaN(given.getTime())) return 'an invalid Date';
  if (ArrayBuffer.isView(given)) return 'bytes';
  switch (typeof stored) {
    case 'string':
    case 'boolean':
      return undefined;
    case 'number':
      return Number.isFinite(stored) ? undefined : String(stored);
    case 'undefined':
      return isElement ? 'undefined in an array' : undefined;
    case 'object':
      if (stored === null || Array.isArray(stored) || isDataObject(stored)) return undefined;
      return `an instance of ${tagOf(stored)}`;
    default:
      return `a ${typeof stored}`;
  }
}

const tagOf = (value: unknown): string =>
  Object.prototype.toString.call(value).slice('[object '.length, -1);

/**
 * Whether the value is an object literal or an instance of an ordinary class, as opposed to a built-in
 * class such as `Map`, which has a different `toString` tag.
 */
export function isDataObject(value: unknown): value is Record<string, unknown> {
  return tagOf(value) === 'Object';
}

/** Makes a `ValidationError` with a single message. */
export function invalid(subject: string, path: string, message: string): ValidationError {
  return new ValidationError(subject, path, [{ message }]);
}

export function fromUtf8(data: Buffer, path: string): string {
  if (isUtf8(data)) return data.toString();
  throw invalid(STORED, path, describeEncodingFault(data));
}

/**
 * Parses a node's data as JSON. It skips the byte order mark that some editors write. An error never
 * quotes the data.
 */
export function fromJson(data: Buffer, path: string): unknown {
  const text = fromUtf8(data, path).replace(/^\uFEFF/, '');
  try {
    return JSON.parse(text);
  } catch {
    throw invalid(STORED, path, describeSyntaxFault(text));
  }
}

/** Validates a value with one of this package's own schemas. Its error messages never quote a value. */
export function parseWith<T>(
  schema: v.GenericSchema<unknown, T>,
  value: unknown,
  subject: string,
  path: string,
): T {
  const result = v.safeParse(schema, value, { message: describeIssue });
  if (result.success) return result.output;
  throw new ValidationError(subject, path, result.issues as StandardSchemaV1.Issue[]);
}

export function describeIssue({ received, expected, type }: v.BaseIssue<unknown>): string {
  if (received === 'undefined') return 'is required';
  return expected === 'never' ? 'is not a known field' : `must be ${expected ?? type}`;
}

/**
 * Makes an object schema, whose fields the compiler checks against the interface `T`. It keeps unknown
 * fields.
 */
export function shape<T>(fields: {
  [K in keyof Required<T>]: v.GenericSchema<unknown, T[K]>;
}): v.GenericSchema<unknown, T> {
  return v.looseObject(fields as v.ObjectEntries) as unknown as v.GenericSchema<unknown, T>;
}

export const wholeNumber = (min = 0, max = Number.MAX_SAFE_INTEGER): v.GenericSchema<number> =>
  v.pipe(v.number(), v.integer(), v.minValue(min), v.maxValue(max));
