import { ClusterState } from '../../../index.js';
import { untilItWorks } from '../errors.js';
import { type MadeCall, now } from '../history.js';
import { perform } from '../oracle/perform.js';
import { drawProgram, type Step } from '../oracle/program.js';
import { connectOptionsOf, programPeriodOf } from '../plan.js';
import type { Workload } from '../workload.js';
import type { WorkloadKind } from './kind.js';

/** A process's timers may run a tenth slow, so it sleeps for less than the time that is left. */
const SLEEP_SHARE = 0.85;

/** Random programs of unawaited calls, which all workers start at the same moments. */
export const programs: WorkloadKind = {
  start: (workload) => workload.inBackground(() => new Runner(workload, false).run()),
  demands: ['a call of a program that was served', 'a call of a program that lost its connection'],
};

/**
 * The same programs through a driver that is plainly right: it makes one call at a time, and repeats
 * none. A finding here is a false alarm of the oracle, or a fault below the order of calls.
 */
export const serialPrograms: WorkloadKind = {
  ...programs,
  start: (workload) => workload.inBackground(() => new Runner(workload, true).run()),
};

/** Runs one worker's part of each program, on a client of its own that the program may close. */
class Runner {
  #state: ClusterState | undefined;
  #disconnections = 0;

  constructor(
    private readonly workload: Workload,
    private readonly isSerial: boolean,
  ) {}

  get #isOver(): boolean {
    return this.workload.isSettling || this.workload.layer.isClosing;
  }

  async run(): Promise<void> {
    const periodMs = programPeriodOf(this.workload.plan);
    while (!this.#isOver) {
      const state = (this.#state ??= await this.#connect());
      const round = Math.floor(now() / periodMs) + 1;
      await this.#sleepUntil(round * periodMs);
      if (this.#isOver) break;
      await this.#runPart(
        state,
        `${this.isSerial ? 'serial' : 'program'}${round}`,
        round * periodMs,
      );
    }
    await this.#state?.close();
  }

  async #connect(): Promise<ClusterState> {
    const { plan, host } = this.workload;
    const options = connectOptionsOf(this.isSerial ? { ...plan, retries: 0 } : plan, host.driver);
    const state = await untilItWorks(() => ClusterState.connect(host.connectString, options));
    state.connection$.subscribe((connection) => {
      if (connection === 'suspended') this.#disconnections++;
    });
    return state;
  }

  async #runPart(state: ClusterState, program: string, startsAt: number): Promise<void> {
    const calls: Promise<void>[] = [];
    for (const step of this.#stepsOf(program)) {
      if (now() < startsAt + step.atMs) await this.#sleepUntil(startsAt + step.atMs);
      if (step.call.type === 'close') this.#state = undefined;
      const calling = this.#call(state, program, step);
      calls.push(calling);
      if (step.isAwaited === true || this.isSerial) await calling;
    }
    await Promise.all(calls);
  }

  #stepsOf(program: string): Step[] {
    const { plan, worker, host } = this.workload;
    const { replacement } = plan;
    if (replacement?.isAlone && replacement.program !== program) return [];
    const steps = replacement?.program === program ? replacement.steps : drawProgram(plan, program);
    return steps.filter(
      (step) => step.worker === worker && (host.driver === 'wire' || !needsWireDriver(step)),
    );
  }

  /** The call is recorded before it is made, in case the worker is killed. */
  async #call(state: ClusterState, program: string, step: Step): Promise<void> {
    const { workload } = this;
    const made: MadeCall = { type: 'call', program, ...step, from: now() };
    const disconnections = this.#disconnections;
    workload.recorder.write({ ...made });
    const performed = await workload.abortably(async (wait) => {
      // `mkdirs` takes a read as proof that its node exists, and a read may lag unless it follows a sync.
      if (this.isSerial && step.call.type === 'mkdirs') {
        const synced = await perform(state, program, { ...step, call: { type: 'sync' } }, wait);
        if (synced.answer.error) return synced;
      }
      return perform(state, program, step, wait);
    });
    const wasInterrupted = this.#disconnections > disconnections;
    workload.recorder.write({ ...made, ...performed, to: now(), wasInterrupted });
  }

  async #sleepUntil(time: number): Promise<void> {
    while (now() < time && !this.workload.isSettling) {
      await this.workload.rest(Math.max(1, SLEEP_SHARE * (time - now())));
    }
  }
}

function needsWireDriver({ call }: Step): boolean {
  if (call.type === 'create') return call.acl !== undefined;
  return call.type === 'transaction' || call.type === 'getAcl';
}
