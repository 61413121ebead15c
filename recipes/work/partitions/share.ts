import {
  announce,
  ClosedError,
  DataTooLargeError,
  type Internals,
  PathReservations,
} from '../../../lib/index.js';
import { childPath, Lifetime, type Owner, quote, sleep } from '../../../lib/support/index.js';
import { encodeName } from '../../support/names.js';
import { Supervisor, type Task } from '../../support/supervisor.js';
import { exclusiveLine } from '../../tickets/line.js';
import { Ticket } from '../../tickets/ticket.js';
import { locksPath, type Plan } from './plan.js';

/** One unbroken stretch of owning a partition. Pass it whole as the `fence` of a write. */
export interface Ownership {
  readonly partition: string;
  /** Greater than that of every earlier owner of this partition. */
  readonly token: bigint;
  /** Aborts when the partition is to move, and on loss before anybody else can own it. */
  readonly signal: AbortSignal;
}

/** What `whileOwner` returns. Closing it aborts its runs, and drains them. */
export type OwnerTask = Task<Ownership>;

/** @internal */
export interface Member {
  readonly internals: Internals;
  readonly owner: Owner;
  readonly path: string;
  readonly id: string;
  readonly drainMs: number;
  readonly tasks: ReadonlySet<OwnerTask>;
}

interface Assigned {
  readonly until: Lifetime;
  readonly supervisor: Supervisor<{ partition: string }>;
}

/** @internal Holds the locks of the partitions that the plan gives to one member, while that is a member. */
export class Share {
  readonly #assigned = new Map<string, Assigned>();
  readonly #supervising = new Set<Promise<unknown>>();
  /** The partitions for whose locks the session has no room. They try again one at a time. */
  readonly #overflow = new PathReservations();

  constructor(
    private readonly member: Member,
    private readonly membership: Lifetime,
  ) {}

  get owned(): string[] {
    return [...this.#assigned].flatMap(([name, { supervisor }]) => (supervisor.term ? [name] : []));
  }

  start(task: OwnerTask): void {
    for (const { supervisor } of this.#assigned.values()) supervisor.start(task);
  }

  follow({ assignment }: Plan): void {
    const { path, id } = this.member;
    for (const [partition, { until }] of this.#assigned) {
      if (assignment.get(partition) === id) continue;
      this.#assigned.delete(partition);
      const message = `Partition ${quote(partition)} of ${path} is no longer this member's`;
      until.endLazily(() => new ClosedError(message, { path }));
    }
    for (const [partition, member] of assignment) {
      if (member === id && !this.#assigned.has(partition) && !this.membership.isOver) {
        this.#supervise(partition);
      }
    }
  }

  /** Once the membership has ended, resolves when every partition is drained and released. */
  async released(): Promise<void> {
    await Promise.all(this.#supervising);
  }

  #supervise(partition: string): void {
    const { owner, path, drainMs, tasks } = this.member;
    const until = new Lifetime([this.membership]);
    const details = { partition };
    const supervisor = new Supervisor({
      owner,
      path: childPath(locksPath(path), encodeName(partition)),
      drainMs,
      tasks,
      details,
      join: () => this.#join(partition, until),
      onTerm: (term, since) => announce(term, 'partition', {}, path, since, details),
    });
    this.#assigned.set(partition, { until, supervisor });
    const forget = (): unknown => this.#supervising.delete(supervising);
    const supervising = supervisor.supervise(until).then(forget, forget);
    this.#supervising.add(supervising);
  }

  async #join(partition: string, until: Lifetime): Promise<Ticket> {
    const { internals, owner, path, id } = this.member;
    const lockPath = childPath(locksPath(path), encodeName(partition));
    const line = exclusiveLine(lockPath, 'lock-', Buffer.from(id));
    const join = (): Promise<Ticket | DataTooLargeError> =>
      Ticket.join(internals, { resignsOn: 'revoke', ...line }, until, true).catch(
        (error: unknown) => (error instanceof DataTooLargeError ? error : Promise.reject(error)),
      );
    let joined = await join();
    if (joined instanceof Error && !this.#overflow.isBusy(path)) {
      owner.report(tooManyPartitions(path, joined));
    }
    while (joined instanceof Error) {
      joined = await this.#overflow.enqueue(path, async () => {
        const next = await join();
        if (next instanceof Error) await sleep(internals.session.timeoutMs / 2, until);
        return next;
      });
    }
    return joined;
  }
}

function tooManyPartitions(path: string, cause: DataTooLargeError): Error {
  return new DataTooLargeError(
    `This member cannot own all its partitions of ${path}, as its session has no room for more ` +
      'ephemeral nodes. The rest have no owner until it has: add members, or use fewer partitions',
    { path, cause },
  );
}
