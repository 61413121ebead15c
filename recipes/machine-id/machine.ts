import { takeUntil } from 'rxjs';
import { Closeable } from '../../lib/closeable.js';
import { clientOf } from '../../lib/cluster-state.js';
import { asError, ConnectionError } from '../../lib/errors.js';
import type { ZNode } from '../../lib/node.js';
import { onAbort } from '../../lib/waiting.js';
import { Lifetime } from '../support/lifetime.js';
import type { Ticket } from '../tickets/ticket.js';
import type { ClaimContext, Won } from './claim.js';
import { MachineIdLostError } from './errors.js';
import type { Instance } from './instance.js';
import { keepTicket } from './instance-ticket.js';
import type { SnowflakeLayout } from './layout.js';
import type { SlotNode } from './namespace.js';
import { released, renewed, type Slot } from './slot.js';
import { Stamper } from './stamper.js';
import type { Watermark } from './watermark.js';

/** A machine id, held by this process. Closing it gives the id back. */
export class Machine extends Closeable {
  readonly id: number;
  readonly namespace: string;
  readonly instance: Required<Instance>;
  readonly layout: SnowflakeLayout;
  /** @internal */
  readonly stamper: Stamper;
  readonly #context: ClaimContext;
  readonly #watermark: Watermark;
  readonly #lifetime: Lifetime;
  readonly #ticketDone = new AbortController();
  readonly #keepingTicket: Promise<void>;
  #node: SlotNode & { slot: Slot };
  #isOver = false;
  #lastFailure: unknown;

  /** @internal */
  constructor(context: ClaimContext, { node, floor }: Won, ticket: Ticket, watermark: Watermark) {
    super();
    const { namespace, instance, layout, report } = context;
    const { link } = clientOf(namespace.state);
    this.id = node.id;
    this.namespace = namespace.name;
    this.instance = instance;
    this.layout = layout;
    this.#context = context;
    this.#watermark = watermark;
    this.#node = node;
    this.stamper = new Stamper(layout, node.id, floor);
    this.stamper.reservedUntil = node.slot.reservedUntil;
    this.#lifetime = new Lifetime(link.closed);
    onAbort([this.signal], () => {
      this.#isOver = true;
      if (!this.isClosed) this.#ticketDone.abort(null);
    });
    this.#keepingTicket = link.inBackground(
      keepTicket(namespace, instance, ticket, this.#ticketDone.signal, report),
    );
    namespace.state
      .watchNode(namespace.slotPath(this.id))
      .pipe(takeUntil(this.#lifetime.ended$))
      .subscribe({ next: (seen) => this.#notice(seen), error: report });
  }

  /** Aborts once the id is lost for good, or closed. An outage alone does not abort it. */
  get signal(): AbortSignal {
    return this.#lifetime.signal;
  }

  /** Until when, in milliseconds since 1970, no other instance can get this id. */
  get reservedUntil(): number {
    return this.stamper.reservedUntil;
  }

  /** @internal */
  nextId(): bigint {
    const id = this.#isOver ? undefined : this.stamper.next();
    if (id !== undefined) return id;
    if (this.signal.reason instanceof MachineIdLostError) throw this.signal.reason;
    throw this.#isOver
      ? this.#lost('has been given up', this.signal.reason)
      : this.#lost('cannot be used until its reservation is renewed', this.#lastFailure);
  }

  /** @internal */
  async renew(safeGuardMs: number): Promise<void> {
    const { clock } = this.#context;
    try {
      this.signal.throwIfAborted();
      await clock.check('ahead', this.signal);
      const now = clock.reservationTime;
      const { highWater } = this.stamper;
      const { reservedUntil } = await this.#rewrite(
        (slot) => renewed(slot, now, safeGuardMs, highWater),
        this.signal,
      );
      this.signal.throwIfAborted();
      // Before it is used, so that the local state covers every id even after a crash.
      await this.#watermark.save(this.id, reservedUntil);
      this.stamper.reservedUntil = Math.max(this.stamper.reservedUntil, reservedUntil);
      this.#lastFailure = undefined;
    } catch (error) {
      this.#lastFailure = error;
      throw error;
    }
  }

  /** @internal */
  async saveLocalState(): Promise<void> {
    if (!this.#isOver) await this.#watermark.save(this.id, this.#node.slot.reservedUntil);
  }

  /** Stops generating at once. In an outage it returns, and the slot is released on reconnecting. */
  protected async shutDown(): Promise<void> {
    if (this.#isOver) return this.#keepingTicket;
    this.#lifetime.end(`Machine id ${this.id} of ${this.namespace}`);
    const releasing = this.#release().finally(() => {
      this.#ticketDone.abort(null);
      return this.#keepingTicket;
    });
    await clientOf(this.#context.namespace.state).link.linger(releasing);
  }

  async #release(): Promise<void> {
    const { namespace } = this.#context;
    const { highWater } = this.stamper;
    try {
      await this.#rewrite((slot) => released(slot, highWater));
    } catch (error) {
      // Taken over already, or out of reach: the reservation then ends by itself.
      if (error instanceof MachineIdLostError || error instanceof ConnectionError) return;
      throw error;
    }
    if (this.instance.stable) return this.#watermark.save(this.id, highWater);
    await namespace.markFree(this.id, true);
    await Promise.all([namespace.clearOwner(this.instance, this.id), this.#watermark.remove()]);
  }

  /** Writes until the slot shows the change, or shows another incarnation. */
  async #rewrite(change: (slot: Slot) => Slot, signal?: AbortSignal): Promise<Slot> {
    for (;;) {
      const wanted = change(this.#node.slot);
      const node = await this.#context.namespace.replace(this.#node, wanted, signal);
      const { slot } = node;
      if (slot?.incarnation !== wanted.incarnation) throw this.#loseForGood(slot);
      this.#node = { ...node, slot };
      if (slot.reservedUntil === wanted.reservedUntil && slot.released === wanted.released)
        return slot;
    }
  }

  #notice(seen: ZNode | undefined): void {
    try {
      const { slot } = this.#context.namespace.decode(this.id, seen);
      if (slot?.incarnation !== this.#node.slot.incarnation) this.#loseForGood(slot);
    } catch (error) {
      this.#context.report(asError(error));
    }
  }

  #loseForGood(slot: Slot | undefined): Error {
    const taker = slot?.instanceId ? `was taken by ${slot.instanceId}` : 'was evicted';
    const error = this.#lost(slot ? taker : 'has vanished from ZooKeeper');
    this.#lifetime.fail(error);
    return error;
  }

  #lost(what: string, cause?: unknown): MachineIdLostError {
    const path = this.#context.namespace.slotPath(this.id);
    return new MachineIdLostError(`Machine id ${this.id} of ${this.namespace} ${what}`, {
      path,
      cause,
    });
  }
}
