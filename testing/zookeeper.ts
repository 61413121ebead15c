import { isIPv6 } from 'node:net';
import { InvalidOptionError, UnsupportedError } from '../lib/index.js';
import {
  checkChoice,
  checkFlag,
  checkInteger,
  checkNonEmpty,
  checkOptions,
  refuse,
  refuseOptions,
} from '../lib/support/index.js';
import type { Authority, Certificate } from './certificates.js';
import { checkConfig, standaloneRefusals } from './config-checks.js';
import { embeddedSettings } from './embedded-settings.js';
import { FaultProxy } from './fault-proxy.js';
import { metricsOf } from './four-letter-words.js';
import { type HostProcess, withNewHost } from './host-process.js';
import type { Address, Serving } from './host/ports.js';
import {
  availableRuntimes,
  findInstallation,
  NO_SERVER,
  OR_EMBEDDED,
  type Runtime,
} from './runtimes.js';
import {
  planSecurity,
  type Security,
  type SecurityOptions,
  type TestConnectOptions,
} from './security.js';

const OFFICIAL_IMAGE = 'zookeeper:3.9';
const NOT_INSTALLED = `${NO_SERVER}. ${OR_EMBEDDED}`;
const NO_RUNTIME = `${NO_SERVER}, or start Docker and install testcontainers. ${OR_EMBEDDED}`;

/**
 * The options that {@link startZooKeeper} and {@link startEnsemble} have in common.
 *
 * @category Test servers
 */
export interface ServerOptions {
  /**
   * Lines of `zoo.cfg`, over defaults that allow session timeouts from 400 ms to 60 s. Lines that
   * name the server's address or its peers are refused. The embedded server takes only `tickTime`,
   * `minSessionTimeout` and `maxSessionTimeout`.
   */
  config?: Readonly<Record<string, string | number | boolean>>;
  /**
   * Arguments for `java`, such as `-Djute.maxbuffer=4194304`. In a container they cannot hold
   * spaces. The embedded server takes a few properties, and refuses the others.
   */
  jvmOptions?: readonly string[];
}

/**
 * The options of {@link startZooKeeper}.
 *
 * @category Test servers
 */
export interface ZooKeeperOptions extends ServerOptions, SecurityOptions {
  /**
   * How to run the server. The default is the environment variable `ZK_TEST_RUNTIME`, else a
   * container if Docker answers, else an installed server. `'embedded'` is never chosen unasked.
   */
  runtime?: Runtime;
  /**
   * The container's image. The default is the environment variable `ZK_TEST_IMAGE`, else
   * `zookeeper:3.9`.
   */
  image?: string;
  /** The port on loopback, for programs that expect a fixed one. By default a free one. */
  port?: number;
}

/** @internal */
export interface Controls {
  start(): Promise<unknown>;
  stop(): Promise<void>;
  erase(): Promise<void>;
  advanceClock?(ms: number): Promise<boolean>;
}

/** What a standalone server and a member of an ensemble have in common. */
export abstract class RunningServer {
  /** The server's `host:port`, for `ClusterState.connect`. It stays the same across restarts. */
  readonly connectString: string;
  /** The server's version as it reports it, such as `3.10.0`. */
  readonly version: string;
  /** @internal */
  readonly address: Address;
  /** @internal */
  protected readonly host: HostProcess;
  readonly #controls: Controls;

  /** @internal */
  constructor(host: HostProcess, controls: Controls, { address, version }: Serving) {
    this.host = host;
    this.#controls = controls;
    this.address = address;
    this.connectString = `${isIPv6(address.host) ? `[${address.host}]` : address.host}:${address.port}`;
    this.version = version;
  }

  /**
   * Starts a proxy to this server, whose link can be made to fail. Give each client that needs its
   * own faults its own proxy.
   *
   * @returns The proxy, once it listens. Connect the client to the proxy's `connectString`.
   * @throws `Error` if the test server has been closed.
   */
  proxy(): Promise<FaultProxy> {
    return FaultProxy.start(this.host, [this.address]);
  }

  /**
   * Stops the server as `kill -9` does. Its data stays.
   *
   * @returns A promise that resolves once the server has stopped.
   * @throws `Error` if the test server has been closed.
   */
  kill(): Promise<void> {
    return this.#controls.stop();
  }

  /**
   * Starts a killed server on the same data and port. A running server is left running.
   *
   * @returns A promise that resolves once the server serves clients. A member of an ensemble needs
   * a quorum for that, or `allowReadOnly`.
   * @throws `Error` if the server exits, does not serve within 60 s, or has been closed.
   */
  async start(): Promise<void> {
    await this.#controls.start();
  }

  /**
   * Kills the server, and starts it again on the same data and port.
   *
   * @returns A promise that resolves once the server serves clients again.
   * @throws The errors of `start`.
   */
  async restart(): Promise<void> {
    await this.kill();
    await this.start();
  }

  /**
   * Restarts the server on the same port with no data, as after the loss of its disk.
   *
   * @returns A promise that resolves once the server serves clients again.
   * @throws The errors of `start`.
   */
  async wipe(): Promise<void> {
    await this.#controls.erase();
    await this.start();
  }

  /**
   * Moves the embedded server's wall clock. Schedules and delayed items that have become due start
   * within a second. No session expires through it, and your process's own clock does not move.
   *
   * @param ms The step in milliseconds. A negative step moves the clock back.
   * @returns A promise that resolves once the clock has moved.
   * @throws `UnsupportedError` on a real server, which goes by its host's clock.
   * @throws `InvalidOptionError` if `ms` is not a whole number, or would take the clock out
   * of the years 1970 to 9998.
   * @throws `Error` if the test server has been closed.
   */
  async advanceClock(ms: number, ...extra: []): Promise<void> {
    refuseOptions('advanceClock', extra);
    if (!this.isEmbedded) {
      throw new UnsupportedError(
        "advanceClock needs startZooKeeper({ runtime: 'embedded' }): a real server goes by its host's clock",
      );
    }
    if (!Number.isSafeInteger(ms)) refuse('ms', 'a whole number', ms);
    if (!(await this.#controls.advanceClock?.(ms)))
      refuse('ms', "a step that leaves the server's clock in the years 1970 to 9998", ms);
  }

  /** @internal */
  protected get isEmbedded(): boolean {
    return false;
  }

  /**
   * Reads the server's metrics, with the four-letter word `mntr`.
   *
   * @returns The numeric figures, by their names without the `zk_` prefix, such as `watch_count`.
   * @throws `Error` if the server does not answer, or `4lw.commands.whitelist` lacks `mntr`.
   */
  metrics(): Promise<Record<string, number>> {
    return metricsOf(this.address);
  }
}

/**
 * A standalone test server, from {@link startZooKeeper}. It ends with `close`, or with the process
 * that started it.
 *
 * @category Test servers
 */
export class TestZooKeeper extends RunningServer implements AsyncDisposable {
  /** How the server is run. */
  readonly runtime: Runtime;
  /**
   * The `tls` and `sasl` options with which `ClusterState.connect` logs in as the first user. Empty
   * for an open server.
   */
  readonly connectOptions: TestConnectOptions;
  readonly #authority: Authority | undefined;

  /** @internal */
  constructor(
    host: HostProcess,
    controls: Controls,
    serving: Serving,
    runtime: Runtime,
    security: Security,
  ) {
    super(host, controls, serving);
    this.runtime = runtime;
    this.connectOptions = security.client;
    this.#authority = security.authority;
  }

  /** @internal */
  protected override get isEmbedded(): boolean {
    return this.runtime === 'embedded';
  }

  /**
   * Makes another client certificate, signed by the authority that this server trusts.
   *
   * @param options.name The certificate's common name. Its id in an `x509` ACL is `CN=<name>`.
   * @param options.expired Whether to make a certificate that has already expired. Default false.
   * @returns The certificate and its key.
   * @throws `InvalidOptionError` if an option is wrong, or the server was started without
   * `tls`.
   * @throws `Error` if the `openssl` command fails.
   */
  issueCertificate(options: { name: string; expired?: boolean }): Certificate {
    const { name, expired } = checkOptions(options, ['name', 'expired']);
    if (!this.#authority) {
      throw new InvalidOptionError('issueCertificate needs a server started with { tls: true }');
    }
    return this.#authority.issue(
      'client',
      checkNonEmpty('name', name),
      checkFlag('expired', expired),
    );
  }

  /**
   * Stops the server and its proxies, and deletes its data. Data in a `dataDir` or `dataLogDir` of
   * your own stays.
   *
   * @returns A promise that resolves once the server is gone. A second call waits for the first.
   * @throws Nothing.
   */
  close(): Promise<void> {
    return this.host.close();
  }

  /**
   * Calls `close`, at the end of an `await using` block.
   *
   * @returns A promise that resolves once the server is gone.
   * @throws Nothing.
   */
  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}

/** @internal */
export function checkJvmOptions(options: readonly string[] = []): readonly string[] {
  const isValid = Array.isArray(options) && options.every((each) => typeof each === 'string');
  return isValid ? options : refuse('jvmOptions', 'an array of strings', options);
}

/**
 * Starts a standalone ZooKeeper server for a test.
 *
 * @returns The server, once it serves clients.
 * @throws `InvalidOptionError` if an option is wrong, or the embedded server lacks what it
 * asks for.
 * @throws `Error` if no runtime is available, the port is taken, `openssl` fails, or the server
 * exits or does not serve within 60 s.
 *
 * @example
 * ```ts
 * await using zk = await startZooKeeper({ runtime: 'embedded' });
 * await using state = await ClusterState.connect(zk.connectString);
 * await state.setData('/greeting', 'hello');
 * ```
 *
 * @category Test servers
 */
export async function startZooKeeper(options: ZooKeeperOptions = {}): Promise<TestZooKeeper> {
  const { ZK_TEST_RUNTIME, ZK_TEST_IMAGE } = process.env;
  const {
    config,
    jvmOptions,
    port,
    image = ZK_TEST_IMAGE || OFFICIAL_IMAGE,
    runtime = (ZK_TEST_RUNTIME as Runtime) || (await availableRuntimes())[0],
  } = checkOptions(options, ['config', 'jvmOptions', 'port', 'image', 'runtime', 'tls', 'sasl']);
  if (!runtime) throw new Error(NO_RUNTIME);
  checkChoice('runtime', runtime, ['container', 'installed', 'embedded']);
  if (runtime === 'installed' && !findInstallation()) throw new Error(NOT_INSTALLED);
  checkJvmOptions(jvmOptions);
  checkConfig(config, standaloneRefusals(Boolean(options.tls)));
  if (port !== undefined) checkInteger('port', port, 1, 65_535);
  const embedded = runtime === 'embedded' && embeddedSettings(options, config, jvmOptions);
  const security = planSecurity(options);
  const spec = { config, jvmOptions, ...security.server };
  return withNewHost(async (host) => {
    const ports = await host.create('Ports');
    const address = {
      port: await (port ? ports.require(port) : ports.take()),
      tls: security.client.tls,
    };
    let server;
    if (embedded) server = await host.create('EmbeddedServer', address.port, embedded);
    else if (runtime === 'installed') server = await host.create('InstalledServer', address, spec);
    else server = await host.create('ContainerServer', address, spec, image);
    return new TestZooKeeper(host, server, await server.start(), runtime, security);
  });
}
