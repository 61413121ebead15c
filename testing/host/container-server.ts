import { text } from 'node:stream/consumers';
import type * as Testcontainers from 'testcontainers';
import { poll, statusOf } from '../four-letter-words.js';
import { loadTestcontainers } from '../runtimes.js';
import { type Address, LOOPBACK, type Serving } from './ports.js';
import { type ServerSetup, type ServerSpec, setUpServer } from './server-config.js';
import { startFailure } from './start-failure.js';

const PLACE = { configFolder: '/conf', dataFolder: '/data', port: 2181, bindTo: '0.0.0.0' };

/** A server in a container. Like the official one, the image must run `/conf/zoo.cfg`. */
export class ContainerServer {
  readonly #testcontainers = loadTestcontainers() as typeof Testcontainers;
  readonly #address: Omit<Address, 'host'>;
  readonly #setup: ServerSetup;
  readonly #image: string;
  #container: Promise<Testcontainers.StartedTestContainer> | undefined;
  #stopped = false;

  /** The port is fixed, so that it stays the same across `stop` and `start`. */
  constructor(address: Omit<Address, 'host'>, spec: ServerSpec, image: string) {
    this.#address = address;
    this.#setup = setUpServer(spec, PLACE);
    this.#image = image;
  }

  async start(): Promise<Serving> {
    await (this.#container ??= this.#create());
    if (this.#stopped) await this.#command('start');
    const address = { ...this.#address, host: await this.#engineHost() };
    const { version } = await poll(
      'the ZooKeeper container to serve',
      async () => (await statusOf(address)) ?? this.#throwIfExited(),
    );
    return { address, version };
  }

  async stop(): Promise<void> {
    if (!this.#stopped) await this.#command('stop');
  }

  /** The next `start` makes a new container. */
  async erase(): Promise<void> {
    await (await this.#container)?.stop({ timeout: 0 });
    this.#container = undefined;
    this.#stopped = false;
  }

  close(): Promise<void> {
    return this.erase();
  }

  async #create(): Promise<Testcontainers.StartedTestContainer> {
    const { GenericContainer, Wait } = this.#testcontainers;
    const { files, jvmOptions } = this.#setup;
    const { port } = this.#address;
    // An engine on another machine cannot be reached on its loopback.
    const HostIp = (await this.#engineHost()) === LOOPBACK ? LOOPBACK : '';
    class Container extends GenericContainer {
      protected override beforeContainerCreated(): Promise<void> {
        this.hostConfig.PortBindings = { [`${PLACE.port}/tcp`]: [{ HostIp, HostPort: `${port}` }] };
        return Promise.resolve();
      }
    }
    const contents = Object.entries(files).map(([name, content]) => {
      return { content, target: `${PLACE.configFolder}/${name}`, mode: 0o644 };
    });
    return new Container(this.#image)
      .withExposedPorts({ container: PLACE.port, host: port })
      .withCopyContentToContainer(contents)
      .withEnvironment({ JVMFLAGS: jvmOptions.join(' ') })
      .withWaitStrategy(Wait.forAll([]))
      .start();
  }

  async #throwIfExited(): Promise<undefined> {
    const started = await this.#container;
    if (!started) return;
    const { container: docker } = await this.#testcontainers.getContainerRuntimeClient();
    const { State } = await docker.inspect(docker.getById(started.getId()));
    if (State.Running) return;
    throw startFailure(await text(await started.logs()));
  }

  async #engineHost(): Promise<string> {
    const { host } = (await this.#testcontainers.getContainerRuntimeClient()).info.containerRuntime;
    return host === 'localhost' ? LOOPBACK : host;
  }

  async #command(command: 'start' | 'stop'): Promise<void> {
    if (!this.#container) return;
    const { container: docker } = await this.#testcontainers.getContainerRuntimeClient();
    const container = docker.getById((await this.#container).getId());
    await (command === 'start' ? docker.start(container) : docker.stop(container, { timeout: 0 }));
    this.#stopped = command === 'stop';
  }
}
