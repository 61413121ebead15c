import { types } from 'node:util';
import { type Data, InvalidOptionError } from '../../lib/index.js';
import { copyBytes, frozen, refuse } from '../../lib/support/index.js';
import { fromJson, fromUtf8, GIVEN, invalid, toJson } from '../support/json.js';

/**
 * Converts values to a node's data and back, for a collection or a work queue. Both methods must be
 * synchronous. The built-in codecs are in {@link codecs}.
 *
 * @example
 * ```ts
 * const port: Codec<number> = {
 *   encode: (value) => String(value),
 *   decode: (data) => (data.length > 0 ? Number(data.toString()) : undefined),
 * };
 * const ports = new Collection(state, '/ports', { codec: port });
 * ```
 *
 * @category Collections
 */
export interface Codec<T> {
  /**
   * Converts a value to the data that is stored.
   *
   * @param path The path of the node, or of the queue, for error messages.
   * @returns The data, as bytes or as text that is stored in UTF-8.
   * @throws Any error, to refuse the value. Nothing is written then, and the write throws a
   * {@link ValidationError} with your error as its `cause`. An {@link InvalidDataError} is passed
   * on as it is.
   */
  encode(value: T, path: string): Data;
  /**
   * Converts stored data to a value. It is also called before each write, to check that the new
   * data can be read back.
   *
   * @param data The stored bytes. Your own codec gets a copy, which it may keep or change.
   * @param path The path of the node, or of the queue, for error messages.
   * @returns The value, or `undefined` if the node holds no record.
   * @throws Any error, to mark the record as invalid. Your error becomes the `cause` of a
   * {@link ValidationError}. An {@link InvalidDataError} is passed on as it is.
   */
  decode(data: Buffer, path: string): T | undefined;
}

/**
 * A {@link Codec} without `encode`. A collection that has one is read-only: each of its writes
 * throws {@link InvalidOptionError}.
 *
 * @category Collections
 */
export type ReadOnlyCodec<T> = Pick<Codec<T>, 'decode'>;

const LONE_SURROGATE = /\p{Surrogate}/u;

/**
 * The built-in codecs, for the `codec` option of a collection or a work queue.
 *
 * @category Collections
 */
export const codecs: {
  /**
   * Stores JSON in UTF-8. An empty node counts as no record. It refuses values that JSON would
   * silently change, such as `NaN`, a `Map` or a `Buffer`.
   */
  readonly json: Codec<unknown>;
  /** Stores a string in UTF-8. An empty node is the empty string. */
  readonly text: Codec<string>;
  /** Stores bytes as they are. An empty node is an empty buffer. */
  readonly bytes: Codec<Buffer>;
} = frozen({
  json: {
    encode: toJson,
    decode: (data, path) => (data.length > 0 ? fromJson(data, path) : undefined),
  },
  text: {
    encode(value, path) {
      if (typeof value !== 'string') throw invalid(GIVEN, path, 'must be a string');
      if (!LONE_SURROGATE.test(value)) return value;
      throw invalid(GIVEN, path, 'UTF-8 cannot hold half of a surrogate pair');
    },
    decode: fromUtf8,
  },
  bytes: {
    encode(value, path) {
      if (types.isUint8Array(value)) return value;
      throw invalid(GIVEN, path, 'must be bytes');
    },
    decode: (data) => copyBytes(data),
  },
});

/**
 * Validates a `codec` option. An application's own codec is wrapped so that it decodes a copy of the
 * data, which it is free to keep or change.
 */
export function checkCodec<T>(codec: Codec<T>): Codec<T> {
  if (Object.values<unknown>(codecs).includes(codec)) return codec;
  if (typeof codec?.encode !== 'function' || typeof codec.decode !== 'function') {
    refuse('codec', 'codecs.json, codecs.text, codecs.bytes or { encode, decode }', codec);
  }
  return {
    encode: (value, path) => codec.encode(value, path),
    decode: (data, path) => codec.decode(copyBytes(data), path),
  };
}

export function isReadOnlyCodec<T>(codec: ReadOnlyCodec<T> | Codec<T>): boolean {
  return typeof codec?.decode === 'function' && (codec as Partial<Codec<T>>).encode === undefined;
}

/** Throws the error for a write to a collection whose codec has no `encode`. */
export function refuseWrite(path: string): never {
  const message = `Cannot change ${path}: its collection only reads, as the codec has no \`encode\``;
  throw new InvalidOptionError(message, { path });
}

/** Like `checkCodec`, but it also takes a codec that only reads. */
export function checkCollectionCodec<T>(codec: ReadOnlyCodec<T> | Codec<T>): Codec<T> {
  if (!isReadOnlyCodec(codec)) return checkCodec(codec as Codec<T>);
  return checkCodec({
    encode: (_, path) => refuseWrite(path),
    decode: (data, path) => codec.decode(data, path),
  });
}
