import { randomUUID } from 'node:crypto';
import { extendedWrites } from '../../lib/for-recipes.js';
import type { Acl, ClusterState, TransactionOperation } from '../../lib/index.js';
import { childPath } from '../../lib/support/index.js';
import type { Caller } from '../caller.js';
import { orderAroundAcls } from './acl-order.js';
import { isOpen } from './acls.js';
import type { Change } from './plan.js';

/** Room for a transaction's own header. */
const HEADER_BYTES = 64;
/** The child that raises a counter. One transaction creates and deletes it, so no read finds it. */
const COUNTER_CHILD = `import-${randomUUID().slice(0, 8)}`;

/** Changes that are applied together or not at all. No transaction can set an ACL. */
export type Request = Change[];

/** Packs the changes into as few requests as can hold them. */
export function packRequests(
  state: ClusterState,
  changes: Change[],
  caller: Caller,
  maxRequestBytes: number,
): Request[] {
  const requests: Request[] = [];
  const bytesOf = (change: Change): number => extendedWrites(state).bytesOf(asOperations(change));
  let room = 0;
  const makeRoom = (bytes: number): void => {
    if (bytes <= room) return;
    requests.push([]);
    room = maxRequestBytes - HEADER_BYTES;
  };
  const add = (change: Change, bytes: number): void => {
    makeRoom(bytes);
    requests.at(-1)?.push(change);
    room -= bytes;
  };
  const { first, writes, last } = orderAroundAcls(changes, caller);
  for (const change of writes) {
    if (change.type === 'raiseCounter') {
      const stepBytes = bytesOf({ ...change, steps: 1 });
      for (let left = change.steps; left > 0;) {
        const fitting = Math.floor(
          (room >= stepBytes ? room : maxRequestBytes - HEADER_BYTES) / stepBytes,
        );
        const steps = Math.max(1, Math.min(left, fitting));
        add({ ...change, steps }, steps * stepBytes);
        left -= steps;
      }
    } else add(change, bytesOf(change));
  }
  const alone = (change: Change): Request => [change];
  return [...first.map(alone), ...requests, ...last.map(alone)];
}

export async function send(state: ClusterState, request: Request): Promise<void> {
  const [first] = request;
  if (first?.type === 'setAcl')
    await state.setAcl(first.path, first.acl, { version: first.version });
  // The largest nodes fit a request only without a transaction around them.
  else if (request.length === 1 && first?.type === 'create') {
    await state.create(first.path, first.data, { acl: unlessOpen(first.acl) });
  } else if (request.length === 1 && first?.type === 'setData') {
    await state.setData(first.path, first.data, { version: first.version });
  } else await state.transaction(request.flatMap(asOperations));
}

function asOperations(change: Change): TransactionOperation[] {
  const { type, path } = change;
  switch (type) {
    case 'create':
      return [{ type, path, data: change.data, acl: unlessOpen(change.acl) }];
    case 'setData':
      return [{ type, path, data: change.data, version: change.version }];
    case 'delete':
      return [{ type, path, version: change.version }];
    case 'raiseCounter': {
      const child = childPath(path, COUNTER_CHILD);
      return Array.from({ length: 2 * change.steps }, (_, index) => ({
        type: index % 2 === 0 ? 'create' : 'delete',
        path: child,
      }));
    }
    case 'setAcl':
      return [];
  }
}

/** Open is the default, and the client keeps room for it in every request: the largest nodes need that. */
function unlessOpen(acl: Acl): Acl | undefined {
  return isOpen(acl) ? undefined : acl;
}
