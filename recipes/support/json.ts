import type { StandardSchemaV1 } from '@standard-schema/spec';
import * as v from 'valibot';
import { asError, InvalidDataError } from '../../lib/errors.js';

/** A value does not fit its schema, or JSON. `issues` names each field at fault. */
export class ValidationError extends InvalidDataError {
  readonly issues: readonly { readonly field: string; readonly message: string }[];

  /** @internal */
  constructor(subject: string, path: string, issues: readonly StandardSchemaV1.Issue[]) {
    const named = issues.map(({ message, path: steps = [] }) => ({
      field: steps.map((step) => String(typeof step === 'object' ? step.key : step)).join('.'),
      message,
    }));
    const list = named.map(({ field, message }) => (field ? `${field}: ${message}` : message));
    super(`${subject} ${path} is not valid: ${list.slice(0, 5).join('; ')}`, { path });
    this.issues = named;
  }
}

export const STORED = 'The record in';
export const GIVEN = 'The value for';

/** Refuses what JSON would silently turn into something else. */
export function toJson(value: unknown, path: string): string {
  const refusal = (message: string, key = ''): Error =>
    new ValidationError(GIVEN, path, [{ message, path: key ? [key] : [] }]);
  let json: string | undefined;
  try {
    json = JSON.stringify(value, (key, each: unknown) => {
      const kind = lossyKind(each);
      if (kind) throw refusal(`JSON cannot hold ${kind}`, key);
      return each;
    });
  } catch (error) {
    throw error instanceof ValidationError ? error : refusal(asError(error).message);
  }
  if (json === undefined) throw refusal('JSON cannot hold undefined');
  return json;
}

function lossyKind(value: unknown): string | undefined {
  if (typeof value === 'number') return Number.isFinite(value) ? undefined : String(value);
  if (['bigint', 'function', 'symbol'].includes(typeof value)) return `a ${typeof value}`;
  const lossy = [Map, Set, Error, RegExp, Promise, Uint8Array].find(
    (kind) => value instanceof kind,
  );
  return lossy && `a ${lossy.name}`;
}

/** The parser's own message is dropped, as it quotes the data, which may be a secret. */
export function fromJson(data: Buffer, path: string): unknown {
  try {
    return JSON.parse(new TextDecoder('utf-8', { fatal: true }).decode(data));
  } catch {
    throw new ValidationError(STORED, path, [{ message: 'it is not JSON in UTF-8' }]);
  }
}

/** For this package's own schemas. Its messages never quote a value. */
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

/** An object schema that the compiler holds to the interface `T`. It keeps unknown fields. */
export function shape<T>(fields: {
  [K in keyof Required<T>]: v.GenericSchema<unknown, T[K]>;
}): v.GenericSchema<unknown, T> {
  return v.looseObject(fields as v.ObjectEntries) as unknown as v.GenericSchema<unknown, T>;
}

export const wholeNumber = (min = 0, max = Number.MAX_SAFE_INTEGER): v.GenericSchema<number> =>
  v.pipe(v.number(), v.integer(), v.minValue(min), v.maxValue(max));
