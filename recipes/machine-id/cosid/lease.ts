import { performance } from 'node:perf_hooks';
import { Lifetime, refuseOptions } from '../../../lib/support/index.js';
import { MachineIdLostError } from '../errors.js';

/**
 * How long a lease lasts from the start of a renewal: the length of the reservation, less a safety
 * margin.
 */
export function leaseLengthMs(safeGuardMs: number): number {
  return safeGuardMs - Math.min(10_000, safeGuardMs / 10);
}

/**
 * Tells whether a machine id may still be used, for an id generator of your own. A
 * {@link Snowflake} needs no lease. Get one from {@link DefaultMachineIdGuarder.getLease}.
 *
 * A lease lasts for `safeGuardMs` from the start of the last successful renewal, less a margin of a
 * tenth or 10 s, whichever is smaller. It follows the id's reservation, and has nothing to do with
 * the ZooKeeper session.
 *
 * @category CosId
 */
export class MachineIdLease {
  /** A lease that never expires. */
  static readonly FOREVER: MachineIdLease = new MachineIdLease('', Date).renew(Infinity, 0, 0);

  /** @internal Ends for good when the machine id is lost or closed, or on `unregister`. */
  readonly lifetime: Lifetime = new Lifetime([], () => {
    if (this.#machine?.isOver) this.lifetime.end(this.#machine.reason);
  });
  readonly #name: string;
  readonly #clock: { now(): number };
  #machine: Lifetime | undefined;
  #validUntil = -Infinity;
  #monotonicEnd = -Infinity;

  /** @internal A new lease is invalid until `renew` is called. */
  constructor(name: string, clock: { now(): number }) {
    this.#name = name;
    this.#clock = clock;
  }

  /**
   * The last moment at which the lease is valid unless it is renewed, by the guarder's clock and in
   * milliseconds since 1970. A lease can end sooner, so check `isValid`.
   */
  get validUntil(): number {
    return this.#validUntil;
  }

  /**
   * Whether the id may be used now. It is false for good once the id is lost, given back or
   * unregistered. The guarder's clock and the monotonic clock must both allow the use, so that
   * setting a clock back does not extend the lease.
   */
  get isValid(): boolean {
    if (this.lifetime.isOver) return false;
    return this.#clock.now() <= this.#validUntil && performance.now() <= this.#monotonicEnd;
  }

  /**
   * Checks that the id may be used now.
   *
   * @throws {@link MachineIdLostError} if `isValid` is false.
   */
  ensureValid(...extra: []): void {
    refuseOptions('ensureValid', extra);
    if (this.isValid) return;
    const { isOver, reason: cause } = this.lifetime;
    if (cause instanceof MachineIdLostError) throw cause;
    const what = isOver ? 'was released' : 'has expired';
    throw new MachineIdLostError(`The lease of ${this.#name} ${what}`, { cause });
  }

  /**
   * @internal Extends the lease. `startedAt` and `monotonicStart` say when the successful `distribute`
   * or `guard` began, by the guarder's clock and by the monotonic clock.
   */
  renew(safeGuardMs: number, startedAt: number, monotonicStart: number, machine?: Lifetime): this {
    this.#machine ??= machine;
    const lengthMs = leaseLengthMs(safeGuardMs);
    this.#validUntil = Math.max(this.#validUntil, startedAt + lengthMs);
    this.#monotonicEnd = Math.max(this.#monotonicEnd, monotonicStart + lengthMs);
    return this;
  }
}
