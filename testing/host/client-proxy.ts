import type { Server, Socket } from 'node:net';
import { poll } from '../four-letter-words.js';
import { type ArmedRule, matches } from './loss-rules.js';
import { type Address, listen, LOOPBACK, portOf } from './ports.js';
import { ProxiedConnection } from './proxied-connection.js';
import { type Operation, OPERATIONS, parseRequest } from './requests.js';
import { FREE_FLOW } from './valve.js';
import { endSession } from './wire.js';

/**
 * The traffic through a {@link FaultProxy} since it started. Under TLS, only the connections and
 * the bytes can be counted.
 *
 * @category Faults
 */
export interface ProxyStats {
  /** The number of connections whose handshake a server has answered. */
  connections: number;
  /**
   * The number of requests that clients have sent, by kind. A batch counts as one `transaction` or
   * `multiRead`.
   */
  requests: Record<Operation, number>;
  /** The number of watch events that servers have sent. */
  watchEvents: number;
  /** The number of requests and replies that a rule has lost or held. */
  losses: number;
  /** The bytes delivered to servers, without those that are held back. */
  bytesToServer: number;
  /** The bytes delivered to clients, without those that are held back. */
  bytesToClient: number;
}

/** Stands between clients and servers, and reads just enough of the protocol to aim its faults. */
export class ClientProxy {
  readonly #targets: readonly Address[];
  readonly #listeners: Server[] = [];
  readonly #connections = new Set<ProxiedConnection>();
  readonly #grants = new Map<string, Buffer>();
  readonly #flow = { ...FREE_FLOW };
  #rules: ArmedRule[] = [];
  #isRefusing = false;
  #expiries = 0;
  readonly #stats: ProxyStats = {
    connections: 0,
    watchEvents: 0,
    losses: 0,
    bytesToServer: 0,
    bytesToClient: 0,
    requests: Object.fromEntries(OPERATIONS.map((each) => [each, 0])) as ProxyStats['requests'],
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
    for (const connection of this.#connections) connection.cut();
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

  throttle(bytesPerSecond: number): void {
    this.#flow.bytesPerSecond = bytesPerSecond;
  }

  arm(rule: ArmedRule): void {
    this.#requirePlainText(rule.effect);
    this.#rules.push(rule);
  }

  /** Lifts all faults. A held request is delivered before refused clients are let in again. */
  async heal(): Promise<void> {
    Object.assign(this.#flow, FREE_FLOW);
    this.#rules = [];
    await Promise.all([...this.#connections].map((connection) => connection.release()));
    this.#isRefusing = false;
  }

  /**
   * Ends the sessions. Clients are kept out meanwhile, or one would take its session back before it
   * is closed.
   */
  async expireSessions(): Promise<string[]> {
    this.#requirePlainText('expireSession');
    const ids: string[] = [];
    this.#expiries++;
    try {
      this.cut();
      for (const [key, grant] of this.#grants) {
        await poll('a server to expire the session', async () => {
          for (const target of this.#targets) if (await endSession(target, grant)) return true;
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
    for (const connection of this.#connections) connection.destroy();
  }

  #requirePlainText(fault: string): void {
    if (!this.#targets.some(({ tls }) => tls)) return;
    throw new Error(
      `${fault} has to read the traffic, which TLS hides. Use cut(), or refuse() until the ` +
        'session has expired, or a server without TLS.',
    );
  }

  #accept(client: Socket, target: Address): void {
    client.on('error', () => {});
    if (this.#isRefusing || this.#expiries > 0) return void client.resetAndDestroy();
    const connection = new ProxiedConnection(client, target, {
      flow: this.#flow,
      counts: this.#stats,
      onRequest: (frame) => this.#match(frame),
      onGrant: (grant) => this.#grants.set(grant.toString('hex', 4), grant),
      onLoss: ({ thenRefuse = false }) => {
        this.#stats.losses++;
        this.#isRefusing ||= thenRefuse;
      },
    });
    this.#connections.add(connection);
    void connection.closed.then(() => this.#connections.delete(connection));
  }

  #match(frame: Buffer): ArmedRule | undefined {
    const request = parseRequest(frame);
    this.#stats.requests[request.operation]++;
    const rule = this.#rules.find((each) => matches(each, request));
    if (!rule) return undefined;
    if (rule.skip) return void rule.skip--;
    this.#rules = this.#rules.filter((each) => each !== rule);
    return rule;
  }
}
