import { randomUUID } from 'node:crypto';
import { filter } from 'rxjs';
import {
  type ClusterState,
  InvalidOptionError,
  NoAuthError,
  NodeExistsError,
} from '../../lib/index.js';
import {
  baseName,
  type Cancellation,
  checkFlag,
  checkInteger,
  checkOptions,
  childPath,
  firstValue,
  ignoring,
  normalizePath,
  Resource,
  unpooled,
  type WaitOptions,
  withLifetime,
} from '../../lib/support/index.js';
import { checkPlainState, patient, quorumOnly } from '../support/client.js';
import { localAddress } from '../support/local-address.js';
import { afterLostReplies } from '../support/outages.js';
import { type LockNode, withLockNode } from '../wait-queue/lock-node.js';
import type { WaitQueue } from '../wait-queue/wait-queue.js';

const READY = 'ready';
const MEMBER = /^[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}$/;

/**
 * The prefix of our members' node names. In Curator's protocol the member with the lowest name leaves
 * last, so this prefix lets our nodes stay until Curator's members have gone. They must stay, because
 * some versions of Curator count the members again after they are woken to enter.
 */
const LOWEST_PREFIX = '00000000';

/**
 * The options of a {@link DoubleBarrier}.
 *
 * @category Barriers and shared values
 */
export interface DoubleBarrierOptions {
  /**
   * How many members must enter before any passes, at least 1. It is not stored, so all members
   * must agree on it.
   */
  size: number;
  /**
   * Makes the directory a container, which the server removes when it is empty. On ZooKeeper 3.8.5,
   * 3.9.4 and later, that is safe only for a path that is used for a single round. Default false.
   */
  removeWhenEmpty?: boolean;
}

/**
 * Identifies a round by the `czxid` of its `ready` node. It is `'hidden'` if an ACL forbids reading
 * that node, and `undefined` if there is no such node.
 */
type RoundId = bigint | 'hidden' | undefined;

/**
 * A barrier at which members start together and finish together, compatible with Curator's
 * `DistributedDoubleBarrier`. Each object is one member. Closing it withdraws that member without
 * waiting for the others.
 *
 * @example
 * ```ts
 * await using round = new DoubleBarrier(state, '/rounds/import', { size: 3 });
 * await round.enter(); // until three have entered
 * await importShare();
 * await round.leave(); // until all have left
 * ```
 *
 * @category Barriers and shared values
 */
export class DoubleBarrier extends Resource {
  readonly #state: ClusterState;
  readonly #queue: WaitQueue;
  readonly #readyPath: string;
  readonly #size: number;
  #entering: Promise<void> | undefined;
  /**
   * Set once this member has passed the barrier. If its node is lost after that, it is not created
   * again, because the new node would count as a member of the next round.
   */
  #entry: { lockNode: LockNode; round: RoundId } | undefined;

  /**
   * Makes one member of a double barrier. It sends no request.
   *
   * @param path The directory in which each member that has entered has an ephemeral node.
   * @throws {@link InvalidOptionError} if an argument or option is wrong, or if `state` has a
   *   default `signal` or `fence`.
   * @throws {@link InvalidPathError} if the path is malformed.
   */
  constructor(state: ClusterState, path: string, options: DoubleBarrierOptions) {
    super(checkPlainState(state), `The barrier on ${path}`, path);
    this.#size = checkInteger('size', checkOptions(options, ['size', 'removeWhenEmpty']).size, 1);
    this.#state = quorumOnly(state);
    this.#queue = {
      path: normalizePath(path),
      data: unpooled(Buffer.from(localAddress(state))),
      // Curator names a member by a UUID. The ten digits that the server appends complete ours.
      newName: () => LOWEST_PREFIX + randomUUID().slice(LOWEST_PREFIX.length, -10),
      containerParents: Number(checkFlag('removeWhenEmpty', options.removeWhenEmpty)),
    };
    this.#readyPath = childPath(this.#queue.path, READY);
  }

  /**
   * Enters the barrier, and waits for the other members, through outages and expired sessions. If
   * the call fails, this member is withdrawn.
   *
   * @returns Resolves once `size` members have entered.
   * @throws {@link InvalidOptionError} if this member is already entering, or has entered and not
   *   left.
   * @throws {@link SequenceOverflowError} if the directory has used up its sequence numbers.
   * @throws The errors of any write: see {@link ClusterState}.
   */
  async enter(options: WaitOptions = {}): Promise<void> {
    if (this.#entering ?? this.#entry) {
      throw new InvalidOptionError('This member has already entered');
    }
    this.#entering = this.#withSignal(options, async (signal) => {
      // If there are no members, `ready` is left over from a round that crashed. It must be deleted, or
      // it would let us through at once.
      const before = await this.#children(signal);
      if (before.includes(READY) && members(before).length === 0) await this.#deleteReady(signal);
      const pass = (lockNode: LockNode): Promise<void> => this.#passBarrier(lockNode, signal);
      await withLockNode(this.#state, this.#queue, signal, pass, { outlastsOutages: true });
    });
    await this.#entering.finally(() => (this.#entering = undefined));
  }

  /**
   * Leaves the barrier, and waits for the other members, through any outage. A member whose session
   * expires after it has passed `enter` counts as having left.
   *
   * @returns Resolves once every member of this round has left. The barrier can then be entered
   *   again.
   * @throws {@link InvalidOptionError} if this member has not entered.
   * @throws The errors of any write: see {@link ClusterState}.
   */
  async leave(options: WaitOptions = {}): Promise<void> {
    if (!this.#entry) throw new InvalidOptionError('This member has not entered');
    const { lockNode, round } = this.#entry;
    const ownName = baseName(lockNode.path);
    await this.#withSignal(options, async (signal) => {
      const untilGone = (names: string[]): Promise<unknown> => {
        const awaited = new Set(names);
        return this.#childrenWhere((all) => !all.some((name) => awaited.has(name)), signal);
      };
      let roundMembers: string[];
      try {
        roundMembers = members(await this.#children(signal));
        // If our node is gone, the others may have ended the round without us. The members that we have
        // just listed would then belong to the next round.
        if (!roundMembers.includes(ownName) && (await this.#readRound(signal)) !== round) return;
        await untilGone(roundMembers.filter((name) => !name.startsWith(LOWEST_PREFIX)));
      } finally {
        await this.#withdraw();
      }
      await untilGone(roundMembers);
      if ((await this.#readRound(signal)) === round) await this.#deleteReady(signal);
    });
  }

  protected override async shutDown(): Promise<void> {
    await this.#entering?.catch(() => {});
    await this.#withdraw();
  }

  /** Waits until the barrier opens, and creates the `ready` node if no other member has done so. */
  async #passBarrier(lockNode: LockNode, signal: AbortSignal): Promise<void> {
    const isOpen = (names: string[]): boolean =>
      names.includes(baseName(lockNode.path)) &&
      (names.includes(READY) || members(names).length >= this.#size);
    if (!(await this.#childrenWhere(isOpen, signal, lockNode)).includes(READY)) {
      // After a session expiry the round may have ended without us, so the create is abandoned as soon
      // as our own node is lost.
      const client = patient(this.#state, lockNode.signal);
      await afterLostReplies(() =>
        client.create(this.#readyPath, this.#queue.data, { signal }),
      ).catch(ignoring(NodeExistsError));
    }
    this.#entry = { lockNode, round: await this.#readRound(signal) };
  }

  async #withdraw(): Promise<void> {
    const entry = this.#entry;
    this.#entry = undefined;
    await entry?.lockNode.release();
  }

  async #readRound(signal: AbortSignal): Promise<RoundId> {
    return patient(this.#state, signal)
      .getNode(this.#readyPath)
      .then(
        (ready) => ready?.stat.czxid,
        (error: unknown) => ignoring(NoAuthError)(error) ?? 'hidden',
      );
  }

  #deleteReady(signal: AbortSignal): Promise<void> {
    return afterLostReplies(() => patient(this.#state, signal).deleteNode(this.#readyPath));
  }

  /** Runs `work` with a signal that aborts with the caller's signal, or when the barrier is closed. */
  #withSignal(options: WaitOptions, work: (signal: AbortSignal) => Promise<void>): Promise<void> {
    const cancellations = [checkOptions(options, ['signal']).signal, this.lifetime];
    return withLifetime(cancellations, ({ signal }) => work(signal));
  }

  #children(signal: AbortSignal): Promise<string[]> {
    return patient(this.#state, signal).getChildren(this.#queue.path);
  }

  #childrenWhere(
    isWanted: (names: string[]) => boolean,
    ...cancellations: Cancellation[]
  ): Promise<string[]> {
    return firstValue(
      this.#state.watchChildren(this.#queue.path).pipe(filter(isWanted)),
      ...cancellations,
    );
  }
}

/** Picks out the members' nodes, so that an unrelated child does not count as a member. */
function members(names: string[]): string[] {
  return names.filter((name) => MEMBER.test(name));
}
