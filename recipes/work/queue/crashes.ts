import * as v from 'valibot';
import type { TransactionOperation } from '../../../lib/index.js';
import type { Cancellation } from '../../../lib/support/index.js';
import { wholeNumber } from '../../support/json.js';
import { throughOutages } from '../../support/outages.js';
import { versioned } from '../../support/versioned.js';
import type { Entry, QueueContext } from './layout.js';

/** After so many crashes, an item is handled with no other item of its client. */
export const SUSPECT_CRASHES = 2;
export const FATAL_CRASHES = 5;

/** The claims on an item's node that were never settled, by the version that each gave that node. */
const CLAIMS = versioned<{ open: number[] }>('version', { open: v.array(wholeNumber(1)) });

/** An item's record of claims, as it was read. Each that is still open counts as a crash. */
export interface Claims {
  readonly open: readonly number[];
  /** Of its node, if there is one. */
  readonly version: number | undefined;
}

export const NO_CLAIMS: Claims = { open: [], version: undefined };

export async function readClaims(
  { internals, report }: QueueContext,
  { claimsPath }: Entry,
  until: Cancellation,
): Promise<Claims> {
  const node = await internals.getNodeEventually(claimsPath, until);
  if (!node) return NO_CLAIMS;
  try {
    return { open: CLAIMS.decode(node.data, claimsPath).open, version: node.stat.version };
  } catch (error) {
    // A damaged count must not keep its item from being delivered.
    report(error);
    return { open: [], version: node.stat.version };
  }
}

/** Part of a claim's transaction. */
export function openClaim(entry: Entry, { open, version }: Claims): TransactionOperation {
  const [path, data] = [
    entry.claimsPath,
    CLAIMS.encode({ open: [...open, entry.stat.version + 1] }),
  ];
  return version === undefined
    ? { type: 'create', path, data }
    : { type: 'setData', path, data, version };
}

/** Says that the holder is alive. It needs no lock, so it also works after the session was lost. */
export async function closeClaim({ state }: QueueContext, entry: Entry): Promise<void> {
  const withoutOurs = (data: Buffer | undefined): string | undefined => {
    const { open = [] } = data ? CLAIMS.decode(data, entry.claimsPath) : {};
    const others = open.filter((version) => version !== entry.stat.version + 1);
    return others.length < open.length ? CLAIMS.encode({ open: others }) : undefined;
  };
  await throughOutages(() => state.update(entry.claimsPath, withoutOurs));
}
