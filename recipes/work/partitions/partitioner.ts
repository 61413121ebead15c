import { randomUUID } from 'node:crypto';
import { type Observable, takeUntil } from 'rxjs';
import {
  checkFunction,
  checkInteger,
  checkNonEmpty,
  checkOptions,
  type ClusterState,
  type Data,
  FencedError,
  internalsOf,
  InvalidOptionError,
  Lifetime,
  normalizePath,
  ofValues,
  OutcomeUnknownError,
  quote,
  Resource,
  retryUntilEnded,
  type WaitOptions,
  whenEnded,
  withLifetime,
} from '../../../lib/index.js';
import type { Ticket } from '../../tickets/ticket.js';
import { PartitionMismatchError } from '../errors.js';
import { DRAIN_MS, processId } from '../../tickets/defaults.js';
import { throughOutages } from '../support.js';
import { balance } from './balancer.js';
import { joinMembers, memberPrefix } from './membership.js';
import { type Ownership, OwnerTask, type Tenure } from './owner-task.js';
import { watchOwners } from './owners.js';
import { checkPartitions, partitionFor, type Partitions } from './partition-list.js';
import { decodePlan, encodePlan, type Plan, planPath } from './plan.js';
import { Share } from './share.js';

/** What an assignment adds to the stored plan, for each partition. */
const ASSIGNMENT_BYTES = 16;

export interface PartitionerOptions {
  /** Used only if none are stored yet. `setPartitions` changes the stored ones. */
  partitions: Partitions;
  /** It must be unique among the members. Default `<hostname>:<pid>:<random>`. */
  id?: string;
  /** How long a partition that is to move waits for its tasks to end. Default 20,000. */
  drainMs?: number;
}

/**
 * Spreads partitions evenly over the members on a path. None ever has two owners.
 *
 * @example
 * ```ts
 * await using shards = new Partitioner(state, '/orders/shards', { partitions: 32 });
 * shards.whileOwner(({ partition, signal }) => consume(partition, signal));
 * await shards.start();
 * ```
 */
export class Partitioner extends Resource {
  readonly id: string;
  readonly path: string;
  readonly #state: ClusterState;
  readonly #member: { id: string; prefix: string };
  readonly #drainMs: number;
  readonly #tasks = new Set<OwnerTask>();
  readonly #tenures = new Set<Tenure>();
  #seed: readonly string[];
  #plan: Plan | undefined;
  #share: Share | undefined;
  #starting: Promise<void> | undefined;
  #serving: Promise<void> | undefined;

  constructor(state: ClusterState, path: string, options: PartitionerOptions) {
    super(internalsOf(state), `The partitioner on ${path}`, path);
    checkOptions(options, ['partitions', 'id', 'drainMs']);
    const { id = `${processId()}:${randomUUID().slice(0, 8)}` } = options;
    this.id = checkNonEmpty('id', id);
    this.#member = { id, prefix: memberPrefix(id) };
    this.path = normalizePath(path);
    this.#state = state;
    this.#drainMs = checkInteger('drainMs', options.drainMs ?? DRAIN_MS, 0);
    this.#seed = this.#check(options.partitions);
  }

  /** The stored partitions, as last seen. It needs `start`. */
  get partitions(): readonly string[] {
    if (this.#plan) return this.#plan.partitions;
    const { path } = this;
    throw new InvalidOptionError(`The partitions of ${path} are known only after start()`, {
      path,
    });
  }

  /** Computed at each read. A partition leaves it before anybody else can own it. */
  get owned(): ReadonlySet<string> {
    const current = [...this.#tenures].filter((tenure) => !tenure.isOver);
    return new Set(current.map(({ partition }) => partition));
  }

  /** Who holds each partition's lock, now and after each change. It needs no `start`. */
  get owners$(): Observable<ReadonlyMap<string, string>> {
    return ofValues(watchOwners(this.#state, this.path).pipe(takeUntil(this.lifetime.ended$)));
  }

  /** The key's partition among the stored ones, by a hash that will never change. */
  partitionFor(key: Data): string {
    return partitionFor(key, this.partitions);
  }

  /** Resolves once it is a member. From then on, it rejoins by itself whenever it must. */
  async start(options: WaitOptions = {}): Promise<void> {
    const { signal } = checkOptions(options, ['signal']);
    this.lifetime.throwIfOver();
    this.#starting ??= withLifetime([signal, this.lifetime], async (scope) => {
      await this.#loadPlan(scope.signal);
      const ticket = await joinMembers(this.#state, this.path, this.#member, scope, false);
      this.#inBackground(() => this.#followPlan(), this.lifetime);
      this.#serving = this.#serve(ticket);
    }).catch((error: unknown) => {
      this.#starting = undefined;
      throw error;
    });
    await this.#starting;
  }

  /**
   * Runs `task` once in each ownership of a partition. One that throws is reported on `errors$`, and
   * runs again after a pause. The partition stays owned when the task returns.
   */
  whileOwner(task: (ownership: Ownership) => unknown): OwnerTask {
    checkFunction('task', task);
    this.lifetime.throwIfOver();
    const ownerTask = new OwnerTask(this, task);
    this.#tasks.add(ownerTask);
    ownerTask.lifetime.onEnd(() => this.#tasks.delete(ownerTask));
    for (const tenure of this.#tenures) ownerTask.runDuring(tenure);
    return ownerTask;
  }

  /** Replaces the stored partitions, for all members. Those that remain move only for balance. */
  async setPartitions(partitions: Partitions, options: WaitOptions = {}): Promise<void> {
    const { signal } = checkOptions(options, ['signal']);
    const names = this.#check(partitions);
    this.lifetime.throwIfOver();
    const replace = (old: Buffer | undefined): Buffer => {
      const assignment = old ? decodePlan(old, this.path).assignment : new Map<string, string>();
      return encodePlan({ partitions: names, assignment });
    };
    await this.#state.update(planPath(this.path), replace, { signal });
    this.#seed = names;
    // The watch may lag, and `partitionFor` must not. After a failure here, the watch catches up.
    if (!this.#serving) return;
    const reading = this.#state.getData(planPath(this.path), { signal });
    await reading.then((data) => this.#follow(data)).catch(() => {});
  }

  /** Leaves the members, and releases each partition when its tasks have ended, or after `drainMs`. */
  protected override async shutDown(): Promise<void> {
    await this.#starting?.catch(() => {});
    await this.#serving;
  }

  #check(partitions: Partitions): readonly string[] {
    const names = checkPartitions(partitions);
    const bytes = Buffer.byteLength(JSON.stringify(names)) + ASSIGNMENT_BYTES * names.length;
    internalsOf(this.#state).checkSize(planPath(this.path), bytes);
    return names;
  }

  async #loadPlan(signal: AbortSignal): Promise<void> {
    const { path } = this;
    const given = this.#seed;
    const seeded = encodePlan({ partitions: given, assignment: new Map() });
    const seed = (old: Buffer | undefined): Buffer | undefined => (old ? undefined : seeded);
    const load = (): Promise<Buffer | undefined> =>
      this.#state.update(planPath(path), seed, { signal }).catch((error: unknown) => {
        // Seeding is harmless to repeat after a lost reply, but a start must not wait out an outage.
        if (error instanceof OutcomeUnknownError && !error.cause) return load();
        throw error;
      });
    const { partitions } = (this.#plan = decodePlan((await load()) ?? seeded, path));
    if (JSON.stringify(partitions) === JSON.stringify(given)) return;
    const message =
      `${path} keeps its ${partitions.length} partitions ${quote(partitions)}, and not the ` +
      `${given.length} given, ${quote(given)}. Only setPartitions changes them`;
    this.report(new PartitionMismatchError(message, { path }));
  }

  async #followPlan(): Promise<void> {
    const plans$ = this.#state.watchData(planPath(this.path)).pipe(takeUntil(this.lifetime.ended$));
    await plans$.forEach((data) => this.#follow(data));
  }

  /** A plan that is missing or cannot be read leaves the last one in force. */
  #follow(data: Buffer | undefined): void {
    if (!data) return;
    this.#plan = decodePlan(data, this.path);
    this.#share?.follow(this.#plan);
  }

  async #serve(first: Ticket): Promise<void> {
    const { lifetime, report } = this;
    const rejoin = (): Promise<Ticket> =>
      throughOutages(
        () => joinMembers(this.#state, this.path, this.#member, lifetime, true),
        lifetime,
      );
    try {
      for (let ticket = first; ; ticket = await retryUntilEnded(rejoin, report, lifetime)) {
        await this.#serveAsMember(ticket);
      }
    } catch (error) {
      if (!lifetime.isOver) report(error);
    }
  }

  async #serveAsMember(ticket: Ticket): Promise<void> {
    const { path, id, report } = this;
    const membership = new Lifetime([this.lifetime, ticket]);
    const onTenure = (tenure: Tenure): void => {
      this.#tenures.add(tenure);
      tenure.onEnd(() => this.#tenures.delete(tenure));
      for (const task of this.#tasks) task.runDuring(tenure);
    };
    const settings = { path, id, drainMs: this.#drainMs, report, onTenure };
    const share = (this.#share = new Share(internalsOf(this.#state), membership, settings));
    if (this.#plan) share.follow(this.#plan);
    this.#inBackground(() => balance(this.#state, path, ticket, () => this.partitions), membership);
    await whenEnded(membership);
    // Leaving first lets the successors queue up while the tasks drain.
    await Promise.all([ticket.leave().catch(report), share.released()]);
  }

  #inBackground(work: () => Promise<unknown>, until: Lifetime): void {
    const report = (error: unknown): void => {
      // The ticket's watch is about to say the same, and the member then rejoins.
      if (!until.isOver && !(error instanceof FencedError)) this.report(error);
    };
    retryUntilEnded(work, report, until).catch(report);
  }
}
