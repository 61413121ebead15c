import type { WaitOptions } from '../../lib/support/index.js';
import { CollectionReader } from '../collections/collection-reader.js';
import { findTopology } from '../storm/topologies.js';
import type { LiveTopology } from './records.js';

/**
 * Reads Storm's `/storms`, which has one record for each topology until Nimbus has finished killing
 * it. Get it from {@link LiveStorm.topologies}.
 *
 * @category A live Storm
 */
export class LiveTopologies extends CollectionReader<LiveTopology> {
  /**
   * Finds a topology by the name under which it was submitted. It reads all topologies.
   *
   * @returns The topology's id, or `undefined` if none has this name.
   * @throws The errors of any read: see `ClusterState`.
   */
  findByName(name: string, options?: WaitOptions): Promise<string | undefined> {
    return findTopology(this, name, options);
  }
}
