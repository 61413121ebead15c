import {
  checkChoice,
  checkFlag,
  checkInteger,
  checkOptions,
  checkString,
  Closeable,
} from '../lib/support/index.js';
import type { HostProcess, Remote } from './host-process.js';
import type { ClientProxy, ProxyStats } from './host/client-proxy.js';
import type { ArmedRule, LossRule } from './host/loss-rules.js';
import type { Address } from './host/ports.js';
import { OPERATIONS } from './host/requests.js';

/**
 * A TCP proxy between clients and a test server or ensemble, whose link can fail on demand.
 * `proxy()` on the server or ensemble starts one. It passes TLS through unread, so the faults that
 * aim at a request or a session do not work under TLS.
 *
 * @example
 * ```ts
 * await using zk = await startZooKeeper();
 * const proxy = await zk.proxy();
 * await using state = await ClusterState.connect(proxy.connectString);
 *
 * await proxy.loseReply({ operation: 'setData', path: '/greeting' });
 * await state.setData('/greeting', 'hello'); // the client reconnects, and finds out what happened
 * ```
 *
 * @category Faults
 */
export class FaultProxy extends Closeable {
  /** The connect string with which a client goes through this proxy. */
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

  /**
   * Resets the open connections. New ones are accepted.
   *
   * @returns A promise that resolves once the connections are reset.
   * @throws `Error` if the test server has been closed.
   */
  cut(): Promise<void> {
    return this.#remote.cut();
  }

  /**
   * Keeps connections open but holds all traffic back, until `heal`.
   *
   * @returns A promise that resolves once the fault is in force.
   * @throws `Error` if the test server has been closed.
   */
  silence(): Promise<void> {
    return this.#remote.silence();
  }

  /**
   * Resets open and new connections, until `heal`.
   *
   * @returns A promise that resolves once the fault is in force.
   * @throws `Error` if the test server has been closed.
   */
  refuse(): Promise<void> {
    return this.#remote.refuse();
  }

  /**
   * Delays traffic, until `heal`.
   *
   * @param delayMs The delay in each direction, in milliseconds.
   * @returns A promise that resolves once the fault is in force.
   * @throws `InvalidOptionError` if `delayMs` is negative or not a whole number.
   * @throws `Error` if the test server has been closed.
   */
  async delay(delayMs: number): Promise<void> {
    await this.#remote.delay(checkInteger('delayMs', delayMs, 0));
  }

  /**
   * Limits the bandwidth, until `heal`. A sender that outruns the limit is slowed down, and what it
   * has not yet got through is lost if it resets the connection.
   *
   * @param bytesPerSecond The limit for each direction of each connection.
   * @returns A promise that resolves once the fault is in force.
   * @throws `InvalidOptionError` if `bytesPerSecond` is not a positive whole number.
   * @throws `Error` if the test server has been closed.
   */
  async throttle(bytesPerSecond: number): Promise<void> {
    await this.#remote.throttle(checkInteger('bytesPerSecond', bytesPerSecond, 1));
  }

  /**
   * Lets the next matching request reach the server, and cuts the connection in place of its reply.
   *
   * @param rule Picks the request. By default, the next write.
   * @returns A promise that resolves once the rule is set. It does not wait for the request.
   * @throws `InvalidOptionError` if the rule has an unknown field or operation.
   * @throws `Error` if the server uses TLS, or has been closed.
   */
  loseReply(rule: LossRule = {}): Promise<void> {
    return this.#arm(rule, 'loseReply');
  }

  /**
   * Cuts the connection in place of passing on the next matching request.
   *
   * @param rule Picks the request. By default, the next write.
   * @returns A promise that resolves once the rule is set. It does not wait for the request.
   * @throws `InvalidOptionError` if the rule has an unknown field or operation.
   * @throws `Error` if the server uses TLS, or has been closed.
   */
  loseRequest(rule: LossRule = {}): Promise<void> {
    return this.#arm(rule, 'loseRequest');
  }

  /**
   * Keeps the next matching request back, and cuts only the client's side of the connection. `heal`
   * delivers the request late on the old connection, unless the server has closed that by then. A
   * server does so when the session comes back to it, which `thenRefuse` prevents.
   *
   * @param rule Picks the request. By default, the next write.
   * @returns A promise that resolves once the rule is set. It does not wait for the request.
   * @throws `InvalidOptionError` if the rule has an unknown field or operation.
   * @throws `Error` if the server uses TLS, or has been closed.
   */
  holdRequest(rule: LossRule = {}): Promise<void> {
    return this.#arm(rule, 'holdRequest');
  }

  /**
   * Ends, on the server, every session that was opened through this proxy. Their ephemeral nodes go
   * at once, so a holder learns of its loss only afterwards.
   *
   * @returns The ids of the sessions, in hex as `inspect().sessionId` has them, once they have
   * ended.
   * @throws `Error` if the server uses TLS, has been closed, or does not end a session within 60 s.
   */
  expireSession(): Promise<string[]> {
    return this.#remote.expireSessions();
  }

  /**
   * Lifts every fault, drops the rules that have not matched yet, and delivers what was held back.
   *
   * @returns A promise that resolves once traffic flows again. It does not wait for clients to
   * reconnect.
   * @throws `Error` if the test server has been closed.
   */
  heal(): Promise<void> {
    return this.#remote.heal();
  }

  /**
   * Counts the traffic through the proxy.
   *
   * @returns The totals since the proxy started.
   * @throws `Error` if the test server has been closed.
   */
  stats(): Promise<ProxyStats> {
    return this.#remote.stats();
  }

  protected async shutDown(): Promise<void> {
    if (this.#host.isOpen) await this.#remote.close();
  }

  async #arm(rule: LossRule, effect: ArmedRule['effect']): Promise<void> {
    checkOptions(rule, ['operation', 'path', 'skip', 'thenRefuse']);
    if (rule.operation !== undefined) checkChoice('operation', rule.operation, OPERATIONS);
    if (rule.path !== undefined) checkString('path', rule.path);
    if (rule.skip !== undefined) checkInteger('skip', rule.skip, 0);
    checkFlag('thenRefuse', rule.thenRefuse);
    await this.#remote.arm({ ...rule, effect });
  }
}
