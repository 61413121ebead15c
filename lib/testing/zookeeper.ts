import { checkChoice, checkOptions } from '../checks.js';
import { formatHost } from '../connect-string.js';
import { FaultProxy } from './fault-proxy.js';
import { metricsOf } from './four-letter-words.js';
import type { Address } from './host/ports.js';
import { type HostProcess, withNewHost } from './host-process.js';
import { availableRuntimes, NO_SERVER, type Runtime } from './runtimes.js';

const OFFICIAL_IMAGE = 'zookeeper:3.9';

export interface ServerOptions {
  /** Lines of `zoo.cfg`, over defaults that allow sessions from 400 ms to 60 s. */
  config?: Readonly<Record<string, string | number | boolean>>;
}

export interface ZooKeeperOptions extends ServerOptions {
  /** By default `ZK_TEST_RUNTIME`, else a container where Docker answers, else an installed server. */
  runtime?: Runtime;
  /** By default `ZK_TEST_IMAGE`, else the official image. */
  image?: string;
}

/** @internal */
export interface Controls {
  start(): Promise<unknown>;
  stop(): Promise<void>;
}

/** What a standalone server and a member of an ensemble have in common. */
export abstract class RunningServer {
  readonly connectString: string;
  /** @internal */
  readonly address: Address;
  /** @internal */
  protected readonly host: HostProcess;
  readonly #controls: Controls;

  /** @internal */
  constructor(host: HostProcess, controls: Controls, address: Address) {
    this.host = host;
    this.#controls = controls;
    this.address = address;
    this.connectString = formatHost({ name: address.host, port: address.port });
  }

  /** A new link to this server. Give each client whose faults should differ one of its own. */
  proxy(): Promise<FaultProxy> {
    return FaultProxy.start(this.host, [this.address]);
  }

  /** As `kill -9` does. The data stays. */
  kill(): Promise<void> {
    return this.#controls.stop();
  }

  /** Starts a killed server on the same data and port, and waits until it serves. */
  async start(): Promise<void> {
    await this.#controls.start();
  }

  /** `kill`, then `start`. */
  async restart(): Promise<void> {
    await this.kill();
    await this.start();
  }

  /** The figures of `mntr` without their `zk_` prefix, such as `watch_count`. */
  metrics(): Promise<Record<string, number>> {
    return metricsOf(this.address);
  }
}

/** A standalone server. It ends with `close`, or with the process that started it. */
export class TestZooKeeper extends RunningServer implements AsyncDisposable {
  readonly runtime: Runtime;

  /** @internal */
  constructor(host: HostProcess, controls: Controls, address: Address, runtime: Runtime) {
    super(host, controls, address);
    this.runtime = runtime;
  }

  /** Removes the server, its data and its proxies. */
  close(): Promise<void> {
    return this.host.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}

/** Starts a real server for a test. */
export async function startZooKeeper(options: ZooKeeperOptions = {}): Promise<TestZooKeeper> {
  const { ZK_TEST_RUNTIME, ZK_TEST_IMAGE } = process.env;
  const {
    config = {},
    image = ZK_TEST_IMAGE || OFFICIAL_IMAGE,
    runtime = (ZK_TEST_RUNTIME as Runtime) || (await availableRuntimes())[0],
  } = checkOptions(options, ['config', 'image', 'runtime']);
  if (!runtime) throw new Error(`${NO_SERVER}, or start Docker and install testcontainers.`);
  checkChoice('runtime', runtime, ['container', 'installed']);
  return withNewHost(async (host) => {
    const port = await (await host.create('Ports')).take();
    const server = await (runtime === 'container'
      ? host.create('ContainerServer', port, config, image)
      : host.create('InstalledServer', port, config));
    return new TestZooKeeper(host, server, await server.start(), runtime);
  });
}
