import { LeaseLapsedError } from '../errors.js';
import { parentPath } from '../protocol/paths.js';
import type { Session } from '../session.js';
import { Lifetime } from '../support/lifetime.js';
import type { Fence } from '../writes/fence.js';
import type { HeldNode } from './held-node.js';

/** An unbroken stretch for which a node is certainly held. Once over, it stays over. */
export class Term extends Lifetime {
  /** Makes whatever it is copied to a fence on the node. */
  readonly fence: ReturnType<Session['fenceOn']>;

  constructor(
    readonly node: HeldNode,
    readonly token: bigint,
  ) {
    const { session } = node;
    super([node], () => session.lease.check());
    this.fence = session.fenceOn(node.fencedNodes);
    const lapse = (): void => {
      const path = parentPath(node.path);
      const message = `Gave up ${path}: the ensemble has not confirmed the session in time`;
      this.end(new LeaseLapsedError(message, { path }));
    };
    this.onEnd(session.lease.hold(lapse));
  }

  /** What a user is given: the details, the token, the fence, and the signal of `lifetime`. */
  grant<Details extends object>(details: Details, lifetime: Lifetime = this): Details & Fence {
    return {
      ...details,
      token: this.token,
      get signal() {
        return lifetime.signal;
      },
      ...this.fence,
    };
  }
}
