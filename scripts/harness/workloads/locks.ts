import {
  type Hold,
  KeyedMutex,
  type Lock,
  LockTimeoutError,
  Mutex,
  ReadWriteLock,
  Semaphore,
} from '../../../index.js';
import { ignoreStopped } from '../errors.js';
import { Job } from '../job.js';
import type { Workload } from '../workload.js';
import type { WorkloadKind } from './kind.js';
import { loadOwnLock } from './own-lock.js';

/** Only `acquire` is needed, and it is given only a signal. */
type AnyLock = Pick<Lock, 'acquire'> & Partial<Pick<Lock, 'tryAcquire' | 'run'>>;

/** To test another kind of lock, add an entry. Both runs and the checker take it from here. */
export const LOCKS: Record<string, WorkloadKind> = {
  mutex: {
    start(workload) {
      const { state, plan } = workload;
      contend(workload, 'mutex', new Mutex(state, '/mutex', { drainMs: plan.drainMs }));
    },
    roles: ['mutex'],
    resignable: () => ['/mutex'],
    lines: () => ['/mutex'],
  },
  keyed: {
    start(workload) {
      const orders = new KeyedMutex(workload.state, '/keyed', { drainMs: workload.plan.drainMs });
      // These two share a directory.
      for (const key of ['order-0', 'order-10']) contend(workload, `keyed ${key}`, orders.key(key));
    },
    roles: ['keyed'],
    resignable: () => ['/keyed'],
    lines: () => ['/keyed'],
  },
  'rw-lock': {
    start(workload) {
      const { state, plan } = workload;
      const { read, write } = new ReadWriteLock(state, '/rw-lock', { drainMs: plan.drainMs });
      contend(workload, 'rw-lock', write);
      contend(workload, 'rw-lock', read, { shared: true });
    },
    roles: ['reader', 'writer'],
    resignable: () => ['/rw-lock'],
    lines: () => ['/rw-lock'],
  },
  semaphore: {
    start(workload) {
      const { permits, drainMs } = workload.plan;
      const semaphore = new Semaphore(workload.state, '/semaphore', { permits, drainMs });
      contend(workload, 'semaphore', semaphore, { shared: true });
    },
    roles: ['semaphore'],
    resignable: () => ['/semaphore'],
    lines: () => ['/semaphore/leases'],
  },
  'own-lock': {
    start(workload) {
      const acquire = loadOwnLock();
      contend(workload, 'own-lock', {
        acquire: (wait) => acquire(workload.state, '/own-lock', wait?.signal),
      });
    },
    roles: ['own-lock'],
    lines: () => ['/own-lock'],
  },
};

/** Takes the lock again and again, in each way that it offers. */
function contend(
  workload: Workload,
  resource: string,
  lock: AnyLock,
  { shared = false } = {},
): void {
  const { random, recorder, client: scope } = workload;
  /** Some waits are given up, as that must leave no node either, even in the middle of a fault. */
  const someTimeout = (): number => random.pick([0, 1, 16, 16]) * workload.someMs(100, 300);

  function work(call: 'run' | 'by hand', holder: Hold): Promise<boolean> {
    // A few holds last long enough for an operator to hit them.
    const durationMs = workload.oneIn(10) ? workload.someMs(500, 1500) : workload.someMs(10, 120);
    const isHeld = (): boolean => holder.isHeld;
    return new Job(workload, { call, resource, shared, holder, scope, durationMs, isHeld }).run();
  }

  async function holdByHand(): Promise<void> {
    await using hold = await workload.abortably((wait) =>
      lock.tryAcquire && !workload.oneIn(4)
        ? lock.tryAcquire({ ...wait, timeoutMs: someTimeout() })
        : lock.acquire(wait),
    );
    if (hold) await work('by hand', hold);
  }

  async function run(): Promise<void> {
    let token: string | undefined;
    const callback = (hold: Hold): Promise<boolean> => {
      token = String(hold.token);
      return work('run', hold);
    };
    try {
      await workload.abortably(async (wait) =>
        lock.run?.(callback, { ...wait, timeoutMs: someTimeout() }),
      );
      if (token) recorder.write({ type: 'ran', resource, token });
    } catch (error) {
      // The hold can end even before the callback has begun.
      if (token || !(error instanceof LockTimeoutError)) ignoreStopped(error);
    }
  }

  workload.repeat(200, () => (lock.run && random.oneIn(2) ? run() : holdByHand()));
}
