import { join } from 'node:path/posix';
import {
  BadVersionError,
  type ClusterState,
  ConnectionError,
  NoNodeError,
  OutcomeUnknownError,
  requestResignation,
  ResignationTimeoutError,
  type Stat,
} from '../../index.js';
import type { Forced } from './history.js';
import { type Plan, scaled } from './plan.js';

const RESIGNATIONS_IN_A_ROW = 3;
const RESIGNATION_TIMEOUT_MS = 5000;

/**
 * Asks the holder and then its successors, as the first is often too faulty to answer. It forces
 * nothing, so it excuses nothing. Resolves false if nobody held.
 */
export async function askToResign(state: ClusterState, path: string, plan: Plan): Promise<boolean> {
  const timeoutMs = scaled(plan, RESIGNATION_TIMEOUT_MS);
  let hasAsked = false;
  try {
    for (let n = 0; n < RESIGNATIONS_IN_A_ROW; n++) {
      const asked = await requestResignation(state, path, { timeoutMs });
      hasAsked ||= asked.length > 0;
    }
  } catch (error) {
    if (error instanceof ResignationTimeoutError) hasAsked = true;
    else if (!(error instanceof ConnectionError || error instanceof OutcomeUnknownError))
      throw error;
  }
  return hasAsked;
}

/** Deletes the oldest ephemeral node below a path. Resolves false if there was none. */
export async function deleteHolder(state: ClusterState, line: string): Promise<Forced | false> {
  let forced: Forced = {};
  try {
    const [first] = (await ephemeralsBelow(state, line)).sort((a, b) =>
      Number(a.stat.czxid - b.stat.czxid),
    );
    if (!first) return false;
    const session = `0x${first.stat.ephemeralOwner.toString(16)}`;
    forced = { deleted: String(first.stat.czxid), deletedNode: { path: first.path, session } };
    // An item's next lock has the same name and version as this one, but raises the item's version.
    const itemPath = first.path.replace(/(\/@queues\/\w+)\/locks\//, '$1/items/');
    const guard = await state.getNode(itemPath);
    if (!guard || (await state.getNode(first.path))?.stat.czxid !== first.stat.czxid) return false;
    await state.transaction([
      { type: 'check', path: itemPath, version: guard.stat.version },
      { type: 'delete', path: first.path, version: first.stat.version },
    ]);
  } catch (error) {
    if ([NoNodeError, BadVersionError, ConnectionError].some((kind) => error instanceof kind))
      return false;
    if (!(error instanceof OutcomeUnknownError)) throw error;
  }
  return forced;
}

async function ephemeralsBelow(
  state: ClusterState,
  parent: string,
): Promise<{ path: string; stat: Stat }[]> {
  const find = async (name: string): ReturnType<typeof ephemeralsBelow> => {
    const path = join(parent, name);
    const stat = (await state.getNode(path))?.stat;
    return stat?.ephemeralOwner ? [{ path, stat }] : ephemeralsBelow(state, path);
  };
  return (await Promise.all((await state.getChildren(parent)).map(find))).flat();
}
