import {
  catchError,
  distinctUntilChanged,
  map,
  type Observable,
  of,
  skipWhile,
  takeUntil,
} from 'rxjs';
import type { ClusterState } from '../../lib/index.js';
import {
  checkFlag,
  checkOptions,
  childPath,
  normalizePath,
  ofValues,
  refuseOptions,
  Resource,
} from '../../lib/support/index.js';
import { whileConnected } from '../leader/participants.js';
import { checkState } from '../support/client.js';
import { type Callbacks, listenerCallbacks, refuseSecondStart } from './callbacks.js';
import { decodeConnectionInfo } from './connection-info.js';
import type {
  LeaderInformation,
  LeaderRetrievalListener,
  LeaderRetrievalService,
} from './contract.js';

/**
 * The options of a {@link DefaultLeaderRetrievalService}.
 *
 * @category Flink
 */
export interface RetrievalServiceOptions {
  /**
   * Keeps the last known leader during an outage, until the session is lost. Default false, as in
   * Flink: no leader is known as soon as the connection is lost.
   */
  tolerateSuspendedConnections?: boolean;
}

/**
 * Flink's leader retrieval service. It follows the leader that Flink, or a
 * {@link DefaultLeaderElectionService}, publishes under a path. It only reads, so it is safe beside
 * a real Flink cluster.
 *
 * @example
 * ```ts
 * await using flink = await ClusterState.connect('zk1:2181/flink/default');
 * const retrieval = new DefaultLeaderRetrievalService(flink, '/leader/rest_server');
 * retrieval.leader$.subscribe((leader) => console.log(leader?.address ?? 'no leader'));
 * ```
 *
 * @category Flink
 */
export class DefaultLeaderRetrievalService extends Resource implements LeaderRetrievalService {
  readonly #state: ClusterState;
  readonly #infoPath: string;
  readonly #isTolerant: boolean;
  #listener: Callbacks<LeaderRetrievalListener> | undefined;

  /**
   * Creates the service. This sends no request.
   *
   * @param path The component's node, such as `/leader/rest_server`. The leader is read from its
   * child `connection_info`.
   * @throws {@link InvalidPathError} if `path` is malformed.
   * @throws {@link InvalidOptionError} if `state` is not a `ClusterState`, or an option is wrong.
   */
  constructor(state: ClusterState, path: string, options: RetrievalServiceOptions = {}) {
    super(checkState(state), 'The retrieval service');
    const option = 'tolerateSuspendedConnections';
    this.#isTolerant = checkFlag(option, checkOptions(options, [option])[option]);
    this.#state = state;
    this.#infoPath = childPath(normalizePath(path), 'connection_info');
  }

  /**
   * Emits the current leader, or `undefined` if none is known, and then each change. It works
   * without `start`. It completes when the service is stopped, and fails with {@link NoAuthError}
   * if an ACL hides the node.
   *
   * No leader is known during an outage: see
   * {@link RetrievalServiceOptions.tolerateSuspendedConnections}. Data that cannot be decoded also
   * counts as no leader, and is reported to the listener or, without one, on `errors$`.
   */
  get leader$(): Observable<LeaderInformation | undefined> {
    return ofValues(this.#observe((error) => this.#listener ?? this.report(error)));
  }

  /**
   * Starts telling a listener about the leader. The listener is first called once a leader is
   * known. A service takes only one listener.
   *
   * @param target The listener.
   * @returns A promise that resolves at once, without waiting for a server.
   * @throws {@link InvalidOptionError} if the service has already been started, or the listener
   * lacks a method.
   * @throws {@link ClosedError} if the service or its client was closed before this call.
   */
  // eslint-disable-next-line @typescript-eslint/require-await
  async start(target: LeaderRetrievalListener, ...extra: []): Promise<void> {
    refuseOptions('start', extra);
    if (this.#listener) refuseSecondStart();
    this.lifetime.throwIfOver();
    const listener = (this.#listener = listenerCallbacks(target, this.report));
    this.#observe(listener.report)
      .pipe(
        // A listener that will hear of no more changes must not go on trusting the last leader.
        catchError((error: unknown) => {
          listener.report(error);
          return of(undefined);
        }),
        distinctUntilChanged(),
        skipWhile((leader) => !leader),
      )
      .subscribe((leader) =>
        listener.call((each) => each.notifyLeaderAddress(leader?.address, leader?.sessionId)),
      );
  }

  /**
   * Stops the notifications, and completes `leader$`. This is the same as `close`, so the service
   * cannot be started again.
   *
   * @returns A promise that resolves once the service has stopped.
   * @throws {@link InvalidOptionError} if it is given options.
   */
  async stop(...extra: []): Promise<void> {
    refuseOptions('stop', extra);
    return this.close();
  }

  #observe(report: (error: unknown) => void): Observable<LeaderInformation | undefined> {
    const decode = (data?: Buffer): LeaderInformation | undefined => {
      try {
        return data && decodeConnectionInfo(data, this.#infoPath);
      } catch (error) {
        return void report(error);
      }
    };
    return whileConnected(this.#state, this.#state.watchData(this.#infoPath), {
      toleratesSuspension: this.#isTolerant,
    }).pipe(
      map(decode),
      distinctUntilChanged((a, b) => a?.address === b?.address && a?.sessionId === b?.sessionId),
      map((leader) => leader && { ...leader }),
      takeUntil(this.lifetime.ended$),
    );
  }
}
