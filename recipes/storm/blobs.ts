import { refuseOptions, type WaitOptions } from '../../lib/support/index.js';
import type { Collection } from '../collections/collection.js';
import { type BlobReplica, schemas } from './records.js';
import { Subtree } from './subtree.js';

/**
 * The record of which Nimbus has which version of each blob, like Storm's `/blobstore`. It does not
 * store the blobs themselves. The ids of `ids`, `setUp` and `tearDown` are the blobs' keys. Get it
 * from {@link StormClusterState.blobs}.
 *
 * @category Storm's cluster state
 */
export class Blobs extends Subtree {
  /**
   * The highest version that has been given out for each blob, by key. Your application writes
   * these records: `announce` and `tearDown` leave them alone.
   */
  readonly keyVersions: Collection<number> = this.layer.collection(
    this.layer.builtInPath('blob-key-versions'),
    schemas.keyVersion,
  );

  /**
   * Opens the collection of a blob's replicas. This sends no request.
   *
   * @param key The blob's key.
   * @returns The replicas, by Nimbus. Each is an ephemeral record, which is restored after a
   * session expiry but not after `tearDown`.
   * @throws {@link InvalidOptionError} if `key` is not a string.
   */
  replicas(key: string, ...extra: []): Collection<BlobReplica> {
    refuseOptions('replicas', extra);
    const storage = { ephemeral: true, untilDeleted: true };
    return this.layer.collection(this.folder(key), schemas.blobReplica, storage);
  }

  /**
   * Records that a Nimbus has this version of a blob, replacing any version that it had before. The
   * record is ephemeral.
   *
   * @param key The blob's key.
   * @param nimbus The name of the Nimbus, which becomes the record's id in `replicas`.
   * @returns A promise that resolves once the record is stored.
   * @throws {@link ValidationError} if `version` is not a whole number of at least 0.
   * @throws {@link NodeExistsError} if another owner has this record. Another session is given
   * `operationTimeoutMs` to lose it.
   * @throws The errors of any write: see {@link ClusterState}.
   */
  async announce(
    key: string,
    nimbus: string,
    version: number,
    options?: WaitOptions,
  ): Promise<void> {
    await this.replicas(key).set(nimbus, { version }, options);
  }
}
