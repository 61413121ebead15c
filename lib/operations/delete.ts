import type { Client } from '../client.js';
import { NotEmptyError } from '../errors.js';
import { ANY_VERSION } from '../node.js';
import { childPath } from '../paths.js';
import type { WaitOptions } from '../waiting.js';
import { deleteIfVersion } from './versioned.js';

const SIBLINGS_AT_ONCE = 64;
const MAX_SWEEPS = 10;

export function deleteOne(
  client: Client,
  path: string,
  version: number,
  options: WaitOptions,
): Promise<void> {
  return client.call('deleteNode', path, options, (call) =>
    client.order.inTurn(path, () => deleteIfVersion(call, path, version)),
  );
}

/** Each request has a timeout of its own, so a tree of any size can go. */
export async function deleteTree(
  client: Client,
  path: string,
  version: number,
  options: WaitOptions,
): Promise<void> {
  for (let sweep = 0; ; sweep++) {
    try {
      return await deleteOne(client, path, version, options);
    } catch (error) {
      // The server checks the version first, so a wrong one has cost no child.
      if (!(error instanceof NotEmptyError) || sweep === MAX_SWEEPS) throw error;
    }
    const listing = await client.call('deleteNode', path, options, (call) =>
      call.read((connection) => connection.list(path)),
    );
    const names = listing?.names ?? [];
    while (names.length > 0) {
      await Promise.all(
        names
          .splice(-SIBLINGS_AT_ONCE)
          .map((name) => deleteTree(client, childPath(path, name), ANY_VERSION, options)),
      );
    }
  }
}
