import { extendedWrites, ownedBy } from '../../lib/for-recipes.js';
import type { ClusterState } from '../../lib/index.js';
import {
  checkOptions,
  deepCopy,
  frozen,
  type Owner,
  refuseOptions,
  Resource,
  type WaitOptions,
} from '../../lib/support/index.js';
import type { ServiceDetails, ServiceInstance } from './instance-types.js';
import { decodeInstance, encodeInstance, withDetails } from './service-instance.js';

export const DETAILS = [
  'address',
  'port',
  'sslPort',
  'payload',
  'uriSpec',
  'enabled',
  'spring',
] as const;

/**
 * The registration of one service instance, as {@link ServiceDiscovery.register} returns it. Its
 * node is created again after a session expiry.
 *
 * The client's `close` removes the node before it waits for running work, so that a process which
 * is shutting down attracts no more traffic.
 *
 * @category Groups and discovery
 */
export class ServiceRegistration extends Resource {
  readonly #state: ClusterState;
  readonly #path: string;
  readonly #onClosed: () => void;
  #instance: ServiceInstance;

  /** @internal */
  constructor(
    state: ClusterState,
    path: string,
    instance: ServiceInstance,
    owner: Owner,
    onClosed: () => void,
  ) {
    super(owner, `The registration of ${path}`, path);
    this.#state = ownedBy(state, this);
    this.#path = path;
    this.#instance = frozen(instance);
    this.#onClosed = onClosed;
    // An instance that is draining must attract no more traffic.
    this.scope.closing.onEnd(() => void owner.scope.track(this.close()));
  }

  /** The instance, as this registration last wrote it. The object is frozen. */
  get instance(): ServiceInstance {
    return this.#instance;
  }

  /**
   * @internal Creates the node. If a crashed process left a node at the path, this waits for that node
   * to expire, without reading it.
   */
  async register(options: WaitOptions): Promise<void> {
    await this.#state.setEphemeralNode(this.#path, encodeInstance(this.#instance), options);
  }

  /**
   * Changes the given details, and keeps the others.
   *
   * @returns Resolves once the change is stored.
   * @throws {@link ValidationError} if a field is wrong, or is one that a Java client could not
   *   read.
   * @throws {@link InvalidOptionError} if `spring` is given with a `payload`, or a Spring instance
   *   would be left without any port.
   * @throws {@link NodeExistsError} if the node was lost, and another process has taken the id.
   * @throws {@link ContentionError} if other writers kept coming first until the call's time was
   *   up.
   * @throws The errors of any write: see {@link ClusterState}.
   */
  async update(details: ServiceDetails, options: WaitOptions = {}): Promise<void> {
    const given = deepCopy({ ...checkOptions(details, DETAILS) });
    checkOptions(options, ['signal']);
    // The change starts from the node's data rather than from `instance`, so that each update builds on
    // all earlier ones.
    const change = (old: Buffer | undefined): string =>
      encodeInstance(withDetails(this.#readOrLastWritten(old), given, this.#path));
    const written = await extendedWrites(this.#state).update(this.#path, change, options, {
      keep: {},
    });
    this.#instance = frozen(decodeInstance(written as Buffer, this.#path));
  }

  /**
   * Removes the instance, as `close` does. A second call waits for the first.
   *
   * @returns Resolves once the node is deleted. It does not wait out an outage: the node is then
   *   deleted once the client has reconnected.
   * @throws {@link NoAuthError} if an ACL denies deleting the node.
   * @throws {@link InvalidOptionError} if it is given options, as it takes none.
   */
  async unregister(...extra: []): Promise<void> {
    refuseOptions('unregister', extra);
    return this.close();
  }

  protected override shutDown(): Promise<void> {
    this.#onClosed();
    return this.#state.releaseEphemeralNode(this.#path);
  }

  /**
   * Decodes the node's data. It falls back to the last written instance, so that a node which somebody
   * has damaged does not make every update fail.
   */
  #readOrLastWritten(data: Buffer | undefined): ServiceInstance {
    try {
      return data ? decodeInstance(data, this.#path) : this.#instance;
    } catch (error) {
      this.report(error);
      return this.#instance;
    }
  }
}
