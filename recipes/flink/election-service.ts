import { randomUUID } from 'node:crypto';
import { merge, Subscription, tap } from 'rxjs';
import { extendedWrites } from '../../lib/for-recipes.js';
import type { ClusterState } from '../../lib/index.js';
import {
  checkFunction,
  checkOptions,
  childPath,
  normalizePath,
  quietOnClose,
  refuseOptions,
  Resource,
} from '../../lib/support/index.js';
import type { Leadership } from '../leader/leadership.js';
import { checkPlainState } from '../support/client.js';
import { type Callbacks, contenderCallbacks, refuseSecondStart } from './callbacks.js';
import { encodeConnectionInfo } from './connection-info.js';
import type { LeaderContender, LeaderElectionService } from './contract.js';
import { Publication } from './publication.js';
import { type LatchShare, shareLatch } from './shared-latches.js';

/**
 * The options of a {@link DefaultLeaderElectionService}.
 *
 * @category Flink
 */
export interface ElectionServiceOptions {
  /**
   * The path of the latch. Default `<path>/latch`. Services of one `ClusterState` that name the same
   * latch win and lose leadership together, as the components of a Flink process do.
   */
  latchPath?: string;
}

/**
 * Flink's leader election service, built on a {@link LeaderLatch}. It writes the same nodes and
 * bytes as Flink, so Flink's own retrieval service can read the leader's address.
 *
 * Use it among your own processes. Do not join the latch of real JobManagers: if this process won,
 * Flink's components would have no leader.
 *
 * @example
 * ```ts
 * const service = new DefaultLeaderElectionService(state, '/leader/dispatcher');
 * await service.start({
 *   grantLeadership: (sessionId) => service.confirmLeadership(sessionId, 'http://10.0.0.5:8081'),
 *   revokeLeadership: () => console.log('no longer the leader'),
 *   handleError: (error) => console.error(error),
 * });
 * ```
 *
 * @category Flink
 */
export class DefaultLeaderElectionService extends Resource implements LeaderElectionService {
  readonly #state: ClusterState;
  readonly #infoPath: string;
  readonly #latchPath: string;
  readonly #subscription = new Subscription();
  #running: { contender: Callbacks<LeaderContender>; share: LatchShare } | undefined;
  #grant: { sessionId: string; term: Leadership } | undefined;
  #publication: Publication | undefined;

  /**
   * Creates the service. This sends no request.
   *
   * @param path The component's node, such as `/leader/dispatcher`. The leader's address is
   * published in its child `connection_info`.
   * @throws {@link InvalidPathError} if `path` or `latchPath` is malformed.
   * @throws {@link InvalidOptionError} if `state` is not a `ClusterState` or has a default signal
   * or fence, or if an option is unknown.
   */
  constructor(state: ClusterState, path: string, options: ElectionServiceOptions = {}) {
    super(checkPlainState(state), 'The election service');
    path = normalizePath(path);
    const { latchPath = childPath(path, 'latch') } = checkOptions(options, ['latchPath']);
    this.#state = state;
    this.#infoPath = childPath(path, 'connection_info');
    this.#latchPath = normalizePath(latchPath);
  }

  /**
   * Enters a contender in the election. It can succeed only once, but may be called again after a
   * failure. On a client that has never connected, it waits for the first connection with no time
   * limit.
   *
   * @param target The contender.
   * @returns A promise that resolves once the contender has joined. It may not lead yet.
   * @throws {@link InvalidOptionError} if the service has already been started, or the contender
   * lacks a method.
   * @throws Whatever the contender's `getDescription` throws.
   * @throws Any other error of {@link LeaderLatch.start}.
   * @throws The errors of any write: see {@link ClusterState}.
   */
  start(target: LeaderContender, ...extra: []): Promise<void> {
    return quietOnClose(this.#start(target, extra));
  }

  async #start(target: LeaderContender, extra: []): Promise<void> {
    refuseOptions('start', extra);
    if (this.#running) refuseSecondStart();
    this.lifetime.throwIfOver();
    const contender = contenderCallbacks(target, this.report);
    const { getDescription } = target as { getDescription?: unknown };
    if (getDescription !== undefined) checkFunction('getDescription', getDescription);
    const share = shareLatch(this.#state, this.#latchPath, target.getDescription?.());
    const { latch } = share;
    this.#running = { contender, share };
    try {
      await latch.start();
    } catch (error) {
      if (!this.lifetime.isOver) {
        this.#running = undefined;
        await share.giveBack();
      }
      throw error;
    }
    this.lifetime.throwIfOver();
    const onTerm = (): void => {
      const term = latch.leadership;
      if (term === this.#grant?.term) return;
      this.#revoke();
      if (!term || this.lifetime.isOver) return;
      const sessionId = randomUUID();
      this.#grant = { sessionId, term };
      contender.call((each) => each.grantLeadership(sessionId));
    };
    this.#subscription.add(
      merge(
        latch.leadership$.pipe(tap(onTerm)),
        latch.errors$.pipe(tap(contender.report)),
      ).subscribe(),
    );
  }

  /**
   * Tells whether the contender still leads in this term. The answer turns false before the
   * ensemble could have expired the session, so a short outage does not change it.
   *
   * @param sessionId The id that `grantLeadership` was given.
   * @returns Whether that term is still going on.
   * @throws {@link InvalidOptionError} if it is given options.
   */
  hasLeadership(sessionId: string, ...extra: []): boolean {
    refuseOptions('hasLeadership', extra);
    const grant = this.#grant;
    return grant !== undefined && grant.sessionId === sessionId && !grant.term.signal.aborted;
  }

  /**
   * Publishes the leader's address, and for the rest of the term restores it if the node is changed
   * or deleted. The call is ignored unless `hasLeadership(sessionId)` is true. It may be repeated
   * with a new address.
   *
   * A failure to publish goes to the contender's `handleError`, and the call still resolves. A
   * failed write is tried again, but an address that is too long is not.
   *
   * @param sessionId The id that `grantLeadership` was given.
   * @param address Where the leader can be reached, in at most 65,535 bytes.
   * @returns A promise that resolves once the address is published, the first attempt has failed,
   * or the term is over.
   * @throws {@link InvalidOptionError} if it is given options.
   */
  async confirmLeadership(sessionId: string, address: string, ...extra: []): Promise<void> {
    refuseOptions('confirmLeadership', extra);
    const grant = this.#grant;
    if (!grant || !this.#running || !this.hasLeadership(sessionId)) return;
    const { report } = this.#running.contender;
    try {
      const data = encodeConnectionInfo({ address, sessionId });
      extendedWrites(this.#state).checkSize(this.#infoPath, data.length);
      this.#publication ??= new Publication(this.#state, this.#infoPath, report);
      await this.#publication.publish(data, grant.term);
    } catch (error) {
      report(error);
    }
  }

  /**
   * Revokes the leadership, withdraws the published address and leaves the election. This is the
   * same as `close`, so the service cannot be started again.
   *
   * @returns A promise that resolves once the service has stopped. It does not wait out an outage.
   * @throws The error of a failed attempt to leave the latch. A failure to withdraw the address
   * goes to the contender's `handleError` instead.
   */
  async stop(...extra: []): Promise<void> {
    refuseOptions('stop', extra);
    return this.close();
  }

  protected override async shutDown(): Promise<void> {
    this.#subscription.unsubscribe();
    const term = this.#grant?.term;
    this.#revoke();
    // Withdraw the address before leaving the latch, while no successor can have published its own.
    await this.#publication?.withdraw(term).catch(this.#running?.contender.report);
    await this.#running?.share.giveBack();
  }

  #revoke(): void {
    if (!this.#grant) return;
    this.#grant = undefined;
    this.#running?.contender.call((contender) => contender.revokeLeadership());
  }
}
