// The process between `lock` and its command. It has a session of its own, so it outlives a wrapper
// that is killed or stopped. Being the command's parent, it knows the command from its first instant.
import type { Command } from 'commander';
import { EXIT_CODES, misuse } from '../exit.js';
import { Job, PASSED_SIGNALS } from './job.js';

export const WATCHDOG_COMMAND = 'lock-watchdog';

interface RunOrder {
  type: 'run';
  words: string[];
  token: string;
  /** By `machineTime`. */
  leaseEndsAt: number;
  /** From the end of the lease to SIGKILL. */
  graceMs: number;
  drainMs: number;
}

export type Order =
  | RunOrder
  | { type: 'renew'; leaseEndsAt: number }
  | { type: 'signal'; signal: NodeJS.Signals }
  | { type: 'stop'; killAfterMs: number };

export type Report = { type: 'ready' } | { type: 'started'; pid?: number } | { type: 'lapsed' };

/** In milliseconds, on a monotonic clock that all processes of a machine share. */
export const machineTime = (): number => Number(process.hrtime.bigint() / 1_000_000n);

export function watchdog(program: Command): void {
  program.command(WATCHDOG_COMMAND, { hidden: true }).action(async () => {
    if (!process.send) misuse(`Only lock can run ${WATCHDOG_COMMAND}`);
    // So that what kills the wrapper by its name spares this process.
    process.title = WATCHDOG_COMMAND;
    // The wrapper passes signals on. One that was sent to both must not arrive twice.
    for (const signal of PASSED_SIGNALS) process.on(signal, () => {});
    process.exitCode = await new Promise<number>((resolve) => {
      const leave = (): void => resolve(0);
      process.once('disconnect', leave).once('message', (order: RunOrder) => {
        process.off('disconnect', leave);
        resolve(guard(order));
      });
      report({ type: 'ready' });
    });
  });
}

/** Runs the command, and ends it when the wrapper has gone or no longer renews the lease. */
async function guard({ words, token, leaseEndsAt, graceMs, drainMs }: RunOrder): Promise<number> {
  if (machineTime() >= leaseEndsAt) {
    report({ type: 'lapsed' });
    return EXIT_CODES.lockLost;
  }
  const job = new Job(words, { ...process.env, ZK_FENCING_TOKEN: token });
  report({ type: 'started', pid: job.pid });
  const obey = (order: Order): void => {
    if (order.type === 'renew') ({ leaseEndsAt } = order);
    if (order.type === 'signal') job.send(order.signal);
    if (order.type === 'stop') job.stop(order.killAfterMs);
  };
  let timer: NodeJS.Timeout | undefined;
  const checkLease = (): void => {
    const leftMs = leaseEndsAt - machineTime();
    // After a stall, renewals that are waiting get read between the timer and the immediate.
    if (leftMs > 0) timer = setTimeout(() => setImmediate(checkLease), leftMs).unref();
    else {
      report({ type: 'lapsed' });
      job.stop(leftMs + graceMs);
    }
  };
  checkLease();
  // The session outlasts the wrapper, so the command has the rest of the lease to stop in.
  process.on('message', obey).once('disconnect', () => job.stop(drainMs));
  try {
    return await job.ended(drainMs);
  } finally {
    clearTimeout(timer);
    process.off('message', obey).channel?.unref();
  }
}

function report(news: Report): void {
  // The callback takes the error if the wrapper has gone.
  process.send?.(news, () => {});
}
