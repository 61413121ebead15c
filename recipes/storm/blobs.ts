import { refuseOptions, type WaitOptions } from '../../lib/support/index.js';
import type { Collection } from '../collections/collection.js';
import { type BlobReplica, schemas } from './records.js';
import { Subtree } from './subtree.js';

/** Storm's `/blobstore`: which nimbus has which version of each blob. Its ids are the blobs' keys. */
export class Blobs extends Subtree {
  /** The highest version given out for each key. It outlives `tearDown`. */
  readonly keyVersions: Collection<number> = this.layer.collection(
    this.layer.ownPath('blob-key-versions'),
    schemas.keyVersion,
  );

  /** A blob's replicas, by nimbus. Each returns after an expiry, but not after `tearDown`. */
  replicas(key: string, ...extra: []): Collection<BlobReplica> {
    refuseOptions('replicas', extra);
    const storage = { ephemeral: true, untilDeleted: true };
    return this.layer.collection(this.folder(key), schemas.blobReplica, storage);
  }

  /** Says that a nimbus has this version, in place of any that it had. */
  async announce(
    key: string,
    nimbus: string,
    version: number,
    options?: WaitOptions,
  ): Promise<void> {
    await this.replicas(key).set(nimbus, { version }, options);
  }
}
