// Writes Thrift's binary protocol. A value is its type's number and its bytes.
export interface Value {
  wire: number;
  bytes: Buffer;
}

function sized(size: number, write: (bytes: Buffer) => unknown) {
  const bytes = Buffer.alloc(size);
  write(bytes);
  return bytes;
}

const int32 = (n: number) => sized(4, (bytes) => bytes.writeInt32BE(n));
const join = (wire: number, parts: Buffer[]): Value => ({ wire, bytes: Buffer.concat(parts) });

export const bool = (flag: boolean) => join(2, [Buffer.of(Number(flag))]);
export const double = (n: number) => join(4, [sized(8, (bytes) => bytes.writeDoubleBE(n))]);
export const i32 = (n: number) => join(8, [int32(n)]);
export const i64 = (n: number) => join(10, [sized(8, (bytes) => bytes.writeBigInt64BE(BigInt(n)))]);
export const string = (text: string) =>
  join(11, [int32(Buffer.byteLength(text)), Buffer.from(text)]);

export const struct = (fields: Record<number, Value>) =>
  join(12, [
    ...Object.entries(fields).flatMap(([id, { wire, bytes }]) => [
      Buffer.of(wire, Number(id) >> 8, Number(id) & 255),
      bytes,
    ]),
    Buffer.of(0),
  ]);

export const map = (entries: [Value, Value][]) =>
  join(13, [
    Buffer.of(entries[0]?.[0].wire ?? 11, entries[0]?.[1].wire ?? 11),
    int32(entries.length),
    ...entries.flat().map(({ bytes }) => bytes),
  ]);

export const list = (elements: Value[], wire = 15) =>
  join(wire, [
    Buffer.of(elements[0]?.wire ?? 11),
    int32(elements.length),
    ...elements.map(({ bytes }) => bytes),
  ]);

export const set = (elements: Value[]) => list(elements, 14);

export const stormBase = (name: string, status = 1, more: Record<number, Value> = {}) =>
  struct({ 1: string(name), 2: i32(status), 3: i32(1), ...more }).bytes;

export const errorInfo = (text: string, seconds = 1) =>
  struct({ 1: string(text), 2: i32(seconds) }).bytes;
