import { checkFlag, checkOptions, Closeable } from '../lib/support/index.js';
import { checkConfig, checkPlainLinks, ENSEMBLE_REFUSALS } from './config-checks.js';
import { FaultProxy } from './fault-proxy.js';
import { poll, statusOf } from './four-letter-words.js';
import { type HostProcess, type Remote, withNewHost } from './host-process.js';
import type { PeerLinks, Route } from './host/peer-links.js';
import { LOOPBACK, type Ports, type Serving } from './host/ports.js';
import { commitsWrites } from './host/wire.js';
import { checkJvmOptions, type Controls, RunningServer, type ServerOptions } from './zookeeper.js';

const IDS = [1, 2, 3];
const PATIENCE_MS = 8000;
const HEALING_ROUNDS = 4;
/** From 3.7, a read-only server opens only local sessions. Ephemeral nodes need those to be upgraded. */
const READ_ONLY_MODE = {
  config: { localSessionsEnabled: true, localSessionsUpgradingEnabled: true },
  jvmOptions: ['-Dreadonlymode.enabled=true'],
};

/**
 * One of the three servers of a {@link TestEnsemble}.
 *
 * @category Test servers
 */
export class TestServer extends RunningServer {
  /** The server's id in the ensemble (its `myid`): 1, 2 or 3. */
  readonly id: number;
  readonly #links: Remote<PeerLinks>;

  /** @internal */
  constructor(
    host: HostProcess,
    controls: Controls,
    serving: Serving,
    id: number,
    links: Remote<PeerLinks>,
  ) {
    super(host, controls, serving);
    this.id = id;
    this.#links = links;
  }

  /**
   * Partitions the server from the other two, by silently dropping the traffic between them. Its
   * clients stay connected, and it goes on serving reads until `syncLimit` has passed.
   *
   * @returns A promise that resolves once the partition is in force.
   * @throws `Error` if the ensemble has been closed.
   */
  cutOff(): Promise<void> {
    return this.#links.isolate(this.id, false);
  }

  /**
   * Partitions the server as `cutOff` does, but the other two see their connections close at once.
   * So a stranded quorum leader is replaced while it still believes that it leads.
   *
   * @returns A promise that resolves once the partition is in force.
   * @throws `Error` if the ensemble has been closed.
   */
  strand(): Promise<void> {
    return this.#links.isolate(this.id, true);
  }

  /**
   * Ends the partition of `cutOff` or `strand`.
   *
   * @returns A promise that resolves once the links are open. It does not wait for the server to be
   * back in the quorum, as {@link TestEnsemble.heal} does.
   * @throws `Error` if the ensemble has been closed.
   */
  rejoin(): Promise<void> {
    return this.#links.rejoin(this.id);
  }
}

/**
 * An ensemble of three test servers, from {@link startEnsemble}. They end with `close`, or with the
 * process that started them.
 *
 * @category Test servers
 */
export class TestEnsemble extends Closeable {
  /** The three servers, in the order of their ids. */
  readonly servers: readonly TestServer[];
  /** The addresses of all three servers, for `ClusterState.connect`. */
  readonly connectString: string;
  readonly #host: HostProcess;

  /** @internal */
  constructor(host: HostProcess, servers: TestServer[]) {
    super();
    this.#host = host;
    this.servers = servers;
    this.connectString = servers.map((server) => server.connectString).join();
  }

  /**
   * Starts a proxy to all three servers, whose link can be made to fail.
   *
   * @returns The proxy, once it listens. Its `connectString` has one address for each server.
   * @throws `Error` if the ensemble has been closed.
   */
  proxy(): Promise<FaultProxy> {
    return FaultProxy.start(
      this.#host,
      this.servers.map((server) => server.address),
    );
  }

  /**
   * Waits until exactly one server says that it is the quorum leader.
   *
   * @returns That server.
   * @throws `Error` if that takes more than 60 s.
   */
  leader(): Promise<TestServer> {
    return poll('a quorum leader', async () => {
      const leaders = await this.#withMode('leader');
      return leaders.length === 1 ? leaders[0] : undefined;
    });
  }

  /**
   * Waits until some server says that it is a follower.
   *
   * @returns The follower with the lowest id.
   * @throws `Error` if that takes more than 60 s.
   */
  follower(): Promise<TestServer> {
    return poll('a follower', async () => (await this.#withMode('follower'))[0]);
  }

  /**
   * Waits until some server has lost its quorum and serves reads. The ensemble must have been
   * started with `allowReadOnly`.
   *
   * @returns The read-only server with the lowest id.
   * @throws `Error` if that takes more than 60 s.
   */
  readOnlyServer(): Promise<TestServer> {
    return poll('a read-only server', async () => (await this.#withMode('read-only'))[0]);
  }

  /**
   * Ends every partition between the servers, starts every killed server, and waits until all three
   * serve writes. The faults of a proxy stay until its own `heal`.
   *
   * ZooKeeper does not always recover by itself. When both followers return to a leader that never
   * noticed their absence, 3.8.0 can stop committing while every server reports health; and a
   * server can be left outside the quorum. So if waiting does not help, this forces an election.
   *
   * @returns A promise that resolves once there are two followers, and a leader that commits
   * writes.
   * @throws `Error` if the ensemble has not recovered after about 80 s, or has been closed.
   */
  async heal(): Promise<void> {
    await Promise.all(this.servers.map((server) => server.rejoin()));
    for (let round = 1; ; round++) {
      // The poll below is what waits, and it gives up sooner than `start` does.
      for (const server of this.servers) server.start().catch(() => {});
      try {
        return void (await poll(
          'all servers to serve writes',
          () => this.#health(),
          round * PATIENCE_MS,
        ));
      } catch (error) {
        if (round === HEALING_ROUNDS || this.isClosed) throw error;
      }
      const followers = await this.#withMode('follower');
      const suspects = this.servers.filter((server) => !followers.includes(server));
      await Promise.all(suspects.map((server) => server.kill()));
    }
  }

  protected shutDown(): Promise<void> {
    return this.#host.close();
  }

  async #health(): Promise<true | undefined> {
    const [[leader], followers] = await Promise.all([
      this.#withMode('leader'),
      this.#withMode('follower'),
    ]);
    if (!leader || followers.length < IDS.length - 1) return undefined;
    return (await commitsWrites(leader.address)) || undefined;
  }

  async #withMode(mode: string): Promise<TestServer[]> {
    const all = await Promise.all(this.servers.map((server) => statusOf(server.address)));
    return this.servers.filter((_, index) => all[index]?.mode === mode);
  }
}

interface PeerPorts {
  readonly quorum: number;
  readonly election: number;
}

/**
 * Takes the ports on which each server reaches each other one. For equal ids, the result gives the
 * ports on which that server listens.
 */
async function planPorts(ports: Remote<Ports>): Promise<(from: number, to: number) => PeerPorts> {
  const plan = new Map<string, PeerPorts>();
  for (const key of IDS.flatMap((from) => IDS.map((to) => `${from}>${to}`))) {
    plan.set(key, { quorum: await ports.take(), election: await ports.take() });
  }
  return (from, to) => plan.get(`${from}>${to}`) as PeerPorts;
}

function routesFrom(from: number, between: (from: number, to: number) => PeerPorts): Route[] {
  return IDS.filter((to) => to !== from).flatMap((to) => {
    const [via, target] = [between(from, to), between(to, to)];
    const callBack = { own: between(from, from).election, proxied: between(to, from).election };
    return [
      { from, to, port: via.quorum, targetPort: target.quorum },
      { from, to, port: via.election, targetPort: target.election, callBack },
    ];
  });
}

/**
 * The options of {@link startEnsemble}, which apply to all three servers.
 *
 * @category Test servers
 */
export interface EnsembleOptions extends ServerOptions {
  /**
   * Makes a server that has lost its quorum serve reads to clients that have `allowReadOnly`.
   * Default false.
   */
  allowReadOnly?: boolean;
}

/**
 * Starts three real servers whose links to each other can be cut. It needs an installed ZooKeeper
 * and Java.
 *
 * @returns The ensemble, once all three servers serve writes.
 * @throws `InvalidOptionError` if an option is wrong, or `config` has a line that a test ensemble
 * cannot follow, such as `dataDir` or `reconfigEnabled: true`.
 * @throws `Error` if no ZooKeeper is installed, or a server exits or does not serve in time.
 *
 * @example
 * ```ts
 * await using ensemble = await startEnsemble();
 * await using state = await ClusterState.connect(ensemble.connectString);
 * await (await ensemble.leader()).kill();
 * await ensemble.heal();
 * ```
 *
 * @category Test servers
 */
export async function startEnsemble(options: EnsembleOptions = {}): Promise<TestEnsemble> {
  const { config, jvmOptions } = checkOptions(options, ['config', 'jvmOptions', 'allowReadOnly']);
  const readOnly = checkFlag('allowReadOnly', options.allowReadOnly) ? READ_ONLY_MODE : undefined;
  checkJvmOptions(jvmOptions);
  checkConfig(config, ENSEMBLE_REFUSALS);
  checkPlainLinks(config);
  return withNewHost(async (host) => {
    const ports = await host.create('Ports');
    const between = await planPorts(ports);
    const links = await host.create(
      'PeerLinks',
      IDS.flatMap((id) => routesFrom(id, between)),
    );
    await links.start();
    const clientPorts: number[] = [];
    while (clientPorts.length < IDS.length) clientPorts.push(await ports.take());
    const startServer = async (port: number, index: number): Promise<TestServer> => {
      const id = index + 1;
      const peers = IDS.map((to): [string, string] => {
        const { quorum, election } = between(id, to);
        return [`server.${to}`, `${LOOPBACK}:${quorum}:${election}`];
      });
      // Without the cap, a server that has found no quorum waits up to a minute between tries.
      const own = { 'fastleader.maxNotificationInterval': 400, ...Object.fromEntries(peers) };
      const spec = {
        config: { ...own, ...readOnly?.config, ...config },
        jvmOptions: [...(readOnly?.jvmOptions ?? []), ...(jvmOptions ?? [])],
      };
      const server = await host.create('InstalledServer', { port }, spec, id);
      return new TestServer(host, server, await server.start(), id, links);
    };
    const ensemble = new TestEnsemble(host, await Promise.all(clientPorts.map(startServer)));
    await ensemble.heal();
    return ensemble;
  });
}
