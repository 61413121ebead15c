import type { ConnectOptions } from '../../index.js';
import type { Step } from './oracle/program.js';

/** The client's default. */
export const DEFAULT_DRAIN_MS = 20_000;

/** What the workers of one run do, and with which sizes and options. It is plain JSON. */
export interface Plan {
  readonly seed: string;
  /** Names in `WORKLOADS`. */
  readonly workloads: readonly string[];
  readonly workers: number;
  readonly sessionTimeoutMs: number;
  readonly operationTimeoutMs: number;
  readonly retries: number;
  readonly drainMs: number;
  readonly permits: number;
  readonly barrierSize: number;
  readonly partitions: number;
  readonly machineBits: number;
  readonly concurrency: number;
  readonly maxAttempts: number;
  /** Stretches the pauses between a workload's steps. */
  readonly idleness: number;
  /** One callback in so many throws, or hangs past its drain. With 0, none does. */
  readonly throwOneIn: number;
  readonly hangOneIn: number;
  /** One item in so many kills each process that handles it. */
  readonly poisonOneIn: number;
  /** Whether workers delete directories of their own and make them again. */
  readonly remakesDirectories: boolean;
  /** Only then is every delay and every lost listing the work of a recorded fault. */
  readonly isSimulated: boolean;
  /** While a program is shrunk: the steps that run in its place, and whether no other program runs. */
  readonly replacement?: { program: string; steps: Step[]; isAlone: boolean };
}

export function connectOptionsOf(plan: Plan, driver: ConnectOptions['driver']): ConnectOptions {
  const { sessionTimeoutMs, operationTimeoutMs, retries } = plan;
  return { sessionTimeoutMs, operationTimeoutMs, retry: { retries }, driver };
}

/** Workloads state their times for a session timeout of 2 s. */
export function scaled({ sessionTimeoutMs }: Plan, ms: number): number {
  return Math.round((ms * sessionTimeoutMs) / 2000);
}

/** Of the schedule. */
export function periodOf(plan: Plan): number {
  return scaled(plan, 1000);
}

export function runsPrograms({ workloads }: Plan): boolean {
  return workloads.some((name) => name.endsWith('programs'));
}

/** The time from the start of one program to that of the next. */
export function programPeriodOf(plan: Plan): number {
  return scaled(plan, 250);
}

export function partitionsOf({ partitions }: Plan): string[] {
  return Array.from({ length: partitions }, (_, index) => String(index));
}

/** How long a drain certainly lasts by true time, as the process's own clock may run fast. */
export function assuredDrainMs({ drainMs }: Plan): number {
  return 0.85 * Math.min(drainMs, DEFAULT_DRAIN_MS) - 50;
}
