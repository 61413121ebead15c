import type { FaultProxy, TestServer } from '../../testing/index.js';
import type { Entry, FinalReport } from './history.js';
import type { Command } from './worker.js';

/** A worker's way to the ensemble. The kit's proxy is one, and the simulation has another. */
export type Link = Pick<
  FaultProxy,
  | 'cut'
  | 'refuse'
  | 'silence'
  | 'delay'
  | 'throttle'
  | 'loseReply'
  | 'loseRequest'
  | 'holdRequest'
  | 'expireSession'
  | 'heal'
> & { stats(): Promise<{ losses: number }> };

export type Server = Pick<TestServer, 'id' | 'kill' | 'start' | 'cutOff' | 'strand'>;

export interface Ensemble {
  readonly servers: readonly Server[];
  leader(): Promise<Server>;
  heal(): Promise<void>;
}

/** One of the workers as seen from outside, through all its restarts. */
export interface WorkerHandle {
  readonly index: number;
  readonly link: Link;
  /** When it was last granted each kind of thing, by `now()`. */
  readonly grantedAt: ReadonlyMap<string, number>;
  /** Kills the process, and starts another. */
  restart(): Promise<void>;
  /** Each of these three resolves when the process runs freely again. */
  pause(durationMs: number): Promise<void>;
  block(durationMs: number): Promise<void>;
  keepBusy(durationMs: number): Promise<void>;
  /** See `Worker.obey`. After a `close` of the layer or the client, it starts another process. */
  command(command: Command): Promise<boolean>;
  /** Has it settle. `undefined` from one that has crashed or is stuck, which is recorded as trouble. */
  report(): Promise<FinalReport | undefined>;
  entries(): Entry[];
}
