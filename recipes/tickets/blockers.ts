import type { Client } from '../../lib/client.js';
import { childPath } from '../../lib/paths.js';
import type { Session } from '../../lib/session/session.js';
import { foreignNode, type Line, nearestBlockers } from './line.js';
import { NodeGuard } from './node-guard.js';

/** Curator downgrades a write lock by adding a reader in the writer's place, ahead of the waiters. */
const MAY_DOWNGRADE = '__WRIT__';

export interface BlockerListener {
  changed(): void;
  failed(error: unknown): void;
}

/** What one ticket knows of those that keep it waiting. It remembers only the nearest. */
export class Blockers {
  readonly #nearest = new Map<string, NodeGuard | undefined>();
  #mayBeOthers = true;
  needsListing = true;

  constructor(
    private readonly client: Client,
    private readonly session: Session,
    private readonly line: Line,
    private readonly own: string,
    private readonly listener: BlockerListener,
  ) {}

  get exist(): boolean {
    return this.#nearest.size > 0 || this.#mayBeOthers;
  }

  get isOnlyOne(): boolean {
    return this.#nearest.size === 1 && !this.#mayBeOthers;
  }

  learn(names: readonly string[]): void {
    const watched = this.line.standsBy ? 2 : 1;
    const found = nearestBlockers(this.line, this.own, names, watched + 1);
    const nearest = found.slice(0, watched);
    for (const [name, guard] of this.#nearest) {
      if (nearest.includes(name)) continue;
      guard?.stop();
      this.#nearest.delete(name);
    }
    for (const name of nearest) this.#nearest.set(name, this.#nearest.get(name));
    this.#mayBeOthers = found.length > watched;
    this.needsListing = false;
  }

  watch(): void {
    for (const [name, guard] of this.#nearest) this.#nearest.set(name, guard ?? this.#guard(name));
  }

  stop(): void {
    for (const guard of this.#nearest.values()) guard?.stop();
  }

  #guard(name: string): NodeGuard {
    return new NodeGuard(this.client, this.session, childPath(this.line.path, name), {
      seen: ({ ephemeralOwner }) => {
        if (ephemeralOwner === 0n) this.listener.failed(foreignNode(this.line, name));
      },
      gone: () => {
        this.#nearest.delete(name);
        this.#mayBeOthers ||= name.includes(MAY_DOWNGRADE);
        // Newcomers join behind us, so a waiter that knows everybody ahead need not list again.
        this.needsListing = this.#mayBeOthers;
        this.listener.changed();
      },
      failed: (error) => this.listener.failed(error),
    });
  }
}
