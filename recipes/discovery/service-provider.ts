import { randomInt } from 'node:crypto';
import { performance } from 'node:perf_hooks';
import type { ClusterState } from '../../lib/index.js';
import {
  abortable,
  type CacheFileOptions,
  checkChoice,
  checkFunction,
  checkInteger,
  checkNonEmpty,
  checkOptions,
  checkString,
  type Owner,
  refuseOptions,
  Resource,
  type WaitOptions,
} from '../../lib/support/index.js';
import { CollectionCache } from '../collections/collection-cache.js';
import type { ServiceInstance } from './instance-types.js';
import { decodeInstance } from './service-instance.js';
import { isDrainedInSpring } from './spring.js';

/**
 * The options of {@link ServiceDiscovery.provider}.
 *
 * @category Groups and discovery
 */
export interface ProviderOptions extends CacheFileOptions {
  /** How `get` picks among the eligible instances. Default `'round-robin'`. */
  strategy?: 'round-robin' | 'random';
  /** How long an instance is skipped after `noteError`, in milliseconds. Default 30,000. */
  downMs?: number;
  /**
   * Tells whether an instance may be picked. It is called again on each `get`, which rejects with
   * whatever it throws. By default, every instance passes.
   */
  filter?: (instance: ServiceInstance) => boolean;
}

/**
 * Picks an instance of one service, from a copy of the instances that a watch keeps up to date. It
 * skips instances that are disabled, or that Spring has marked as not `UP`. During an outage it
 * picks from the last known instances. {@link ServiceDiscovery.provider} makes one.
 *
 * @example
 * ```ts
 * const billing = discovery.provider('billing');
 * const instance = await billing.get();
 * if (instance) await call(instance).catch(() => billing.noteError(instance));
 * ```
 *
 * @category Groups and discovery
 */
export class ServiceProvider extends Resource {
  readonly #openCache: () => Promise<CollectionCache<ServiceInstance>>;
  #loading: Promise<CollectionCache<ServiceInstance>> | undefined;
  #cache: CollectionCache<ServiceInstance> | undefined;
  /** The instances sorted by id, and the cache's snapshot that they are from. */
  #sorted: { from: unknown; instances: ServiceInstance[] } | undefined;
  readonly #downUntil = new Map<string, number>();
  readonly #isRandom: boolean;
  readonly #downMs: number;
  readonly #filter: (instance: ServiceInstance) => boolean;
  #lastId: string | undefined;

  /** @internal `path` is the service's node. */
  constructor(state: ClusterState, path: string, options: ProviderOptions, owner: Owner) {
    super(owner, 'The service provider');
    const {
      strategy = 'round-robin',
      downMs = 30_000,
      filter = () => true,
      file,
    } = checkOptions(options, ['strategy', 'downMs', 'filter', 'file']);
    this.#isRandom = checkChoice('strategy', strategy, ['round-robin', 'random']) === 'random';
    this.#downMs = checkInteger('downMs', downMs, 0);
    this.#filter = checkFunction('filter', filter);
    if (file !== undefined) checkNonEmpty('file', file);
    const format = { key: (id: string) => id, decode: decodeInstance };
    this.#openCache = () => CollectionCache.load(this, state, path, format, { file });
    void this.#load();
  }

  /**
   * Whether the provider may be missing changes: it has not loaded yet, has started from its file,
   * or the client is not connected to a quorum.
   */
  get isStale(): boolean {
    return this.#cache?.isStale ?? true;
  }

  /**
   * Picks an instance. It waits for ZooKeeper only until the instances have first been loaded. That
   * wait has no time limit, so pass a `signal` or give the provider a `file`.
   *
   * @returns An instance, or `undefined` if none is eligible.
   * @throws {@link NoAuthError} if the login fails, or an ACL denies reading the service's
   *   directory. The next call tries again.
   * @throws {@link ClosedError} if the provider, its `ServiceDiscovery` or the client is closed.
   * @throws {@link InvalidOptionError} if an option is wrong.
   * @throws Whatever `filter` throws.
   * @throws The signal's reason, if it aborts first.
   */
  async get(options: WaitOptions = {}): Promise<ServiceInstance | undefined> {
    const { signal } = checkOptions(options, ['signal']);
    const all = this.#sortedById((await abortable(this.#load(), signal, this.lifetime)).all);
    for (const [id, until] of this.#downUntil) {
      if (until <= performance.now()) this.#downUntil.delete(id);
    }
    const eligible = all.filter(
      (each) => each.enabled && !isDrainedInSpring(each) && this.#filter(each),
    );
    const usable = eligible.filter(({ id }) => !this.#downUntil.has(id));
    if (usable.length === 0) {
      // Every eligible instance has failed recently. The one that failed longest ago may have
      // recovered, which is better than returning none.
      const downUntil = ({ id }: ServiceInstance): number => this.#downUntil.get(id) ?? 0;
      return eligible.sort((a, b) => downUntil(a) - downUntil(b))[0];
    }
    if (this.#isRandom) return usable[randomInt(usable.length)];
    // The rotation goes by id rather than by index, so that no instance is skipped when the list
    // changes.
    const next =
      usable.find(({ id }) => this.#lastId === undefined || id > this.#lastId) ?? usable[0];
    this.#lastId = next?.id;
    return next;
  }

  /**
   * Marks an instance as failed, so that this provider skips it for `downMs`. If all eligible
   * instances are marked, {@link get} returns the one that failed longest ago.
   *
   * @throws {@link InvalidOptionError} if `instance` has no string `id`, or options follow it.
   */
  noteError(instance: Pick<ServiceInstance, 'id'>, ...extra: []): void {
    refuseOptions('noteError', extra);
    const id = checkString("The instance's id", instance?.id);
    this.#downUntil.set(id, performance.now() + this.#downMs);
  }

  /**
   * A load that fails, as on a wrong password, makes `get` throw. The next `get` loads again, and so
   * does the first after the cache's watch has failed.
   */
  #load(): Promise<CollectionCache<ServiceInstance>> {
    if (!this.#loading) {
      const forget = (): void => void (this.#loading = undefined);
      this.#loading = this.#openCache();
      this.#loading.then((cache) => (this.#cache = cache).lifetime.onEnd(forget), forget);
    }
    return this.#loading;
  }

  #sortedById(all: ReadonlyMap<string, ServiceInstance>): ServiceInstance[] {
    if (this.#sorted?.from !== all) {
      const instances = [...all.values()].sort((a, b) => Number(a.id > b.id) - Number(a.id < b.id));
      this.#sorted = { from: all, instances };
    }
    return this.#sorted.instances;
  }
}
