import type { EventQueue } from '../time/event-queue.js';

export interface Medium<T> {
  /** While it is true, messages wait. Call `resume` when it has changed. */
  isBlocked(): boolean;
  /** When the first waiting message arrives. */
  arrivalOf(message: T, sentAt: number): number;
  deliver(message: T): void;
}

/** One direction of a TCP connection: messages arrive late, in order, and once. */
export class Channel<T> {
  #waiting: { message: T; sentAt: number }[] = [];
  #isUnderWay = false;

  constructor(
    private readonly events: EventQueue,
    private readonly medium: Medium<T>,
  ) {}

  send(message: T): void {
    this.#waiting.push({ message, sentAt: this.events.now });
    this.resume();
  }

  /** Loses all that has not arrived. */
  clear(): void {
    this.#waiting = [];
  }

  resume(): void {
    const first = this.#waiting[0];
    if (!first || this.#isUnderWay || this.medium.isBlocked()) return;
    this.#isUnderWay = true;
    this.events.at(this.medium.arrivalOf(first.message, first.sentAt), () => {
      const hasArrived = this.#waiting[0] === first && !this.medium.isBlocked();
      if (hasArrived) this.medium.deliver(this.#waiting.shift()!.message);
      this.#isUnderWay = false;
      this.resume();
    });
  }
}
