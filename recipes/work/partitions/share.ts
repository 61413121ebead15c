import { performance } from 'node:perf_hooks';
import {
  childPath,
  ClosedError,
  DataTooLargeError,
  type Internals,
  Lifetime,
  quote,
  type Report,
  retryUntilEnded,
  sleep,
  whenEnded,
  WriteOrder,
} from '../../../lib/index.js';
import { encodeName } from '../../support/names.js';
import { exclusiveLine } from '../../tickets/line.js';
import { publishOwnership } from '../../tickets/telemetry.js';
import { type Ticket, withTicket } from '../../tickets/ticket.js';
import { drain } from '../support.js';
import { Tenure } from './owner-task.js';
import { locksPath, type Plan } from './plan.js';

export interface ShareSettings {
  readonly path: string;
  readonly id: string;
  readonly drainMs: number;
  readonly report: Report;
  readonly onTenure: (tenure: Tenure) => void;
}

/** Holds the locks of the partitions that the plan gives to one member, while that is a member. */
export class Share {
  readonly #assigned = new Map<string, Lifetime>();
  readonly #holding = new Set<Promise<void>>();
  /** The partitions for whose locks the session has no room. They try again one at a time. */
  readonly #overflow = new WriteOrder();

  constructor(
    private readonly internals: Internals,
    private readonly membership: Lifetime,
    private readonly settings: ShareSettings,
  ) {}

  follow({ assignment }: Plan): void {
    const { path, id } = this.settings;
    for (const [partition, assigned] of this.#assigned) {
      if (assignment.get(partition) === id) continue;
      this.#assigned.delete(partition);
      const message = `Partition ${quote(partition)} of ${path} is no longer this member's`;
      assigned.endLazily(() => new ClosedError(message, { path }));
    }
    for (const [partition, member] of assignment) {
      if (member !== id || this.#assigned.has(partition) || this.membership.isOver) continue;
      const assigned = new Lifetime([this.membership]);
      this.#assigned.set(partition, assigned);
      const holding = this.#hold(partition, assigned).finally(() => this.#holding.delete(holding));
      this.#holding.add(holding);
    }
  }

  /** Once the membership has ended, resolves when every partition is drained and released. */
  async released(): Promise<void> {
    await Promise.all(this.#holding);
  }

  async #hold(partition: string, assigned: Lifetime): Promise<void> {
    const { path, id, report } = this.settings;
    const lockPath = childPath(locksPath(path), encodeName(partition));
    const line = { ...exclusiveLine(lockPath, 'lock-', Buffer.from(id)), isRevocable: true };
    const hold = (onJoined?: () => void): Promise<DataTooLargeError> => {
      const own = (ticket: Ticket): Promise<never> => {
        onJoined?.();
        return this.#own(partition, ticket, assigned);
      };
      return withTicket(this.internals, line, assigned, own, true).catch((error: unknown) => {
        if (error instanceof DataTooLargeError) return error;
        throw error;
      });
    };
    const holdWhenItFits = async (): Promise<never> => {
      const cause = await hold();
      if (!this.#overflow.isBusy(path)) report(tooManyPartitions(path, cause));
      for (;;) {
        await this.#overflow.enqueue(path, async (letNextTry) => {
          assigned.throwIfOver();
          await hold(letNextTry);
          await sleep(this.internals.session.timeoutMs / 2, assigned);
        });
      }
    };
    await retryUntilEnded(holdWhenItFits, report, assigned).catch((error: unknown) => {
      if (!assigned.isOver) report(error);
    });
  }

  /** A ticket that survives a lapse of the lease starts another tenure. */
  async #own(partition: string, ticket: Ticket, assigned: Lifetime): Promise<never> {
    let askedAt = performance.now();
    await ticket.waitForTurn(assigned);
    for (; ; askedAt = performance.now()) {
      const tenure = new Tenure(partition, await ticket.nextTerm(assigned), assigned);
      publishOwnership(this.internals, tenure, {}, this.settings.path, askedAt, { partition });
      this.settings.onTenure(tenure);
      await whenEnded(tenure);
      await drain(this.internals, tenure.runs, this.settings.drainMs);
    }
  }
}

function tooManyPartitions(path: string, cause: DataTooLargeError): Error {
  return new DataTooLargeError(
    `This member cannot own all its partitions of ${path}, as its session has no room for more ` +
      'ephemeral nodes. The rest have no owner until it has: add members, or use fewer partitions',
    { path, cause },
  );
}
