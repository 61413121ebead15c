import { nativeDriver } from './driver/native/native-driver.js';
import {
  checkSasl,
  checkTls,
  hasClientCertificate,
  identityBytesOf,
  type SaslOptions,
  type TlsOption,
} from './driver/security.js';
import type { Driver } from './driver/transport.js';
import { wireDriver } from './driver/wire/wire-driver.js';
import { InvalidOptionError, UnsupportedError } from './errors.js';
import { type Acl, type Auth, checkAcl, checkAuth } from './protocol/acl.js';
import { type Ensemble, parseConnectString } from './protocol/connect-string.js';
import { checkChoice, checkFlag, checkInteger, checkOptions, refuse } from './support/checks.js';
import { START_OPTIONS } from './support/connect-options.js';
import { CONNECT_TIMEOUT_MS } from './support/startup.js';
import type { WaitOptions } from './support/waiting.js';

/**
 * How a request is repeated if it lost its connection or was throttled. Waiting for a connection
 * uses up no retry. A write is repeated only where that is safe.
 *
 * @category Clients
 */
export interface RetryOptions {
  /** How often a request may be repeated. It may be `Infinity`. Default 10. */
  retries?: number;
  /**
   * The first pause between two retries, in milliseconds. Jitter may make each pause up to twice as
   * long. Default 10.
   */
  minTimeoutMs?: number;
  /** The longest pause between two retries, in milliseconds. Default 1,000. */
  maxTimeoutMs?: number;
  /** The factor by which each pause grows, at least 1. Default 2. */
  factor?: number;
}

/**
 * The options of {@link ClusterState.start}, which `connect` takes too.
 *
 * @category Clients
 */
export interface StartOptions {
  /**
   * The session timeout to ask for, in milliseconds. The server may grant more or less. Default
   * 10,000.
   */
  sessionTimeoutMs?: number;
  /**
   * How long `connect` may take, in milliseconds. A client from `start` never gives up. Default
   * 15,000.
   */
  connectTimeoutMs?: number;
  /**
   * How long one call may take, in milliseconds, outages included. Default 30,000, or twice
   * `sessionTimeoutMs` if that is longer.
   */
  operationTimeoutMs?: number;
  /**
   * The largest request in bytes, which should be the servers' `jute.maxbuffer`. Default 1,048,575,
   * as on the servers.
   */
  maxRequestBytes?: number;
  /**
   * The largest reply to one read in bytes, such as a listing of very many children. Default
   * 64 MiB.
   */
  maxReplyBytes?: number;
  /** How a request is repeated after a lost connection. By default, up to 10 times. */
  retry?: RetryOptions;
  /**
   * What speaks ZooKeeper's protocol. The default, `'wire'`, is plain JavaScript. `'native'` is
   * Apache's C client, which needs the packages `zookeeper` and `koffi`. It has no transactions,
   * fences, TLS or SASL, and cannot create a node with an ACL.
   */
  driver?: 'wire' | 'native';
  /**
   * Whether to create a missing chroot. With `false`, a missing chroot reads as an empty tree, and
   * nothing can be created in it. Default true.
   */
  createChroot?: boolean;
  /**
   * Whether to watch `/zookeeper/config`, and also use the servers that it lists. Default false.
   */
  followReconfig?: boolean;
  /**
   * Whether to read from a server that has lost its quorum, while the client has no live session.
   * Such data may be stale, or may never have been committed. Default false.
   */
  allowReadOnly?: boolean;
  /**
   * Connects with TLS: `true`, the options of `tls.connect`, or a function that returns those. The
   * server's certificate is checked against the name in the connect string. Default false.
   */
  tls?: boolean | TlsOption;
  /** Logs in with SASL, on every connection. By default there is no login. */
  sasl?: SaslOptions;
  /**
   * Credentials that are sent on every connection, as by ZooKeeper's `addauth`. By default, none.
   */
  auth?: readonly Auth[];
  /**
   * The ACL of new nodes, parents and the chroot included. By default they are open to everyone.
   */
  acl?: Acl;
}

/**
 * The options of {@link ClusterState.connect}: those of `start`, and a signal that gives up
 * connecting. The signal has no effect once the client has connected.
 *
 * @category Clients
 */
export interface ConnectOptions extends StartOptions, WaitOptions {}

export interface Settings extends Ensemble {
  readonly sessionTimeoutMs: number;
  readonly connectTimeoutMs: number;
  readonly operationTimeoutMs: number;
  readonly maxRequestBytes: number;
  readonly maxReplyBytes: number;
  readonly retry: Required<RetryOptions>;
  readonly driver: Driver;
  readonly createChroot: boolean;
  readonly followReconfig: boolean;
  readonly allowReadOnly: boolean;
  readonly tls: TlsOption | undefined;
  readonly sasl: SaslOptions | undefined;
  readonly hasIdentity: boolean;
  /** The most bytes that an ACL takes if it has one entry for each of the connection's identities. */
  readonly identityBytes: number;
  /** The bytes that the chroot adds to a path. */
  readonly chrootBytes: number;
  readonly auth: readonly Auth[];
  readonly acl: Acl | undefined;
}

/** Validates the arguments of `start`, and fills in the defaults. */
export function resolveSettings(connectString: string, options: StartOptions): Settings {
  const {
    sessionTimeoutMs = 10_000,
    connectTimeoutMs = CONNECT_TIMEOUT_MS,
    maxRequestBytes = 0xfffff,
    maxReplyBytes = 2 ** 26,
    retry = {},
    driver = 'wire',
    createChroot = true,
    acl,
  } = checkOptions(options, START_OPTIONS);
  checkInteger('sessionTimeoutMs', sessionTimeoutMs, 100, 2 ** 29);
  // Long enough to wait for a crashed predecessor's node to expire.
  const { operationTimeoutMs = Math.max(30_000, 2 * sessionTimeoutMs) } = options;
  const isNative = checkChoice('driver', driver, ['wire', 'native']) === 'native';
  const [auth, tls, sasl] = [
    checkAuth(options.auth ?? []),
    checkTls(options.tls),
    checkSasl(options.sasl),
  ];
  const hasIdentity = auth.length > 0 || sasl !== undefined || hasClientCertificate(tls);
  const { hosts, chroot } = parseConnectString(connectString);
  const settings = {
    hosts,
    chroot,
    sessionTimeoutMs,
    connectTimeoutMs: checkInteger('connectTimeoutMs', connectTimeoutMs, 1),
    operationTimeoutMs: checkInteger('operationTimeoutMs', operationTimeoutMs, 1),
    maxRequestBytes: checkInteger('maxRequestBytes', maxRequestBytes, 1024),
    retry: resolveRetry(retry),
    maxReplyBytes: checkInteger('maxReplyBytes', maxReplyBytes, 1024),
    driver: isNative ? nativeDriver : wireDriver,
    createChroot: checkFlag('createChroot', createChroot),
    followReconfig: checkFlag('followReconfig', options.followReconfig),
    allowReadOnly: checkFlag('allowReadOnly', options.allowReadOnly),
    auth,
    tls,
    sasl,
    hasIdentity,
    identityBytes: identityBytesOf(auth, sasl, tls),
    chrootBytes: Buffer.byteLength(chroot),
    acl: acl === undefined ? undefined : checkAcl(acl, hasIdentity),
  };
  if (tls) requireWireDriver(settings, 'TLS');
  if (sasl) requireWireDriver(settings, 'SASL');
  if (settings.allowReadOnly) requireWireDriver(settings, 'allowReadOnly');
  if (acl) requireWireDriver(settings, 'Creating nodes with an ACL');
  if (tls && settings.followReconfig && new Set(settings.hosts.map(({ port }) => port)).size > 1) {
    throw new InvalidOptionError(
      'followReconfig with tls needs one port for all servers, as the configuration may name no secure ones',
    );
  }
  return settings;
}

/** Throws `UnsupportedError` on the native driver, which lacks `feature`. */
export function requireWireDriver({ driver }: Settings, feature: string, path?: string): void {
  if (!driver.isLimited) return;
  throw new UnsupportedError(`${feature} needs the default driver, not 'native'`, { path });
}

function resolveRetry(options: RetryOptions): Required<RetryOptions> {
  checkOptions(options, ['retries', 'minTimeoutMs', 'maxTimeoutMs', 'factor']);
  const { retries = 10, minTimeoutMs = 10, maxTimeoutMs = 1000, factor = 2 } = options;
  if (!Number.isFinite(factor) || factor < 1) refuse('retry.factor', 'at least 1', factor);
  return {
    retries: retries === Infinity ? retries : checkInteger('retry.retries', retries, 0),
    minTimeoutMs: checkInteger('retry.minTimeoutMs', minTimeoutMs, 1),
    maxTimeoutMs: checkInteger('retry.maxTimeoutMs', maxTimeoutMs, 1),
    factor,
  };
}
