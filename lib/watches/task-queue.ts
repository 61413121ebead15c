import { Fifo } from '../fifo.js';

type Task = () => Promise<void>;

/**
 * Runs tasks a bounded number at a time. Each belongs to a numbered batch, and puts the tasks that
 * it discovers into the same one. So "all that was pending has finished" has an answer even while
 * new work keeps coming.
 */
export class TaskQueue {
  /** The batch that nobody waits for. It runs when no other task does, or takes a small share. */
  static readonly BACKGROUND = Infinity;
  currentBatch = 0;
  readonly #limit: number;
  readonly #onError: (error: unknown) => void;
  #foreground = new Fifo<Task>();
  #background = new Fifo<Task>();
  readonly #pendingByBatch = new Map<number, number>();
  #waiters: { batch: number; callback: () => void }[] = [];
  #running = 0;
  #started = 0;

  constructor(limit: number, onError: (error: unknown) => void) {
    this.#limit = limit;
    this.#onError = onError;
  }

  add(batch: number, task: Task): void {
    if (batch === TaskQueue.BACKGROUND) {
      this.#background.push(task);
    } else {
      this.#count(batch, 1);
      this.#foreground.push(() => task().then(() => this.#count(batch, -1)));
    }
    this.#fill();
  }

  /** Calls back once the tasks added so far have finished, with all that they add. */
  afterPending(callback: () => void): void {
    if (this.#pendingByBatch.size === 0) callback();
    else this.#waiters.push({ batch: this.currentBatch++, callback });
  }

  clear(): void {
    this.#foreground = new Fifo();
    this.#background = new Fifo();
    this.#waiters = [];
  }

  #count(batch: number, change: number): void {
    const pending = (this.#pendingByBatch.get(batch) ?? 0) + change;
    if (pending > 0) return void this.#pendingByBatch.set(batch, pending);
    this.#pendingByBatch.delete(batch);
    const oldest = Math.min(...this.#pendingByBatch.keys());
    while (this.#waiters[0] && this.#waiters[0].batch < oldest) this.#waiters.shift()?.callback();
  }

  #fill(): void {
    while (this.#running < this.#limit) {
      const task = this.#next();
      if (!task) return;
      this.#running++;
      task().then(() => {
        this.#running--;
        this.#fill();
      }, this.#onError);
    }
  }

  /** Every 32nd turn goes to the background, which endless churn would otherwise starve. */
  #next(): Task | undefined {
    const isBackgroundTurn = this.#foreground.size === 0 || ++this.#started % 32 === 0;
    return (isBackgroundTurn ? this.#background.shift() : undefined) ?? this.#foreground.shift();
  }
}
