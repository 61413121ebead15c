import { randomInt, randomUUID } from 'node:crypto';
import { InvalidDataError } from '../../lib/errors.js';
import { ClockSkewError, MachineIdOverflowError } from './errors.js';
import type { Instance } from './instance.js';
import type { SnowflakeLayout } from './layout.js';
import type { Namespace, SlotNode } from './namespace.js';
import type { ServerClock } from './server-clock.js';
import { belongsTo, claimed, isAvailable, released, reservationEnd, type Slot } from './slot.js';

/** Beyond this many slots, some are checked for expiry before another is added. */
const MANY_SLOTS = 1024;
const SAMPLE_SIZE = 16;
const MAX_BATCH = 128;
/** How far beyond a whole reservation a local floor may plausibly lie. */
const MAX_LOCAL_LEAD_MS = 3_600_000;

export interface ClaimContext {
  readonly namespace: Namespace;
  readonly instance: Required<Instance>;
  readonly layout: SnowflakeLayout;
  readonly clock: ServerClock;
  readonly report: (error: Error) => void;
}

export interface Won {
  readonly node: SlotNode & { slot: Slot };
  readonly floor: number;
}

/**
 * The search for a machine id: the instance's own, a released one, a new one, an expired one.
 * Claimants do not queue, so a paused one delays nobody. Instead each loser picks at random from a
 * wider range, which takes n claimants some n log n requests in all.
 */
export class Claim {
  readonly #context: ClaimContext;
  readonly #safeGuardMs: number;
  readonly #localFloor: number;
  readonly #incarnation = randomUUID();
  readonly #damaged = new Set<number>();
  #tried: { id: number; floor: number } | undefined;

  constructor(context: ClaimContext, safeGuardMs: number, localFloor: number) {
    this.#context = context;
    this.#safeGuardMs = safeGuardMs;
    this.#localFloor = localFloor;
  }

  async run(signal: AbortSignal): Promise<Won> {
    for (let losses = 0; ; losses++) {
      const candidate =
        (await this.#own(signal)) ??
        (await this.#released(losses, signal)) ??
        (await this.#other(losses, signal));
      const won = await this.#take(candidate, signal);
      if (won) return won;
    }
  }

  /** After a failure, frees the slot that a write with an unknown outcome may have taken. */
  async undo(): Promise<void> {
    if (!this.#tried) return;
    const { namespace, instance } = this.#context;
    const { id, floor } = this.#tried;
    const node = await namespace.read(id);
    if (node.slot?.incarnation === this.#incarnation) {
      await namespace.replace(node, released(node.slot, floor));
      if (instance.stable) return;
      await namespace.markFree(id, true);
    } else if (node.slot && belongsTo(node.slot, instance)) return;
    await namespace.clearOwner(instance, id);
  }

  /** A damaged slot fails its owner, who would otherwise silently get another id. */
  async #own(signal: AbortSignal): Promise<SlotNode | undefined> {
    const { namespace, instance } = this.#context;
    const id = this.#tried?.id ?? (await namespace.readOwner(instance, signal));
    const node = id === undefined ? undefined : await namespace.read(id, signal);
    return node?.slot && belongsTo(node.slot, instance) ? node : undefined;
  }

  async #released(losses: number, signal: AbortSignal): Promise<SlotNode | undefined> {
    const { namespace } = this.#context;
    for (let misses = losses; ; misses++) {
      const ids = (await namespace.ids('free', signal)).sort((a, b) => a - b);
      const id = ids[pick(ids.length, misses)];
      if (id === undefined) return undefined;
      const node = await this.#ifAvailable(id, signal);
      if (node) return node;
      await namespace.markFree(id, false);
    }
  }

  async #other(losses: number, signal: AbortSignal): Promise<SlotNode> {
    const { namespace, instance, layout } = this.#context;
    const total = 2 ** layout.machineBits;
    const used = (await namespace.ids('slots', signal)).filter((id) => id < total);
    const isFull = used.length === total;
    if (isFull || used.length >= MANY_SLOTS) {
      const expired = await this.#scan([...used], isFull ? total : SAMPLE_SIZE, signal);
      if (expired) return expired;
    }
    if (isFull)
      throw new MachineIdOverflowError(total, instance.instanceId, { path: namespace.path });
    let id = pick(total - used.length, losses);
    for (const taken of used.sort((a, b) => a - b)) if (taken <= id) id++;
    return { id };
  }

  /** Reads slots in random order and growing batches, and stops at the first that is available. */
  async #scan(ids: number[], limit: number, signal: AbortSignal): Promise<SlotNode | undefined> {
    const draw = (): number[] => ids.splice(randomInt(ids.length), 1);
    for (let size = 2, left = limit; left > 0; size = Math.min(size * 2, MAX_BATCH)) {
      const batch = Array.from({ length: Math.min(size, left) }, draw).flat();
      left -= batch.length;
      const found = (await Promise.all(batch.map((id) => this.#ifAvailable(id, signal)))).find(
        Boolean,
      );
      if (found) return found;
    }
    return undefined;
  }

  async #ifAvailable(id: number, signal: AbortSignal): Promise<SlotNode | undefined> {
    const { namespace, instance, layout, clock, report } = this.#context;
    if (id >= 2 ** layout.machineBits) return undefined;
    try {
      const node = await namespace.read(id, signal);
      const { slot } = node;
      return !slot || belongsTo(slot, instance) || isAvailable(slot, clock.time) ? node : undefined;
    } catch (error) {
      if (!(error instanceof InvalidDataError)) throw error;
      // Its floor is unknown, so nobody may have it.
      if (!this.#damaged.has(id)) report(error);
      this.#damaged.add(id);
      return undefined;
    }
  }

  async #take(old: SlotNode, signal: AbortSignal): Promise<Won | undefined> {
    const { namespace, instance, clock } = this.#context;
    const { id, slot: previous } = old;
    // The hint goes first, so that a crash in between cannot make a stable instance forget its slot.
    await namespace.setOwner(instance, id, signal);
    await clock.check('both', signal);
    const now = clock.reservationTime;
    const floor = this.#floorAbove(previous?.reservedUntil ?? 0, now);
    this.#tried = { id, floor };
    const wanted = claimed(instance, this.#incarnation, floor, now, this.#safeGuardMs);
    const { slot, version } = await namespace.replace(old, wanted, signal);
    // An earlier try of this claim has the same incarnation, and a reservation that is this floor.
    if (slot?.incarnation !== this.#incarnation || slot.reservedUntil <= floor) return undefined;
    if (previous?.released) await namespace.markFree(id, false);
    if (previous?.instanceId && !belongsTo(previous, instance)) {
      await namespace.clearOwner({ instanceId: previous.instanceId, stable: previous.stable }, id);
    }
    return { node: { id, slot, version }, floor };
  }

  /** A local floor from the far future would put this slot out of use until then. */
  #floorAbove(stored: number, now: number): number {
    const plausible = reservationEnd(now, this.#safeGuardMs, stored) + MAX_LOCAL_LEAD_MS;
    if (this.#localFloor <= plausible) return Math.max(stored, this.#localFloor);
    throw new ClockSkewError(
      `The local state of ${this.#context.instance.instanceId} reserves until ` +
        `${new Date(this.#localFloor).toJSON()}: correct the clock, or remove that state if it is wrong`,
    );
  }
}

/** The first at the first try, which keeps ids low; then one of four times as many each time. */
function pick(count: number, misses: number): number {
  return randomInt(Math.max(1, Math.min(count, 4 ** misses)));
}
