import { setTimeout as sleep } from 'node:timers/promises';
import type { Draw } from './faults.js';
import { type Fault, type Forced, now } from './history.js';
import type { Plan } from './plan.js';
import { Random } from './random.js';

/** Faults last for about these shares of the session timeout: around each edge of the lease. */
const LENGTHS = [0.05, 0.1, 0.3, 0.5, 0.7, 0.93, 1.1, 1.5, 2.5];
const REDRAW_MS = 50;

export interface Strike {
  /** Each lane has one fault at a time. */
  readonly lane: string;
  /** Passes each fault that it injects through `record`. */
  run(draw: Draw, record: RecordFault): Promise<void>;
}

export type RecordFault = (
  kind: string,
  target: string,
  inject: () => Promise<Forced | boolean | void>,
) => Promise<void>;

/** Where faults of some kinds come from. */
export interface Source {
  /** Its share of all draws is in proportion to this. */
  readonly weight: number;
  aim(random: Random): Strike;
}

/** Injects faults at random. Those of different lanes overlap. */
export class Schedule {
  /** The faults that have ended, and hit something. */
  readonly faults: Fault[] = [];
  readonly #random: Random;
  readonly #lots: Source[];
  readonly #active = new Map<string, Promise<void>>();

  constructor(
    private readonly plan: Plan,
    private readonly meanGapMs: number,
    sources: Source[],
  ) {
    this.#random = new Random(`${plan.seed} faults`);
    this.#lots = sources.flatMap((source) => Array<Source>(source.weight).fill(source));
  }

  async run(signal: AbortSignal): Promise<void> {
    for (let dueAt = now(); !signal.aborted;) {
      if (this.#injectAny()) dueAt += this.meanGapMs * (0.25 + 1.5 * this.#random.fraction());
      await sleep(Math.max(REDRAW_MS, dueAt - now()));
    }
    await Promise.all(this.#active.values());
    this.faults.sort((a, b) => a.from - b.from);
  }

  /** False if the run has no faults, or the lane that it drew has one already. */
  #injectAny(): boolean {
    if (this.#lots.length === 0) return false;
    const random = this.#random;
    const { sessionTimeoutMs } = this.plan;
    const strike = random.pick(this.#lots).aim(random);
    if (this.#active.has(strike.lane)) return false;
    const durationMs = Math.round(
      random.pick(LENGTHS) * (0.8 + 0.4 * random.fraction()) * sessionTimeoutMs,
    );
    const running = strike.run({ durationMs, sessionTimeoutMs, random }, this.#record);
    this.#active.set(strike.lane, running);
    // A fault that could not be injected stays, and fails the run at its end.
    running.then(
      () => this.#active.delete(strike.lane),
      () => {},
    );
    return true;
  }

  readonly #record: RecordFault = async (kind, target, inject) => {
    const from = now();
    const forced = await inject();
    if (forced === false) return;
    this.faults.push({ kind, target, from, to: now(), ...(forced === true ? {} : forced) });
  };
}
