import { connect, type Server, type Socket } from 'node:net';
import { poll } from '../four-letter-words.js';
import { type Address, listen, LOOPBACK, portOf } from './ports.js';
import { onHangUp, Valve } from './valve.js';
import {
  closeSession,
  onFrames,
  type Operation,
  parseGrant,
  parseRequest,
  WATCH_EVENT_XID,
  xidOf,
} from './wire.js';

/** Picks one coming request. */
export interface LossRule {
  /** By default, any create, delete, setData or setAcl. */
  operation?: Operation;
  /** Text that the path must contain. */
  path?: string;
  /** How many matching requests to let through first. */
  skip?: number;
  /** Refuses connections from the loss on, until `heal`. */
  thenRefuse?: boolean;
}

export interface ProxyStats {
  /** Handshakes that a server has answered. */
  connections: number;
  requests: Record<Operation, number>;
  watchEvents: number;
  /** Requests and replies lost to a rule. */
  losses: number;
}

interface Pair {
  readonly client: Socket;
  readonly server: Socket;
  readonly valves: Valve[];
}

type ArmedRule = LossRule & { lose: 'request' | 'reply' };

const WRITES: Operation[] = ['create', 'delete', 'setData', 'setAcl'];

/** Stands between clients and servers, and reads just enough of the protocol to aim its faults. */
export class ClientProxy {
  readonly #targets: readonly Address[];
  readonly #listeners: Server[] = [];
  readonly #pairs = new Set<Pair>();
  readonly #grants = new Map<string, Buffer>();
  readonly #flow = { isSilent: false, delayMs: 0 };
  #rules: ArmedRule[] = [];
  #isRefusing = false;
  #expiries = 0;
  readonly #stats: ProxyStats = {
    connections: 0,
    watchEvents: 0,
    losses: 0,
    requests: {
      ...{ create: 0, delete: 0, setData: 0, setAcl: 0, heartbeat: 0 },
      ...{ exists: 0, getData: 0, getChildren: 0, other: 0 },
    },
  };

  constructor(targets: readonly Address[]) {
    this.#targets = targets;
  }

  /** Returns the connect string. */
  async start(): Promise<string> {
    for (const target of this.#targets) {
      this.#listeners.push(await listen((client) => this.#accept(client, target)));
    }
    return this.#listeners.map((listener) => `${LOOPBACK}:${portOf(listener)}`).join();
  }

  cut(): void {
    for (const pair of this.#pairs) this.#reset(pair);
  }

  silence(): void {
    this.#flow.isSilent = true;
  }

  refuse(): void {
    this.#isRefusing = true;
    this.cut();
  }

  delay(delayMs: number): void {
    this.#flow.delayMs = delayMs;
  }

  arm(rule: ArmedRule): void {
    this.#rules.push(rule);
  }

  heal(): void {
    Object.assign(this.#flow, { isSilent: false, delayMs: 0 });
    this.#isRefusing = false;
    this.#rules = [];
    for (const { valves } of this.#pairs) for (const valve of valves) valve.flush();
  }

  /** Clients are kept out meanwhile, or one would take its session back before it is closed. */
  async expireSessions(): Promise<string[]> {
    const ids: string[] = [];
    this.#expiries++;
    try {
      this.cut();
      for (const [key, grant] of this.#grants) {
        await poll('a server to expire the session', async () => {
          for (const target of this.#targets) if (await closeSession(target, grant)) return true;
          return undefined;
        });
        this.#grants.delete(key);
        ids.push(`0x${grant.readBigUInt64BE(4).toString(16)}`);
      }
      return ids;
    } finally {
      this.#expiries--;
    }
  }

  stats(): ProxyStats {
    return this.#stats;
  }

  close(): void {
    for (const listener of this.#listeners) listener.close();
    this.cut();
  }

  #accept(client: Socket, target: Address): void {
    client.on('error', () => {});
    if (this.#isRefusing || this.#expiries > 0) return void client.resetAndDestroy();
    const server = connect({ ...target, noDelay: true, allowHalfOpen: true });
    const toServer = new Valve(server, this.#flow);
    const toClient = new Valve(client, this.#flow);
    const pair = { client, server, valves: [toServer, toClient] };
    const doomed = new Map<number, ArmedRule>();
    let requests = 0;
    let replies = 0;
    this.#pairs.add(pair);
    onHangUp(client, () => toServer.pass('end'));
    onHangUp(server, () => toClient.pass('end'));
    const forget = (): unknown => client.closed && server.closed && this.#pairs.delete(pair);
    client.on('close', forget);
    server.on('close', forget);

    onFrames(client, (frame) => {
      const rule = requests++ > 0 ? this.#match(frame) : undefined;
      if (rule?.lose === 'request') return this.#lose(pair, rule);
      if (rule) doomed.set(xidOf(frame), rule);
      toServer.pass(frame);
    });
    onFrames(server, (frame) => {
      if (replies++ === 0) {
        const grant = parseGrant(frame);
        if (grant) this.#grants.set(grant.toString('hex', 4), grant);
        this.#stats.connections++;
      } else {
        const rule = doomed.get(xidOf(frame));
        if (rule) return this.#lose(pair, rule);
        if (xidOf(frame) === WATCH_EVENT_XID) this.#stats.watchEvents++;
      }
      toClient.pass(frame);
    });
  }

  #match(frame: Buffer): ArmedRule | undefined {
    const { operation, path } = parseRequest(frame);
    this.#stats.requests[operation]++;
    const rule = this.#rules.find(
      (each) =>
        (each.operation ? each.operation === operation : WRITES.includes(operation)) &&
        path.includes(each.path ?? ''),
    );
    if (!rule) return undefined;
    if (rule.skip) return void rule.skip--;
    this.#rules = this.#rules.filter((each) => each !== rule);
    return rule;
  }

  #lose(pair: Pair, rule: ArmedRule): void {
    this.#stats.losses++;
    this.#isRefusing ||= rule.thenRefuse ?? false;
    this.#reset(pair);
  }

  #reset({ client, server }: Pair): void {
    server.destroy();
    if (client.writable) client.resetAndDestroy();
    else client.destroy();
  }
}
