interface Event {
  readonly at: number;
  /** Of two events at one time, the one scheduled first runs first. */
  readonly order: number;
  readonly run: () => void;
}

const isBefore = (a: Event, b: Event): boolean =>
  a.at < b.at || (a.at === b.at && a.order < b.order);

/** Virtual time, and all that is due in it, as a binary heap. */
export class EventQueue {
  /** True time, in milliseconds since the run began. */
  now = 0;
  readonly #heap: Event[] = [];
  #scheduled = 0;

  after(delayMs: number, run: () => void): void {
    this.at(this.now + delayMs, run);
  }

  at(at: number, run: () => void): void {
    const heap = this.#heap;
    const event = { at, order: this.#scheduled++, run };
    let index = heap.length;
    while (index > 0) {
      const parent = (index - 1) >> 1;
      if (!isBefore(event, heap[parent]!)) break;
      heap[index] = heap[parent]!;
      index = parent;
    }
    heap[index] = event;
  }

  every(intervalMs: number, run: () => void): void {
    this.after(intervalMs, () => {
      this.every(intervalMs, run);
      run();
    });
  }

  /** Moves time on to the first event, and runs it. False if there is none. */
  runNext(): boolean {
    const heap = this.#heap;
    const [first, last] = [heap[0], heap.pop()];
    if (!first || !last) return false;
    let index = 0;
    for (let child = 1; child < heap.length; child = 2 * index + 1) {
      if (child + 1 < heap.length && isBefore(heap[child + 1]!, heap[child]!)) child++;
      if (!isBefore(heap[child]!, last)) break;
      heap[index] = heap[child]!;
      index = child;
    }
    if (heap.length > 0) heap[index] = last;
    this.now = Math.max(this.now, first.at);
    first.run();
    return true;
  }
}
