import { type ArmedRule, type LossRule, matches } from '../../../testing/host/loss-rules.js';
import { parseRequest } from '../../../testing/host/requests.js';
import type { Link } from '../../harness/targets.js';
import type { ModelEnsemble } from '../ensemble/ensemble.js';
import type { Process } from '../time/process.js';
import type { World } from '../time/world.js';
import type { Socket } from './socket.js';
import { type Conditions, Wire } from './wire.js';

/** One machine's way to the servers, with the faults of the kit's `FaultProxy`. */
export class SimulatedLink implements Link, Conditions {
  isSilent = false;
  bytesPerSecond = Infinity;
  readonly #wires = new Set<Wire>();
  readonly #sessions = new Set<bigint>();
  #rules: ArmedRule[] = [];
  #isRefusing = false;
  #delayMs = 0;
  #losses = 0;

  constructor(
    private readonly world: World,
    private readonly ensemble: ModelEnsemble,
    readonly address: string,
    private readonly usualLatencyMs: number,
  ) {}

  get isRefusing(): boolean {
    return this.#isRefusing;
  }

  get hasRules(): boolean {
    return this.#rules.length > 0;
  }

  connect(process: Process, port: number): Socket {
    const wire = new Wire(process, this, this.ensemble.memberAt(port));
    if (process.isAlive) this.#wires.add(wire);
    return wire.socket;
  }

  /** The system closes the sockets of a process that has died. */
  hangUpFor(process: Process): void {
    for (const wire of this.#wires) if (wire.process === process) wire.hangUp(false);
  }

  latencyMs(): number {
    return this.usualLatencyMs * (0.5 + this.world.random.fraction()) + this.#delayMs;
  }

  onRequest(frame: Buffer): ArmedRule | undefined {
    const request = parseRequest(frame);
    const rule = this.#rules.find((each) => matches(each, request));
    this.#rules = this.#rules.filter((each) => each !== rule);
    return rule;
  }

  onLoss({ thenRefuse = false }: ArmedRule): void {
    this.#losses++;
    this.#isRefusing ||= thenRefuse;
  }

  onSession(sessionId: bigint): void {
    this.#sessions.add(sessionId);
  }

  onClosed(wire: Wire): void {
    this.#wires.delete(wire);
  }

  cut(): Promise<void> {
    for (const wire of this.#wires) wire.cut();
    return Promise.resolve();
  }

  refuse(): Promise<void> {
    this.#isRefusing = true;
    return this.cut();
  }

  silence(): Promise<void> {
    this.isSilent = true;
    return Promise.resolve();
  }

  delay(delayMs: number): Promise<void> {
    this.#delayMs = delayMs;
    return Promise.resolve();
  }

  throttle(bytesPerSecond: number): Promise<void> {
    this.bytesPerSecond = bytesPerSecond;
    return Promise.resolve();
  }

  loseReply(rule: LossRule = {}): Promise<void> {
    return this.#arm({ ...rule, effect: 'loseReply' });
  }

  loseRequest(rule: LossRule = {}): Promise<void> {
    return this.#arm({ ...rule, effect: 'loseRequest' });
  }

  holdRequest(rule: LossRule = {}): Promise<void> {
    return this.#arm({ ...rule, effect: 'holdRequest' });
  }

  async expireSession(): Promise<string[]> {
    await this.refuse();
    const ended = await this.ensemble.closeSessions([...this.#sessions]);
    this.#sessions.clear();
    this.#isRefusing = false;
    return ended.map((id) => `0x${id.toString(16)}`);
  }

  heal(): Promise<void> {
    this.isSilent = this.#isRefusing = false;
    this.bytesPerSecond = Infinity;
    this.#delayMs = 0;
    this.#rules = [];
    for (const wire of this.#wires) wire.release();
    return Promise.resolve();
  }

  stats(): Promise<{ losses: number }> {
    return Promise.resolve({ losses: this.#losses });
  }

  #arm(rule: ArmedRule): Promise<void> {
    this.#rules.push(rule);
    return Promise.resolve();
  }
}
