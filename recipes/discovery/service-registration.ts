import { type ClusterState, internalsOf } from '../../lib/index.js';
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

/** A registered instance. Its node returns by itself after an expiry. */
export class ServiceRegistration extends Resource {
  readonly #state: ClusterState;
  readonly #path: string;
  readonly #onClosed: () => void;
  readonly #extras = { until: this.lifetime, keep: { owner: this } };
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
    this.#state = state;
    this.#path = path;
    this.#instance = frozen(instance);
    this.#onClosed = onClosed;
  }

  /** As last written. */
  get instance(): ServiceInstance {
    return this.#instance;
  }

  /** @internal It waits for a crashed predecessor's node to expire, without reading it. */
  async register(options: WaitOptions): Promise<void> {
    const { writes } = internalsOf(this.#state);
    await writes.setData(this.#path, encodeInstance(this.#instance), options, this.#extras);
  }

  /** Changes the given details, and keeps the others. */
  async update(details: ServiceDetails, options: WaitOptions = {}): Promise<void> {
    const given = deepCopy({ ...checkOptions(details, DETAILS) });
    checkOptions(options, ['signal']);
    const { writes } = internalsOf(this.#state);
    // From the node and not from `instance`, so that each update builds on all earlier ones.
    const change = (old: Buffer | undefined): string =>
      encodeInstance(withDetails(this.#readOrLastWritten(old), given, this.#path));
    const written = await writes.update(this.#path, change, options, this.#extras);
    this.#instance = frozen(decodeInstance(written as Buffer, this.#path));
  }

  async unregister(...extra: []): Promise<void> {
    refuseOptions('unregister', extra);
    return this.close();
  }

  protected override shutDown(): Promise<void> {
    this.#onClosed();
    return internalsOf(this.#state).releaseKept(this, this.#path);
  }

  /** A node that somebody has damaged must not make every update fail. */
  #readOrLastWritten(data: Buffer | undefined): ServiceInstance {
    try {
      return data ? decodeInstance(data, this.#path) : this.#instance;
    } catch (error) {
      this.report(error);
      return this.#instance;
    }
  }
}
