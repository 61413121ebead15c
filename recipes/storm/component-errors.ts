import { inspect } from 'node:util';
import { checkOptions } from '../../lib/checks.js';
import type { WaitOptions } from '../../lib/waiting.js';
import { toJson } from '../support/json.js';
import { inArrivalOrder } from '../tickets/line.js';
import { Collection } from './collection.js';
import { encodeRecord, ownParser } from './record-codec.js';
import { type ComponentError, schemas } from './records.js';
import { Subtree } from './subtree.js';

const KEPT = 10;
const parse = ownParser(schemas.componentError);

export interface ErrorReport extends Omit<ComponentError, 'error' | 'errorTimeSecs'> {
  /** An `Error` is stored with its stack and cause. */
  error: string | Error;
  /** By default, now. */
  errorTimeSecs?: number;
}

/** Storm's `/errors`: the ten newest errors of each component. They outlive their reporter. */
export class ComponentErrors extends Subtree {
  async report(
    topology: string,
    component: string,
    report: ErrorReport,
    options: WaitOptions = {},
  ): Promise<void> {
    const { signal } = checkOptions(options, ['signal']);
    const errors = this.#of(topology, component);
    const { error, errorTimeSecs = Math.floor(Date.now() / 1000) } = { ...report };
    const record = {
      ...report,
      error: error instanceof Error ? inspect(error) : error,
      errorTimeSecs,
    };
    const { json } = await encodeRecord(parse, toJson(record, errors.path), errors.path);
    await this.layer.state.create(`${errors.path}/e`, json, {
      sequential: true,
      protected: true,
      signal,
    });
    const outdated = inArrivalOrder(await errors.ids(options)).slice(0, -KEPT);
    await Promise.all(outdated.map((id) => errors.delete(id, options)));
  }

  /** Newest first, in the order in which ZooKeeper received them. */
  async list(
    topology: string,
    component: string,
    options?: WaitOptions,
  ): Promise<ComponentError[]> {
    const errors = await this.#of(topology, component).getAll(options);
    const newest = inArrivalOrder([...errors.keys()])
      .slice(-KEPT)
      .reverse();
    return newest.flatMap((id) => errors.get(id) ?? []);
  }

  async last(
    topology: string,
    component: string,
    options?: WaitOptions,
  ): Promise<ComponentError | undefined> {
    return (await this.list(topology, component, options))[0];
  }

  #of(topology: string, component: string): Collection<ComponentError> {
    return new Collection(this.layer, this.folder(topology, component), parse);
  }
}
