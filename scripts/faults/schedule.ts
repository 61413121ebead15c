import { setTimeout as sleep } from 'node:timers/promises';
import type { Operation, TestEnsemble, TestServer } from '../../lib/testing/index.js';
import { type Fault, now, SESSION_TIMEOUT_MS as T } from './history.js';
import type { Random } from './random.js';
import type { WorkerProcess } from './worker-process.js';

/** Faults last for about these shares of the session timeout: around each edge of the lease. */
const LENGTHS = [0.05, 0.1, 0.3, 0.5, 0.7, 0.93, 1.1, 1.5, 2.5];
const OPERATIONS: Operation[] = ['create', 'create', 'setData', 'delete', 'getData', 'getChildren'];

interface Draw {
  readonly durationMs: number;
  readonly operation: Operation;
}

/** Each resolves once its fault is over, with any sessions that it has expired. */
type Injector<Target> = (target: Target, draw: Draw) => Promise<string[] | void>;

function lasting<Target>(
  begin: (target: Target, draw: Draw) => unknown,
  end: (target: Target) => unknown,
): Injector<Target> {
  return async (target, draw) => {
    await begin(target, draw);
    await sleep(draw.durationMs);
    await end(target);
  };
}

const heal = ({ proxy }: WorkerProcess): Promise<void> => proxy.heal();

const WORKER_FAULTS: Record<string, Injector<WorkerProcess>> = {
  kill: async (worker) => worker.kill().then(() => worker.start()),
  pause: lasting(
    (worker) => worker.signal('SIGSTOP'),
    (worker) => worker.signal('SIGCONT'),
  ),
  block: lasting(
    (worker, { durationMs }) => worker.send({ blockMs: durationMs }),
    () => {},
  ),
  cut: ({ proxy }) => proxy.cut(),
  refuse: lasting(({ proxy }) => proxy.refuse(), heal),
  silence: lasting(({ proxy }) => proxy.silence(), heal),
  delay: lasting(({ proxy }) => proxy.delay(T / 20), heal),
  expire: ({ proxy }) => proxy.expireSession(),
  'lose reply': lasting(({ proxy }, { operation }) => proxy.loseReply({ operation }), heal),
  'lose request': lasting(({ proxy }, { operation }) => proxy.loseRequest({ operation }), heal),
};

/** The ensemble's `heal` ends each of these. */
const SERVER_FAULTS: Record<string, Injector<TestServer>> = {
  'kill server': lasting(
    (server) => server.kill(),
    () => {},
  ),
  'cut off': lasting(
    (server) => server.cutOff(),
    () => {},
  ),
  strand: lasting(
    (server) => server.strand(),
    () => {},
  ),
};

/** In turns, so that even a short run has each. Stranding is the hardest on the lease. */
const SERVER_TURNS = ['strand', 'kill server', 'strand', 'cut off'];

/** One fault at a time for each worker, and one for the ensemble, so several overlap. */
export class Schedule {
  readonly faults: Fault[] = [];
  #serverTurns = 0;
  readonly #active = new Map<object, Promise<void>>();

  constructor(
    private readonly ensemble: TestEnsemble,
    private readonly workers: WorkerProcess[],
    private readonly random: Random,
  ) {}

  /** The seed decides every draw. Who leads, and so who is hit, still depends on timing. */
  async run(signal: AbortSignal): Promise<void> {
    const { random, workers, ensemble } = this;
    while (!signal.aborted) {
      const draw = { durationMs: random.pick(LENGTHS) * T, operation: random.pick(OPERATIONS) };
      const isForServer = random.between(0, 6) === 0;
      const kind = random.pick(Object.keys(WORKER_FAULTS));
      const aim = random.pick(['leader', 'quiet-leader', undefined, undefined] as const);
      const [anyWorker, anyServer] = [random.pick(workers), random.pick(ensemble.servers)];
      if (isForServer) {
        // Long enough for the others to elect a leader and expire a session.
        draw.durationMs += 1.5 * T;
        this.#inject(ensemble, async () => {
          const kind = SERVER_TURNS[this.#serverTurns++ % SERVER_TURNS.length] ?? '';
          const server = aim || kind === 'strand' ? await ensemble.leader() : anyServer;
          await this.#record(kind, `server ${server.id}`, () =>
            SERVER_FAULTS[kind]?.(server, draw),
          );
          await ensemble.heal();
        });
      } else {
        const ledAt = (worker: WorkerProcess): number => (aim && worker.ledAt.get(aim)) ?? 0;
        const worker = workers.reduce(
          (best, each) => (ledAt(each) > ledAt(best) ? each : best),
          anyWorker,
        );
        // Worker 0 is never killed, so that a leak has the whole run in which to show.
        const safeKind = kind === 'kill' && worker.index === 0 ? 'cut' : kind;
        this.#inject(worker, () =>
          this.#record(safeKind, `worker ${worker.index}`, () =>
            WORKER_FAULTS[safeKind]?.(worker, draw),
          ),
        );
      }
      await sleep(random.between(200, 1600));
    }
    await Promise.all(this.#active.values());
  }

  #inject(target: object, fault: () => Promise<void>): void {
    if (this.#active.has(target)) return;
    const running = fault();
    this.#active.set(target, running);
    // A fault that could not be injected stays, and fails the run at its end.
    running.then(
      () => this.#active.delete(target),
      () => {},
    );
  }

  async #record(
    kind: string,
    target: string,
    run: () => Promise<string[] | void> | undefined,
  ): Promise<void> {
    const fault: Fault = { kind, target, from: now(), to: Infinity };
    this.faults.push(fault);
    fault.expired = (await run()) ?? undefined;
    fault.to = now();
  }
}
