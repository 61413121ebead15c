import type { Call, LostWrite } from '../call.js';
import {
  BadVersionError,
  ignoring,
  NodeExistsError,
  NoNodeError,
  OutcomeUnknownError,
} from '../errors.js';
import { ANY_VERSION, type Stat } from '../node.js';

/** For a loop that reads the node again when its write lost a race, or may have. */
export const ignoreRace = ignoring(
  BadVersionError,
  NodeExistsError,
  NoNodeError,
  OutcomeUnknownError,
);

/**
 * After a lost reply, only a node that nothing has touched since before the request proves that it
 * was not applied. Equal data is no proof that it was: another client may have written the same.
 */
function assertUntouched(path: string, stat: Stat | undefined, lost: LostWrite): void {
  if (stat && stat.mzxid <= lost.newestZxid) return;
  throw new OutcomeUnknownError(
    `The reply to a versioned write of ${path} was lost, and the node has changed since`,
    { path },
  );
}

export function setIfVersion(
  call: Call,
  path: string,
  data: Buffer,
  version: number,
): Promise<Stat> {
  return call.write(async (connection, lost) => {
    if (lost) assertUntouched(path, await connection.exists(path), lost);
    return connection.set(path, data, version);
  });
}

/** A missing node is a success. */
export function deleteIfVersion(call: Call, path: string, version: number): Promise<void> {
  return call.write(async (connection, lost) => {
    if (lost && version !== ANY_VERSION) {
      const stat = await connection.exists(path);
      if (!stat) return;
      assertUntouched(path, stat, lost);
    }
    await connection.delete(path, version).catch(ignoring(NoNodeError));
  });
}
