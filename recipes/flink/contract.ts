import type { Observable } from 'rxjs';

/** Where a leader can be reached, and the UUID of its term. */
export interface LeaderInformation {
  readonly address: string;
  readonly sessionId: string;
}

/** What a method throws or rejects with goes to `handleError`. */
export interface LeaderContender {
  /** Prepare, then call `confirmLeadership` with this id. */
  grantLeadership(sessionId: string): unknown;
  revokeLeadership(): unknown;
  handleError(error: Error): unknown;
  /** The id under which others see this contender in the latch. */
  getDescription?(): string;
}

export interface LeaderElectionService extends AsyncDisposable {
  start(contender: LeaderContender): Promise<void>;
  /** Publishes the address. It is ignored unless `hasLeadership(sessionId)`. */
  confirmLeadership(sessionId: string, address: string): Promise<void>;
  hasLeadership(sessionId: string): boolean;
  /** Revokes, withdraws the address and leaves the election. */
  stop(): Promise<void>;
}

export interface LeaderRetrievalListener {
  /** Both are `undefined` when there is no longer a known leader. */
  notifyLeaderAddress(address: string | undefined, sessionId: string | undefined): unknown;
  handleError(error: Error): unknown;
}

export interface LeaderRetrievalService extends AsyncDisposable {
  /** The current leader or `undefined`, then each change. It needs no `start`. */
  readonly leader$: Observable<LeaderInformation | undefined>;
  start(listener: LeaderRetrievalListener): Promise<void>;
  stop(): Promise<void>;
}
