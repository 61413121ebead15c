import { checkInteger, checkOptions } from '../checks.js';
import { Closeable } from '../closeable.js';
import type { ClientProxy, LossRule, ProxyStats } from './host/client-proxy.js';
import type { Address } from './host/ports.js';
import type { HostProcess, Remote } from './host-process.js';

/** A link to ZooKeeper that can fail on demand. Each method resolves once its fault is in force. */
export class FaultProxy extends Closeable {
  readonly connectString: string;
  readonly #host: HostProcess;
  readonly #remote: Remote<ClientProxy>;

  private constructor(host: HostProcess, remote: Remote<ClientProxy>, connectString: string) {
    super();
    this.#host = host;
    this.#remote = remote;
    this.connectString = connectString;
  }

  /** @internal */
  static async start(host: HostProcess, targets: readonly Address[]): Promise<FaultProxy> {
    const remote = await host.create('ClientProxy', targets);
    return new FaultProxy(host, remote, await remote.start());
  }

  /** Resets the open connections. New ones are accepted. */
  cut(): Promise<void> {
    return this.#remote.cut();
  }

  /** Keeps connections open but holds all traffic back, until `heal`. */
  silence(): Promise<void> {
    return this.#remote.silence();
  }

  /** Resets open and new connections, until `heal`. */
  refuse(): Promise<void> {
    return this.#remote.refuse();
  }

  /** Delays traffic by this much in each direction, until `heal`. */
  async delay(delayMs: number): Promise<void> {
    await this.#remote.delay(checkInteger('delayMs', delayMs, 0));
  }

  /** Lets the next matching request be applied, and cuts the connection in place of its reply. */
  loseReply(rule: LossRule = {}): Promise<void> {
    return this.#arm(rule, 'reply');
  }

  /** Cuts the connection in place of passing on the next matching request. */
  loseRequest(rule: LossRule = {}): Promise<void> {
    return this.#arm(rule, 'request');
  }

  /** Ends, on the server, every session that was opened through this proxy. Returns their ids. */
  expireSession(): Promise<string[]> {
    return this.#remote.expireSessions();
  }

  /** Lifts every fault, and delivers what was held back. */
  heal(): Promise<void> {
    return this.#remote.heal();
  }

  /** Counts since the proxy started. */
  stats(): Promise<ProxyStats> {
    return this.#remote.stats();
  }

  protected async shutDown(): Promise<void> {
    if (this.#host.isOpen) await this.#remote.close();
  }

  async #arm(rule: LossRule, lose: 'request' | 'reply'): Promise<void> {
    checkOptions(rule, ['operation', 'path', 'skip', 'thenRefuse']);
    await this.#remote.arm({ ...rule, lose });
  }
}
