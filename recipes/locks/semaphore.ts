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
import { inArrivalOrder, type Line } from '../tickets/line.js';
import { type Participant, readSemaphore } from '../tickets/participants.js';
import { type Ticket, withTicket } from '../tickets/ticket.js';
import {
  holdTicket,
  Lock,
  LOCK_OPTIONS,
  type LockKind,
  type LockLine,
  lockLine,
  type LockOptions,
} from './lock.js';

export interface SemaphoreOptions extends LockOptions {
  /** How many may hold at once. It is not stored, so all users of the path must agree on it. */
  permits: number;
}

/**
 * Curator's `InterProcessSemaphoreV2`. A mutex, the gate, admits one claimant at a time, which adds
 * a lease node and waits until fewer than `permits` are ahead of it.
 */
export class Semaphore extends Lock {
  readonly #state: ClusterState;
  readonly #gate: Line;
  readonly #leases: LockLine & { permits: number };

  constructor(state: ClusterState, path: string, options: SemaphoreOptions) {
    path = normalizePath(path);
    const { permits, removeWhenEmpty } = checkOptions(options, ['permits', ...LOCK_OPTIONS]);
    const line = (name: string, kind: LockKind): LockLine => ({
      ...lockLine(childPath(path, name), kind, options),
      lockPath: path,
      containerParents: removeWhenEmpty ? 2 : 0,
    });
    const leases = { permits: checkInteger('permits', permits, 1), ...line('leases', 'permit') };
    super(state, leases);
    this.#state = state;
    this.#gate = line('locks', 'mutex');
    this.#leases = leases;
  }

  async participants(options: WaitOptions = {}): Promise<Participant[]> {
    const { lockPath, permits } = this.#leases;
    return readSemaphore(this.#state, lockPath, checkOptions(options, ['signal']), permits);
  }

  /** @internal */
  protected async take(until: Cancellation, timeUp?: Lifetime): Promise<Hold | undefined> {
    const askedAt = performance.now();
    const claim = async (gate: Ticket): Promise<Hold | undefined> => {
      const hold = (await this.#passGate(gate, until, timeUp))
        ? await withLifetime([until, gate], (admitted) =>
            holdTicket(this.internals, this.#leases, admitted, timeUp, askedAt),
          )
        : undefined;
      await gate.release().catch(async (error: unknown) => {
        await hold?.release();
        throw error;
      });
      return hold;
    };
    for (;;) {
      const hold = await withTicket(this.internals, this.#gate, until, claim, true);
      // A hold can end while the gate is being released, and its permit may be another's by now.
      if (!hold || hold.isHeld) return hold;
      await hold.release();
    }
  }

  /** Whoever is at the gate is soon through, so only taken permits are a reason to give up. */
  async #passGate(
    gate: Ticket,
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
