import { randomInt, randomUUID } from 'node:crypto';
import { ContentionError, InvalidDataError } from '../../lib/index.js';
import { abortable, ignoring, mapInBulk, type Report } from '../../lib/support/index.js';
import { CheckedClock } from './checked-clock.js';
import { CosIdCounter } from './cosid/counter.js';
import { ClockSkewError, MachineIdOverflowError } from './errors.js';
import type { Instance } from './instance.js';
import type { SnowflakeLayout } from './layout.js';
import type { LocalStateStorage } from './local-state.js';
import type { Namespace } from './namespace.js';
import { belongsTo, claimed, isAvailable, released, reservationEnd, type Slot } from './slot.js';
import { Watermark } from './watermark.js';

/** Beyond this many slots, some are checked for expiry before another is added. */
const MANY_SLOTS = 1024;
const SAMPLE_SIZE = 16;
/** How far beyond a whole reservation a local floor may plausibly lie. */
const MAX_LOCAL_LEAD_MS = 3_600_000;

export interface Won {
  readonly id: number;
  readonly slot: Slot;
  /** The reservation that this one replaced. Only later ticks may be stamped. */
  readonly floor: number;
}

/**
 * The search for a machine id: the instance's own, a released one, a new one, an expired one.
 * Claimants do not queue, so a paused one delays nobody. Instead each loser picks at random from a
 * wider range, which takes n claimants some n log n requests in all.
 */
export class SlotSearch {
  readonly clock: CheckedClock;
  readonly watermark: Watermark;
  readonly #cosid: CosIdCounter | undefined;
  readonly #incarnation = randomUUID();
  readonly #damaged = new Set<number>();
  /** The floor under this claim's last write to each slot. */
  readonly #floors = new Map<number, number>();
  #lastTried: number | undefined;
  #localFloor: number | undefined;

  constructor(
    readonly namespace: Namespace,
    readonly instance: Required<Instance>,
    readonly layout: SnowflakeLayout,
    private readonly safeGuardMs: number,
    localState: LocalStateStorage | undefined,
    private readonly report: Report,
  ) {
    this.clock = new CheckedClock(namespace.state, `${namespace.path}/clock`);
    this.watermark = new Watermark(localState, namespace.name, instance, report);
    if (namespace.cosidCounter)
      this.#cosid = new CosIdCounter(namespace, namespace.cosidCounter, report);
  }

  async run(signal: AbortSignal): Promise<Won> {
    const { namespace, instance, watermark } = this;
    const localFloor = (this.#localFloor ??= await watermark.load());
    await this.#cosid?.check(signal);
    for (let losses = 0; ; losses++) {
      const id =
        (await namespace.findSlotOf(instance, signal)) ??
        (await this.#findReleased(losses, signal)) ??
        (await this.#findNewOrExpired(losses, signal));
      const won = await this.#take(id, localFloor, signal).catch(ignoring(ContentionError));
      if (won) return won;
    }
  }

  /** After a failure, frees the slot that a write with an unknown outcome may have taken. */
  async undo(): Promise<void> {
    const { namespace, instance } = this;
    const id = this.#lastTried;
    if (id === undefined) return;
    const floor = this.#floors.get(id) ?? 0;
    const slot = await namespace.changeOwn(id, this.#incarnation, (own) => released(own, floor));
    await namespace.noteLeaving(instance, id, slot);
  }

  async #findReleased(losses: number, signal: AbortSignal): Promise<number | undefined> {
    for (let misses = losses; ; misses++) {
      const ids = await this.namespace.ids('free', signal);
      const id = ids[pick(ids.length, misses)];
      if (id === undefined || (await this.#looksAvailable(id, signal))) return id;
      await abortable(this.namespace.unmarkFree(id), signal);
    }
  }

  async #findNewOrExpired(losses: number, signal: AbortSignal): Promise<number> {
    const { namespace, instance, layout } = this;
    const total = 2 ** layout.machineBits;
    const used = (await namespace.ids('slots', signal)).filter((id) => id < total);
    // CosId never gets an id back, so it is asked for another only when none of ours will do.
    const mustScanAll = used.length === total || this.#cosid !== undefined;
    if (mustScanAll || used.length >= MANY_SLOTS) {
      const expired = await this.#scan(used, mustScanAll ? total : SAMPLE_SIZE, signal);
      if (expired !== undefined) return expired;
    }
    if (mustScanAll) {
      const added = await this.#cosid?.addSlot(total, signal);
      if (added !== undefined) return added;
      const path = namespace.cosidCounter ?? namespace.path;
      throw new MachineIdOverflowError(total, instance.instanceId, { path });
    }
    let id = pick(total - used.length, losses);
    for (const taken of used) if (taken <= id) id++;
    return id;
  }

  /** Reads slots in random order and growing batches, and stops at the first that is available. */
  async #scan(ids: number[], limit: number, signal: AbortSignal): Promise<number | undefined> {
    const unread = [...ids];
    const order = ids.slice(0, limit).flatMap(() => unread.splice(randomInt(unread.length), 1));
    for (let size = 2; order.length > 0; size *= 2) {
      const batch = order.splice(0, size);
      const found = await mapInBulk(batch, (id) => this.#looksAvailable(id, signal));
      if (found.includes(true)) return batch[found.indexOf(true)];
    }
    return undefined;
  }

  async #looksAvailable(id: number, signal: AbortSignal): Promise<boolean> {
    try {
      return (
        id < 2 ** this.layout.machineBits && this.#mayTake(await this.namespace.read(id, signal))
      );
    } catch (error) {
      if (!(error instanceof InvalidDataError)) throw error;
      // A damaged slot no longer says which times were stamped, so nobody may have it.
      if (!this.#damaged.has(id)) this.report(error);
      this.#damaged.add(id);
      return false;
    }
  }

  #mayTake(slot: Slot | undefined): boolean {
    return !slot || belongsTo(slot, this.instance) || isAvailable(slot, this.clock.time);
  }

  async #take(id: number, localFloor: number, signal: AbortSignal): Promise<Won | undefined> {
    const { namespace, instance, clock, safeGuardMs, watermark } = this;
    // The hint goes first, so that a crash in between cannot make a stable instance forget its slot.
    this.#lastTried = id;
    await namespace.setOwner(instance, id, signal);
    await clock.check('both', signal);
    let previous: Slot | undefined;
    let floor = Infinity;
    // The incarnation alone is no proof: the slot may still show an earlier try of this claim.
    const isWon = (slot: Slot | undefined): boolean =>
      slot?.incarnation === this.#incarnation && slot.reservedUntil > floor;
    const take = (old: Slot | undefined): Slot | undefined => {
      if (isWon(old) || !this.#mayTake(old)) return undefined;
      const [now, stored] = [clock.reservationTime, old?.reservedUntil ?? 0];
      // A local floor from the far future would put this slot out of use until then.
      if (localFloor > reservationEnd(now, safeGuardMs, stored) + MAX_LOCAL_LEAD_MS) {
        throw new ClockSkewError(
          `The local state of ${instance.instanceId} reserves until ` +
            `${new Date(localFloor).toJSON()}: correct the clock, or remove that state if it is wrong`,
        );
      }
      previous = old;
      this.#floors.set(id, (floor = Math.max(stored, localFloor)));
      return claimed(instance, this.#incarnation, floor, now, safeGuardMs);
    };
    const slot = await namespace.change(id, take, signal);
    if (!slot || !isWon(slot)) return undefined;
    // An abort or a `close` does not wait for this, which goes on without them.
    if (previous) await abortable(this.#removeHints(id, previous, slot), signal);
    await watermark.save(id, slot.reservedUntil);
    return { id, slot, floor };
  }

  /** Those that still say the slot is free, or is its previous holder's. */
  async #removeHints(id: number, previous: Slot, slot: Slot): Promise<void> {
    const { instanceId, stable = false } = previous;
    if (previous.released) await this.namespace.unmarkFree(id);
    if (instanceId) await this.namespace.noteLeaving({ instanceId, stable }, id, slot);
  }
}

/** A random index: 0 at first, which keeps ids low, then from a range that widens with each miss. */
function pick(count: number, misses: number): number {
  return randomInt(Math.max(1, Math.min(count, 4 ** misses)));
}
