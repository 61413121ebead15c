import { performance } from 'node:perf_hooks';
import { filter } from 'rxjs';
import type { ClusterState, Hold } from '../../lib/index.js';
import {
  type Cancellation,
  checkInteger,
  checkOptions,
  childPath,
  firstValue,
  type Lifetime,
  normalizePath,
  type WaitOptions,
  withLifetime,
} from '../../lib/support/index.js';
import { type LockNode, withLockNode } from '../wait-queue/lock-node.js';
import { type Participant, readSemaphore } from '../wait-queue/participants.js';
import { inArrivalOrder, type WaitQueue } from '../wait-queue/wait-queue.js';
import {
  holdLockNode,
  Lock,
  LOCK_OPTIONS,
  type LockKind,
  type LockQueue,
  lockQueue,
  type LockOptions,
} from './lock.js';

/**
 * The options of a {@link Semaphore}.
 *
 * @category Locks
 */
export interface SemaphoreOptions extends LockOptions {
  /**
   * How many holders there may be at once, at least 1. It is not stored, so all users of the path
   * must agree on it.
   */
  permits: number;
}

/**
 * A lock with up to `permits` holders, compatible with Curator's `InterProcessSemaphoreV2`. Each
 * acquisition takes one permit.
 *
 * An inner mutex, called the gate, admits one claimant at a time. That claimant adds a lease node
 * (Curator's name for the node that stands for a permit), and waits until fewer than `permits`
 * lease nodes are ahead of its own.
 *
 * @example
 * ```ts
 * const slots = new Semaphore(state, '/locks/exports', { permits: 3 });
 * await slots.run(({ signal }) => exportOrders(signal));
 * ```
 *
 * @category Locks
 */
export class Semaphore extends Lock {
  readonly #state: ClusterState;
  readonly #gate: WaitQueue;
  readonly #leases: LockQueue & { permits: number };

  /**
   * Makes a semaphore. It sends no request.
   *
   * @param path The node below which the directories `locks` and `leases` are created.
   * @throws {@link InvalidOptionError} if an argument or option is wrong, or if `state` has a
   *   default `signal` or `fence`.
   * @throws {@link InvalidPathError} if the path is malformed.
   */
  constructor(state: ClusterState, path: string, options: SemaphoreOptions) {
    path = normalizePath(path);
    const { permits, removeWhenEmpty } = checkOptions(options, ['permits', ...LOCK_OPTIONS]);
    const queueIn = (name: string, kind: LockKind): LockQueue => ({
      ...lockQueue(childPath(path, name), kind, options),
      lockPath: path,
      containerParents: removeWhenEmpty ? 2 : 0,
    });
    const leases = { permits: checkInteger('permits', permits, 1), ...queueIn('leases', 'permit') };
    super(state, path);
    this.#state = state;
    this.#gate = queueIn('locks', 'mutex');
    this.#leases = leases;
  }

  async participants(options: WaitOptions = {}): Promise<Participant[]> {
    const { lockPath, permits } = this.#leases;
    return readSemaphore(this.#state, lockPath, checkOptions(options, ['signal']), permits);
  }

  /** @internal */
  protected async take(until: Cancellation, timeUp?: Lifetime): Promise<Hold | undefined> {
    const askedAt = performance.now();
    const claim = async (gate: LockNode): Promise<Hold | undefined> => {
      const hold = (await this.#passGate(gate, until, timeUp))
        ? await withLifetime([until, gate], (admitted) =>
            holdLockNode(this.#state, this.#leases, admitted, timeUp, askedAt),
          )
        : undefined;
      await gate.release().catch(async (error: unknown) => {
        await hold?.release();
        throw error;
      });
      return hold;
    };
    for (;;) {
      const hold = await withLockNode(this.#state, this.#gate, until, claim, {
        outlastsOutages: true,
      });
      // The hold can end while the gate is being released, and somebody else may have its permit by
      // now.
      if (!hold || hold.isHeld) return hold;
      await hold.release();
    }
  }

  /**
   * Waits for our turn at the gate. Once `timeUp` has ended, it resolves false if all permits are
   * taken. A busy gate alone is no reason to give up: while a permit is free, the gate's holder soon
   * releases it.
   */
  async #passGate(
    gate: LockNode,
    until: Cancellation,
    timeUp: Lifetime | undefined,
  ): Promise<boolean> {
    if (await gate.tryForTurn(timeUp, until)) return true;
    const { path, permits } = this.#leases;
    const allTaken$ = this.#state
      .watchChildren(path)
      .pipe(filter((names) => inArrivalOrder(names).length >= permits));
    return withLifetime([until], (racing) =>
      Promise.race([
        gate.waitForTurn(racing).then(() => true),
        firstValue(allTaken$, racing).then(() => false),
      ]),
    );
  }
}
