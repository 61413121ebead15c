export interface UriSpec {
  readonly parts: readonly { readonly value: string; readonly variable: boolean }[];
}

/** An instance as Curator stores it. */
export interface ServiceInstance {
  readonly name: string;
  readonly id: string;
  readonly address: string | null;
  readonly port: number | null;
  readonly sslPort: number | null;
  readonly payload: unknown;
  readonly registrationTimeUTC: number;
  readonly serviceType: 'DYNAMIC' | 'STATIC' | 'PERMANENT' | 'DYNAMIC_SEQUENTIAL';
  readonly uriSpec: UriSpec | null;
  /** Providers skip an instance that is not. */
  readonly enabled: boolean;
}

/** What can be given when registering, and changed afterwards. */
export interface ServiceDetails {
  /** By default the IP address by which this host reaches the ensemble. */
  address?: string | null;
  port?: number | null;
  sslPort?: number | null;
  /** Java readers need to be told an object's class. `@class` is `java.util.HashMap` by default. */
  payload?: string | { readonly '@class'?: string; readonly [field: string]: unknown } | null;
  uriSpec?: UriSpec | null;
  enabled?: boolean;
  /** Writes the payload and `uriSpec` that Spring Cloud Zookeeper reads, in place of `payload`. */
  spring?: boolean | { readonly metadata?: Readonly<Record<string, string>> };
}

export interface NewServiceInstance extends ServiceDetails {
  name: string;
  /** By default a random UUID. */
  id?: string;
}
