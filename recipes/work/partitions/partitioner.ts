import { randomUUID } from 'node:crypto';
import { type Observable, takeUntil } from 'rxjs';
import { extendedWrites } from '../../../lib/for-recipes.js';
import {
  type ClusterState,
  type Data,
  FencedError,
  InvalidOptionError,
} from '../../../lib/index.js';
import {
  checkInteger,
  checkNonEmpty,
  checkOptions,
  DRAIN_MS,
  type Lifetime,
  normalizePath,
  ofValues,
  quote,
  refuseOptions,
  Resource,
  retryUntilEnded,
  type WaitOptions,
  whenEnded,
} from '../../../lib/support/index.js';
import { checkPlainState, quorumOnly } from '../../support/client.js';
import { afterLostReplies } from '../../support/outages.js';
import { Task } from '../../support/role.js';
import { Starter } from '../../support/starter.js';
import { hostAndPid } from '../../wait-queue/defaults.js';
import { stayInQueue, type LockNode } from '../../wait-queue/lock-node.js';
import { PartitionMismatchError } from '../errors.js';
import { balance } from './balancer.js';
import { joinMembers, memberPrefix } from './membership.js';
import { watchOwners } from './owners.js';
import { checkPartitions, partitionFor, type Partitions } from './partition-list.js';
import { decodePlan, encodePlan, type Plan, planPath } from './plan.js';
import { type Ownership, type OwnerTask, Share, type ShareOwner } from './share.js';

/**
 * The bytes that are allowed for each partition's assignment, when the size of the plan is estimated.
 * The plan is the stored record of the partitions, and of which member should own each.
 */
const ASSIGNMENT_BYTES = 16;

/**
 * The options of a {@link Partitioner}.
 *
 * @category Partitions and jobs
 */
export interface PartitionerOptions {
  /**
   * The partitions to store if the path has none yet. If other ones are stored, the member uses
   * those, and reports {@link PartitionMismatchError}. To change them, use
   * {@link Partitioner.setPartitions}.
   */
  partitions: Partitions;
  /**
   * This member's id, which must be unique among the members. Default `<hostname>:<pid>:<random>`.
   */
  id?: string;
  /**
   * How long a partition's tasks are given to end, when the partition moves or on `close`, in
   * milliseconds. Default 20,000.
   */
  drainMs?: number;
}

/**
 * Spreads partitions evenly over the members on a path, and moves few of them when members come and
 * go. Each object is one member. Each partition has a lock, so it never has two owners at once.
 *
 * @example
 * ```ts
 * await using shards = new Partitioner(state, '/orders/shards', { partitions: 32 });
 * shards.whileOwner(({ partition, signal }) => consume(partition, signal));
 * await shards.start();
 * ```
 *
 * @category Partitions and jobs
 */
export class Partitioner extends Resource {
  /** This member's id. */
  readonly id: string;
  /** The node below which the partitions, the members and the locks are stored. */
  readonly path: string;
  readonly #state: ClusterState;
  readonly #member: ShareOwner & { prefix: string };
  readonly #tasks = new Set<OwnerTask>();
  readonly #starter: Starter;
  #seed: readonly string[];
  #plan: Plan | undefined;
  #share: Share | undefined;

  /**
   * Makes a member. It does not join the others until {@link start}.
   *
   * @param path The node that all members share.
   * @throws {@link InvalidOptionError} if an argument or option is wrong, or if `state` has a
   *   default `signal` or `fence`.
   * @throws {@link InvalidPathError} if the path is malformed.
   * @throws {@link DataTooLargeError} if the partitions' names are too long to be stored in one
   *   node.
   */
  constructor(state: ClusterState, path: string, options: PartitionerOptions) {
    super(checkPlainState(state), `The partitioner on ${path}`, path);
    checkOptions(options, ['partitions', 'id', 'drainMs']);
    const { id = `${hostAndPid()}:${randomUUID().slice(0, 8)}`, drainMs = DRAIN_MS } = options;
    this.id = checkNonEmpty('id', id);
    this.path = normalizePath(path);
    this.#state = quorumOnly(state);
    this.#starter = new Starter(state, this, this.path);
    this.#member = {
      state,
      owner: this,
      path: this.path,
      id,
      prefix: memberPrefix(id),
      drainMs: checkInteger('drainMs', drainMs, 0),
      tasks: this.#tasks,
    };
    this.#seed = this.#checkPartitions(options.partitions);
  }

  /**
   * The stored partitions, as last read.
   *
   * @throws {@link InvalidOptionError} before {@link start} has read them.
   */
  get partitions(): readonly string[] {
    if (this.#plan) return this.#plan.partitions;
    const { path } = this;
    throw new InvalidOptionError(`The partitions of ${path} are known only after start()`, {
      path,
    });
  }

  /**
   * The partitions that this member owns. The set is computed on each read, and a partition leaves
   * it before anybody else can own that partition.
   */
  get owned(): ReadonlySet<string> {
    return new Set(this.#share?.owned);
  }

  /**
   * Emits a map from each partition to the id of the member that holds its lock, now and after each
   * change. A partition that nobody holds is left out. It works without {@link start}.
   *
   * It completes when this member or its client is closed. It fails with {@link NoAuthError} if an
   * ACL denies reading the directory of the locks.
   */
  get owners$(): Observable<ReadonlyMap<string, string>> {
    return ofValues(watchOwners(this.#state, this.path).pipe(takeUntil(this.lifetime.ended$)));
  }

  /**
   * Computes which of the stored partitions a key belongs to, by a hash that will never change. It
   * sends no request.
   *
   * @param key Bytes, or text, which is hashed as UTF-8.
   * @returns The partition's name.
   * @throws {@link InvalidOptionError} before {@link start} has read the partitions, if `key` is
   *   not a string or bytes, or if options follow it.
   */
  partitionFor(key: Data, ...extra: []): string {
    refuseOptions('partitionFor', extra);
    return partitionFor(key, this.partitions);
  }

  /**
   * Joins the members, and stores the partitions if the path has none yet. From then on, the member
   * rejoins by itself whenever it loses its place. A call after a successful one does nothing. If
   * the client has never been connected, the call first waits for that, with no time limit.
   *
   * @returns Resolves once the member has joined. It may not own any partition yet.
   * @throws {@link DuplicateMemberError} if another member has the same id. That may be this
   *   process before a crash, so unless the other member is on this client, the call first waits
   *   one and a half session timeouts for it to go.
   * @throws {@link InvalidDataError} if the stored partitions are damaged, or have a later format.
   * @throws {@link SequenceOverflowError} if the directory has used up its sequence numbers.
   * @throws The errors of any write: see {@link ClusterState}.
   */
  start(options: WaitOptions = {}): Promise<void> {
    const { closing } = this.scope;
    const join = (until: Lifetime, { outlastsOutages = false } = {}): Promise<LockNode> =>
      joinMembers(this.#state, this.path, this.#member, until, outlastsOutages);
    const rejoin = (): Promise<LockNode> => join(closing, { outlastsOutages: true });
    const serve = (lockNode: LockNode): Promise<void> => this.#serveAsMember(lockNode);
    return this.#starter.start(options, async (until) => {
      await this.#loadPlan(until.signal);
      const first = await join(until);
      this.#inBackground(() => this.#watchPlan(), this.lifetime);
      void this.scope.track(stayInQueue(this, closing, rejoin, serve, first));
    });
  }

  /**
   * Runs `task` for each partition that this member owns, and once each time it becomes the owner
   * of a partition.
   *
   * The partition stays owned when the task returns or throws. If the task throws, the error is
   * reported on `errors$`, and the task runs again after a pause that grows from 50 ms to 5 s.
   *
   * @param task The work for one partition. It must stop when the signal of its argument aborts.
   * @returns The registered task. Close it to stop the task without giving up the partitions.
   * @throws {@link ClosedError} if `close` has been called on the partitioner or its client.
   * @throws {@link InvalidOptionError} if `task` is not a function, or options follow it.
   */
  whileOwner(task: (ownership: Ownership) => unknown, ...extra: []): OwnerTask {
    refuseOptions('whileOwner', extra);
    const started = new Task(this, this.#tasks, task);
    this.#share?.start(started);
    return started;
  }

  /**
   * Replaces the stored partitions for all members. A partition that remains moves only if the
   * balance needs it.
   *
   * Most keys then belong to another partition, and members learn of that at slightly different
   * times. If a key must never be worked on in two partitions at once, stop its producers first.
   *
   * @returns Resolves once the partitions are stored. The members rebalance afterwards.
   * @throws {@link DataTooLargeError} if the partitions' names are too long to be stored in one
   *   node.
   * @throws {@link InvalidDataError} if the stored partitions are damaged, or have a later format.
   * @throws {@link ContentionError} if other writers kept coming first until the call's time was
   *   up.
   * @throws The errors of any write: see {@link ClusterState}.
   */
  async setPartitions(partitions: Partitions, options: WaitOptions = {}): Promise<void> {
    const { signal } = checkOptions(options, ['signal']);
    const names = this.#checkPartitions(partitions);
    this.lifetime.throwIfOver();
    const replace = (old: Buffer | undefined): Buffer => {
      const assignment = old ? decodePlan(old, this.path).assignment : new Map<string, string>();
      return encodePlan({ partitions: names, assignment });
    };
    await this.#state.update(planPath(this.path), replace, { signal });
    this.#seed = names;
    // Read the plan back, because the watch may lag and `partitionFor` must use the new partitions at
    // once. If this read fails, the watch catches up.
    if (!this.#share) return;
    const reading = this.#state.getData(planPath(this.path), { signal });
    await reading.then((data) => this.#onPlanData(data)).catch(() => {});
  }

  #checkPartitions(partitions: Partitions): readonly string[] {
    const names = checkPartitions(partitions);
    const bytes = Buffer.byteLength(JSON.stringify(names)) + ASSIGNMENT_BYTES * names.length;
    extendedWrites(this.#state).checkSize(planPath(this.path), bytes);
    return names;
  }

  async #loadPlan(signal: AbortSignal): Promise<void> {
    const { path } = this;
    const given = this.#seed;
    const seeded = encodePlan({ partitions: given, assignment: new Map() });
    const seed = (old: Buffer | undefined): Buffer | undefined => (old ? undefined : seeded);
    const data = await afterLostReplies(() => this.#state.update(planPath(path), seed, { signal }));
    const { partitions } = (this.#plan = decodePlan(data ?? seeded, path));
    if (JSON.stringify(partitions) === JSON.stringify(given)) return;
    const message =
      `${path} keeps its ${partitions.length} partitions ${quote(partitions)}, and not the ` +
      `${given.length} given, ${quote(given)}. Only setPartitions changes them`;
    this.report(new PartitionMismatchError(message, { path }));
  }

  async #watchPlan(): Promise<void> {
    const plans$ = this.#state.watchData(planPath(this.path)).pipe(takeUntil(this.lifetime.ended$));
    await plans$.forEach((data) => this.#onPlanData(data));
  }

  /** Applies the stored plan. If the plan is missing or cannot be decoded, the last one stays in force. */
  #onPlanData(data: Buffer | undefined): void {
    if (!data) return;
    this.#plan = decodePlan(data, this.path);
    this.#share?.applyPlan(this.#plan);
  }

  async #serveAsMember(lockNode: LockNode): Promise<void> {
    const share = (this.#share = new Share(this.#member, lockNode));
    if (this.#plan) share.applyPlan(this.#plan);
    this.#inBackground(
      () => balance(this.#state, this.path, lockNode, () => this.partitions),
      lockNode,
    );
    await whenEnded(lockNode);
    // Leaving the members first lets the next owners queue for the partitions' locks while our tasks
    // drain.
    await Promise.allSettled([lockNode.release(), share.released()]);
  }

  #inBackground(work: () => Promise<unknown>, until: Lifetime): void {
    const report = (error: unknown): void => {
      // A refused fence means that our member node has gone. Its watch will notice, and the member then
      // rejoins.
      if (!until.isOver && !(error instanceof FencedError)) this.report(error);
    };
    retryUntilEnded(work, report, until).catch(report);
  }
}
