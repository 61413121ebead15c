import { randomUUID } from 'node:crypto';
import { channel } from 'node:diagnostics_channel';
import * as v from 'valibot';
import {
  type ClusterState,
  type FenceOptions,
  internalsOf,
  NoNodeError,
} from '../../../lib/index.js';
import {
  checkOptions,
  childPath,
  normalizePath,
  type WaitOptions,
} from '../../../lib/support/index.js';
import { wholeNumber } from '../../support/json.js';
import { afterLostReplies } from '../../support/outages.js';
import { ServerClock } from '../../support/server-clock.js';
import { versioned } from '../../support/versioned.js';
import { type CurrentRun, type HistoryEntry, type Ledger, triggered } from './ledger.js';
import { timetableOf, type Timing } from './timetable.js';

/** What a schedule is doing, and has done. Times are the server's, in milliseconds since 1970. */
export interface ScheduleStatus {
  /** That of the process which runs it, or ran it last. */
  readonly timing: Timing;
  /** It is in the past while nobody runs the schedule, or a run is late. */
  readonly nextDueAt: number;
  /** The due time that is being run or, with `retryAt`, waits for its next attempt. */
  readonly current: CurrentRun | undefined;
  /** How many triggers wait. */
  readonly triggers: number;
  readonly lastSuccessAt: number | undefined;
  /** The last 100, the newest first. */
  readonly history: HistoryEntry[];
}

/** Published on `zk-cluster-state:schedule` by each process that takes part, at its start and after each change. */
export interface ScheduleMessage {
  readonly path: string;
  readonly lastSuccessAt: number | undefined;
}

const scheduleChannel = channel('zk-cluster-state:schedule');

const RUN = {
  dueAt: wholeNumber(),
  startedAt: wholeNumber(),
  runner: v.string(),
  attempts: wholeNumber(),
  error: v.optional(v.string()),
  skipped: wholeNumber(),
  trigger: v.optional(v.string()),
};

const LEDGER = versioned<Ledger>('version', {
  timing: v.union([
    v.object({ cron: v.string(), timeZone: v.string() }),
    v.object({ everyMs: wholeNumber(1) }),
  ]),
  accountedUpTo: wholeNumber(),
  current: v.optional(
    v.object({ ...RUN, attemptId: v.optional(v.string()), retryAt: v.optional(wholeNumber()) }),
  ),
  triggers: v.array(v.object({ id: v.string(), at: wholeNumber() })),
  history: v.array(
    v.object({
      ...RUN,
      endedAt: wholeNumber(),
      outcome: v.picklist(['completed', 'failed', 'skipped']),
    }),
  ),
  lastSuccessAt: v.optional(wholeNumber()),
});

/** The node that holds a schedule's ledger, and the clock beside it. */
export class LedgerStore {
  readonly path: string;
  readonly clock: ServerClock;

  constructor(
    private readonly state: ClusterState,
    private readonly schedulePath: string,
  ) {
    this.path = childPath(schedulePath, 'schedule-ledger');
    this.clock = new ServerClock(state, childPath(schedulePath, 'clock'));
  }

  async read(options: WaitOptions): Promise<Ledger | undefined> {
    return this.decode(await this.state.getData(this.path, options));
  }

  decode(data: Buffer | undefined): Ledger | undefined {
    return data && LEDGER.decode(data, this.path);
  }

  publish({ lastSuccessAt }: Ledger): void {
    if (scheduleChannel.hasSubscribers)
      scheduleChannel.publish({ path: this.schedulePath, lastSuccessAt });
  }

  /** Resolves with the result of `change`. After a lost reply that runs again, and may be given its own result. */
  async change(
    change: (ledger: Ledger | undefined, now: number) => Ledger,
    options: FenceOptions,
  ): Promise<Ledger> {
    const now = await this.clock.read(options.signal);
    let result: Ledger | undefined;
    const update = (data: Buffer | undefined): string | undefined => {
      const old = this.decode(data);
      result = change(old, now);
      return result === old ? undefined : LEDGER.encode(result);
    };
    await afterLostReplies(() => this.state.update(this.path, update, options));
    return result as Ledger;
  }
}

/** What the schedule at this path is doing, for any process. `undefined` if there is none. */
export async function readSchedule(
  state: ClusterState,
  path: string,
  options: WaitOptions = {},
): Promise<ScheduleStatus | undefined> {
  internalsOf(state);
  const ledger = await new LedgerStore(state, normalizePath(path)).read(
    checkOptions(options, ['signal']),
  );
  if (!ledger) return undefined;
  const { timing, current, triggers, lastSuccessAt, history } = ledger;
  Reflect.deleteProperty(current ?? {}, 'attemptId');
  const nextDueAt = timetableOf(timing).next(ledger.accountedUpTo);
  return {
    timing,
    nextDueAt,
    current,
    triggers: triggers.length,
    lastSuccessAt,
    history: [...history],
  };
}

/** Asks for one extra run of the schedule at this path, from any process. It resolves once that is stored. */
export async function triggerSchedule(
  state: ClusterState,
  path: string,
  options: WaitOptions = {},
): Promise<void> {
  internalsOf(state);
  options = { ...checkOptions(options, ['signal']) };
  const [store, id] = [new LedgerStore(state, (path = normalizePath(path))), randomUUID()];
  const existing = (ledger: Ledger | undefined): Ledger => {
    if (ledger) return ledger;
    throw new NoNodeError(`There is no schedule at ${path}`, { path });
  };
  // First, so that a wrong path is not given a clock.
  existing(await store.read(options));
  await store.change((ledger, now) => triggered(existing(ledger), id, now, path), options);
}
