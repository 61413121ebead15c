import { randomUUID } from 'node:crypto';
import { map, type Observable, takeUntil } from 'rxjs';
import { checkOptions } from '../../lib/checks.js';
import { Closeable } from '../../lib/closeable.js';
import { clientOf, type ClusterState } from '../../lib/cluster-state.js';
import { InvalidDataError, NoAuthError, NodeExistsError } from '../../lib/errors.js';
import { childPath, normalizePath } from '../../lib/paths.js';
import type { WaitOptions } from '../../lib/waiting.js';
import { ErrorStream } from '../support/error-stream.js';
import { Lifetime } from '../support/lifetime.js';
import { localAddress } from '../support/local-address.js';
import { literalChild } from '../support/names.js';
import { watchRecords } from '../support/watch-records.js';
import {
  checkInstance,
  decodeInstance,
  type NewServiceInstance,
  type ServiceInstance,
} from './service-instance.js';
import { type ProviderOptions, ServiceProvider } from './service-provider.js';
import { DETAILS, ServiceRegistration } from './service-registration.js';

/** Curator's `ServiceDiscovery`. Closing it unregisters what it registered. */
export class ServiceDiscovery extends Closeable {
  readonly #state: ClusterState;
  readonly #basePath: string;
  readonly #lifetime: Lifetime;
  readonly #errors = new ErrorStream();
  readonly #registrations = new Map<string, ServiceRegistration>();

  constructor(state: ClusterState, basePath: string) {
    super();
    this.#state = state;
    this.#basePath = normalizePath(basePath);
    this.#lifetime = new Lifetime(clientOf(state).link.closed);
  }

  /** The instances that were left out as unreadable. Unobserved, these are process warnings. */
  get errors$(): Observable<Error> {
    return this.#errors.errors$;
  }

  /** Registers a `DYNAMIC` instance, after refusing anything that would break a Java reader. */
  async register(
    instance: NewServiceInstance,
    options?: WaitOptions,
  ): Promise<ServiceRegistration> {
    checkOptions(instance, ['name', 'id', ...DETAILS]);
    const { id = randomUUID(), address = localAddress() } = instance;
    const path = literalChild(this.#servicePath(instance.name), id, 'id');
    const fields = checkInstance(
      { ...instance, id, address, registrationTimeUTC: Date.now() },
      path,
    );
    if (this.#registrations.has(path)) {
      throw new NodeExistsError(`${path} is already registered; update that registration`, {
        path,
      });
    }
    const { signal } = this.#lifetime;
    const registration = new ServiceRegistration(this.#state, path, fields, signal, () =>
      this.#registrations.delete(path),
    );
    this.#registrations.set(path, registration);
    await registration.update({}, options).catch(async (error: unknown) => {
      await registration.close();
      throw error;
    });
    return registration;
  }

  /** The names of the services. */
  names(options?: WaitOptions): Promise<string[]> {
    return this.#state.getChildren(this.#basePath, options);
  }

  /** A service's instances, disabled ones included, in the order of their ids. */
  async instances(name: string, options?: WaitOptions): Promise<ServiceInstance[]> {
    const service = this.#servicePath(name);
    const read = async (path: string): Promise<ServiceInstance[]> => {
      try {
        const data = await this.#state.getData(path, options);
        return data ? [decodeInstance(data, path)] : [];
      } catch (error) {
        if (!(error instanceof InvalidDataError || error instanceof NoAuthError)) throw error;
        this.#errors.report(error);
        return [];
      }
    };
    const ids = await this.#state.getChildren(service, options);
    return byId((await Promise.all(ids.map((id) => read(childPath(service, id))))).flat());
  }

  /** As `instances`, now and after each change. */
  watch(name: string): Observable<ServiceInstance[]> {
    const format = { key: (id: string) => id, decode: decodeInstance };
    return watchRecords(this.#state, this.#servicePath(name), format, this.#errors.report).pipe(
      map((instances) => byId([...instances.values()])),
      takeUntil(this.#lifetime.ended$),
    );
  }

  provider(name: string, options: ProviderOptions = {}): ServiceProvider {
    return new ServiceProvider(this.watch(name), options, this.#lifetime.signal);
  }

  protected async shutDown(): Promise<void> {
    this.#lifetime.end('The service discovery');
    await Promise.all([...this.#registrations.values()].map((each) => each.close()));
    this.#errors.complete();
  }

  #servicePath(name: string): string {
    return literalChild(this.#basePath, name, 'name');
  }
}

function byId(instances: ServiceInstance[]): ServiceInstance[] {
  return instances.sort((a, b) => Number(a.id > b.id) - Number(a.id < b.id));
}
