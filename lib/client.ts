import { Call, type CallOptions, type CallPlan } from './call.js';
import { operationChannel } from './diagnostics.js';
import { ClosedError, DataTooLargeError } from './errors.js';
import { WriteOrder } from './operations/write-order.js';
import { Link } from './session/link.js';
import type { Settings } from './settings.js';
import { EventRouter } from './watches/event-router.js';

/** More than the headers, lengths, flags and default ACL of any request. */
const REQUEST_OVERHEAD_BYTES = 128;

export type CallBody<T> = (call: Call) => Promise<T>;

/** The engine under `ClusterState` and the recipes: a link, its events, and the calls on it. */
export class Client {
  readonly settings: Settings;
  readonly link: Link;
  readonly events = new EventRouter();
  readonly order = new WriteOrder();
  readonly #calls = new Set<Call>();

  constructor(settings: Settings) {
    this.settings = settings;
    this.link = new Link(settings, this.events);
  }

  /** Runs an operation that somebody waits for, under the configured timeout and retries. */
  call<T>(operation: string, path: string, options: CallOptions, body: CallBody<T>): Promise<T> {
    const { signal, session } = options;
    const { operationTimeoutMs: timeoutMs, retry } = this.settings;
    return this.#run({ operation, path, signal, session, timeoutMs, retry }, body);
  }

  /** Runs an operation that outlasts any outage, such as a watch's read or a clean-up. */
  persist<T>(operation: string, path: string, options: CallOptions, body: CallBody<T>): Promise<T> {
    const { signal, session } = options;
    const retry = { ...this.settings.retry, retries: Infinity };
    return this.#run({ operation, path, signal, session, timeoutMs: Infinity, retry }, body);
  }

  /** The server answers an oversized request by dropping the connection, for everyone on it. */
  checkSize(path: string, dataBytes: number): void {
    const { chroot, maxRequestBytes } = this.settings;
    const room = maxRequestBytes - REQUEST_OVERHEAD_BYTES - Buffer.byteLength(chroot + path);
    if (dataBytes <= room) return;
    throw new DataTooLargeError(
      `${dataBytes} bytes are too large for ${path.slice(0, 200)}: ` +
        `a request of ${maxRequestBytes} bytes (maxRequestBytes) has room for ${Math.max(room, 0)}`,
      { path },
    );
  }

  async close(): Promise<void> {
    const closing = this.link.close();
    const reason: unknown = this.link.closed.reason;
    for (const call of this.#calls) call.stop(reason);
    await closing;
    for (const call of this.#calls) call.abandon(reason);
  }

  async #run<T>(plan: CallPlan, body: CallBody<T>): Promise<T> {
    const { operation, path } = plan;
    if (this.link.closed.aborted) {
      throw new ClosedError(`Cannot ${operation} ${path}: the ClusterState is closed`, { path });
    }
    plan.signal?.throwIfAborted();
    plan.session?.signal.throwIfAborted();
    this.checkSize(path, 0);
    const call = new Call(this.link, plan);
    const startedAt = operationChannel.hasSubscribers ? performance.now() : undefined;
    let error: unknown;
    this.#calls.add(call);
    try {
      return await call.run(body);
    } catch (thrown) {
      error = thrown;
      throw thrown;
    } finally {
      this.#calls.delete(call);
      if (startedAt !== undefined) {
        const durationMs = performance.now() - startedAt;
        operationChannel.publish({ operation, path, durationMs, error });
      }
    }
  }
}
