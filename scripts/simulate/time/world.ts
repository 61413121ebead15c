import { Random } from '../../harness/random.js';
import { EventQueue } from './event-queue.js';
import { Process, type Surroundings } from './process.js';

/** Taken before the built-ins are replaced. */
const realSetImmediate = setImmediate;
const STEPS_AT_ONCE = 256;
/** Some hundred times what a run needs. */
const MAX_CALLBACKS = 10_000_000;

let running: Process | undefined;

/** Whose code is running. It stays set until the promises of its callback have settled. */
export function currentProcess(): Process | undefined {
  return running;
}

/** One run's time, chance and processes. */
export class World {
  readonly events = new EventQueue();
  readonly random: Random;
  readonly #processes: Process[] = [];
  #callbacks = 0;
  #isOver = false;

  constructor(seed: string) {
    this.random = new Random(`${seed} world`);
  }

  spawn(surroundings: Surroundings): Process {
    const process = new Process(this, surroundings);
    this.#processes.push(process);
    return process;
  }

  runIn(process: Process, callback: () => void): void {
    running = process;
    this.#callbacks++;
    try {
      callback();
    } catch (error) {
      process.surroundings.onCrash(error);
    }
  }

  end(): void {
    this.#isOver = true;
    for (const process of this.#processes) process.kill();
  }

  /**
   * Runs until `end`. Each callback of a process gets a real turn of its own, after which Node settles
   * every promise that it can. Nothing else decides the order, so a seed fixes it.
   */
  async run(): Promise<void> {
    const onCrash = (error: unknown): void => {
      if (!running) throw error;
      running.surroundings.onCrash(error);
    };
    process.on('uncaughtException', onCrash).on('unhandledRejection', onCrash);
    try {
      while (!this.#hasStopped) {
        await new Promise((resolve) => {
          for (let n = 0; n < STEPS_AT_ONCE; n++) realSetImmediate(this.#step);
          realSetImmediate(() => resolve((running = undefined)));
        });
        if (this.#callbacks <= MAX_CALLBACKS) continue;
        throw new Error(`the run spins: ${MAX_CALLBACKS} callbacks by ${this.events.now} ms`);
      }
    } finally {
      process.off('uncaughtException', onCrash).off('unhandledRejection', onCrash);
    }
  }

  get #hasStopped(): boolean {
    return this.#isOver && this.#processes.every(({ isIdle }) => isIdle);
  }

  /** The model's own events use no promises, so they need no turn. */
  readonly #step = (): void => {
    running = undefined;
    while (!running && !this.#hasStopped && this.events.runNext());
  };
}
