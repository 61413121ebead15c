import { MachineIdLostError } from './errors.js';

const MAX_MARGIN_MS = 10_000;

/** How long after a guard has started its lease lasts: a margin less than the reservation. */
export function leaseLengthMs(safeGuardMs: number): number {
  return safeGuardMs - Math.min(MAX_MARGIN_MS, safeGuardMs / 10);
}

/** Whether a machine id may be used, for generators other than `Snowflake`, which needs none. */
export class MachineIdLease {
  /** Never expires. */
  static readonly FOREVER: MachineIdLease = new MachineIdLease();

  /** The last valid moment, on the guarder's clock. */
  get validUntil(): number {
    return Infinity;
  }

  get isValid(): boolean {
    return true;
  }

  /** Throws `MachineIdLostError` unless the lease is valid. */
  ensureValid(): void {}
}

/** The guarder's side of a lease. It is invalid until renewed. */
export class RenewableLease extends MachineIdLease {
  readonly #name: string;
  readonly #clock: () => number;
  #validUntil = -Infinity;
  #monotonicEnd = -Infinity;
  #ended: MachineIdLostError | undefined;

  constructor(name: string, clock: () => number) {
    super();
    this.#name = name;
    this.#clock = clock;
  }

  override get validUntil(): number {
    return this.#validUntil;
  }

  /** Both clocks must agree, so that setting one back extends nothing. */
  override get isValid(): boolean {
    const isInTime = this.#clock() <= this.#validUntil && performance.now() <= this.#monotonicEnd;
    return isInTime && !this.#ended;
  }

  get hasEnded(): boolean {
    return this.#ended !== undefined;
  }

  override ensureValid(): void {
    if (this.isValid) return;
    throw this.#ended ?? new MachineIdLostError(`The lease of ${this.#name} has expired`);
  }

  /** `startedAt` is when the successful distribute or guard began, on both clocks. */
  renew(startedAt: number, monotonicStart: number, safeGuardMs: number): void {
    const lengthMs = leaseLengthMs(safeGuardMs);
    this.#validUntil = Math.max(this.#validUntil, startedAt + lengthMs);
    this.#monotonicEnd = Math.max(this.#monotonicEnd, monotonicStart + lengthMs);
  }

  end(cause: unknown): void {
    this.#ended ??=
      cause instanceof MachineIdLostError
        ? cause
        : new MachineIdLostError(`The lease of ${this.#name} was released`, { cause });
  }
}
