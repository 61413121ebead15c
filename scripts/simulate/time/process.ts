import type { Socket } from '../network/socket.js';
import type { Clock } from './clock.js';
import type { World } from './world.js';

const PHASES = ['timers', 'io', 'immediates'] as const;
type Phase = (typeof PHASES)[number];
type Callback = () => void;

/** How long a callback takes, at most. It varies, so that processes interleave in many ways. */
const CALLBACK_MS = 0.1;
const BUSY_TURN_MS = 25;

/** A timer or a socket. */
interface Handle {
  hasRef(): boolean;
}

export interface Surroundings {
  readonly pid: number;
  readonly clock: Clock;
  connect(process: Process, port: number): Socket;
  onWarning(warning: Error): void;
  /** An exception that nothing caught, or a rejection that nothing handled. */
  onCrash(error: unknown): void;
}

/** Node's event loop in virtual time: timers, then I/O, then immediates, one callback at a time. */
export class Process {
  readonly clock: Clock;
  /** What would keep a real process from exiting, if it has a ref. */
  readonly handles = new Set<Handle>();
  /** Virtual time spent in callbacks. */
  cpuMs = 0;
  /** Called after each callback, outside the process. */
  onCallback: Callback | undefined;
  readonly #queues: Record<Phase, Callback[]> = { timers: [], io: [], immediates: [] };
  readonly #interrupts: Callback[] = [];
  #phase = 0;
  #leftInPhase = 0;
  #stalledUntil = 0;
  #busyUntil = 0;
  #isScheduled = false;
  #isAlive = true;

  constructor(
    readonly world: World,
    readonly surroundings: Surroundings,
  ) {
    this.clock = surroundings.clock;
  }

  get isAlive(): boolean {
    return this.#isAlive;
  }

  enqueue(phase: Phase, callback: Callback): void {
    if (!this.#isAlive && phase !== 'immediates') return;
    this.#queues[phase].push(callback);
    this.#wake();
  }

  /** Runs before anything else, as soon as the process runs at all. */
  interrupt(callback: Callback): void {
    if (!this.#isAlive) return;
    this.#interrupts.push(callback);
    this.#wake();
  }

  atMonotonic(dueAt: number, isWanted: () => boolean, callback: Callback): void {
    const at = this.clock.whenItShows(dueAt);
    this.world.events.at(at, () => {
      if (!isWanted()) return;
      if (this.clock.whenItShows(dueAt) > at) this.atMonotonic(dueAt, isWanted, callback);
      else this.enqueue('timers', callback);
    });
  }

  /** Nothing runs meanwhile. An idle loop may then see its timers or its sockets first. */
  stall(durationMs: number, resumesWith: Phase = 'timers'): void {
    this.#stalledUntil = this.world.events.now + durationMs;
    if (this.#isScheduled) return;
    this.#phase = (PHASES.indexOf(resumesWith) + PHASES.length - 1) % PHASES.length;
  }

  /** Each turn of the loop is slow meanwhile. */
  keepBusy(durationMs: number): void {
    this.#busyUntil = this.world.events.now + durationMs;
  }

  /**
   * Its immediates still run, unseen. All processes share the client's modules, and state there that
   * an immediate resets would otherwise leak into other processes and later runs.
   */
  kill(): void {
    this.#isAlive = false;
    this.#queues.timers.length = this.#queues.io.length = this.#interrupts.length = 0;
    this.#leftInPhase = 0;
  }

  get isIdle(): boolean {
    const { timers, io, immediates } = this.#queues;
    return timers.length + io.length + immediates.length + this.#interrupts.length === 0;
  }

  #wake(): void {
    if (this.#isScheduled) return;
    this.#isScheduled = true;
    this.world.events.at(Math.max(this.world.events.now, this.#stalledUntil), this.#step);
  }

  readonly #step = (): void => {
    const { events, random } = this.world;
    if (events.now < this.#stalledUntil) return events.at(this.#stalledUntil, this.#step);
    this.#isScheduled = false;
    if (this.isIdle) return;
    const callback = this.#interrupts.shift() ?? this.#nextInTurn();
    const costMs = random.fraction() * CALLBACK_MS;
    this.cpuMs += costMs;
    this.#stalledUntil = Math.max(this.#stalledUntil, events.now + costMs);
    if (!this.isIdle) this.#wake();
    if (!callback) return;
    this.world.runIn(this, callback);
    this.onCallback?.();
  };

  /** What is added to a phase while that runs waits for the next turn. */
  #nextInTurn(): Callback | undefined {
    while (this.#leftInPhase === 0) {
      this.#phase = (this.#phase + 1) % PHASES.length;
      this.#leftInPhase = this.#queues[PHASES[this.#phase]!].length;
      const { now } = this.world.events;
      if (this.#phase === 0 && now < this.#busyUntil) {
        this.#stalledUntil = now + BUSY_TURN_MS;
        return undefined;
      }
    }
    this.#leftInPhase--;
    return this.#queues[PHASES[this.#phase]!].shift();
  }
}
