import { NoNodeError } from '../../lib/errors.js';
import type { WaitOptions } from '../../lib/waiting.js';
import { Collection } from './collection.js';
import type { Topology, TopologyStatus } from './records.js';

/** Storm's `/storms`: one record for each running topology. */
export class Topologies extends Collection<Topology> {
  /** Stores a topology, as `ACTIVE` unless it says otherwise. */
  async activate(
    id: string,
    topology: Omit<Topology, 'status'> & { status?: TopologyStatus },
    options?: WaitOptions,
  ): Promise<void> {
    await this.set(id, { ...topology, status: topology?.status ?? 'ACTIVE' }, options);
  }

  /**
   * Atomically replaces the given fields. `componentExecutors` and `componentDebug` are merged by
   * component, and a new status moves the old one to `prevStatus`.
   */
  merge(id: string, changes: Partial<Topology>, options?: WaitOptions): Promise<Topology> {
    const apply = (old: Topology | undefined): Topology => {
      const path = this.pathOf(id);
      if (!old) throw new NoNodeError(`No such topology: ${path}`, { path });
      const given = Object.entries(changes).filter(([, value]) => value !== undefined);
      const next: Topology = { ...old, ...Object.fromEntries(given) };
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

  /** The id of the topology with this name. */
  async findByName(name: string, options?: WaitOptions): Promise<string | undefined> {
    return [...(await this.getAll(options))].find(([, topology]) => topology.name === name)?.[0];
  }
}
