/* eslint-disable @typescript-eslint/require-await -- the interfaces are asynchronous */
import { type Observable, of } from 'rxjs';
import { checkString, refuseOptions } from '../../lib/support/index.js';
import {
  type Callbacks,
  contenderCallbacks,
  listenerCallbacks,
  refuseSecondStart,
} from './callbacks.js';
import { checkSessionId } from './connection-info.js';
import type {
  LeaderContender,
  LeaderElectionService,
  LeaderInformation,
  LeaderRetrievalListener,
  LeaderRetrievalService,
} from './contract.js';

const STANDALONE_SESSION_ID = '00000000-0000-0000-0000-000000000000';

/**
 * A leader election service for a single process, without ZooKeeper. Its contender leads from
 * `start` to `stop`, with the all-zero UUID as its session id.
 *
 * @category Flink
 */
export class StandaloneLeaderElectionService implements LeaderElectionService {
  #contender: Callbacks<LeaderContender> | undefined;

  /**
   * Grants leadership to the contender, before the call returns. It may be called again after
   * `stop`.
   *
   * @returns A promise that resolves at once.
   * @throws {@link InvalidOptionError} if the service is already running, or the contender lacks a
   * method.
   */
  async start(contender: LeaderContender, ...extra: []): Promise<void> {
    refuseOptions('start', extra);
    if (this.#contender) refuseSecondStart();
    this.#contender = contenderCallbacks(contender);
    this.#contender.call((each) => each.grantLeadership(STANDALONE_SESSION_ID));
  }

  /** Does nothing, as there is nowhere to publish the address. It resolves at once. */
  confirmLeadership: LeaderElectionService['confirmLeadership'] = async (
    _sessionId,
    _address,
    ...extra: []
  ) => refuseOptions('confirmLeadership', extra);

  /**
   * Tells whether the contender leads.
   *
   * @param sessionId The id that `grantLeadership` was given.
   * @returns Whether the service is running, and `sessionId` is the all-zero UUID.
   * @throws {@link InvalidOptionError} if it is given options.
   */
  hasLeadership(sessionId: string, ...extra: []): boolean {
    refuseOptions('hasLeadership', extra);
    return this.#contender !== undefined && sessionId === STANDALONE_SESSION_ID;
  }

  /**
   * Revokes the leadership, before the call returns. It does nothing if the service is not running.
   *
   * @returns A promise that resolves at once.
   * @throws {@link InvalidOptionError} if it is given options.
   */
  async stop(...extra: []): Promise<void> {
    refuseOptions('stop', extra);
    const contender = this.#contender;
    this.#contender = undefined;
    contender?.call((each) => each.revokeLeadership());
  }

  /**
   * Calls `stop`, at the end of an `await using` block.
   *
   * @returns A promise that resolves at once.
   * @throws Nothing.
   */
  [Symbol.asyncDispose](): Promise<void> {
    return this.stop();
  }
}

/**
 * A leader retrieval service without ZooKeeper, which always names the same leader.
 *
 * @category Flink
 */
export class StandaloneLeaderRetrievalService implements LeaderRetrievalService {
  /** Emits the fixed leader once, and completes. It never fails. */
  readonly leader$: Observable<LeaderInformation>;
  readonly #leader: LeaderInformation;
  #isStarted = false;

  /**
   * Creates a service that names this leader.
   *
   * @param address Where the leader can be reached.
   * @param sessionId The UUID of the leader's term. Default the all-zero UUID, which a
   * {@link StandaloneLeaderElectionService} grants.
   * @throws {@link InvalidOptionError} if `address` is not a string, or `sessionId` is not a UUID.
   */
  constructor(address: string, sessionId: string = STANDALONE_SESSION_ID, ...extra: []) {
    refuseOptions('new StandaloneLeaderRetrievalService', extra);
    this.#leader = Object.freeze({
      address: checkString('address', address),
      sessionId: checkSessionId(sessionId),
    });
    this.leader$ = of(this.#leader);
  }

  /**
   * Notifies the listener of the leader, before the call returns. It may be called again after
   * `stop`.
   *
   * @param target The listener.
   * @returns A promise that resolves at once.
   * @throws {@link InvalidOptionError} if the service is already running, or the listener lacks a
   * method.
   */
  async start(target: LeaderRetrievalListener, ...extra: []): Promise<void> {
    refuseOptions('start', extra);
    if (this.#isStarted) refuseSecondStart();
    const listener = listenerCallbacks(target);
    this.#isStarted = true;
    listener.call((each) => each.notifyLeaderAddress(this.#leader.address, this.#leader.sessionId));
  }

  /**
   * Stops the service, so that `start` may be called again. The listener is not notified.
   *
   * @returns A promise that resolves at once.
   * @throws {@link InvalidOptionError} if it is given options.
   */
  async stop(...extra: []): Promise<void> {
    refuseOptions('stop', extra);
    this.#isStarted = false;
  }

  /**
   * Calls `stop`, at the end of an `await using` block.
   *
   * @returns A promise that resolves at once.
   * @throws Nothing.
   */
  [Symbol.asyncDispose](): Promise<void> {
    return this.stop();
  }
}
