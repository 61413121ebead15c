import { type ThriftReader, WIRE } from './thrift-reader.js';

/** Reads one value, which the bytes announce as being of the type `wire`. */
export type Thrift<T> = (reader: ThriftReader, wire: number) => T;

function only<T>(name: keyof typeof WIRE, read: (reader: ThriftReader) => T): Thrift<T> {
  return (reader, wire) => {
    if (wire === WIRE[name]) return read(reader);
    throw new Error(`it has Thrift's type ${wire} where Storm writes ${WIRE[name]} (${name})`);
  };
}

export const bool = only('bool', (reader) => reader.bool());
export const double = only('double', (reader) => reader.double());
export const string = only('string', (reader) => reader.string());
const i32 = only('i32', (reader) => reader.i32());

/** Of either width, as Storm 3 widens its times. */
export const integer: Thrift<number> = (reader, wire) =>
  wire === WIRE.i64 ? reader.i64() : i32(reader, wire);

export function convert<A, B>(type: Thrift<A>, change: (value: A) => B): Thrift<B> {
  return (reader, wire) => change(type(reader, wire));
}

/** Numbered from 1. */
export function enumOf<const Name extends string>(...names: Name[]): Thrift<Name> {
  return convert(i32, (number) => {
    const name = names[number - 1];
    if (name) return name;
    throw new Error(`${number} stands for none of ${names.join(', ')}`);
  });
}

export function listOf<T>(element: Thrift<T>, kind: 'list' | 'set' = 'list'): Thrift<T[]> {
  return only(kind, (reader) => {
    const elements: T[] = [];
    reader.list((wire) => elements.push(element(reader, wire)));
    return elements;
  });
}

export function entriesOf<K, V>(key: Thrift<K>, value: Thrift<V>): Thrift<[K, V][]> {
  return only('map', (reader) => {
    const entries: [K, V][] = [];
    reader.map((keyWire, valueWire) =>
      entries.push([key(reader, keyWire), value(reader, valueWire)]),
    );
    return entries;
  });
}

export function mapOf<T>(key: Thrift<string>, value: Thrift<T>): Thrift<Record<string, T>> {
  return convert(entriesOf(key, value), toRecord);
}

const LAST_INDEX = 2 ** 32 - 2;

/**
 * As `Object.fromEntries`, in bounded memory. For a key such as `1000`, V8 allocates an array of that
 * length, unless the object has once held an index that no array could.
 */
export function toRecord<T>(entries: [string, T][]): Record<string, T> {
  if (!entries.some(([key]) => /^\d+$/.test(key))) return Object.fromEntries(entries);
  const record = Object.fromEntries([[LAST_INDEX, undefined], ...entries]) as Record<string, T>;
  if (record[LAST_INDEX] === undefined) delete record[LAST_INDEX];
  return record;
}

/** The compiler holds this to the interface `T`, and to which of its fields are optional. */
type Fields<T> = {
  [K in keyof Required<T>]: undefined extends T[K]
    ? [id: number, type: Thrift<T[K]>]
    : [id: number, type: Thrift<T[K]>, presence: 'required'];
};

/** Skips the fields that it does not know, which may be a newer Storm's. */
export function struct<T>(fields: Fields<T>): Thrift<T> {
  const named = Object.entries<[number, Thrift<unknown>, 'required'?]>(fields);
  const byId = new Map(named.map(([name, [id, type]]) => [id, { name, type }]));
  const required = named.filter(([, [, , presence]]) => presence).map(([name]) => name);
  return only('struct', (reader) => {
    const value: Record<string, unknown> = {};
    reader.struct((id, wire) => {
      const field = byId.get(id);
      if (field) value[field.name] = field.type(reader, wire);
      else reader.skip(wire);
    });
    const missing = required.find((name) => !(name in value));
    if (missing) throw new Error(`it lacks the field ${missing}`);
    return value as T;
  });
}
