import { inspect, types } from 'node:util';
import type { FenceOptions } from '../../lib/index.js';
import {
  abortable,
  baseName,
  checkOptions,
  mapInBulk,
  PathReservations,
  type WaitOptions,
  wallTime,
  yieldToEventLoop,
} from '../../lib/support/index.js';
import type { Collection } from '../collections/collection.js';
import { afterLostReplies } from '../support/outages.js';
import { inArrivalOrder, sequenceOf } from '../wait-queue/wait-queue.js';
import { type ComponentError, schemas } from './records.js';
import { Subtree } from './subtree.js';

const MAX_ERRORS = 10;

/**
 * One removal of a component's old errors: a listing, and then deletes. All reports that wait for it
 * share it.
 */
interface Trim {
  /** The node names of the reports that this trim serves. */
  readonly reported: string[];
  readonly done: Promise<void>;
}

/**
 * An error to store with {@link ComponentErrors.report}.
 *
 * @category Storm's cluster state
 */
export interface ErrorReport extends Omit<ComponentError, 'error' | 'errorTimeSecs'> {
  /** The error, or its text. An `Error` is stored as text, with its stack and cause. */
  error: string | Error;
  /** When the error happened, in seconds since 1970. By default, now. */
  errorTimeSecs?: number;
}

/**
 * The ten newest errors of each component of each topology, like Storm's `/errors`. They are
 * persistent, so they outlive their reporter. Get it from {@link StormClusterState.errors}.
 *
 * @category Storm's cluster state
 */
export class ComponentErrors extends Subtree {
  readonly #trims = new PathReservations();
  /** By component path, the trim that is queued but has not begun. New reports can still join it. */
  readonly #nextTrims = new Map<string, Trim>();

  /**
   * Stores an error, and then deletes the component's errors that are beyond the ten newest. If
   * only that clean-up fails, the call succeeds, and the failure goes to the `errors$` of the
   * `StormClusterState`.
   *
   * @param topology The topology's id.
   * @param component The name of the spout or bolt.
   * @returns A promise that resolves once the error is stored and the clean-up has ended.
   * @throws {@link ValidationError} if a field of `report` is invalid.
   * @throws {@link SequenceOverflowError} if the component's node has used up its sequence numbers.
   * @throws The errors of any write: see {@link ClusterState}.
   *
   * @example
   * ```ts
   * await storm.errors.report('words-1', 'count', { error, host: 'storm-1', port: 6700 });
   * ```
   */
  async report(
    topology: string,
    component: string,
    report: ErrorReport,
    options: FenceOptions = {},
  ): Promise<void> {
    const { fence, signal } = checkOptions(options, ['fence', 'signal']);
    const errors = this.#of(topology, component);
    const { error, errorTimeSecs = Math.floor(wallTime() / 1000) } = { ...report };
    const record = {
      ...report,
      error: error instanceof Error || types.isNativeError(error) ? inspect(error) : error,
      errorTimeSecs,
    };
    const { data } = await errors.codec.encode(record, errors.path);
    const path = await this.layer.state.create(`${errors.path}/e`, data, {
      fence,
      signal,
      sequential: true,
      protected: true,
    });
    // The report is stored, so an abort only ends the wait for the trim.
    await abortable(this.#trimAfter(errors, baseName(path)), signal).catch(() => {});
  }

  /**
   * Reads a component's errors. An invalid record is left out, and reported on the `errors$` of the
   * `StormClusterState`.
   *
   * @param topology The topology's id.
   * @param component The name of the spout or bolt.
   * @returns At most ten errors, newest first. Their order is that in which ZooKeeper received
   * them.
   * @throws The errors of any read: see {@link ClusterState}.
   */
  async list(
    topology: string,
    component: string,
    options?: WaitOptions,
  ): Promise<ComponentError[]> {
    return newestErrors(await this.#of(topology, component).getAll(options));
  }

  /**
   * Reads a component's newest error.
   *
   * @param topology The topology's id.
   * @param component The name of the spout or bolt.
   * @returns The first entry of `list`, or `undefined` if the component has no errors.
   * @throws The errors of any read: see {@link ClusterState}.
   */
  async last(
    topology: string,
    component: string,
    options?: WaitOptions,
  ): Promise<ComponentError | undefined> {
    return (await this.list(topology, component, options))[0];
  }

  /**
   * Schedules a trim after the report `name`. A failed trim goes to `errors$` instead of being thrown,
   * because the report is already stored, and a caller that retried would store it twice.
   */
  #trimAfter(errors: Collection<ComponentError>, name: string): Promise<void> {
    let next = this.#nextTrims.get(errors.path);
    if (!next) {
      const reported: string[] = [];
      const trim = async (): Promise<void> => {
        await yieldToEventLoop();
        this.#nextTrims.delete(errors.path);
        await this.#trim(errors, reported).catch((error: unknown) => {
          if (!this.layer.lifetime.isOver) this.layer.report(error);
        });
      };
      next = { reported, done: this.#trims.enqueue(errors.path, trim) };
      this.#nextTrims.set(errors.path, next);
    }
    next.reported.push(name);
    return next.done;
  }

  /**
   * Deletes old errors. Each report deletes only the error that it pushes out of the newest ten, so
   * that clients do not all delete the same nodes. A few of the oldest errors are deleted too, in case
   * the reporters that should have deleted them have crashed.
   */
  async #trim(errors: Collection<ComponentError>, reported: string[]): Promise<void> {
    const pushedOut = new Set<unknown>(
      reported.map((name) => (sequenceOf(name) ?? 0) - MAX_ERRORS),
    );
    const outdated = inArrivalOrder(await errors.ids()).slice(0, -MAX_ERRORS);
    const ours = outdated.filter(
      (id, index) => index < MAX_ERRORS || pushedOut.has(sequenceOf(id)),
    );
    await mapInBulk(ours, (id) =>
      afterLostReplies(() => this.layer.state.deleteNode(errors.pathOf(id))),
    );
  }

  #of(topology: string, component: string): Collection<ComponentError> {
    return this.layer.collection(this.folder(topology, component), schemas.componentError);
  }
}

/** Given a component's errors by node name, returns the ten newest, newest first. */
export function newestErrors(errors: ReadonlyMap<string, ComponentError>): ComponentError[] {
  const newest = inArrivalOrder([...errors.keys()])
    .slice(-MAX_ERRORS)
    .reverse();
  return newest.flatMap((id) => errors.get(id) ?? []);
}
