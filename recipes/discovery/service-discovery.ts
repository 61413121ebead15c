import { randomUUID } from 'node:crypto';
import { map, type Observable, takeUntil } from 'rxjs';
import {
  type ClusterState,
  InvalidDataError,
  NoAuthError,
  NodeExistsError,
} from '../../lib/index.js';
import {
  checkOptions,
  childPath,
  deepCopy,
  ignoring,
  mapInBulk,
  normalizePath,
  ofValues,
  quietOnClose,
  refuseOptions,
  Resource,
  type WaitOptions,
  wallTime,
} from '../../lib/support/index.js';
import { watchRecords } from '../collections/watch-records.js';
import { checkPlainState } from '../support/client.js';
import { localAddress } from '../support/local-address.js';
import { literalChild } from '../support/names.js';
import { afterFirstSession } from '../support/outages.js';
import type { NewServiceInstance, ServiceInstance } from './instance-types.js';
import { decodeInstance, withDetails } from './service-instance.js';
import { type ProviderOptions, ServiceProvider } from './service-provider.js';
import { DETAILS, ServiceRegistration } from './service-registration.js';

/**
 * Registers service instances and looks them up, compatible with Curator's `ServiceDiscovery`.
 * Closing it unregisters the instances that it registered, and closes its providers.
 *
 * @example
 * ```ts
 * await using discovery = new ServiceDiscovery(state, '/services');
 * await discovery.register({ name: 'api', port: 8080 });
 * const billing = await discovery.provider('billing').get();
 * ```
 *
 * @category Groups and discovery
 */
export class ServiceDiscovery extends Resource {
  readonly #state: ClusterState;
  readonly #basePath: string;
  readonly #registrations = new Map<string, ServiceRegistration>();

  /**
   * Makes a service discovery. It sends no request, and needs no start.
   *
   * @param basePath The directory of the services. An instance is stored at
   *   `<basePath>/<name>/<id>`.
   * @throws {@link InvalidOptionError} if `state` is not a `ClusterState` or has a default `signal`
   *   or `fence`, or if options follow the path.
   * @throws {@link InvalidPathError} if the path is malformed.
   */
  constructor(state: ClusterState, basePath: string, ...extra: []) {
    refuseOptions('new ServiceDiscovery', extra);
    super(checkPlainState(state), 'The service discovery');
    this.#state = state;
    this.#basePath = normalizePath(basePath);
  }

  /**
   * Registers an instance, as an ephemeral node that is created again after a session expiry. If a
   * crashed process left a node with the same id, it waits up to `operationTimeoutMs` for that node
   * to expire. If the client has never been connected, the call first waits for that, with no time
   * limit.
   *
   * @returns The registration, once its node exists.
   * @throws {@link NodeExistsError} if the id stays taken, or this client has already registered
   *   it.
   * @throws {@link ValidationError} if a field is wrong, or is one that a Java client could not
   *   read. One such instance would fail that client's query for the whole service.
   * @throws {@link InvalidOptionError} if `spring` is given with a `payload`, or without any port.
   * @throws {@link InvalidPathError} if `name` or `id` is not a valid node name.
   * @throws The errors of any write: see {@link ClusterState}.
   */
  register(instance: NewServiceInstance, options: WaitOptions = {}): Promise<ServiceRegistration> {
    return quietOnClose(this.#register(instance, options));
  }

  async #register(
    instance: NewServiceInstance,
    options: WaitOptions,
  ): Promise<ServiceRegistration> {
    const { signal } = checkOptions(options, ['signal']);
    checkOptions(instance, ['name', 'id', ...DETAILS]);
    const { name, id = randomUUID(), ...details } = instance;
    const path = literalChild(this.#servicePath(name), id, 'id');
    const describe = (given: typeof details): ServiceInstance => {
      const defaults = { address: localAddress(this.#state), registrationTimeUTC: wallTime() };
      return withDetails({ name, id, ...defaults }, given, path);
    };
    // A bad instance is refused at once, but the default address is known only after connecting.
    describe(details);
    const given = deepCopy(details);
    return afterFirstSession(this.#state, [signal, this.scope.closing], () =>
      this.#addRegistration(path, describe(given), { signal }),
    );
  }

  async #addRegistration(
    path: string,
    fields: ServiceInstance,
    options: WaitOptions,
  ): Promise<ServiceRegistration> {
    this.scope.closing.throwIfOver();
    if (this.#registrations.has(path)) {
      throw new NodeExistsError(`${path} is already registered; update that registration`, {
        path,
      });
    }
    const registration = new ServiceRegistration(this.#state, path, fields, this, () =>
      this.#registrations.delete(path),
    );
    this.#registrations.set(path, registration);
    await registration.register(options).catch(async (error: unknown) => {
      await registration.close();
      throw error;
    });
    return registration;
  }

  /**
   * Lists the services that have at least one instance, and any whose directory an ACL hides.
   *
   * @returns The services' names, sorted.
   * @throws The errors of any read: see {@link ClusterState}.
   */
  async names(options: WaitOptions = {}): Promise<string[]> {
    options = { ...checkOptions(options, ['signal']) };
    const names = await this.#state.getChildren(this.#basePath, options);
    // A service's directory stays after its last instance has gone, so empty ones are left out. A
    // directory that an ACL hides may have instances, so it is listed.
    const isEmpty = await mapInBulk(names, (name) =>
      this.#state
        .getNode(childPath(this.#basePath, name), options)
        .then((node) => !node?.stat.numChildren, ignoring(NoAuthError)),
    );
    return names.filter((_, index) => !isEmpty[index]);
  }

  /**
   * Reads a service's instances, including disabled ones. An instance that is damaged, or that an
   * ACL hides, is left out and reported on `errors$`.
   *
   * @param name The name of the service.
   * @returns The instances, sorted by id. The list is empty for an unknown service.
   * @throws The errors of any read: see {@link ClusterState}.
   */
  async instances(name: string, options: WaitOptions = {}): Promise<ServiceInstance[]> {
    options = { ...checkOptions(options, ['signal']) };
    const service = this.#servicePath(name);
    const read = async (path: string): Promise<ServiceInstance[]> => {
      try {
        const data = await this.#state.getData(path, options);
        return data ? [decodeInstance(data, path)] : [];
      } catch (error) {
        if (!(error instanceof InvalidDataError || error instanceof NoAuthError)) throw error;
        this.report(error);
        return [];
      }
    };
    const ids = await this.#state.getChildren(service, options);
    return byId((await mapInBulk(ids, (id) => read(childPath(service, id)))).flat());
  }

  /**
   * Watches a service's instances.
   *
   * @param name The name of the service.
   * @returns An observable that emits what {@link instances} returns, now and after each change. It
   *   completes when this object or its client is closed. It fails with {@link NoAuthError} if an
   *   ACL denies reading the service's directory.
   * @throws {@link InvalidPathError} if `name` is not a valid node name.
   * @throws {@link InvalidOptionError} if `name` is empty or not a string, or options follow it.
   */
  watch(name: string, ...extra: []): Observable<ServiceInstance[]> {
    refuseOptions('watch', extra);
    const format = { key: (id: string) => id, decode: decodeInstance };
    return ofValues(
      watchRecords(this.#state, this.#servicePath(name), format, this.report).pipe(
        map((instances) => byId([...instances.values()])),
        takeUntil(this.lifetime.ended$),
      ),
    );
  }

  /**
   * Opens a provider, which picks one of the service's instances on each `get`.
   *
   * @param name The name of the service.
   * @returns A new provider, which has begun to load the instances. It watches them until it is
   *   closed, so keep it and use it for many calls.
   * @throws {@link InvalidPathError} if `name` is not a valid node name.
   * @throws {@link InvalidOptionError} if `name` is empty or not a string, or an option is wrong.
   */
  provider(name: string, options: ProviderOptions = {}): ServiceProvider {
    return new ServiceProvider(this.#state, this.#servicePath(name), options, this);
  }

  protected override async shutDown(): Promise<void> {
    await Promise.all([...this.#registrations.values()].map((each) => each.close()));
  }

  #servicePath(name: string): string {
    return literalChild(this.#basePath, name, 'name');
  }
}

function byId(instances: ServiceInstance[]): ServiceInstance[] {
  return instances.sort((a, b) => Number(a.id > b.id) - Number(a.id < b.id));
}
