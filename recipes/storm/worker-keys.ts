import { checkInteger } from '../../lib/checks.js';
import { NodeExistsError } from '../../lib/errors.js';
import type { WriteOptions } from '../../lib/options.js';
import type { WaitOptions } from '../../lib/waiting.js';
import { Collection } from './collection.js';
import { ownParser } from './record-codec.js';
import { schemas, type WorkerKey } from './records.js';
import { Subtree } from './subtree.js';

/** Storm's `/secretkeys`: versioned keys for each topology and service, hidden from other clients. */
export class WorkerKeys extends Subtree {
  /** Throws `NodeExistsError` for a version in use, whose key workers may already hold. */
  async add(
    service: string,
    topology: string,
    version: number,
    key: WorkerKey,
    options?: WriteOptions,
  ): Promise<void> {
    const keys = this.#of(service, topology);
    const id = idOf(version);
    const path = keys.pathOf(id);
    const onlyIfNew = (old?: WorkerKey): WorkerKey => {
      if (!old) return key;
      throw new NodeExistsError(`The key version already exists: ${path}`, { path });
    };
    await keys.update(id, onlyIfNew, options);
  }

  async get(
    service: string,
    topology: string,
    version: number,
    options?: WaitOptions,
  ): Promise<WorkerKey | undefined> {
    return this.#of(service, topology).get(idOf(version), options);
  }

  /** One more than the highest version stored, or 0. */
  async nextVersion(service: string, topology: string, options?: WaitOptions): Promise<number> {
    const versions = (await this.#of(service, topology).ids(options)).map(Number);
    return versions.filter(Number.isInteger).reduce((max, each) => Math.max(max, each), -1) + 1;
  }

  async removeExpired(topology: string, options?: WaitOptions): Promise<void> {
    for (const service of await this.namesIn(this.folder(topology), options)) {
      const keys = this.#of(service, topology);
      for (const [id, key] of await keys.getAll(options)) {
        if (key.expirationTimeMillis <= Date.now()) await keys.delete(id, options);
      }
    }
  }

  #of(service: string, topology: string): Collection<WorkerKey> {
    const path = this.folder(topology, service);
    return new Collection(this.layer, path, ownParser(schemas.workerKey), { secret: true });
  }
}

function idOf(version: number): string {
  return String(checkInteger('version', version, 0, Number.MAX_SAFE_INTEGER));
}
