import { type Refusal, Refused } from './protocol.js';

interface Tracked {
  deadline: number;
  /** The server that the session last connected to. A new leader does not know it yet. */
  owner: number | undefined;
}

/** The leader's record of when each session expires, and of which server may write for it. */
export class SessionTracker {
  readonly #now: () => number;
  readonly #sessions = new Map<bigint, Tracked>();

  constructor(now: () => number) {
    this.#now = now;
  }

  add(sessionId: bigint, timeoutMs: number, owner?: number): void {
    this.#sessions.set(sessionId, { deadline: this.#now() + timeoutMs, owner });
  }

  remove(sessionId: bigint): void {
    this.#sessions.delete(sessionId);
  }

  touch(sessionId: bigint, timeoutMs: number): void {
    const session = this.#sessions.get(sessionId);
    if (session) session.deadline = this.#now() + timeoutMs;
  }

  /** Moves a session to this server. False if it has ended. */
  resume(sessionId: bigint, timeoutMs: number, serverId: number): boolean {
    const isLive = this.#sessions.has(sessionId);
    if (isLive) this.add(sessionId, timeoutMs, serverId);
    return isLive;
  }

  /** Why this server may not write for the session, if it may not. */
  refusalFor(sessionId: bigint, serverId: number): Refusal | undefined {
    const session = this.#sessions.get(sessionId);
    if (!session) return Refused.sessionExpired;
    session.owner ??= serverId;
    return session.owner === serverId ? undefined : Refused.sessionMoved;
  }

  overdue(): bigint[] {
    const now = this.#now();
    return [...this.#sessions].filter(([, { deadline }]) => deadline <= now).map(([id]) => id);
  }
}
