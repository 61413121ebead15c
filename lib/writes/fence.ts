import { InvalidOptionError } from '../errors.js';
import { ANY_VERSION } from '../protocol/node.js';
import type { Check } from '../protocol/operations.js';
import { requireWireDriver } from '../settings.js';
import type { Lifetime } from '../support/lifetime.js';
import type { WriteHost } from './write-host.js';

/**
 * What a write's `fence` option takes: a `Leadership`, a `Hold`, a partition's ownership, a queue's
 * item or a scheduled run. The server applies the write only while that holder's node exists, and
 * so never after a successor has taken over.
 *
 * Pass the whole object, to the client that it came from. An object of your own with these two
 * properties is refused.
 *
 * @example
 * ```ts
 * latch.whileLeader(async (leadership) => {
 *   await state.setData('/plan', 'new plan', { fence: leadership });
 * });
 * ```
 *
 * @category Nodes and transactions
 */
export interface Fence {
  /** The fencing token, by which a system other than ZooKeeper can refuse a former holder. */
  readonly token: bigint;
  /**
   * Aborts when the holder must stop. A fenced write depends on the holder's node, and not on this
   * signal, so it can still pass after the abort.
   */
  readonly signal: AbortSignal;
}

export interface FencedNode {
  readonly path: string;
  readonly version?: number;
}

/** The property by which a fence names its nodes. */
export const FENCE_NODES = Symbol('fence');

/** No node has this version, so a check of it always fails. */
const NO_VERSION = -2;

/** What a fence needs of the `HeldNode` that it stands on. */
interface FencingNode {
  readonly existence: Lifetime;
  /**
   * A check cannot tell a node from a later node at the same path, so each of these needs a unique name
   * or version.
   */
  readonly fencedNodes: readonly FencedNode[];
}

type RevocableCheck = Omit<Check, 'version'> & { version: number };

/** The nodes whose existence shows that a holder has no successor yet. */
export class FenceNodes {
  readonly #client: WriteHost;
  readonly #node: FencingNode;
  #madeChecks: RevocableCheck[] | undefined;

  constructor(client: WriteHost, node: FencingNode) {
    this.#client = client;
    this.#node = node;
  }

  /**
   * Every write under this fence shares these, so that `revoke` also reaches one that has begun. They
   * are made on demand, as most holds fence no write.
   */
  get #checks(): RevocableCheck[] {
    return (this.#madeChecks ??= this.#node.fencedNodes.map(({ path, version = ANY_VERSION }) => ({
      type: 'check',
      path,
      version,
    })));
  }

  /**
   * Has the server refuse every request under this fence that is sent from now on. It is for a holder
   * whose nodes may outlast it, as when its successor in the same client holds them too.
   */
  revoke(): void {
    for (const check of this.#checks) check.version = NO_VERSION;
  }

  /** Validates a fence, and returns the `check` steps that go in front of a fenced write. */
  static checksFor(client: WriteHost, fence: Fence | undefined): readonly Check[] | undefined {
    if (fence === undefined) return undefined;
    const nodes = (fence as { [FENCE_NODES]?: FenceNodes } | null)?.[FENCE_NODES];
    if (!nodes) {
      throw new InvalidOptionError(
        'fence must be a Leadership, a Hold or the like, whole and as it was given to you',
      );
    }
    if (nodes.#client !== client) {
      throw new InvalidOptionError('fence must come from the ClusterState that writes');
    }
    requireWireDriver(client.settings, 'A fenced write');
    // The holder knows that its node is gone or being deleted, so this write must fail. The node's own
    // check could still pass: a server that has lost a node from its listing may keep it for good.
    if (nodes.#node.existence.isOver)
      return nodes.#checks.map((check) => ({ ...check, version: NO_VERSION }));
    return nodes.#checks;
  }
}
