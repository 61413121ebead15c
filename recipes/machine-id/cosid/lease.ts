import { performance } from 'node:perf_hooks';
import { Lifetime, refuseOptions } from '../../../lib/support/index.js';
import { MachineIdLostError } from '../errors.js';

/** How long after a guard has started its lease lasts: a margin less than the reservation. */
export function leaseLengthMs(safeGuardMs: number): number {
  return safeGuardMs - Math.min(10_000, safeGuardMs / 10);
}

/** Whether a machine id may be used, for generators other than `Snowflake`, which needs none. */
export class MachineIdLease {
  /** Never expires. */
  static readonly FOREVER: MachineIdLease = new MachineIdLease('', Date).renew(Infinity, 0, 0);

  /** @internal Ends for good with the machine, or on `unregister`. */
  readonly lifetime: Lifetime = new Lifetime([], () => {
    if (this.#machine?.isOver) this.lifetime.end(this.#machine.reason);
  });
  readonly #name: string;
  readonly #clock: { now(): number };
  #machine: Lifetime | undefined;
  #validUntil = -Infinity;
  #monotonicEnd = -Infinity;

  /** @internal It is invalid until renewed. */
  constructor(name: string, clock: { now(): number }) {
    this.#name = name;
    this.#clock = clock;
  }

  /** The last valid moment, on the guarder's clock. */
  get validUntil(): number {
    return this.#validUntil;
  }

  /** Both clocks must agree, so that setting one back extends nothing. */
  get isValid(): boolean {
    if (this.lifetime.isOver) return false;
    return this.#clock.now() <= this.#validUntil && performance.now() <= this.#monotonicEnd;
  }

  /** Throws `MachineIdLostError` unless the lease is valid. */
  ensureValid(...extra: []): void {
    refuseOptions('ensureValid', extra);
    if (this.isValid) return;
    const { isOver, reason: cause } = this.lifetime;
    if (cause instanceof MachineIdLostError) throw cause;
    const what = isOver ? 'was released' : 'has expired';
    throw new MachineIdLostError(`The lease of ${this.#name} ${what}`, { cause });
  }

  /** @internal `startedAt` is when the successful distribute or guard began, on both clocks. */
  renew(safeGuardMs: number, startedAt: number, monotonicStart: number, machine?: Lifetime): this {
    this.#machine ??= machine;
    const lengthMs = leaseLengthMs(safeGuardMs);
    this.#validUntil = Math.max(this.#validUntil, startedAt + lengthMs);
    this.#monotonicEnd = Math.max(this.#monotonicEnd, monotonicStart + lengthMs);
    return this;
  }
}
