import { groupBy, type History, type Logged } from '../history.js';

/** A holder as the server's log shows it. */
interface Holder {
  token: bigint;
  shared: boolean;
  /** The zxid of its first node, which it wrote after its grant. */
  grantedBy: bigint;
  /** Its last fenced write. */
  last: Logged | undefined;
}

/**
 * No fenced write lands after the grant of a holder that excludes its writer. Only the server's
 * order counts, and no fault is an excuse.
 */
export function* checkFences({ plan, stored }: History): Generator<string> {
  for (const [resource, log] of groupBy(stored.log, (each) => each.resource)) {
    yield* checkSuccession(resource, holdersOf(log), resource === 'semaphore' ? plan.permits : 1);
  }
}

/** In the order of their tokens, as the marker of a grant may itself land late. */
function holdersOf(log: Logged[]): Holder[] {
  const holders = new Map<string, Holder>();
  for (const node of log.sort((a, b) => Number(BigInt(a.zxid) - BigInt(b.zxid)))) {
    const { token, shared, zxid } = node;
    const holder = holders.get(token) ?? {
      token: BigInt(token),
      shared,
      grantedBy: BigInt(zxid),
      last: undefined,
    };
    holders.set(token, node.fenced ? { ...holder, last: node } : holder);
  }
  return [...holders.values()].sort((a, b) => Number(a.token - b.token));
}

function* checkSuccession(resource: string, holders: Holder[], permits: number): Generator<string> {
  let earlier: Logged[] = [];
  for (const { token, shared, grantedBy, last } of holders) {
    // A token is a zxid from before the grant, so a write before it is early for all later holders.
    earlier = earlier.filter(({ zxid }) => BigInt(zxid) > token);
    const late = earlier.filter(
      (write) =>
        BigInt(write.zxid) > grantedBy && !(resource === 'rw-lock' && shared && write.shared),
    );
    if (late.length >= permits) {
      const writes = late.map((each) => `${each.tag} (token ${each.token}) at zxid ${each.zxid}`);
      yield `fence: ${writes.join(' and ')} landed after ${resource} had gone to token ${token}, by zxid ${grantedBy}`;
    }
    if (last) earlier.push(last);
  }
}
