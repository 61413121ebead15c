import { distinctUntilChanged, map, type Observable, skipWhile, takeUntil } from 'rxjs';
import { checkFlag, checkOptions } from '../../lib/checks.js';
import { Closeable } from '../../lib/closeable.js';
import { clientOf, type ClusterState } from '../../lib/cluster-state.js';
import { warn } from '../../lib/diagnostics.js';
import { childPath, normalizePath } from '../../lib/paths.js';
import { whileConnected } from '../leader/participants.js';
import { Lifetime } from '../support/lifetime.js';
import { type Callbacks, listenerCallbacks, refuseSecondStart } from './callbacks.js';
import { decodeConnectionInfo } from './connection-info.js';
import type {
  LeaderInformation,
  LeaderRetrievalListener,
  LeaderRetrievalService,
} from './contract.js';

export interface RetrievalServiceOptions {
  /** Keeps the last leader during an outage until the session is lost. Default false, as in Flink. */
  tolerateSuspendedConnections?: boolean;
}

/** Follows the leader that Flink, or a `DefaultLeaderElectionService`, publishes under a path. */
export class DefaultLeaderRetrievalService extends Closeable implements LeaderRetrievalService {
  readonly #state: ClusterState;
  readonly #infoPath: string;
  readonly #isTolerant: boolean;
  readonly #lifetime: Lifetime;
  #listener: Callbacks<LeaderRetrievalListener> | undefined;

  constructor(state: ClusterState, path: string, options: RetrievalServiceOptions = {}) {
    super();
    const option = 'tolerateSuspendedConnections';
    this.#isTolerant = checkFlag(option, checkOptions(options, [option])[option]);
    this.#state = state;
    this.#infoPath = childPath(normalizePath(path), 'connection_info');
    this.#lifetime = new Lifetime(clientOf(state).link.closed);
  }

  /** Undecodable data counts as no leader. It is reported to the listener, or else as a warning. */
  get leader$(): Observable<LeaderInformation | undefined> {
    return this.#observe((error) => this.#listener ?? warn(error));
  }

  // eslint-disable-next-line @typescript-eslint/require-await
  async start(target: LeaderRetrievalListener): Promise<void> {
    if (this.#listener) refuseSecondStart();
    this.#lifetime.signal.throwIfAborted();
    const listener = (this.#listener = listenerCallbacks(target));
    this.#observe(listener.report)
      .pipe(skipWhile((leader) => !leader))
      .subscribe({
        next: (leader) =>
          listener.call((each) => each.notifyLeaderAddress(leader?.address, leader?.sessionId)),
        error: listener.report,
      });
  }

  stop(): Promise<void> {
    return this.close();
  }

  protected shutDown(): Promise<void> {
    this.#lifetime.end('The retrieval service');
    return Promise.resolve();
  }

  #observe(report: (error: unknown) => void): Observable<LeaderInformation | undefined> {
    const decode = (data?: Buffer): LeaderInformation | undefined => {
      try {
        return data && decodeConnectionInfo(data, this.#infoPath);
      } catch (error) {
        return void report(error);
      }
    };
    return whileConnected(
      this.#state,
      this.#state.watchData(this.#infoPath),
      this.#isTolerant,
    ).pipe(
      map(decode),
      distinctUntilChanged((a, b) => a?.address === b?.address && a?.sessionId === b?.sessionId),
      takeUntil(this.#lifetime.ended$),
    );
  }
}
