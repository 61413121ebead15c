import { performance } from 'node:perf_hooks';
import { BehaviorSubject, map, type Observable, type SchedulerLike, takeUntil } from 'rxjs';
import { InvalidOptionError } from '../../../lib/index.js';
import {
  asError,
  checkInteger,
  checkOptions,
  deepCopy,
  Lifetime,
  ofValues,
  refuseOptions,
  Resource,
  wallTime,
} from '../../../lib/support/index.js';
import { repeat } from '../../support/repeat.js';
import { MachineIdLostError, MachineStateNotFoundError } from '../errors.js';
import { checkInstance, checkSafeGuard, type Instance, instanceKey } from '../instance.js';
import { isWorthReporting } from '../reporting.js';
import { LOCAL_STATE_INTERVAL_MS } from '../watermark.js';
import type { MachineIdDistributor } from './distributor.js';
import { leaseLengthMs, MachineIdLease } from './lease.js';

/**
 * The options of a {@link DefaultMachineIdGuarder}.
 *
 * @category CosId
 */
export interface GuarderOptions {
  /**
   * How long each renewal reserves an id, in milliseconds. The minimum is 100. With `Infinity` the
   * id is never recycled: give that value to `distribute` too. Default 5 minutes.
   */
  safeGuardMs?: number;
  /** The delay from `start` to the first round of renewals, in milliseconds. Default one minute. */
  initialDelayMs?: number;
  /**
   * The delay from the end of one round of renewals to the start of the next, in milliseconds.
   * Default one minute.
   */
  delayMs?: number;
  /**
   * How often the current time is saved to the local state, in milliseconds. With 0 or less, only
   * claims and renewals save it. Default one second.
   */
  localStateIntervalMs?: number;
  /**
   * An RxJS scheduler that provides the guarder's clock and timers. The default is `Date.now`, with
   * timers that do not keep the process alive.
   */
  scheduler?: SchedulerLike;
}

/**
 * The outcome of a guarder's last attempt to renew one instance's machine id.
 *
 * @category CosId
 */
export interface GuardianState {
  /** The namespace of the machine id. */
  readonly namespace: string;
  /** The instance that was registered. */
  readonly instance: Required<Instance>;
  /**
   * When the last finished attempt started, by the guarder's clock and in milliseconds since 1970.
   * It is 0 if there has been none.
   */
  readonly guardAt: number;
  /** The error of the last attempt, or `undefined` if it succeeded or there has been none. */
  readonly error: Error | undefined;
}

interface Registration {
  state: GuardianState;
  readonly lease: MachineIdLease;
}

/**
 * Periodically renews ("guards") the machine ids that are registered with it, in the style of
 * CosId's API. Closing it gives all those ids back.
 *
 * A failed renewal shows in `hasFailure`, and is tried again in the next round. It also goes to
 * `errors$`, unless it repeats the last kind of failure, is due to an outage, or means that the id
 * is gone.
 *
 * @example
 * ```ts
 * await using guarder = new DefaultMachineIdGuarder(distributor);
 * const distributedAt = Date.now();
 * const { id } = await distributor.distribute('orders', 10, instance);
 * guarder.register('orders', instance, distributedAt);
 * guarder.start();
 *
 * guarder.getLease('orders', instance).ensureValid(); // Before each use of `id`.
 * ```
 *
 * @category CosId
 */
export class DefaultMachineIdGuarder extends Resource {
  readonly #distributor: MachineIdDistributor;
  readonly #options: Required<Omit<GuarderOptions, 'scheduler'>> & GuarderOptions;
  readonly #clock: { now(): number };
  readonly #registered = new Map<string, Registration>();
  readonly #states = new BehaviorSubject<GuardianState[]>([]);
  #running: Lifetime | undefined;
  #guardNow = (): void => {};

  /**
   * Creates a guarder, which renews nothing until `start` is called.
   *
   * @param distributor The distributor whose ids it renews. The guarder ends when that is closed.
   * @throws {@link InvalidOptionError} if an option is wrong, or if a lease would run out within
   * `initialDelayMs` or `delayMs`. See {@link MachineIdLease} for the length of a lease.
   */
  constructor(distributor: MachineIdDistributor, options: GuarderOptions = {}) {
    super(distributor, 'The guarder');
    checkOptions(options, [
      'safeGuardMs',
      'initialDelayMs',
      'delayMs',
      'localStateIntervalMs',
      'scheduler',
    ]);
    const { initialDelayMs = 60_000, delayMs = 60_000, scheduler } = options;
    const intervalMs = Math.max(0, options.localStateIntervalMs ?? LOCAL_STATE_INTERVAL_MS);
    this.#distributor = distributor;
    this.#clock = scheduler ?? Date;
    this.#options = {
      safeGuardMs: checkSafeGuard(options.safeGuardMs),
      initialDelayMs: checkInteger('initialDelayMs', initialDelayMs, 0),
      delayMs: checkInteger('delayMs', delayMs, 1),
      localStateIntervalMs: checkInteger('localStateIntervalMs', intervalMs, 0),
      scheduler,
    };
    const leaseMs = leaseLengthMs(this.#options.safeGuardMs);
    if (Math.max(initialDelayMs, delayMs) >= leaseMs) {
      throw new InvalidOptionError(
        `The lease would lapse: initialDelayMs (${initialDelayMs}) and delayMs (${delayMs}) must ` +
          `be below ${leaseMs}, which is safeGuardMs less its margin`,
      );
    }
  }

  /** Whether the guarder has been started, and has not been stopped or closed since. */
  get isRunning(): boolean {
    return this.#running?.isOver === false;
  }

  /** Whether the last renewal failed for any registered instance. */
  get hasFailure(): boolean {
    return this.getGuardianStates().some(({ error }) => error !== undefined);
  }

  /**
   * Emits the states of all registered instances: now, after each attempt to renew an id, and after
   * each `register` or `unregister`. It completes when the guarder or its client is closed, and never
   * fails.
   */
  get guardianStates$(): Observable<GuardianState[]> {
    return ofValues(this.#states.pipe(map(deepCopy), takeUntil(this.#distributor.lifetime.ended$)));
  }

  /**
   * Tells how the last renewal went for each registered instance.
   *
   * @returns A copy of each instance's state.
   * @throws {@link InvalidOptionError} if it is given options.
   */
  getGuardianStates(...extra: []): GuardianState[] {
    refuseOptions('getGuardianStates', extra);
    return [...this.#registered.values()].map(({ state }) => ({ ...state }));
  }

  /**
   * Adds an instance to those whose ids are renewed, and starts its {@link MachineIdLease}. Call it
   * after `distribute` has succeeded: the lease of an instance without an id is not valid.
   *
   * @param distributedAt When `distribute` was called, by the guarder's clock and in milliseconds
   * since 1970. The lease counts from then. By default, now.
   * @throws {@link InvalidOptionError} if `namespace` is empty, or `instance` or `distributedAt` is
   * invalid.
   */
  register(
    namespace: string,
    instance: Instance,
    distributedAt: number = this.#clock.now(),
    ...extra: []
  ): void {
    refuseOptions('register', extra);
    const key = instanceKey(namespace, instance);
    checkInteger('distributedAt', Math.floor(distributedAt), 0, Number.MAX_SAFE_INTEGER);
    const machine = this.#distributor.find(namespace, instance);
    let entry = this.#registered.get(key);
    if (!entry || entry.lease.lifetime.isOver) {
      entry = {
        state: { namespace, instance: checkInstance(instance), guardAt: 0, error: undefined },
        lease: new MachineIdLease(`${instance.instanceId} in ${namespace}`, this.#clock),
      };
      this.#registered.set(key, entry);
    }
    if (machine) {
      const { safeGuardMs } = this.#options;
      const ageMs = this.#clock.now() - distributedAt;
      const reservedMs = machine.isHeldForever
        ? Infinity
        : machine.reservedUntil - wallTime() + ageMs;
      // The distributor may have been asked for a shorter reservation than this guarder makes.
      const lengthMs = reservedMs < leaseLengthMs(safeGuardMs) ? reservedMs : safeGuardMs;
      entry.lease.renew(lengthMs, distributedAt, performance.now() - ageMs, machine.lifetime);
    }
    this.#publish();
  }

  /**
   * Stops renewing an instance's id, and ends its lease. The id is not given back. It is not an
   * error if the instance is not registered.
   *
   * @throws {@link InvalidOptionError} if `namespace` is empty, or `instance` is invalid.
   */
  unregister(namespace: string, instance: Instance, ...extra: []): void {
    refuseOptions('unregister', extra);
    const key = instanceKey(namespace, instance);
    this.#registered.get(key)?.lease.lifetime.end(undefined);
    if (this.#registered.delete(key)) this.#publish();
  }

  /**
   * Returns the lease that tells whether an instance's id may still be used.
   *
   * @returns The lease. That of an instance which is not registered is never valid. If
   * `safeGuardMs` is `Infinity`, a valid lease is {@link MachineIdLease.FOREVER}, which does not
   * notice an eviction: so call this method before each use of the id.
   * @throws {@link InvalidOptionError} if `namespace` is empty, or `instance` is invalid.
   */
  getLease(namespace: string, instance: Instance, ...extra: []): MachineIdLease {
    refuseOptions('getLease', extra);
    const lease = this.#registered.get(instanceKey(namespace, instance))?.lease;
    if (!lease) return new MachineIdLease(`the unregistered ${instance.instanceId}`, this.#clock);
    return this.#options.safeGuardMs === Infinity && lease.isValid ? MachineIdLease.FOREVER : lease;
  }

  /**
   * Starts renewing. The first round comes after `initialDelayMs`. It does nothing if the guarder
   * is running or closed.
   *
   * @throws {@link InvalidOptionError} if it is given options.
   */
  start(...extra: []): void {
    refuseOptions('start', extra);
    if (this.isRunning) return;
    const {
      initialDelayMs: firstDelayMs,
      delayMs,
      localStateIntervalMs,
      scheduler,
    } = this.#options;
    const until = (this.#running = new Lifetime([this.lifetime]));
    const forAll = (task: (entry: Registration) => Promise<void> | undefined) => () =>
      Promise.all([...this.#registered.values()].map(async (entry) => task(entry)));
    const guard = forAll((entry) => this.#guard(entry));
    const save = forAll(({ state }) =>
      this.#distributor.find(state.namespace, state.instance)?.saveLocalState(),
    );
    this.#guardNow = repeat(guard, { until, scheduler, firstDelayMs, delayMs: () => delayMs });
    if (localStateIntervalMs > 0)
      repeat(save, { until, scheduler, delayMs: () => localStateIntervalMs });
  }

  /**
   * Stops renewing, without giving any id back. The guarder can be started again.
   *
   * @throws {@link InvalidOptionError} if it is given options.
   */
  stop(...extra: []): void {
    refuseOptions('stop', extra);
    this.#running?.end(null);
  }

  /**
   * Starts the next round of renewals without waiting for its delay. If a round is in progress,
   * another follows it. It does nothing unless the guarder is running.
   *
   * @throws {@link InvalidOptionError} if it is given options.
   */
  guardNow(...extra: []): void {
    refuseOptions('guardNow', extra);
    this.#guardNow();
  }

  protected override async shutDown(): Promise<void> {
    const reverts = this.getGuardianStates().map(async ({ namespace, instance }) => {
      this.unregister(namespace, instance);
      if (this.#distributor.find(namespace, instance))
        await this.#distributor.revert(namespace, instance);
    });
    this.#states.complete();
    await Promise.all(reverts);
  }

  /**
   * Renews one id. It changes only `entry`, not the map, so a renewal in flight cannot undo
   * `unregister`.
   */
  async #guard(entry: Registration): Promise<void> {
    const { namespace, instance, error: previous } = entry.state;
    const { lease } = entry;
    const { safeGuardMs } = this.#options;
    const [guardAt, monotonicStart] = [this.#clock.now(), performance.now()];
    let error: Error | undefined;
    try {
      const machine = await this.#distributor.guard(namespace, instance, { safeGuardMs });
      lease.renew(safeGuardMs, guardAt, monotonicStart, machine.lifetime);
    } catch (thrown) {
      error = asError(thrown);
      if (error instanceof MachineStateNotFoundError || error instanceof MachineIdLostError)
        lease.lifetime.end(error);
      if (!lease.lifetime.isOver && isWorthReporting(error, previous)) this.report(error);
    }
    entry.state = { namespace, instance, guardAt, error };
    this.#publish();
  }

  #publish(): void {
    this.#states.next(this.getGuardianStates());
  }
}
