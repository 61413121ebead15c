import { checkOptions } from '../checks.js';
import { Closeable } from '../closeable.js';
import { FaultProxy } from './fault-proxy.js';
import { modeOf, poll } from './four-letter-words.js';
import type { PeerLinks, Route } from './host/peer-links.js';
import { type Address, LOOPBACK, type Ports } from './host/ports.js';
import { commitsWrites } from './host/wire.js';
import { type HostProcess, type Remote, withNewHost } from './host-process.js';
import { type Controls, RunningServer, type ServerOptions } from './zookeeper.js';

const IDS = [1, 2, 3];

/** One of an ensemble's servers. */
export class TestServer extends RunningServer {
  readonly id: number;
  readonly #links: Remote<PeerLinks>;

  /** @internal */
  constructor(
    host: HostProcess,
    controls: Controls,
    address: Address,
    id: number,
    links: Remote<PeerLinks>,
  ) {
    super(host, controls, address);
    this.id = id;
    this.#links = links;
  }

  /** Silences its links to the other servers. It goes on serving reads until `syncLimit`. */
  cutOff(): Promise<void> {
    return this.#links.isolate(this.id, false);
  }

  /** As `cutOff`, but the others notice at once. A stranded leader is replaced without knowing. */
  strand(): Promise<void> {
    return this.#links.isolate(this.id, true);
  }

  /** Ends `cutOff` or `strand`. */
  rejoin(): Promise<void> {
    return this.#links.rejoin(this.id);
  }
}

/** Three servers. They end with `close`, or with the process that started them. */
export class TestEnsemble extends Closeable {
  readonly servers: readonly TestServer[];
  readonly connectString: string;
  readonly #host: HostProcess;

  /** @internal */
  constructor(host: HostProcess, servers: TestServer[]) {
    super();
    this.#host = host;
    this.servers = servers;
    this.connectString = servers.map((server) => server.connectString).join();
  }

  /** A new link to all three servers. */
  proxy(): Promise<FaultProxy> {
    return FaultProxy.start(
      this.#host,
      this.servers.map((server) => server.address),
    );
  }

  /** Waits until exactly one server says that it leads. */
  leader(): Promise<TestServer> {
    return poll('a quorum leader', async () => {
      const leaders = await this.#withMode('leader');
      return leaders.length === 1 ? leaders[0] : undefined;
    });
  }

  /** Waits until some server follows. */
  follower(): Promise<TestServer> {
    return poll('a follower', async () => (await this.#withMode('follower'))[0]);
  }

  /** Ends every partition, starts every killed server, and waits until all three serve writes. */
  async heal(): Promise<void> {
    await Promise.all(this.servers.map((server) => server.rejoin()));
    await Promise.all(this.servers.map((server) => server.start()));
    let refusals = 0;
    await poll('all servers to serve', async () => {
      if ((await this.#withMode('follower')).length < IDS.length - 1) return undefined;
      const leader = await this.leader();
      if (await commitsWrites(leader.address)) return true;
      // When both followers return to a leader that never noticed their absence, ZooKeeper 3.8.0
      // can stop committing for good, while every server reports health. An election cures it.
      if (++refusals % 2 === 0) await leader.restart();
      return undefined;
    });
  }

  protected shutDown(): Promise<void> {
    return this.#host.close();
  }

  async #withMode(mode: string): Promise<TestServer[]> {
    const modes = await Promise.all(this.servers.map((server) => modeOf(server.address)));
    return this.servers.filter((_, index) => modes[index] === mode);
  }
}

interface PeerPorts {
  readonly quorum: number;
  readonly election: number;
}

/** For each pair of ids, where the first reaches the second; for equal ids, where it listens. */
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

/** Starts three real servers whose links to each other can be cut. It needs an installed ZooKeeper. */
export async function startEnsemble(options: ServerOptions = {}): Promise<TestEnsemble> {
  const { config } = checkOptions(options, ['config']);
  return withNewHost(async (host) => {
    const ports = await host.create('Ports');
    const between = await planPorts(ports);
    const links = await host.create(
      'PeerLinks',
      IDS.flatMap((id) => routesFrom(id, between)),
    );
    await links.start();
    const startServer = async (id: number): Promise<TestServer> => {
      const peers = IDS.map((to): [string, string] => {
        const { quorum, election } = between(id, to);
        return [`server.${to}`, `${LOOPBACK}:${quorum}:${election}`];
      });
      // Without the cap, a server that has found no quorum waits up to a minute between tries.
      const own = { 'fastleader.maxNotificationInterval': 400, ...Object.fromEntries(peers) };
      const server = await host.create(
        'InstalledServer',
        await ports.take(),
        { ...own, ...config },
        id,
      );
      return new TestServer(host, server, await server.start(), id, links);
    };
    const ensemble = new TestEnsemble(host, await Promise.all(IDS.map(startServer)));
    await ensemble.heal();
    return ensemble;
  });
}
