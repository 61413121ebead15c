import { checkOptions } from '../../lib/checks.js';
import { Closeable } from '../../lib/closeable.js';
import type { ClusterState } from '../../lib/cluster-state.js';
import { WriteOrder } from '../../lib/operations/write-order.js';
import { type WaitOptions, withScope } from '../../lib/waiting.js';
import { Lifetime } from '../support/lifetime.js';
import {
  checkInstance,
  encodeInstance,
  type ServiceDetails,
  type ServiceInstance,
} from './service-instance.js';

export const DETAILS = ['address', 'port', 'sslPort', 'payload', 'uriSpec', 'enabled'] as const;

/** A registered instance. Its node returns by itself after an expiry. */
export class ServiceRegistration extends Closeable {
  readonly #state: ClusterState;
  readonly #path: string;
  readonly #lifetime: Lifetime;
  readonly #onClosed: () => void;
  readonly #order = new WriteOrder();
  #instance: ServiceInstance;

  /** @internal */
  constructor(
    state: ClusterState,
    path: string,
    instance: ServiceInstance,
    parent: AbortSignal,
    onClosed: () => void,
  ) {
    super();
    this.#state = state;
    this.#path = path;
    this.#instance = instance;
    this.#lifetime = new Lifetime(parent);
    this.#onClosed = onClosed;
  }

  /** As last written. */
  get instance(): ServiceInstance {
    return this.#instance;
  }

  /** Changes the given details, and keeps the others. */
  async update(details: ServiceDetails, options: WaitOptions = {}): Promise<void> {
    const given = Object.entries(checkOptions(details, DETAILS)).filter(([, v]) => v !== undefined);
    const signals = [checkOptions(options, ['signal']).signal, this.#lifetime.signal];
    await withScope(signals, ({ signal }) =>
      this.#order.inTurn(this.#path, async () => {
        const next = checkInstance({ ...this.#instance, ...Object.fromEntries(given) }, this.#path);
        const node = { signal, neverEmpty: true, containerParent: true };
        await this.#state.setEphemeralNode(this.#path, encodeInstance(next), node);
        this.#instance = next;
      }),
    );
  }

  unregister(): Promise<void> {
    return this.close();
  }

  protected shutDown(): Promise<void> {
    this.#lifetime.end(`The registration of ${this.#path}`, this.#path);
    this.#onClosed();
    return this.#state.releaseEphemeralNode(this.#path);
  }
}
