import type { Observable } from 'rxjs';

/**
 * The information that a leader publishes: where it can be reached, and the id of its term.
 *
 * @category Flink
 */
export interface LeaderInformation {
  /** The address that the leader has confirmed, such as a URL. */
  readonly address: string;
  /**
   * The UUID of the leader's term, which Flink calls the leader session id. It is not a ZooKeeper
   * session id.
   */
  readonly sessionId: string;
}

/**
 * A candidate for leadership, which you implement and pass to {@link LeaderElectionService.start}.
 * Its methods may return promises, but the service does not wait for them.
 *
 * @category Flink
 */
export interface LeaderContender {
  /**
   * Called when this contender is elected. It should prepare, and then call
   * {@link LeaderElectionService.confirmLeadership} with this id.
   *
   * @param sessionId The UUID of the new term.
   * @returns Anything. The value is ignored.
   * @throws Any error. It goes to `handleError`, as does a rejection, and the contender stays the
   * leader.
   */
  grantLeadership(sessionId: string): unknown;
  /**
   * Called when this contender's term has ended, also by `stop`. It must stop acting as the leader
   * at once.
   *
   * @returns Anything. The value is ignored.
   * @throws Any error. It goes to `handleError`, as does a rejection.
   */
  revokeLeadership(): unknown;
  /**
   * Called with the errors of `grantLeadership` and `revokeLeadership`, and with the service's
   * background errors, such as a failure to publish the address.
   *
   * @returns Anything. The value is ignored.
   * @throws Any error. It goes to the service's `errors$`, as does a rejection. A standalone
   * service emits a process warning instead.
   */
  handleError(error: Error): unknown;
  /**
   * Names this contender for the other participants of the latch. It is called once, by `start`.
   * Services that share a latch have the name of the first.
   *
   * @returns The contender's id in the latch. Without this method, the id is `<hostname>:<pid>`.
   * @throws Any error. `start` rejects with it.
   */
  getDescription?(): string;
}

/**
 * Flink's interface for taking part in a leader election. {@link DefaultLeaderElectionService}
 * implements it with ZooKeeper, and {@link StandaloneLeaderElectionService} without.
 *
 * @category Flink
 */
export interface LeaderElectionService extends AsyncDisposable {
  /**
   * Enters a contender in the election.
   *
   * @returns A promise that resolves once the contender has joined. It may not lead yet.
   * @throws {@link InvalidOptionError} if the service has already been started, or the contender
   * lacks a method.
   * @throws With ZooKeeper, the other errors of {@link DefaultLeaderElectionService.start}.
   */
  start(contender: LeaderContender): Promise<void>;
  /**
   * Publishes the leader's address. The call is ignored unless `hasLeadership(sessionId)` is true.
   *
   * @param sessionId The id that `grantLeadership` was given.
   * @param address Where the leader can be reached.
   * @returns A promise that resolves once the address is published, the first attempt has failed,
   * or the term is over.
   * @throws Nothing. A failure goes to the contender's `handleError`.
   */
  confirmLeadership(sessionId: string, address: string): Promise<void>;
  /**
   * Tells whether the contender still leads in this term.
   *
   * @param sessionId The id that `grantLeadership` was given.
   * @returns Whether that term is still going on.
   * @throws Nothing.
   */
  hasLeadership(sessionId: string): boolean;
  /**
   * Revokes the leadership, withdraws the published address and leaves the election.
   *
   * @returns A promise that resolves once the service has stopped.
   * @throws With ZooKeeper, the error of a failed attempt to leave the election.
   */
  stop(): Promise<void>;
}

/**
 * A listener for changes of the leader, which you implement and pass to
 * {@link LeaderRetrievalService.start}. Its methods may return promises, but the service does not
 * wait for them.
 *
 * @category Flink
 */
export interface LeaderRetrievalListener {
  /**
   * Called when a leader is first known, and whenever the address or the term changes. Both
   * arguments are `undefined` when no leader is known any more.
   *
   * @param address Where the leader can be reached.
   * @param sessionId The UUID of the leader's term.
   * @returns Anything. The value is ignored.
   * @throws Any error. It goes to `handleError`, as does a rejection.
   */
  notifyLeaderAddress(address: string | undefined, sessionId: string | undefined): unknown;
  /**
   * Called with the errors of `notifyLeaderAddress`, for published data that cannot be decoded, and
   * if the watch fails. After a failed watch, no more notifications come.
   *
   * @returns Anything. The value is ignored.
   * @throws Any error. It goes to the service's `errors$`, as does a rejection. A standalone
   * service emits a process warning instead.
   */
  handleError(error: Error): unknown;
}

/**
 * Flink's interface for finding the leader. {@link DefaultLeaderRetrievalService} implements it
 * with ZooKeeper, and {@link StandaloneLeaderRetrievalService} without.
 *
 * @category Flink
 */
export interface LeaderRetrievalService extends AsyncDisposable {
  /**
   * Emits the current leader, or `undefined` if none is known, and then each change. It works
   * without `start`. Each implementation says when it completes.
   */
  readonly leader$: Observable<LeaderInformation | undefined>;
  /**
   * Starts telling a listener about the leader.
   *
   * @returns A promise that resolves once the listener is registered. A leader may not be known
   * yet.
   * @throws {@link InvalidOptionError} if the service has already been started, or the listener
   * lacks a method.
   * @throws {@link ClosedError} if a {@link DefaultLeaderRetrievalService} was closed before it was
   * started.
   */
  start(listener: LeaderRetrievalListener): Promise<void>;
  /**
   * Stops telling the listener about the leader.
   *
   * @returns A promise that resolves once the service has stopped.
   * @throws Nothing.
   */
  stop(): Promise<void>;
}
