import type { Connection, Listing } from '../driver/connection.js';
import type { ZNode } from '../node.js';

/** Of the reads, only `exists` watches a missing node. If that finds one, it has just appeared. */
async function readOrAwaitCreation<T>(
  connection: Connection,
  path: string,
  read: () => Promise<T | undefined>,
): Promise<T | undefined> {
  for (;;) {
    const found = await read();
    if (found !== undefined || !(await connection.exists(path, true))) return found;
  }
}

export function getAndWatch(connection: Connection, path: string): Promise<ZNode | undefined> {
  return readOrAwaitCreation(connection, path, () => connection.get(path, true));
}

export function listAndWatch(connection: Connection, path: string): Promise<Listing | undefined> {
  return readOrAwaitCreation(connection, path, () => connection.list(path, true));
}
