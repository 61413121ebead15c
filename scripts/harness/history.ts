import type { HistoryEntry } from '../../index.js';
import type { Answer, Change } from './oracle/model.js';
import type { Step } from './oracle/program.js';
import type { Plan } from './plan.js';
import type { Span } from './spans.js';

/** Milliseconds on a clock that all processes of the machine share. */
export function now(): number {
  return Number(process.hrtime.bigint() / 1000n) / 1000;
}

export const TOTAL_CENTS = 100;
/** The pipeline's queues, in order. */
export const STAGES = ['charge', 'ship'];
/** The kind of fault in which the servers' clock is wrong for a while, and then right again. */
export const CLOCK_JUMP = 'jump clock';

/** What an item's tag may contain, to say what is special about it. */
export const MARKS = {
  /** It kills the process that handles it. */
  poison: 'poison-',
  /** Its handler does not return until its signal aborts. */
  hung: 'hung-',
  /** Only the newer of two schemas accepts it. */
  newer: 'newer-',
} as const;

/** One grant of a resource. Readers and permits are `shared`. */
export interface Grant {
  /** A kind of holder, and for some kinds a name: `mutex`, `partition 3`. */
  resource: string;
  shared: boolean;
  token: string;
}

/** The kind of holder, such as `reader` or `partition`. */
export function roleOf({ resource, shared }: Grant): string {
  if (resource === 'rw-lock') return shared ? 'reader' : 'writer';
  return resource.replace(/ .*/, '');
}

/** The worker was told "you hold" at or before `from`, and again at or after `to`. */
export interface Held extends Grant {
  type: 'held';
  /** Unique for the term within its process. */
  term: number;
  session: string;
  /** Whose `close` concerns it. */
  scopes: string[];
  /** The signal has aborted, and what counts is that no successor may start yet. */
  isDraining: boolean;
  from: number;
  to: number;
}

/** The call that runs a piece of work. One taken `by hand` is no callback, so nothing waits for it. */
export type Call =
  'whileLeader' | 'whileOwner' | 'consume' | 'schedule' | 'runOnce' | 'run' | 'by hand';

/** What a holder did with a grant. It is recorded as it starts, is aborted, and ends. */
export interface Work extends Grant {
  type: 'work';
  /** Unique within its process. */
  id: number;
  call: Call;
  session: string;
  scopes: string[];
  from: number;
  to?: number;
  ending?: 'done' | 'cut short' | 'threw';
  /** When its signal aborted, and the name of the reason. */
  aborted?: Mishap;
  /** When a call that it made while it drained was refused, and the name of the error. */
  refused?: Mishap;
  /** When the client was seen to have stopped renewing the lease, while it drained. */
  neglectedAt?: number;
}

export interface Mishap {
  at: number;
  error: string;
}

/** A call of `close`. It is recorded as it is made, and again as it ends. */
export interface Close {
  type: 'close';
  scope: string;
  from: number;
  to?: number;
  /** What it rejected with. */
  error?: string;
}

/** A call of a program. It is recorded before it is made, and again with its answer. */
export interface MadeCall extends Step {
  type: 'call';
  program: string;
  from: number;
  to?: number;
  answer?: Answer;
  /** It failed because of `close`. */
  wasClosed?: boolean;
  /** Its client lost a connection before the answer, and so may have repeated it. */
  wasInterrupted?: boolean;
}

/** A change of a program's node, with the time at which a quorum committed it. */
export interface LoggedChange extends Change {
  program: string;
  worker: number;
  zxid: string;
  at: number;
}

/** Each write of these kinds leaves its tag on the server, once for each time that it is applied. */
export const WRITE_KINDS = ['update', 'transfer', 'fenced write'] as const;
export type WriteKind = (typeof WRITE_KINDS)[number];

/** `refused` and `fenced` both mean certainly not applied. */
export type Outcome = 'applied' | 'unknown' | 'refused' | 'fenced';

export type Report =
  | Held
  | Work
  | Close
  | MadeCall
  /** The client said that the ensemble cannot expire this session before then. */
  | { type: 'lease'; session: string; until: number }
  /** A watch has told what cannot follow from what it told before. */
  | { type: 'misleading watch'; message: string }
  /** A lock's `run` resolved. */
  | { type: 'ran'; resource: string; token: string }
  /** A `start` rejected with the reason of another caller's signal. */
  | { type: 'foreign abort'; recipe: string }
  /** The client found that its server does not list this node. */
  | { type: 'unlisted'; path: string }
  /** The client reported that a run has lost its hold. */
  | { type: 'loss' }
  /** A callback threw something that is no error, and has no text. */
  | { type: 'odd throw' }
  | { type: 'ids'; holder: number; ids: string[]; reservedUntil: number }
  | { type: 'write'; kind: WriteKind; tag: string; outcome: Outcome; fence?: Grant }
  | { type: 'shared zxid' }
  | { type: 'audit'; cents: number }
  | { type: 'count'; outcome: Outcome; count?: number }
  | { type: 'barrier'; round: number; step: 'entering' | 'passed' | 'left' }
  /** One with a key may be made several times. `ids` has the result of each that resolved. */
  | {
      type: 'put';
      queue: string;
      tag: string;
      outcome: Outcome;
      askedAt: number;
      delayMs: number;
      ids: string[];
    }
  /** From now until its `close`, it has room for so many items of the queue. */
  | { type: 'consumer'; queue: string; concurrency: number; scopes: string[] }
  | { type: 'delivery'; queue: string; tag: string; id: string; attempt: number; token: string }
  /** The client reported that the item does not fit its schema. */
  | { type: 'refusal'; tag: string }
  /** A `nack` of an item that was still held has resolved. */
  | { type: 'nack'; tag: string; token: string; askedAt: number; delayMs: number }
  | { type: 'reject'; tag: string }
  /** The item is killing this process. */
  | { type: 'poison'; tag: string }
  /** Recorded as `unknown` before it is sent, in case the worker is killed, and again after. */
  | { type: 'ack'; tag: string; token: string; outcome: Outcome }
  /** A put into the pipeline's first stage. */
  | { type: 'order'; tag: string; outcome: Outcome }
  /** From now until its `close`, it takes part in the schedule. */
  | { type: 'scheduler'; scopes: string[] }
  /** The client reported that a run of the schedule has gone on for long. */
  | { type: 'overrun' }
  /** The client reported that the servers' clock has gone back. */
  | { type: 'clock went back' }
  /** A run of the schedule. It is recorded as it starts, and again if it returns. */
  | {
      type: 'scheduled';
      id: number;
      dueAt: number;
      attempt: number;
      token: string;
      isDone?: boolean;
    }
  | { type: 'accounted'; entry: HistoryEntry }
  /** Recorded twice, as an `ack` is. */
  | { type: 'trigger'; tag: string; outcome: Outcome }
  /** A call of `runOnce`. It is recorded as it is made, and again as it ends. */
  | { type: 'run once'; id: number; key: string; from: number; to?: number }
  /** `runOnce` resolved: true with the token of its run, and false without. */
  | { type: 'complete'; key: string; token?: string }
  | { type: 'health'; descriptors: number; heapBytes: number }
  | { type: 'trouble'; message: string };

/** `process` is `<worker>.<run>`: a worker gets a new one with each restart. */
export type Entry = Report & { process: string; at: number };

/** An operator's pause, from when it was certainly stored until `resume` was called. */
export interface Pause {
  /** Of a queue: a claim with a later zxid was made after the pause. */
  zxid?: string;
  /** Of a schedule: the first due time that had not begun before the pause. */
  nextDueAt?: number;
  until: number;
}

/** What a fault did from outside, which no client can foresee. */
export interface Forced {
  /** Session ids. */
  expired?: string[];
  /** The token of the holder whose node was deleted. */
  deleted?: string;
  deletedNode?: { path: string; session: string };
  /** The nodes that a server no longer lists. That excuses nothing. */
  unlisted?: string[];
  pause?: Pause;
}

export interface Fault extends Forced {
  kind: string;
  target: string;
  from: number;
  to: number;
}

/** What the watches show, or what the server has. */
export interface View {
  setting: string | undefined;
  members: string[];
  tree: Record<string, string>;
  group: Record<string, string>;
  services: Record<string, unknown>;
  counters: Record<string, unknown>;
  accounts: Record<string, number>;
  /** The member that holds each partition's lock. */
  owners: Record<string, string>;
}

export interface FinalReport {
  process: string;
  view: View;
  leads: string[];
  /** Its partitions. */
  owns: string[];
  sessions: string[];
  /** Where it has one ephemeral node, beyond the places where every worker has. */
  places: string[];
  /** The data last acknowledged for each of its kept nodes, by directory. */
  kept: Record<string, string>;
  /** Of one core, while there is nothing to do. Only a real process has these two. */
  idleCpuShare?: number;
  deafSockets?: number;
}

export interface Ending {
  workers: FinalReport[];
  server: View;
  /** Every ephemeral node. The `data` of a service instance is its payload. */
  ephemerals: { path: string; owner: string; data: string }[];
  /** What is still to be done: the tags of queued items, as `<stage> <tag>` in the pipeline, and due runs. */
  queued: string[];
}

/** A node that a holder wrote: under its fence, or without it to mark the grant. */
export interface Logged extends Grant {
  tag: string;
  fenced: boolean;
  zxid: string;
}

/** What the run has piled up on the server. */
export interface Stored {
  tags: Record<WriteKind, string[]>;
  log: Logged[];
  /** The barrier's rounds that still have a node. */
  rounds: number[];
  deadLetters: { tag: string; reason: string; attempts: number }[];
  /** How often each `<stage> <tag>` has had its effect, and which are dead letters. */
  effects: Record<string, number>;
  stranded: string[];
  schedule: HistoryEntry[];
  /** The due times whose runs are under way or wait for a retry, and so are not yet in that history. */
  unfinishedRuns: number[];
  /** The token in the marker of each key that `runOnce` has completed. */
  completed: Record<string, string>;
}

export interface History {
  plan: Plan;
  /** When the faults began and ended. */
  from: number;
  to: number;
  /** The time without faults that followed, if a workload needs one. */
  lull?: Span;
  /** How far the servers' clock was ahead of `now()` after the faults. */
  serverClockMs: number;
  entries: Entry[];
  faults: Fault[];
  /** When the ensemble ended each session that it has expired. Only the simulation knows. */
  expiredAt?: Record<string, number>;
  /** What the servers committed for the programs, in order. Only the simulation knows. */
  log?: LoggedChange[];
  ending: Ending;
  stored: Stored;
}

export type EntryOf<Type extends Entry['type']> = Extract<Entry, { type: Type }>;

export function entriesOf<Type extends Entry['type']>(
  entries: Entry[],
  type: Type,
): EntryOf<Type>[] {
  return entries.filter((entry): entry is EntryOf<Type> => entry.type === type);
}

/** Of what a process has recorded more than once, the last word. */
export function latest<T extends Entry>(entries: T[], idOf: (entry: T) => string | number): T[] {
  return [...new Map(entries.map((each) => [`${each.process} ${idOf(each)}`, each])).values()];
}

/** Each term once, as far as it was last seen to reach, in order of starting. */
export function termsOf(entries: Entry[]): EntryOf<'held'>[] {
  return latest(entriesOf(entries, 'held'), ({ term }) => term).sort((a, b) => a.from - b.from);
}

export function worksOf(entries: Entry[]): EntryOf<'work'>[] {
  return latest(entriesOf(entries, 'work'), ({ id }) => id);
}

export function closesOf(entries: Entry[]): EntryOf<'close'>[] {
  return latest(entriesOf(entries, 'close'), ({ scope }) => scope);
}

/** Each call of a program once, in the order in which they were made. */
export function callsOf(entries: Entry[]): EntryOf<'call'>[] {
  const calls = latest(entriesOf(entries, 'call'), ({ program, id }) => `${program} ${id}`);
  return calls.sort((a, b) => a.from - b.from);
}

/** The items that were never acknowledged. */
export function tagsLeft({ stored, ending }: History): string[] {
  return [...stored.deadLetters.map(({ tag }) => tag), ...ending.queued];
}

export function groupBy<T>(items: T[], keyOf: (item: T) => string): Map<string, T[]> {
  const groups = new Map<string, T[]>();
  for (const item of items) {
    const group = groups.get(keyOf(item));
    if (group) group.push(item);
    else groups.set(keyOf(item), [item]);
  }
  return groups;
}
