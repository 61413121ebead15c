import { isDeepStrictEqual } from 'node:util';
import type { StandardSchemaV1 } from '@standard-schema/spec';
import type * as v from 'valibot';
import { checkFunction } from '../../lib/checks.js';
import { fromJson, GIVEN, parseWith, STORED, toJson, ValidationError } from '../support/json.js';

/** Checks a JSON value, and returns it as its reader should see it. */
export type Parser<T> = (json: unknown, subject: string, path: string) => T | Promise<T>;

export function parserFor<T>(schema: StandardSchemaV1<unknown, T> | undefined): Parser<T> {
  if (schema === undefined) return (json) => json as T;
  checkFunction("The schema's ~standard.validate", schema?.['~standard']?.validate);
  return async (json, subject, path) => {
    const result = await schema['~standard'].validate(json);
    if (result.issues) throw new ValidationError(subject, path, result.issues);
    return result.value;
  };
}

export function ownParser<T>(schema: v.GenericSchema<unknown, T>): Parser<T> {
  return (json, subject, path) => parseWith(schema, json, subject, path);
}

/** An empty node is no record: under an ACL that hides data, every node starts so. */
export async function decodeRecord<T>(
  parse: Parser<T>,
  data: Buffer | undefined,
  path: string,
): Promise<T | undefined> {
  return data?.length ? parse(fromJson(data, path), STORED, path) : undefined;
}

/**
 * Validates the JSON and not the value that it came from, so whatever is written can be read.
 *
 * The schema's output is stored if it reads back as itself. That fixes defaults, such as a creation
 * time, and drops what the schema strips. Otherwise the schema transforms, and its input is stored.
 */
export async function encodeRecord<T>(
  parse: Parser<T>,
  json: string,
  path: string,
): Promise<{ json: string; value: T }> {
  const value = await parse(JSON.parse(json), GIVEN, path);
  try {
    const output = toJson(value, path);
    if (output === json) return { json, value };
    const again = await parse(JSON.parse(output), GIVEN, path);
    return { json: isDeepStrictEqual(again, value) ? output : json, value };
  } catch {
    return { json, value };
  }
}
