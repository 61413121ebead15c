import { performance } from 'node:perf_hooks';
import { ClosedError, DataTooLargeError } from './errors.js';
import { Session } from './session.js';
import { Call, type CallOptions, type CallPlan } from './session/call.js';
import { Calls } from './session/calls.js';
import { Link } from './session/link.js';
import type { RetryOptions, Settings } from './settings.js';
import { type Holding, operationChannel } from './support/diagnostics.js';
import { type Report, warn } from './support/error-stream.js';
import { throwIfEnded } from './support/lifetime.js';
import { WatchRegistry } from './watches/watch-registry.js';
import { ChildLosses } from './writes/child-losses.js';
import { Ephemerals } from './writes/ephemerals.js';
import { WriteOrder } from './writes/write-order.js';

/** More than the headers, lengths, flags and default ACL of any request. */
const REQUEST_OVERHEAD_BYTES = 128;

export type CallBody<T> = (call: Call) => Promise<T>;

/** The engine under `ClusterState`: a link, its watches, and the calls on it. */
export class Client {
  readonly settings: Settings;
  readonly link: Link<Session>;
  readonly watches: WatchRegistry;
  readonly order = new WriteOrder();
  readonly ephemerals: Ephemerals;
  readonly childLosses = new ChildLosses();
  /** Missing parents that one call is creating, and that others may wait for. */
  readonly parentsBeingMade = new Map<string, Promise<unknown>>();
  readonly calls = new Calls();
  readonly holdings = new Set<Omit<Holding, 'token'> & { token: bigint | number }>();
  /** Where `report` sends errors. */
  reportTo: Report = warn;
  readonly report: Report = (error) => this.reportTo(error);
  readonly #endlessRetry: Required<RetryOptions>;

  constructor(settings: Settings) {
    this.settings = settings;
    this.#endlessRetry = { ...settings.retry, retries: Infinity };
    this.ephemerals = new Ephemerals(settings);
    this.watches = new WatchRegistry(this);
    this.link = new Link(
      settings,
      this.watches,
      this.report,
      (...state) => new Session(this, ...state),
    );
  }

  /** Runs an operation that somebody waits for, under the configured timeout and retries. */
  call<T>(operation: string, path: string, options: CallOptions, body: CallBody<T>): Promise<T> {
    const { signal, until, checks } = options;
    const { operationTimeoutMs: timeoutMs, retry } = this.settings;
    return this.#run({ operation, path, signal, until, checks, timeoutMs, retry }, body);
  }

  /** Runs an operation that outlasts any outage, such as a watch's read or a clean-up. */
  callThroughOutages<T>(
    operation: string,
    path: string,
    options: CallOptions,
    body: CallBody<T>,
  ): Promise<T> {
    const { signal, until, checks } = options;
    const retry = this.#endlessRetry;
    return this.#run({ operation, path, signal, until, checks, timeoutMs: Infinity, retry }, body);
  }

  /** The server answers an oversized request by dropping the connection, for everyone on it. */
  checkSize(path: string, dataBytes: number, otherBytes = 0): void {
    const { chroot, maxRequestBytes } = this.settings;
    const room = maxRequestBytes - REQUEST_OVERHEAD_BYTES - otherBytes;
    if (dataBytes + 3 * (chroot.length + path.length) <= room) return;
    const dataRoom = room - Buffer.byteLength(chroot + path);
    if (dataBytes <= dataRoom) return;
    throw new DataTooLargeError(
      `${dataBytes} bytes are too large for ${path.slice(0, 200)}: a request of ` +
        `${maxRequestBytes} bytes (maxRequestBytes) has room for ${Math.max(dataRoom, 0)}`,
      { path },
    );
  }

  /** Calls may finish the attempt that they have sent or queued, and make no further one. */
  async close(): Promise<void> {
    const closing = this.link.close();
    const { reason } = this.link.lifetime;
    for (const call of this.calls.all) call.end(reason);
    await closing;
    for (const call of this.calls.all) call.abandon(reason);
    this.calls.stop();
    this.watches.stop();
  }

  #run<T>(plan: CallPlan, body: CallBody<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      const { operation, path } = plan;
      if (this.link.lifetime.isOver) {
        throw new ClosedError(`Cannot ${operation} ${path}: the ClusterState is closed`, { path });
      }
      if (plan.signal ?? plan.until) throwIfEnded(plan.signal, plan.until);
      this.checkSize(path, 0);
      const call = new Call(this, plan);
      const startedAt = operationChannel.hasSubscribers ? performance.now() : undefined;
      this.calls.add(call);
      call.run(
        body,
        (value) => {
          this.#finish(call, startedAt, undefined);
          resolve(value);
        },
        (error) => {
          this.#finish(call, startedAt, error);
          reject(error);
        },
      );
    });
  }

  #finish(call: Call, startedAt: number | undefined, error: unknown): void {
    this.calls.delete(call);
    if (startedAt === undefined) return;
    const { operation, path } = call.plan;
    operationChannel.publish({ operation, path, durationMs: performance.now() - startedAt, error });
  }
}
