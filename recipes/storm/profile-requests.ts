import type { FenceOptions } from '../../lib/index.js';
import type { WaitOptions } from '../../lib/support/index.js';
import type { Collection } from '../collections/collection.js';
import { GIVEN, parseWith } from '../support/json.js';
import { type ProfileRequest, schemas, type Worker } from './records.js';
import { Subtree, workerId } from './subtree.js';

/**
 * The pending requests to profile workers, like Storm's `/profilerconfigs`. A topology has at most
 * one request for each worker and action. Get it from {@link StormClusterState.profileRequests}.
 *
 * @category Storm's cluster state
 */
export class ProfileRequests extends Subtree {
  /**
   * Stores a request, replacing any request with the same worker and action.
   *
   * @param topology The topology's id.
   * @returns A promise that resolves once the request is stored.
   * @throws {@link ValidationError} if a field of `request` is invalid.
   * @throws The errors of any write: see {@link ClusterState}.
   */
  async set(topology: string, request: ProfileRequest, options?: FenceOptions): Promise<void> {
    await this.#of(topology).set(this.#idOf(request), request, options);
  }

  /**
   * Reads all requests of a topology. An invalid record is left out, and reported on the `errors$`
   * of the `StormClusterState`.
   *
   * @param topology The topology's id.
   * @returns The requests. They are not in the order in which they were made.
   * @throws The errors of any read: see {@link ClusterState}.
   */
  async list(topology: string, options?: WaitOptions): Promise<ProfileRequest[]> {
    return [...(await this.#of(topology).getAll(options)).values()];
  }

  /**
   * Reads the requests for one worker of a topology.
   *
   * @param topology The topology's id.
   * @returns The requests of `list` whose `nodeInfo` is this worker.
   * @throws {@link ValidationError} if `worker` is not a valid {@link Worker}.
   * @throws The errors of any read: see {@link ClusterState}.
   */
  async listForWorker(
    topology: string,
    worker: Worker,
    options?: WaitOptions,
  ): Promise<ProfileRequest[]> {
    const wanted = workerId(worker);
    return (await this.list(topology, options)).filter(
      ({ nodeInfo }) => workerId(nodeInfo) === wanted,
    );
  }

  /**
   * Deletes the request that has the same worker and action as `request`. It is not an error if
   * there is none.
   *
   * @param topology The topology's id.
   * @returns A promise that resolves once the request is gone.
   * @throws {@link ValidationError} if a field of `request` is invalid.
   * @throws The errors of any write: see {@link ClusterState}.
   */
  async delete(topology: string, request: ProfileRequest, options?: FenceOptions): Promise<void> {
    await this.#of(topology).delete(this.#idOf(request), options);
  }

  #of(topology: string): Collection<ProfileRequest> {
    return this.layer.collection(this.folder(topology), schemas.profileRequest);
  }

  /**
   * Returns a request's id. It is a JSON array, because with a plain separator two different pairs of
   * node and action could give the same id.
   */
  #idOf(request: ProfileRequest): string {
    const { nodeInfo, action } = parseWith(schemas.profileRequest, request, GIVEN, this.path);
    return JSON.stringify([nodeInfo.node, nodeInfo.port, action]);
  }
}
