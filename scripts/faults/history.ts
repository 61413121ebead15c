/** Milliseconds on a clock that all processes of the machine share. */
export function now(): number {
  return Number(process.hrtime.bigint() / 1000n) / 1000;
}

export const WORKERS = 5;
export const SESSION_TIMEOUT_MS = 2000;
export const SEMAPHORE_PERMITS = 2;
export const MACHINE_BITS = 3;

/** `quiet-leader` is held on a connection with no other traffic, where only heartbeats can tell. */
export type Resource = 'leader' | 'quiet-leader' | 'mutex' | 'rw-lock' | 'semaphore';

/** The worker was told "you hold" at or before `from`, and again at or after `to`. */
export interface Held {
  type: 'held';
  resource: Resource;
  /** Unique for the term within its process. */
  term: number;
  shared: boolean;
  token: string;
  session: string;
  from: number;
  to: number;
}

export type Report =
  | Held
  | { type: 'ids'; holder: number; ids: string[] }
  | { type: 'update'; tag: string; outcome: 'applied' | 'unknown' | 'refused' }
  | { type: 'health'; at: number; descriptors: number; heapBytes: number }
  | { type: 'trouble'; message: string };

/** `process` is `<worker>.<run>`: a worker gets a new one with each restart. */
export type Entry = Report & { process: string };

export interface Fault {
  kind: string;
  target: string;
  from: number;
  to: number;
  /** The sessions that were expired from outside. */
  expired?: string[];
}

/** What the watches show, or what the server has. */
export interface View {
  setting: string | undefined;
  members: string[];
  tree: Record<string, string>;
}

export interface FinalReport {
  process: string;
  view: View;
  leads: Resource[];
  sessions: string[];
  /** The data last acknowledged for its kept node. */
  kept: string;
  /** Of one core, while there is nothing to do. */
  idleCpuShare: number;
  deafSockets: number;
}

export interface Ending {
  workers: FinalReport[];
  server: View;
  /** Every ephemeral node. */
  ephemerals: { path: string; owner: string; data: string }[];
  updateTags: string[];
}

export interface History {
  entries: Entry[];
  faults: Fault[];
  ending: Ending;
}

/** Each term once, as far as it was last seen to reach, in order of starting. */
export function termsOf(entries: Entry[]): (Held & { process: string })[] {
  const terms = new Map<string, Held & { process: string }>();
  for (const entry of entries) {
    if (entry.type === 'held') terms.set(`${entry.process} ${entry.term}`, entry);
  }
  return [...terms.values()].sort((a, b) => a.from - b.from);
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
