import {
  type ClusterState,
  type Data,
  type FenceOptions,
  InvalidDataError,
} from '../../lib/index.js';
import {
  checkInteger,
  checkOptions,
  NO_DATA,
  refuse,
  refuseOptions,
  toBytes,
  unpooled,
} from '../../lib/support/index.js';
import { SharedNode } from './shared-node.js';

/**
 * The options of a {@link SharedValue} or a {@link SharedCount}.
 *
 * @category Barriers and shared values
 */
export interface SeedOptions<T> {
  /**
   * The value to assume while the node does not exist. It is not stored, so all users of the path
   * should agree on it. By default it is empty for a `SharedValue`, and 0 for a `SharedCount`.
   */
  seed?: T;
}

/**
 * A value of any bytes that processes share and change atomically, compatible with Curator's
 * `SharedValue`. It is one persistent node. The object needs no start, and caches nothing.
 *
 * @example
 * ```ts
 * const mode = new SharedValue(state, '/mode', { seed: 'normal' });
 * const wasSet = await mode.compareAndSet('normal', 'maintenance');
 * ```
 *
 * @category Barriers and shared values
 */
export class SharedValue extends SharedNode<Buffer, Data> {
  /**
   * Makes a shared value. It sends no request.
   *
   * @param path The node that holds the value. The first write creates it.
   * @throws {@link InvalidOptionError} if an argument or option is wrong.
   * @throws {@link InvalidPathError} if the path is malformed.
   */
  constructor(state: ClusterState, path: string, options: SeedOptions<Data> = {}) {
    const seed = unpooled(toBytes(checkOptions(options, ['seed']).seed ?? NO_DATA));
    super(state, path, { encode: toBytes, decode: (data) => data ?? Buffer.from(seed) });
  }
}

/**
 * A signed 32-bit integer that processes share and change atomically, compatible with Curator's
 * `SharedCount`. It is stored in 4 bytes, big-endian. A missing or empty node reads as the seed.
 *
 * @category Barriers and shared values
 */
export class SharedCount extends SharedNode<number> {
  /**
   * Makes a shared count. It sends no request.
   *
   * @param path The node that holds the count. The first write creates it.
   * @throws {@link InvalidOptionError} if an argument or option is wrong.
   * @throws {@link InvalidPathError} if the path is malformed.
   */
  constructor(state: ClusterState, path: string, options: SeedOptions<number> = {}) {
    const seed = checkInt32('seed', checkOptions(options, ['seed']).seed ?? 0);
    super(state, path, {
      encode: (value) => fill(4, (bytes) => bytes.writeInt32BE(checkInt32('The count', value))),
      // An empty node reads as the seed. Release 0.1.0 could leave a new node empty, under an ACL that
      // hides its data.
      decode: (data, at) => (!data?.length ? seed : exactly(4, data, at).readInt32BE()),
    });
  }
}

/**
 * A signed 64-bit counter that processes share and change atomically, compatible with Curator's
 * `DistributedAtomicLong`. It is stored in 8 bytes, big-endian. A missing or empty node counts as
 * 0.
 *
 * @example
 * ```ts
 * const serial: bigint = await new AtomicLong(state, '/serial').increment();
 * ```
 *
 * @category Barriers and shared values
 */
export class AtomicLong extends SharedNode<bigint, bigint | number> {
  /**
   * Makes a counter. It sends no request.
   *
   * @param path The node that holds the counter. The first write creates it.
   * @throws {@link InvalidOptionError} if `state` is not a `ClusterState`, or options follow the
   *   path.
   * @throws {@link InvalidPathError} if the path is malformed.
   */
  constructor(state: ClusterState, path: string, ...extra: []) {
    refuseOptions('new AtomicLong', extra);
    super(state, path, {
      encode: (value) => fill(8, (bytes) => bytes.writeBigInt64BE(checkInt64('The value', value))),
      decode: (data, at) => (data?.length ? exactly(8, data, at).readBigInt64BE() : 0n),
    });
  }

  /**
   * Adds `delta` atomically. It is never added twice, even if a reply is lost.
   *
   * @param delta A `bigint` or a safe integer. It may be negative.
   * @returns The new value.
   * @throws {@link InvalidOptionError} if `delta` or the sum is not a signed 64-bit integer. Java
   *   would let the sum wrap around.
   * @throws {@link InvalidDataError} if the node holds data that is not 8 bytes long.
   * @throws {@link ContentionError} if other writers kept coming first until the call's time was
   *   up.
   * @throws {@link NodeReplacedError} if another client deleted and recreated the node during the
   *   call. The write was applied to the new node.
   * @throws The errors of any write: see {@link ClusterState}.
   */
  async add(delta: bigint | number, options?: FenceOptions): Promise<bigint> {
    const step = checkInt64('delta', delta);
    return this.update((old) => old + step, options);
  }

  /**
   * Adds 1 atomically.
   *
   * @returns The new value.
   * @throws {@link InvalidOptionError} if the result would not fit 64 signed bits.
   * @throws {@link InvalidDataError} if the node holds data that is not 8 bytes long.
   * @throws {@link ContentionError} if other writers kept coming first until the call's time was
   *   up.
   * @throws {@link NodeReplacedError} if another client deleted and recreated the node during the
   *   call. The write was applied to the new node.
   * @throws The errors of any write: see {@link ClusterState}.
   */
  increment(options?: FenceOptions): Promise<bigint> {
    return this.add(1n, options);
  }

  /**
   * Subtracts 1 atomically.
   *
   * @returns The new value.
   * @throws {@link InvalidOptionError} if the result would not fit 64 signed bits.
   * @throws {@link InvalidDataError} if the node holds data that is not 8 bytes long.
   * @throws {@link ContentionError} if other writers kept coming first until the call's time was
   *   up.
   * @throws {@link NodeReplacedError} if another client deleted and recreated the node during the
   *   call. The write was applied to the new node.
   * @throws The errors of any write: see {@link ClusterState}.
   */
  decrement(options?: FenceOptions): Promise<bigint> {
    return this.add(-1n, options);
  }
}

function checkInt32(name: string, value: number): number {
  return checkInteger(name, value, -(2 ** 31));
}

function checkInt64(name: string, value: bigint | number): bigint {
  const big = Number.isSafeInteger(value) ? BigInt(value) : value;
  if (typeof big === 'bigint' && BigInt.asIntN(64, big) === big) return big;
  return refuse(name, 'an integer that fits 64 signed bits', value);
}

function fill(length: number, write: (bytes: Buffer) => unknown): Buffer {
  const bytes = Buffer.alloc(length);
  write(bytes);
  return bytes;
}

function exactly(length: number, data: Buffer, path: string): Buffer {
  if (data.length === length) return data;
  throw new InvalidDataError(`${path} holds ${data.length} bytes, not a ${length}-byte integer`, {
    path,
  });
}
