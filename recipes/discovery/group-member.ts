import { type Observable, takeUntil } from 'rxjs';
import { ownedBy } from '../../lib/for-recipes.js';
import type { ClusterState, Data } from '../../lib/index.js';
import {
  checkOptions,
  normalizePath,
  ofValues,
  quietOnClose,
  Resource,
  toBytes,
  unpooled,
  type WaitOptions,
} from '../../lib/support/index.js';
import { watchRecords } from '../collections/watch-records.js';
import { checkPlainState } from '../support/client.js';
import { localAddress } from '../support/local-address.js';
import { literalChild } from '../support/names.js';
import { afterFirstSession } from '../support/outages.js';

/**
 * The options of a {@link GroupMember}.
 *
 * @category Groups and discovery
 */
export interface GroupMemberOptions {
  /** The name of the member's node. It must be unique in the group, and must not contain `/`. */
  id: string;
  /** The node's data. By default, the IP address by which this host reaches the ensemble. */
  payload?: Data;
}

/**
 * A member of a group of live processes, compatible with Curator's `GroupMember`. It keeps an
 * ephemeral node in the group's directory, and creates that node again after a session expiry.
 * Closing it leaves the group.
 *
 * @example
 * ```ts
 * await using member = new GroupMember(state, '/groups/cache', { id: 'cache-1' });
 * await member.start();
 * member.members$.subscribe((members) => console.log([...members.keys()]));
 * ```
 *
 * @category Groups and discovery
 */
export class GroupMember extends Resource {
  /** This member's id, which is the name of its node. */
  readonly id: string;
  readonly #state: ClusterState;
  readonly #group: string;
  readonly #path: string;
  /** `undefined` stands for the default, which is known only once the client has connected. */
  #payload: Buffer | undefined;
  /** The number of calls of `start` that have succeeded or are in progress. */
  #starts = 0;

  /**
   * Makes a member. It does not join the group until {@link start}.
   *
   * @param path The group's directory.
   * @throws {@link InvalidOptionError} if an argument or option is wrong, or if `state` has a
   *   default `signal` or `fence`.
   * @throws {@link InvalidPathError} if the path is malformed, or `id` is not a valid node name.
   */
  constructor(state: ClusterState, path: string, options: GroupMemberOptions) {
    super(checkPlainState(state), `The member of ${path}`, path);
    const { id, payload } = checkOptions(options, ['id', 'payload']);
    this.id = id;
    this.#state = ownedBy(state, this);
    this.#group = normalizePath(path);
    this.#path = literalChild(this.#group, id, 'id');
    this.#payload = payload === undefined ? undefined : unpooled(toBytes(payload));
  }

  /**
   * Emits each member's payload by its id, now and after each change. It works without
   * {@link start}. A member that an ACL hides is left out, and reported on `errors$`.
   *
   * It completes when this member or its client is closed. It fails with {@link NoAuthError} if an
   * ACL denies reading the group's directory.
   */
  get members$(): Observable<ReadonlyMap<string, Buffer>> {
    const format = { key: (name: string) => name, decode: (data: Buffer) => data };
    return ofValues(
      watchRecords(this.#state, this.#group, format, this.report).pipe(
        takeUntil(this.lifetime.ended$),
      ),
    );
  }

  /**
   * Joins the group. If a crashed process left a node with the same id, it waits up to
   * `operationTimeoutMs` for that node to expire. If the client has never been connected, the call
   * first waits for that, with no time limit.
   *
   * @returns Resolves once the member's node exists.
   * @throws {@link NodeExistsError} if the id stays taken, or another member on this client has it.
   * @throws The errors of any write: see {@link ClusterState}.
   */
  start(options: WaitOptions = {}): Promise<void> {
    return quietOnClose(this.#start(options));
  }

  async #start(options: WaitOptions): Promise<void> {
    const { signal } = checkOptions(options, ['signal']);
    await afterFirstSession(this.#state, [signal], () => this.#join({ signal }));
  }

  async #join(options: WaitOptions): Promise<void> {
    this.#starts++;
    try {
      await this.setPayload(this.#payload ?? localAddress(this.#state), options);
    } catch (error) {
      // The node may have been created despite the error, so release it, unless `close` has done so.
      if (--this.#starts === 0 && !this.lifetime.isOver)
        void this.scope.track(this.#leave().catch(this.report));
      throw error;
    }
  }

  /**
   * Replaces this member's payload. Before {@link start}, it only sets what `start` will write.
   *
   * @returns Resolves once the payload is stored, or at once before `start`.
   * @throws {@link NodeExistsError} if this member has lost its node, and another has taken the id.
   * @throws The errors of any write: see {@link ClusterState}.
   */
  async setPayload(payload: Data, options: WaitOptions = {}): Promise<void> {
    checkOptions(options, ['signal']);
    this.lifetime.throwIfOver();
    this.#payload = unpooled(toBytes(payload));
    if (this.#starts === 0) return;
    await this.#state.setEphemeralNode(this.#path, this.#payload, options);
  }

  protected override async shutDown(): Promise<void> {
    if (this.#starts > 0) await this.#leave();
  }

  #leave(): Promise<void> {
    return this.#state.releaseEphemeralNode(this.#path);
  }
}
