import pLimit from 'p-limit';
import { ClosedError, type ClusterState, DataTooLargeError } from '../../../lib/index.js';
import { childPath, Lifetime, type Owner, quote, sleep } from '../../../lib/support/index.js';
import { encodeName } from '../../support/names.js';
import { Role, type Task } from '../../support/role.js';
import { LockNode } from '../../wait-queue/lock-node.js';
import { curatorWaitQueue } from '../../wait-queue/wait-queue.js';
import { locksPath, type Plan } from './plan.js';

/**
 * One unbroken stretch of owning a partition. Pass the whole object as the `fence` of a write.
 *
 * @category Partitions and jobs
 */
export interface Ownership {
  /** The partition's name. */
  readonly partition: string;
  /** The fencing token, which is greater than that of every earlier owner of this partition. */
  readonly token: bigint;
  /**
   * Aborts when the partition is about to move, or is lost. It aborts before anybody else can own
   * the partition.
   */
  readonly signal: AbortSignal;
}

/**
 * A task that {@link Partitioner.whileOwner} has registered. Closing it aborts the signals of its
 * runs, and waits up to `drainMs` for them to finish. The member keeps its partitions.
 *
 * @category Partitions and jobs
 */
export type OwnerTask = Task<Ownership>;

/** @internal */
export interface ShareOwner {
  readonly state: ClusterState;
  readonly owner: Owner;
  readonly path: string;
  readonly id: string;
  readonly drainMs: number;
  readonly tasks: ReadonlySet<OwnerTask>;
}

interface Assigned {
  readonly until: Lifetime;
  readonly role: Role<{ partition: string }>;
}

/**
 * @internal One member's share of the partitions. For as long as the membership lasts, it holds the
 * locks of the partitions that the stored `Plan` assigns to the member.
 */
export class Share {
  readonly #assigned = new Map<string, Assigned>();
  /** A promise for each partition that has not been released yet. */
  readonly #unreleased = new Set<Promise<unknown>>();
  /**
   * Retries, one at a time, the partitions whose lock node did not fit the session's budget of
   * ephemeral nodes.
   */
  readonly #overflow = pLimit(1);

  constructor(
    private readonly member: ShareOwner,
    private readonly membership: Lifetime,
  ) {}

  get owned(): string[] {
    return [...this.#assigned].flatMap(([name, { role }]) => (role.hold ? [name] : []));
  }

  /** Runs a new task for every partition that is already assigned. */
  start(task: OwnerTask): void {
    for (const { role } of this.#assigned.values()) role.run(task);
  }

  /**
   * Gives up the partitions that the plan has taken from this member, and queues for those that it has
   * added.
   */
  applyPlan({ assignment }: Plan): void {
    const { path, id } = this.member;
    for (const [partition, { until }] of this.#assigned) {
      if (assignment.get(partition) === id) continue;
      this.#assigned.delete(partition);
      const message = `Partition ${quote(partition)} of ${path} is no longer this member's`;
      until.endLazily(() => new ClosedError(message, { path }));
    }
    for (const [partition, member] of assignment) {
      if (member === id && !this.#assigned.has(partition) && !this.membership.isOver) {
        this.#acquire(partition);
      }
    }
  }

  /** Once the membership has ended, resolves when every partition is drained and released. */
  async released(): Promise<void> {
    await Promise.all(this.#unreleased);
  }

  #acquire(partition: string): void {
    const { owner, path, drainMs, tasks } = this.member;
    const until = new Lifetime([this.membership]);
    const join = (): Promise<LockNode> => this.#join(partition, until);
    const details = { partition };
    const role = new Role({ owner, kind: 'partition', path, details, drainMs, until, join });
    this.#assigned.set(partition, { until, role });
    for (const task of tasks) role.run(task);
    const forget = (): unknown => this.#unreleased.delete(holding);
    const holding = role.keep().then(forget, forget);
    this.#unreleased.add(holding);
  }

  async #join(partition: string, until: Lifetime): Promise<LockNode> {
    const { state, owner, path, id } = this.member;
    const lockPath = childPath(locksPath(path), encodeName(partition));
    const queue = curatorWaitQueue(lockPath, 'lock-', Buffer.from(id));
    const join = (): Promise<LockNode | DataTooLargeError> =>
      LockNode.join(state, { resignsOn: 'revoke-data', ...queue }, until, {
        outlastsOutages: true,
      }).catch((error: unknown) =>
        error instanceof DataTooLargeError ? error : Promise.reject(error),
      );
    let joined = await join();
    if (joined instanceof Error && this.#overflow.activeCount === 0) {
      owner.report(tooManyPartitions(path, joined));
    }
    while (joined instanceof Error) {
      joined = await this.#overflow(async () => {
        const next = await join();
        if (next instanceof Error) await sleep(state.session.timeoutMs / 2, until);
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
