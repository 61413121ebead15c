import type { Grant, Report } from './history.js';

/** The process that a worker runs in, real or simulated. */
export interface Host {
  /** `<worker>.<run>`: a worker gets a new one with each restart. */
  readonly name: string;
  readonly connectString: string;
  readonly driver: 'wire' | 'native';
  /** Adds to the history, in a way that outlasts a kill. */
  record(report: Report): void;
  /** Hears of each grant, once it is in the history. */
  granted(grant: Grant): void;
  stepClockBack(): void;
  /** Kills the process, and has it started again. */
  crash(): void;
}
