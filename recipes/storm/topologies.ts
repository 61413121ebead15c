import { type FenceOptions, NoNodeError } from '../../lib/index.js';
import { checkString, deepCopy, type WaitOptions } from '../../lib/support/index.js';
import { Collection } from '../collections/collection.js';
import type { CollectionReader } from '../collections/collection-reader.js';
import { GIVEN, parseWith } from '../support/json.js';
import { schemas, type Topology, type TopologyStatus } from './records.js';

/**
 * The collection of submitted topologies by id, like Storm's `/storms`. Get it from
 * {@link StormClusterState.topologies}.
 *
 * @example
 * ```ts
 * await storm.topologies.activate('words-1', { name: 'words', numWorkers: 2 });
 * await storm.topologies.merge('words-1', { status: 'INACTIVE' });
 * ```
 *
 * @category Storm's cluster state
 */
export class Topologies extends Collection<Topology> {
  /**
   * Stores a topology, replacing any record with this id. Its status is `ACTIVE` unless `topology`
   * gives another.
   *
   * @returns A promise that resolves once the record is stored.
   * @throws {@link ValidationError} if a field of `topology` is invalid.
   * @throws The errors of any write: see {@link ClusterState}.
   */
  async activate(
    id: string,
    topology: Omit<Topology, 'status'> & { status?: TopologyStatus },
    options?: FenceOptions,
  ): Promise<void> {
    await this.set(id, { ...topology, status: topology?.status ?? 'ACTIVE' }, options);
  }

  /**
   * Atomically replaces some fields of a topology. `componentExecutors` and `componentDebug` are
   * merged by component. A new status moves the old one to `prevStatus`, unless `changes` gives
   * that too.
   *
   * @param changes The fields to replace. A field that is `undefined` is left as it is.
   * @returns The topology as it is after the change.
   * @throws {@link NoNodeError} if there is no topology with this id.
   * @throws {@link ValidationError} if the stored record or a field of `changes` is invalid.
   * @throws Any other error of {@link Collection.update}.
   * @throws The errors of any write: see {@link ClusterState}.
   */
  async merge(id: string, changes: Partial<Topology>, options?: FenceOptions): Promise<Topology> {
    const path = this.pathOf(id);
    changes = deepCopy(parseWith(schemas.object, changes, GIVEN, path));
    const fields = Object.entries(changes);
    const given = Object.fromEntries(fields.filter(([, value]) => value !== undefined));
    const apply = (old: Topology | undefined): Topology => {
      if (!old) throw new NoNodeError(`No such topology: ${path}`, { path });
      // Checked before the merge by component, which would hide a field of the wrong type.
      const next = parseWith(schemas.topology, { ...old, ...given }, GIVEN, path);
      if (next.status !== old.status) next.prevStatus = changes.prevStatus ?? old.status;
      if (changes.componentExecutors) {
        next.componentExecutors = { ...old.componentExecutors, ...changes.componentExecutors };
      }
      if (changes.componentDebug) {
        const debug = Object.entries(changes.componentDebug).map(
          ([name, each]) => [name, { ...old.componentDebug?.[name], ...each }] as const,
        );
        next.componentDebug = { ...old.componentDebug, ...Object.fromEntries(debug) };
      }
      return next;
    };
    return this.update(id, apply, options);
  }

  /**
   * Finds a topology by its name. It reads all topologies.
   *
   * @returns The topology's id, or `undefined` if none has this name. If several have, the id that
   * sorts first.
   * @throws The errors of any read: see {@link ClusterState}.
   */
  findByName(name: string, options?: WaitOptions): Promise<string | undefined> {
    return findTopology(this, name, options);
  }
}

export async function findTopology(
  topologies: CollectionReader<Topology>,
  name: string,
  options?: WaitOptions,
): Promise<string | undefined> {
  checkString('name', name);
  return [...(await topologies.getAll(options))].find(([, each]) => each.name === name)?.[0];
}
