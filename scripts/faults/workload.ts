import { setTimeout as sleep } from 'node:timers/promises';
import {
  type ClusterState,
  ConnectionError,
  InstanceInUseError,
  LeaderLatch,
  type Lock,
  type Machine,
  MachineIdLostError,
  MachineIdOverflowError,
  Mutex,
  NotEmptyError,
  OutcomeUnknownError,
  ReadWriteLock,
  Semaphore,
  Snowflake,
  StormClusterState,
} from '../../index.js';
import { ignoring } from '../../lib/errors.js';
import { MACHINE_BITS, now, type Resource, SEMAPHORE_PERMITS } from './history.js';
import type { Random } from './random.js';
import type { Recorder } from './recorder.js';

/** What faults may rightly cause. Any other error is a finding. */
const EXPECTED = [
  ConnectionError,
  OutcomeUnknownError,
  NotEmptyError,
  InstanceInUseError,
  MachineIdOverflowError,
];

/** What a worker does with the library, again and again until it is told to settle. */
export class Workload {
  readonly latches = new Map<Resource, LeaderLatch>();
  kept = '';
  readonly #settling = new AbortController();
  readonly #loops: Promise<void>[] = [];
  #machine: { held: Machine; number: number } | undefined;
  #storm: StormClusterState | undefined;
  #serial = 0;

  constructor(
    private readonly name: string,
    private readonly state: ClusterState,
    private readonly recorder: Recorder,
    private readonly random: Random,
    private readonly stepClockBack: () => void,
  ) {}

  start(quiet: ClusterState): void {
    const { state } = this;
    const { read, write } = new ReadWriteLock(state, '/rw-lock');
    const mutex = new Mutex(state, '/mutex');
    const semaphore = new Semaphore(state, '/semaphore', { permits: SEMAPHORE_PERMITS });
    this.#contend('leader', state);
    this.#contend('quiet-leader', quiet);
    this.#repeat(100, () => this.#hold('mutex', mutex, false));
    this.#repeat(200, () => this.#hold('rw-lock', write, false));
    this.#repeat(200, () => this.#hold('rw-lock', read, true));
    this.#repeat(200, () => this.#hold('semaphore', semaphore, true));
    this.#repeat(100, () => this.#append());
    this.#repeat(300, () => state.update('/setting', (old) => String(Number(old ?? 0) + 1)));
    this.#repeat(150, () => this.#churnTree());
    this.#repeat(300, () => this.#keep(), true);
    this.#repeat(200, () => this.#keepMachine(), true);
    this.#repeat(5, () => Promise.resolve(this.#issueIds()));
  }

  /** Stops all activity, and keeps the latches, the machine id and the kept node. */
  async settle(): Promise<void> {
    this.#settling.abort();
    await Promise.all(this.#loops);
  }

  #repeat(pauseMs: number, step: () => Promise<unknown>, endsWithSuccess = false): void {
    const { signal } = this.#settling;
    const loop = async (): Promise<void> => {
      while (!signal.aborted) {
        await step().catch(ignoring(...EXPECTED));
        await sleep(this.random.between(1, pauseMs * 2));
      }
      if (endsWithSuccess) await step();
    };
    this.#loops.push(loop());
  }

  #contend(resource: Resource, state: ClusterState): void {
    const latch = new LeaderLatch(state, `/${resource}`, { id: this.name });
    this.latches.set(resource, latch);
    this.#repeat(500, () => latch.start(), true);
    latch.whileLeader(async (term) => {
      process.send?.({ leads: resource });
      const { token, signal } = term;
      const isHeld = (): boolean => !signal.aborted && !this.#settling.signal.aborted;
      await this.recorder.observe(
        state,
        { resource, token, shared: false },
        isHeld,
        this.random.between(4000, 20_000),
      );
      if (isHeld()) await latch.resign();
    });
  }

  /** Some waits are given up, as an abort in the middle of a fault must leave no node either. */
  async #hold(resource: Resource, lock: Lock, shared: boolean): Promise<void> {
    await using hold = await lock.tryAcquire({ timeoutMs: this.random.pick([0, 300, 5000, 5000]) });
    if (!hold) return;
    const { token } = hold;
    await this.recorder.observe(
      this.state,
      { resource, token, shared },
      () => hold.isHeld,
      this.random.between(10, 120),
    );
  }

  async #append(): Promise<void> {
    const tag = `${this.name}:${this.#serial++}`;
    const outcome = await this.state
      .update(`/updates/${Math.floor(now() / 10_000)}`, (old) => `${old?.toString() ?? ''} ${tag}`)
      .then(
        () => 'applied' as const,
        (error: unknown) => {
          if (error instanceof OutcomeUnknownError) return 'unknown' as const;
          if (error instanceof ConnectionError) return 'refused' as const;
          throw error;
        },
      );
    this.recorder.write({ type: 'update', tag, outcome });
  }

  #churnTree(): Promise<unknown> {
    const { random, state } = this;
    const names = Array.from({ length: random.between(1, 3) }, () => random.pick([...'abc']));
    const path = `/tree/${names.join('/')}`;
    return random.between(0, 3) === 0
      ? state.deleteNode(path, { recursive: true })
      : state.setData(path, String(this.#serial++));
  }

  async #keep(): Promise<void> {
    const data = `${this.name}:${this.#serial++}`;
    await this.state.setEphemeralNode(`/members/${this.#worker}`, data);
    this.kept = data;
  }

  /** Workers 0 and 1 are stable instances, 2 is a named one, and the rest have no name. */
  async #keepMachine(): Promise<void> {
    if (!this.#settling.signal.aborted && this.random.between(0, 40) === 0)
      await this.#machine?.held.close();
    if (this.#machine?.held.signal.aborted === false) return;
    await this.#machine?.held.close();
    // The next holder then starts in time that the last has used, and only its floor protects.
    this.stepClockBack();
    this.#storm ??= await StormClusterState.open(this.state, { root: '/ids' });
    const instance =
      this.#worker < 3 ? { instanceId: `worker-${this.#worker}`, stable: this.#worker < 2 } : {};
    const options = {
      ...instance,
      machineBits: MACHINE_BITS,
      safeGuardMs: 4000,
      onError: ignoring(...EXPECTED),
    };
    this.#machine = { held: await this.#storm.machineId('ids', options), number: this.#serial++ };
  }

  #issueIds(): void {
    if (!this.#machine) return;
    const snowflake = new Snowflake(this.#machine.held);
    try {
      const ids = [snowflake.next(), snowflake.next()].map(String);
      this.recorder.write({ type: 'ids', holder: this.#machine.number, ids });
    } catch (error) {
      if (!(error instanceof MachineIdLostError)) throw error;
    }
  }

  get #worker(): number {
    return parseInt(this.name);
  }
}
