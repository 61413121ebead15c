import type { WaitOptions } from '../../lib/support/index.js';
import { CollectionReader } from '../collections/collection-reader.js';
import { findTopology } from '../storm/topologies.js';
import type { LiveTopology } from './records.js';

/** Storm's `/storms`: one record for each topology, until Nimbus has carried out its kill. */
export class LiveTopologies extends CollectionReader<LiveTopology> {
  /** The id of the topology with this name. */
  findByName(name: string, options?: WaitOptions): Promise<string | undefined> {
    return findTopology(this, name, options);
  }
}
