import { type FenceOptions, NodeExistsError, type WriteOptions } from '../../lib/index.js';
import {
  checkInteger,
  checkOptions,
  deepCopy,
  mapInBulk,
  type WaitOptions,
  wallTime,
} from '../../lib/support/index.js';
import type { Collection } from '../collections/collection.js';
import { GIVEN, parseWith } from '../support/json.js';
import { schemas, type WorkerKey } from './records.js';
import { Subtree } from './subtree.js';

/**
 * Versioned secret keys for each topology and service, like Storm's `/secretkeys`. An ACL hides
 * each key from other identities: see {@link CollectionOptions.secret}. Get it from
 * {@link StormClusterState.workerKeys}.
 *
 * @category Storm's cluster state
 */
export class WorkerKeys extends Subtree {
  /**
   * Stores a new version of a key. It never replaces a version, because workers may already hold
   * that key.
   *
   * @param service The name of the service that the key is for, such as `NIMBUS`.
   * @param topology The topology's id.
   * @param version A whole number of at least 0, usually from `nextVersion`.
   * @param options An `acl` replaces the creator-only ACL. It may be combined with a `fence`.
   * @returns A promise that resolves once the key is stored.
   * @throws {@link NodeExistsError} if this version exists.
   * @throws {@link ValidationError} if a field of `key` is invalid.
   * @throws {@link NoAuthError} if the client has no identity.
   * @throws {@link UnsupportedError} if the client uses the native driver.
   * @throws The errors of any write: see {@link ClusterState}.
   */
  async add(
    service: string,
    topology: string,
    version: number,
    key: WorkerKey,
    options: WriteOptions = {},
  ): Promise<void> {
    const keys = this.#of(service, topology);
    const id = idOf(version);
    const path = keys.pathOf(id);
    key = deepCopy(parseWith(schemas.workerKey, key, GIVEN, path));
    if (checkOptions(options, ['acl', 'fence', 'signal']).fence !== undefined) {
      return keys.create(id, key, options);
    }
    // Unlike a create, an update also fills a node that an interrupted write has left empty.
    const onlyIfNew = (old?: WorkerKey): WorkerKey => {
      if (!old) return key;
      throw new NodeExistsError(`The key version already exists: ${path}`, { path });
    };
    await keys.update(id, onlyIfNew, options);
  }

  /**
   * Reads one version of a key, whether it has expired or not.
   *
   * @param service The name of the service that the key is for.
   * @param topology The topology's id.
   * @returns The key, or `undefined` if there is no such version.
   * @throws {@link ValidationError} if the stored key is invalid.
   * @throws The errors of any read: see {@link ClusterState}.
   */
  async get(
    service: string,
    topology: string,
    version: number,
    options?: WaitOptions,
  ): Promise<WorkerKey | undefined> {
    return this.#of(service, topology).get(idOf(version), options);
  }

  /**
   * Finds the version for the next `add`. It reserves nothing, so two callers may get the same
   * number. A number comes again if the highest versions have been deleted.
   *
   * @param service The name of the service that the key is for.
   * @param topology The topology's id.
   * @returns One more than the highest stored version, or 0 if there is none.
   * @throws The errors of any read: see {@link ClusterState}.
   */
  async nextVersion(service: string, topology: string, options?: WaitOptions): Promise<number> {
    const versions = (await this.#of(service, topology).ids(options)).map(Number);
    return versions.filter(Number.isInteger).reduce((max, each) => Math.max(max, each), -1) + 1;
  }

  /**
   * Deletes a topology's keys that have expired by this host's clock, for all services. A key that
   * is invalid, or that an ACL hides, stays and is reported on the `errors$` of the
   * `StormClusterState`.
   *
   * @param topology The topology's id.
   * @returns A promise that resolves once the expired keys are gone.
   * @throws The errors of any write: see {@link ClusterState}.
   */
  async removeExpired(topology: string, options: FenceOptions = {}): Promise<void> {
    const { fence, signal } = checkOptions(options, ['fence', 'signal']);
    for (const service of await this.idsIn(this.folder(topology), { signal })) {
      const keys = this.#of(service, topology);
      const all = [...(await keys.getAll({ signal }))];
      const expired = all.filter(([, key]) => key.expirationTimeMillis <= wallTime());
      await mapInBulk(expired, ([id]) => keys.delete(id, { fence, signal }));
    }
  }

  #of(service: string, topology: string): Collection<WorkerKey> {
    const path = this.folder(topology, service);
    return this.layer.collection(path, schemas.workerKey, { secret: true });
  }
}

function idOf(version: number): string {
  return String(checkInteger('version', version, 0, Number.MAX_SAFE_INTEGER));
}
