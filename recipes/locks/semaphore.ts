import { filter } from 'rxjs';
import { checkInteger, checkOptions } from '../../lib/checks.js';
import { clientOf, type ClusterState } from '../../lib/cluster-state.js';
import { baseName, childPath, normalizePath } from '../../lib/paths.js';
import { firstValue, withScope } from '../../lib/waiting.js';
import { exclusiveLine, type Line } from '../tickets/line.js';
import { Ticket, withTicket } from '../tickets/ticket.js';
import { Hold } from './hold.js';
import { Lock, lockData, type LockOptions } from './lock.js';

export interface SemaphoreOptions extends LockOptions {
  /** How many may hold at once. It is not stored, so all users of the path must agree on it. */
  permits: number;
}

/**
 * Curator's `InterProcessSemaphoreV2`. A mutex admits one claimant at a time, which adds a lease
 * node and waits until there are no more of those than permits.
 */
export class Semaphore extends Lock {
  readonly #state: ClusterState;
  readonly #permits: number;
  readonly #gate: Line;
  readonly #leases: Line;

  constructor(state: ClusterState, path: string, options: SemaphoreOptions) {
    super();
    clientOf(state);
    this.#state = state;
    this.#permits = checkInteger('permits', checkOptions(options, ['permits', 'id']).permits, 1);
    const line = (name: string, marker: string): Line => ({
      ...exclusiveLine(childPath(normalizePath(path), name), marker, lockData(options)),
      containerParents: 2,
    });
    this.#gate = line('locks', 'lock-');
    this.#leases = { ...line('leases', 'lease-'), isBlockedBy: () => false };
  }

  /** @internal */
  protected async take(signal: AbortSignal | undefined, waits: boolean): Promise<Hold | undefined> {
    for (;;) {
      const outcome = await withTicket(clientOf(this.#state), this.#gate, signal, async (gate) => {
        const isAdmitted = await this.#passGate(gate, signal, waits);
        const lease = isAdmitted ? await this.#lease(gate, signal, waits) : undefined;
        await gate.leave();
        return lease;
      });
      if (outcome !== 'lost') return outcome;
    }
  }

  /** Whoever is at the gate is soon through, unless the permits are all taken. */
  async #passGate(gate: Ticket, signal: AbortSignal | undefined, waits: boolean): Promise<boolean> {
    if (waits || !gate.isBlocked) return gate.waitForTurn(signal).then(() => true);
    return withScope([signal], ({ signal: either }) =>
      Promise.race([
        gate.waitForTurn(either).then(() => true),
        this.#leasesWhere((names) => names.length >= this.#permits, either).then(() => false),
      ]),
    );
  }

  async #lease(
    gate: Ticket,
    signal: AbortSignal | undefined,
    waits: boolean,
  ): Promise<Hold | 'lost' | undefined> {
    const lease = await Ticket.join(clientOf(this.#state), this.#leases, signal);
    const fits = (names: string[]): boolean => names.length <= this.#permits;
    let hold: Hold | undefined;
    try {
      const names = await this.#leasesWhere(
        (each) => each.includes(baseName(lease.path)) && (fits(each) || !waits),
        ...[signal, gate.signal, lease.signal],
      );
      if (fits(names)) hold = new Hold(lease, await lease.nextTerm(signal));
      return hold;
    } catch (error) {
      if (lease.wasLost) return 'lost';
      throw error;
    } finally {
      if (!hold) await lease.leave();
    }
  }

  #leasesWhere(
    isWanted: (names: string[]) => boolean,
    ...signals: (AbortSignal | undefined)[]
  ): Promise<string[]> {
    const names$ = this.#state.watchChildren(this.#leases.path);
    return firstValue(names$.pipe(filter(isWanted)), ...signals);
  }
}
