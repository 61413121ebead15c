/**
 * A template for an instance's URI, as Curator's `UriSpec` stores it. This package stores and reads
 * the template, but does not fill it in.
 *
 * @category Groups and discovery
 */
export interface UriSpec {
  /**
   * The template's pieces, in order. If `variable` is true, `value` names a field such as `address`
   * or `port`. Otherwise it is literal text.
   */
  readonly parts: readonly { readonly value: string; readonly variable: boolean }[];
}

/**
 * A service instance, as Curator stores it.
 *
 * @category Groups and discovery
 */
export interface ServiceInstance {
  /** The name of the service. */
  readonly name: string;
  /** The instance's id, which is unique within its service. */
  readonly id: string;
  /** The host name or IP address at which callers reach the instance, if it has one. */
  readonly address: string | null;
  /** The port for plain connections, if the instance has one. */
  readonly port: number | null;
  /** The port for TLS connections, if the instance has one. */
  readonly sslPort: number | null;
  /** The application's own data, parsed from JSON. It is `null` if there is none. */
  readonly payload: unknown;
  /** When the instance was registered, by its own host's clock, in milliseconds since 1970. */
  readonly registrationTimeUTC: number;
  /**
   * Curator's kind of registration. This package registers only `'DYNAMIC'` instances, whose nodes
   * are ephemeral.
   */
  readonly serviceType: 'DYNAMIC' | 'STATIC' | 'PERMANENT' | 'DYNAMIC_SEQUENTIAL';
  /** The template for the instance's URI, if it has one. */
  readonly uriSpec: UriSpec | null;
  /** Whether the instance wants traffic. A {@link ServiceProvider} skips it otherwise. */
  readonly enabled: boolean;
}

/**
 * The fields of an instance that can be given when registering it, and changed afterwards. The
 * defaults apply to registering: in an update, a field that is left out keeps its value.
 *
 * @category Groups and discovery
 */
export interface ServiceDetails {
  /**
   * The host name or IP address at which callers reach the instance. By default it is the IP
   * address by which this host reaches the ensemble or, if that is a loopback or link-local
   * address, that of another interface. Behind NAT, give it yourself.
   */
  address?: string | null;
  /** The port for plain connections. Default `null`. */
  port?: number | null;
  /** The port for TLS connections. Default `null`. */
  sslPort?: number | null;
  /**
   * The application's own data. Default `null`. Java readers need to know an object's class, so an
   * object without a `@class` is stored as a `java.util.HashMap`.
   */
  payload?: string | { readonly '@class'?: string; readonly [field: string]: unknown } | null;
  /**
   * The template from which Java readers build the instance's URI. Default `null`, or with `spring`
   * one that is made from the address and the port.
   */
  uriSpec?: UriSpec | null;
  /**
   * Whether the instance wants traffic. With false, it stays registered, and providers skip it.
   * Default true.
   */
  enabled?: boolean;
  /**
   * Writes the payload and `uriSpec` that Spring Cloud Zookeeper reads, with any `metadata` that
   * you give. It cannot be combined with `payload`, and needs a `port` or an `sslPort`. Default
   * false.
   */
  spring?: boolean | { readonly metadata?: Readonly<Record<string, string>> };
}

/**
 * An instance to register with {@link ServiceDiscovery.register}.
 *
 * @category Groups and discovery
 */
export interface NewServiceInstance extends ServiceDetails {
  /** The name of the service. It must be a valid node name. */
  name: string;
  /**
   * The instance's id: a valid node name that is unique within the service. By default a random
   * UUID.
   */
  id?: string;
}
