import { performance } from 'node:perf_hooks';
import { filter, skip, takeUntil } from 'rxjs';
import { waitUnlessOffline } from '../../lib/for-recipes.js';
import { ConnectionError, ContentionError, OutcomeUnknownError } from '../../lib/index.js';
import {
  asError,
  callSafely,
  Holdings,
  ignoring,
  Lifetime,
  type Owner,
  perClient,
  Resource,
  withLifetime,
} from '../../lib/support/index.js';
import { inBackground } from '../support/outages.js';
import { repeat } from '../support/repeat.js';
import type { LockNode } from '../wait-queue/lock-node.js';
import { MachineIdLostError } from './errors.js';
import type { Instance } from './instance.js';
import { asOnlyInstance, keepLockNode } from './instance-lock.js';
import type { SnowflakeLayout } from './layout.js';
import { isWorthReporting } from './reporting.js';
import { finiteMs, released, renewed, type Slot } from './slot.js';
import type { ClaimedSlot, SlotSearch } from './slot-search.js';
import { Stamper } from './stamper.js';
import { LOCAL_STATE_INTERVAL_MS } from './watermark.js';

/**
 * A machine id that this process holds, from {@link StormClusterState.machineId} or
 * {@link MachineIdDistributor.distribute}. Pass it to a {@link Snowflake} to generate ids. Closing
 * it gives the id back.
 *
 * The id is held by a reservation, which is an end time stored in ZooKeeper. So it survives outages
 * and expired sessions.
 *
 * @category Machine ids
 */
export class Machine extends Resource {
  /**
   * The machine id, from 0 to 2^`layout.machineBits` - 1.
   *
   * The bare number promises less than a `Snowflake` does. A holder that is cut off, and its
   * replacement with the same `instanceId`, can both have it for a while. Their Snowflake ids still
   * differ, because their timestamps do.
   */
  readonly id: number;
  /** The name of the namespace to which the id belongs. */
  readonly namespace: string;
  /** The instance that holds the id. If no `instanceId` was given, it has a generated one. */
  readonly instance: Required<Instance>;
  /** The layout of the namespace's Snowflake ids. */
  readonly layout: SnowflakeLayout;
  /** @internal Whether the slot is known to be held with an infinite `safeGuardMs`. */
  isHeldForever: boolean;
  readonly #search: SlotSearch;
  readonly #incarnation: string;
  readonly #stamper: Stamper;
  /**
   * Ends when the slot (the machine id's record in ZooKeeper) is lost or has been released. Until then,
   * the lock node keeps out other processes with the same instance id.
   */
  readonly #slotHeld = new Lifetime();
  readonly #keepingLockNode: Promise<void>;
  #renewalFailure: Error | undefined;

  private constructor(
    owner: Owner,
    search: SlotSearch,
    { id, slot, floor }: ClaimedSlot,
    lockNode: LockNode,
  ) {
    const { namespace, instance, layout, watermark } = search;
    const path = namespace.slotPath(id);
    super(owner, `Machine id ${id} of ${namespace.name}`, path);
    this.id = id;
    this.namespace = namespace.name;
    this.instance = instance;
    this.layout = layout;
    Object.freeze(layout);
    this.#search = search;
    this.isHeldForever = slot.forever;
    this.#incarnation = slot.incarnation;
    this.#stamper = new Stamper(layout, id, floor);
    this.#stamper.reservedUntil = slot.reservedUntil;
    watermark.report = this.report;
    const holding = { kind: 'machine-id', path: namespace.path, token: id } as const;
    const holdings = perClient(this, Holdings).add(holding);
    this.lifetime.onEnd(() => holdings.delete(holding));
    this.#keepingLockNode = inBackground(
      namespace.state,
      keepLockNode(namespace, instance, lockNode, this.#slotHeld, this),
    );
    this.lifetime.onEnd(() => void this.scope.track(this.#giveBack()));
    namespace.state
      .watchNode(path)
      .pipe(takeUntil(this.lifetime.ended$))
      .subscribe({
        next: (node) =>
          callSafely(() => this.#checkHolder(namespace.decode(id, node)), this.report),
        error: this.report,
      });
  }

  /** @internal Claims a machine id. The result does not renew itself until `keepRenewing` is called. */
  static take(owner: Owner, search: SlotSearch, abort: AbortSignal | undefined): Promise<Machine> {
    const { namespace, instance, layout, clock } = search;
    const taking = withLifetime([abort, owner.lifetime], async ({ signal }) => {
      await namespace.agreeOn(layout, signal);
      await clock.check('both', signal);
      return asOnlyInstance(
        namespace,
        instance,
        signal,
        async (lockNode, inTurn) => new Machine(owner, search, await search.run(inTurn), lockNode),
      );
    }).catch(async (error: unknown) => {
      // Free any slot that the failed claim took. If that fails too, its reservation expires by itself.
      await waitUnlessOffline(
        namespace.state,
        search.undo().catch(() => {}),
      );
      throw error;
    });
    void owner.scope.track(Promise.allSettled([taking]));
    return taking;
  }

  /**
   * A signal that aborts once the id is lost for good, with a {@link MachineIdLostError}, or is
   * closed. An outage alone does not abort it.
   */
  get signal(): AbortSignal {
    return this.lifetime.signal;
  }

  /**
   * The end of the reservation, in milliseconds since 1970. No other instance can get this id
   * before then, unless it is given back. Each renewal moves the time forward.
   */
  get reservedUntil(): number {
    return this.#stamper.reservedUntil;
  }

  /** @internal */
  get isSharedWithCosId(): boolean {
    return this.#search.namespace.cosidCounter !== undefined;
  }

  /** @internal */
  nextId(): bigint {
    const id = this.lifetime.isOver ? undefined : this.#stamper.next();
    if (id !== undefined) return id;
    const { isOver, reason } = this.lifetime;
    if (reason instanceof MachineIdLostError) throw reason;
    throw isOver
      ? this.#lostError('has been given up', reason)
      : this.#lostError('cannot be used until its reservation is renewed', this.#renewalFailure);
  }

  /**
   * @internal Renews the reservation in the background: whenever a quarter of its length has passed,
   * after a reconnection, and when little of it is left.
   */
  keepRenewing(reservationMs: (heldMs: number) => number): void {
    const until = this.lifetime;
    const claimedAt = performance.now();
    const lengthMs = (): number => reservationMs(performance.now() - claimedAt);
    const renew = (previous = this.#renewalFailure): Promise<void> =>
      this.renew(lengthMs()).catch((error: Error) => {
        if (!until.isOver && isWorthReporting(error, previous)) this.report(error);
      });
    const renewNow = repeat(renew, { until, delayMs: () => finiteMs(lengthMs()) / 4 });
    // While renewals are failing, leave them to the timer. Otherwise every refused id would send a
    // request.
    this.#stamper.onReservationLow = () => void (this.#renewalFailure ?? renewNow());
    this.#search.namespace.state.connection$
      .pipe(
        skip(1),
        filter((connection) => connection === 'reconnected'),
        takeUntil(until.ended$),
      )
      .subscribe(renewNow);
    if (this.#search.watermark.storage)
      repeat(() => this.saveLocalState(), { until, delayMs: () => LOCAL_STATE_INTERVAL_MS });
  }

  /** @internal Extends the reservation in ZooKeeper, and then lets the stamper use the added time. */
  async renew(safeGuardMs: number): Promise<void> {
    const { namespace, clock, watermark } = this.#search;
    const renewal = (held: Slot): Slot =>
      renewed(held, clock.reservationTime, safeGuardMs, this.#stamper.highWater);
    try {
      this.lifetime.throwIfOver();
      await clock.check('ahead', this.signal);
      const slot = await namespace.changeIfHeld(this.id, this.#incarnation, renewal, this.signal);
      this.#checkHolder(slot);
      this.lifetime.throwIfOver();
      // The reservation is saved locally before it is used, so that even after a crash the local state
      // covers every id that was generated.
      await watermark.save(this.id, slot?.reservedUntil);
      this.#stamper.reservedUntil = Math.max(this.reservedUntil, slot?.reservedUntil ?? 0);
      this.isHeldForever ||= slot?.forever === true;
      this.#renewalFailure = undefined;
    } catch (error) {
      throw (this.#renewalFailure = asError(error));
    }
  }

  /** @internal */
  async saveLocalState(): Promise<void> {
    if (!this.lifetime.isOver) await this.#search.watermark.save();
  }

  /**
   * Releases the slot and then the lock node. No more ids are generated by the time this is called.
   * During an outage it does not wait, and the slot is released after reconnecting.
   */
  #giveBack(): Promise<void> {
    if (this.#slotHeld.isOver) return this.#keepingLockNode;
    // If the release times out, the reservation expires by itself.
    const releasing = this.#release()
      .catch(ignoring(ConnectionError, ContentionError, OutcomeUnknownError))
      .finally(() => {
        this.#slotHeld.end(null);
        return this.#keepingLockNode;
      });
    return waitUnlessOffline(this.#search.namespace.state, releasing);
  }

  async #release(): Promise<void> {
    const { namespace, watermark } = this.#search;
    const { highWater } = this.#stamper;
    const slot = await namespace.changeIfHeld(this.id, this.#incarnation, (held) =>
      released(held, highWater),
    );
    if (slot?.incarnation !== this.#incarnation) return;
    await namespace.updateHintsAfterLeaving(this.instance, this.id, slot);
    await (this.instance.stable ? watermark.save(this.id, highWater) : watermark.remove());
  }

  /** Ends this machine with `MachineIdLostError` if the slot does not belong to its claim any more. */
  #checkHolder(slot: Slot | undefined): void {
    if (slot?.incarnation === this.#incarnation) return;
    const fate = slot?.instanceId ? `was taken by ${slot.instanceId}` : 'was evicted';
    const error = this.#lostError(slot ? fate : 'has vanished from ZooKeeper');
    this.#slotHeld.end(null);
    this.lifetime.end(error);
  }

  #lostError(what: string, cause?: unknown): MachineIdLostError {
    const details = { path: this.#search.namespace.slotPath(this.id), cause };
    return new MachineIdLostError(`Machine id ${this.id} of ${this.namespace} ${what}`, details);
  }
}
