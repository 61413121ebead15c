import { NoAuthError, NoNodeError, OutcomeUnknownError } from '../errors.js';
import type { Acl } from '../protocol/acl.js';
import { ANY_VERSION, type Stat } from '../protocol/node.js';
import type { Step } from '../protocol/operations.js';
import type { Call } from '../session/call.js';
import { commit, isOnItsSession, SessionReplaced } from './commit.js';
import { settleLostWrite } from './lost-write.js';

export function setIfVersion(
  call: Call,
  path: string,
  data: Buffer,
  version: number,
): Promise<Stat> {
  const step = { type: 'setData', path, data, version } as const;
  return call.write(async (connection, lost) => {
    if (lost && version !== ANY_VERSION) await settleLostWrite(call, connection, [step], lost);
    return commit(call, connection, step);
  });
}

export interface DeleteConditions {
  /** By default, only if there is a version. Otherwise a missing node is a success. */
  readonly mustExist?: boolean;
  /** Applied along with the delete. */
  readonly after?: readonly Step[];
}

export function deleteIfVersion(
  call: Call,
  path: string,
  version: number,
  { mustExist = version !== ANY_VERSION, after }: DeleteConditions = {},
): Promise<void> {
  const step = { type: 'delete', path, version } as const;
  return call.write(async (connection, lost) => {
    if (lost && mustExist) await settleLostWrite(call, connection, [step], lost);
    try {
      await commit(call, connection, step, { after });
    } catch (error) {
      if (mustExist || !(error instanceof NoNodeError)) throw error;
    }
  });
}

/** The version is the node's `aversion`. */
export function setAclIfVersion(
  call: Call,
  path: string,
  acl: Acl,
  version: number,
): Promise<void> {
  const operation = { type: 'setAcl', path, acl, version } as const;
  return call.write(async (connection, lost) => {
    if (lost && version !== ANY_VERSION) await settleLostWrite(call, connection, [operation], lost);
    if (!isOnItsSession(call, connection)) throw new SessionReplaced();
    await connection.request(operation, call).catch((cause: unknown) => {
      if (!call.hasPerhapsWritten || !(cause instanceof NoAuthError)) throw cause;
      const message = `The reply to setting the ACL of ${path} was lost, and the ACL now forbids that`;
      throw new OutcomeUnknownError(message, { path, cause });
    });
  });
}
