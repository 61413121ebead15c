import { BehaviorSubject, type Observable, type SchedulerLike } from 'rxjs';
import { checkInteger, checkOptions } from '../../lib/checks.js';
import { Closeable } from '../../lib/closeable.js';
import { asError, ignoring, InvalidOptionError } from '../../lib/errors.js';
import { onAbort } from '../../lib/waiting.js';
import type { MachineIdDistributor } from './distributor.js';
import { MachineIdLostError, MachineStateNotFoundError } from './errors.js';
import { checkInstance, checkSafeGuard, type Instance, keyOf } from './instance.js';
import { leaseLengthMs, MachineIdLease, RenewableLease } from './machine-id-lease.js';
import { Repeater } from './repeater.js';

export interface GuarderOptions {
  /** How long each guard reserves the id. Default five minutes; `Infinity` for ever. */
  safeGuardMs?: number;
  /** From `start` to the first round. Default one minute. */
  initialDelayMs?: number;
  /** From the end of one round to the next. Default one minute. */
  delayMs?: number;
  /** How often the local state gets the time. Default one second; 0 or less for never. */
  localStateIntervalMs?: number;
  /** The clock and timers. The default timers do not keep the process alive. */
  scheduler?: SchedulerLike;
}

export interface GuardianState {
  readonly namespace: string;
  readonly instance: Required<Instance>;
  /** When the last attempt started, or 0. */
  readonly guardAt: number;
  /** Why it failed, if it did. */
  readonly error: Error | undefined;
}

interface Ward {
  state: GuardianState;
  readonly lease: RenewableLease;
  stopListening?: () => void;
}

/** Renews the machine ids that are registered with it. Closing it also gives them all back. */
export class DefaultMachineIdGuarder extends Closeable {
  readonly #distributor: MachineIdDistributor;
  readonly #safeGuardMs: number;
  readonly #initialDelayMs: number;
  readonly #delayMs: number;
  readonly #localStateIntervalMs: number;
  readonly #now: () => number;
  readonly #wards = new Map<string, Ward>();
  readonly #states = new BehaviorSubject<GuardianState[]>([]);
  readonly #guarding: Repeater;
  readonly #stamping: Repeater;

  constructor(distributor: MachineIdDistributor, options: GuarderOptions = {}) {
    super();
    checkOptions(options, [
      'safeGuardMs',
      'initialDelayMs',
      'delayMs',
      'localStateIntervalMs',
      'scheduler',
    ]);
    const {
      initialDelayMs = 60_000,
      delayMs = 60_000,
      localStateIntervalMs = 1000,
      scheduler,
    } = options;
    this.#distributor = distributor;
    this.#safeGuardMs = checkSafeGuard(options.safeGuardMs);
    this.#initialDelayMs = checkInteger('initialDelayMs', initialDelayMs, 0);
    this.#delayMs = checkInteger('delayMs', delayMs, 1);
    this.#localStateIntervalMs = checkInteger(
      'localStateIntervalMs',
      Math.max(0, localStateIntervalMs),
      0,
    );
    const leaseMs = leaseLengthMs(this.#safeGuardMs);
    if (Math.max(initialDelayMs, delayMs) >= leaseMs) {
      throw new InvalidOptionError(
        `The lease would lapse: initialDelayMs (${initialDelayMs}) and delayMs (${delayMs}) must ` +
          `be below ${leaseMs}, which is safeGuardMs less its margin`,
      );
    }
    this.#now = () => (scheduler ?? Date).now();
    this.#guarding = new Repeater(
      () => this.#guardAll(),
      () => this.delayMs,
      scheduler,
    );
    this.#stamping = new Repeater(
      () => this.#stampAll(),
      () => this.#localStateIntervalMs,
      scheduler,
    );
  }

  /** @internal */
  protected get safeGuardMs(): number {
    return this.#safeGuardMs;
  }

  /** @internal */
  protected get delayMs(): number {
    return this.#delayMs;
  }

  get isRunning(): boolean {
    return this.#guarding.isRunning;
  }

  /** Whether the last attempt failed for any instance. */
  get hasFailure(): boolean {
    return this.getGuardianStates().some(({ error }) => error !== undefined);
  }

  /** The states now, and after each attempt and each change of the registered instances. */
  get guardianStates$(): Observable<GuardianState[]> {
    return this.#states.asObservable();
  }

  getGuardianStates(): GuardianState[] {
    return [...this.#wards.values()].map(({ state }) => state);
  }

  /** @param distributedAt When `distribute` was called. The lease counts from then. */
  register(namespace: string, instance: Instance, distributedAt: number = this.#now()): void {
    const key = keyOf(namespace, instance);
    checkInteger('distributedAt', Math.floor(distributedAt), 0, Number.MAX_SAFE_INTEGER);
    if (this.#wards.get(key)?.lease.hasEnded) this.unregister(namespace, instance);
    const ward = this.#wards.get(key) ?? {
      state: { namespace, instance: checkInstance(instance), guardAt: 0, error: undefined },
      lease: new RenewableLease(`${instance.instanceId} in ${namespace}`, this.#now),
    };
    this.#wards.set(key, ward);
    const machine = this.#distributor.find(namespace, instance);
    const ageMs = this.#now() - distributedAt;
    const reservedMs = (machine?.reservedUntil ?? Infinity) - Date.now() + ageMs;
    // The distributor may have been asked for a shorter reservation than this guarder makes.
    const isShort = this.safeGuardMs < Infinity && reservedMs < leaseLengthMs(this.safeGuardMs);
    ward.lease.renew(
      distributedAt,
      performance.now() - ageMs,
      isShort ? reservedMs : this.safeGuardMs,
    );
    ward.stopListening ??= machine && onAbort([machine.signal], (why) => ward.lease.end(why));
    this.#publish();
  }

  /** Stops guarding the instance and ends its lease. The id is not given back. */
  unregister(namespace: string, instance: Instance): void {
    const key = keyOf(namespace, instance);
    const ward = this.#wards.get(key);
    if (!ward) return;
    this.#wards.delete(key);
    ward.stopListening?.();
    ward.lease.end(undefined);
    this.#publish();
  }

  /** `MachineIdLease.FOREVER` under an infinite safe guard. Never valid for an unknown instance. */
  getLease(namespace: string, instance: Instance): MachineIdLease {
    const lease = this.#wards.get(keyOf(namespace, instance))?.lease;
    if (!lease) return new RenewableLease(`the unregistered ${instance.instanceId}`, this.#now);
    return this.#safeGuardMs === Infinity && !lease.hasEnded ? MachineIdLease.FOREVER : lease;
  }

  start(): void {
    this.#guarding.start(this.#initialDelayMs);
    if (this.#localStateIntervalMs > 0) this.#stamping.start(this.#localStateIntervalMs);
  }

  /** Stops guarding, and gives nothing back. It can be started again. */
  stop(): void {
    this.#guarding.stop();
    this.#stamping.stop();
  }

  /** Brings the next round forward, if the guarder is running. */
  guardNow(): void {
    this.#guarding.hurry();
  }

  protected async shutDown(): Promise<void> {
    this.stop();
    const reverts = this.getGuardianStates().map(({ namespace, instance }) => {
      this.unregister(namespace, instance);
      return this.#distributor
        .revert(namespace, instance)
        .catch(ignoring(MachineStateNotFoundError));
    });
    this.#states.complete();
    await Promise.all(reverts);
  }

  async #guardAll(): Promise<void> {
    await Promise.all([...this.#wards.values()].map((ward) => this.#guard(ward)));
  }

  /** It touches only its own ward, so a guard in flight cannot undo `unregister`. */
  async #guard(ward: Ward): Promise<void> {
    const { namespace, instance } = ward.state;
    const { safeGuardMs } = this;
    const guardAt = this.#now();
    const monotonicStart = performance.now();
    let error: Error | undefined;
    try {
      await this.#distributor.guard(namespace, instance, { safeGuardMs });
      ward.lease.renew(guardAt, monotonicStart, safeGuardMs);
    } catch (thrown) {
      error = asError(thrown);
      if (error instanceof MachineIdLostError || error instanceof MachineStateNotFoundError) {
        ward.lease.end(error);
      }
    }
    ward.state = { namespace, instance, guardAt, error };
    this.#publish();
  }

  async #stampAll(): Promise<void> {
    await Promise.all(
      this.getGuardianStates().map(async ({ namespace, instance }) =>
        this.#distributor.find(namespace, instance)?.saveLocalState(),
      ),
    );
  }

  #publish(): void {
    this.#states.next(this.getGuardianStates());
  }
}
