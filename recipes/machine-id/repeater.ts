import type { SchedulerLike } from 'rxjs';

/** Runs a task again and again, each time a delay after the last run has ended. */
export class Repeater {
  #isRunning = false;
  #isBusy = false;
  #isHurried = false;
  #cancel: (() => void) | undefined;

  /** `task` must not reject. */
  constructor(
    private readonly task: () => Promise<void>,
    private readonly delayMs: () => number,
    private readonly scheduler: SchedulerLike | undefined,
  ) {}

  get isRunning(): boolean {
    return this.#isRunning;
  }

  start(firstDelayMs: number): void {
    if (this.#isRunning) return;
    this.#isRunning = true;
    if (!this.#isBusy) this.#schedule(firstDelayMs);
  }

  stop(): void {
    this.#isRunning = false;
    this.#cancel?.();
  }

  /** Runs the task as soon as possible. A run that is under way may be too old to count. */
  hurry(): void {
    if (!this.#isRunning || this.#isHurried) return;
    this.#isHurried = true;
    if (!this.#isBusy) this.#schedule(0);
  }

  #schedule(delayMs: number): void {
    const run = (): void => void this.#run();
    this.#cancel?.();
    if (this.scheduler) {
      const action = this.scheduler.schedule(run, delayMs);
      this.#cancel = () => action.unsubscribe();
    } else {
      // RxJS's own timers would keep the process alive.
      const timer = setTimeout(run, delayMs).unref();
      this.#cancel = () => clearTimeout(timer);
    }
  }

  async #run(): Promise<void> {
    this.#isBusy = true;
    this.#isHurried = false;
    await this.task();
    this.#isBusy = false;
    if (this.#isRunning) this.#schedule(this.#isHurried ? 0 : this.delayMs());
  }
}
