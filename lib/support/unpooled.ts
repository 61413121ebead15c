// Node cuts small buffers from a shared pool, and one that is kept holds on to the whole pool, which
// is 8 KiB or more. So whatever keeps bytes beyond one call takes them out of the pool first.

/** A copy that has its memory to itself. */
export function copyBytes(data: Uint8Array): Buffer {
  const copy = Buffer.allocUnsafeSlow(data.length);
  copy.set(data);
  return copy;
}

/** The buffer itself if it is too large to come from the pool, and otherwise a copy. */
export function unpooled(data: Buffer): Buffer {
  return data.length < Buffer.poolSize >>> 1 ? copyBytes(data) : data;
}
