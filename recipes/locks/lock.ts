import { checkFunction, checkInteger, checkOptions, checkString } from '../../lib/checks.js';
import type { Client } from '../../lib/client.js';
import { type WaitOptions, withScope } from '../../lib/waiting.js';
import { localAddress } from '../support/local-address.js';
import type { Line } from '../tickets/line.js';
import { withTicket } from '../tickets/ticket.js';
import { Hold } from './hold.js';

export interface LockOptions {
  /** The text in this client's nodes, for operators. By default its IP address, as in Curator. */
  id?: string;
}

export interface TryOptions extends WaitOptions {
  /** How long to wait for others to release. Default 0. */
  timeoutMs?: number;
}

export function lockData({ id = localAddress() }: LockOptions): Buffer {
  return Buffer.from(checkString('id', id));
}

/** Fair, and not reentrant: each call queues, also behind another call on the same object. */
export abstract class Lock {
  /** Waits for the lock, through outages and expired sessions. */
  async acquire(options: WaitOptions = {}): Promise<Hold> {
    return (await this.take(checkOptions(options, ['signal']).signal, true)) as Hold;
  }

  /** Resolves `undefined` if others hold the lock or wait for it. */
  async tryAcquire(options: TryOptions = {}): Promise<Hold | undefined> {
    const { signal, timeoutMs = 0 } = checkOptions(options, ['timeoutMs', 'signal']);
    if (checkInteger('timeoutMs', timeoutMs, 0) === 0) return this.take(signal, false);
    return withScope([signal], (scope) => {
      const overdue = new Error('Out of time');
      const timer = setTimeout(() => scope.abort(overdue), timeoutMs);
      return this.take(scope.signal, true)
        .finally(() => clearTimeout(timer))
        .catch((error: unknown) => (error === overdue ? undefined : Promise.reject(error)));
    });
  }

  /**
   * Runs `work` under the lock, and releases it. If the lock was lost before `work` ended, this
   * rejects with the reason, as the work may not have been alone.
   */
  async run<T>(work: (hold: Hold) => T | Promise<T>, options?: WaitOptions): Promise<T> {
    checkFunction('work', work);
    const hold = await this.acquire(options);
    try {
      const result = await work(hold);
      if (!hold.isClosed && !hold.isHeld) throw hold.signal.reason;
      return result;
    } finally {
      await hold.release();
    }
  }

  /** @internal */
  protected abstract take(
    signal: AbortSignal | undefined,
    waits: boolean,
  ): Promise<Hold | undefined>;
}

/** A lock that is one ticket in one line. */
export class QueuedLock extends Lock {
  readonly #client: Client;
  readonly #line: Line;

  /** @internal */
  constructor(client: Client, line: Line) {
    super();
    this.#client = client;
    this.#line = line;
  }

  /** @internal */
  protected take(signal: AbortSignal | undefined, waits: boolean): Promise<Hold | undefined> {
    return withTicket(this.#client, this.#line, signal, async (ticket) => {
      ticket.throwIfOver();
      if (ticket.isBlocked && !waits) return void (await ticket.leave());
      await ticket.waitForTurn(signal);
      return new Hold(ticket, await ticket.nextTerm(signal));
    });
  }
}
