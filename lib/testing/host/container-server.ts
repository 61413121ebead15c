import type * as Testcontainers from 'testcontainers';
import { modeOf, poll } from '../four-letter-words.js';
import { loadTestcontainers } from '../runtimes.js';
import type { Address } from './ports.js';
import { type Config, formatConfig, JVM_OPTIONS } from './server-config.js';

const CLIENT_PORT = 2181;

/** A server in a container. Like the official one, the image must run `/conf/zoo.cfg`. */
export class ContainerServer {
  readonly #testcontainers = loadTestcontainers() as typeof Testcontainers;
  readonly #port: number;
  readonly #container: Promise<Testcontainers.StartedTestContainer>;
  #stopped = false;

  /** The port is fixed, so that it stays the same across `stop` and `start`. */
  constructor(port: number, config: Config, image: string) {
    const { GenericContainer, Wait } = this.#testcontainers;
    const content = formatConfig({ dataDir: '/data', clientPort: CLIENT_PORT, ...config });
    this.#port = port;
    this.#container = new GenericContainer(image)
      .withExposedPorts({ container: CLIENT_PORT, host: port })
      .withCopyContentToContainer([{ content, target: '/conf/zoo.cfg', mode: 0o644 }])
      .withEnvironment({ JVMFLAGS: JVM_OPTIONS.join(' ') })
      .withWaitStrategy(Wait.forAll([]))
      .start();
    // `start` reports it.
    this.#container.catch(() => {});
  }

  async start(): Promise<Address> {
    const address = { host: (await this.#container).getHost(), port: this.#port };
    if (this.#stopped) await this.#command('start');
    await poll('the ZooKeeper container to serve', () => modeOf(address));
    return address;
  }

  async stop(): Promise<void> {
    if (!this.#stopped) await this.#command('stop');
  }

  async close(): Promise<void> {
    await (await this.#container).stop({ timeout: 0 });
  }

  async #command(command: 'start' | 'stop'): Promise<void> {
    const { container: docker } = await this.#testcontainers.getContainerRuntimeClient();
    const container = docker.getById((await this.#container).getId());
    await (command === 'start' ? docker.start(container) : docker.stop(container, { timeout: 0 }));
    this.#stopped = command === 'stop';
  }
}
