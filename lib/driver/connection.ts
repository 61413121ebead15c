import { performance } from 'node:perf_hooks';
import { ProtocolError } from '../errors.js';
import { formatAddress } from '../protocol/connect-string.js';
import type { Listing, Names, NodeEvent, Stat, ZNode } from '../protocol/node.js';
import {
  type BatchedRead,
  isBatchedRead,
  isWrite,
  type Operation,
  payloadBytes,
  type ResultOf,
  type Results,
} from '../protocol/operations.js';
import { afterMicrotasks, wallTime } from '../support/clock.js';
import { Chroot } from './chroot.js';
import { type FlowControl, UNIT_BYTES } from './flow-control.js';
import { Inbox } from './inbox.js';
import { ReadBatch } from './read-batch.js';
import { Code, fatalErrorFor, ConnectionLoss, QUORUM_OUTCOMES, refusalFor } from './refusals.js';
import type { Driver, Ending, NegotiatedSession, Target, Transport } from './transport.js';

/**
 * A moment on both clocks. Neither is enough alone: the monotonic clock stops while the host is
 * suspended, and the wall clock can be set.
 */
export interface Instant {
  readonly monotonic: number;
  readonly wall: number;
}

export function now(): Instant {
  return { monotonic: performance.now(), wall: wallTime() };
}

export interface ConnectionListener {
  event(event: NodeEvent): void;
  /** Called when an answer arrives, which can be well before the answer is delivered to its caller. */
  answered(sent: Instant, byQuorum: boolean): void;
}

export interface ConnectionContext {
  readonly driver: Driver;
  readonly chroot: string;
  readonly maxRequestBytes: number;
  readonly flow: FlowControl<Connection>;
  readonly listener: ConnectionListener;
}

/** A request whose answer has not yet been delivered to its caller. */
interface Pending {
  /** The operation as it is sent, with the server's paths, which include the chroot. */
  readonly operation: Operation;
  /** The operation as the caller gave it, with paths relative to the chroot. */
  readonly asked: Operation;
  sent: Instant;
  readonly units: number;
  /** The flow control's units that were in flight when this request was sent, its own included. */
  readonly load: number;
  readonly isUrgent: boolean;
  /** Whether its units count towards `#heldBackLoad`. */
  isHeldBack: boolean;
  /** For a `multiRead`: the callers' reads that it carries. */
  readonly parts: Pending[] | undefined;
  readonly resolve: (result: never) => void;
  readonly reject: (error: unknown) => void;
  result: unknown;
  /** The reason is wrapped because it can be any value, as an abort's reason can. */
  failure: { reason: unknown } | undefined;
}

/**
 * Sends requests on one socket, and behaves the same on every driver. The layers above rely on these
 * rules:
 *
 * 1. Requests leave in order. Only the reads of a batch that was too large for the server are sent
 *    again, behind everything that has left by then.
 * 2. Each reply and event is delivered in its own macrotask, in the server's order.
 * 3. The end of the connection is announced before the rejections that it causes.
 * 4. A request's time is stamped before it is written, and the session's `Lease` hears of its answer before
 *    the caller does.
 *
 * A request rejects with a typed error if the server refused it, and otherwise with `ConnectionLoss`.
 * Watches die with the connection.
 */
export class Connection {
  readonly server: string;
  readonly ended: Promise<Ending>;
  /** Resolves after the end, once every reply, event and rejection has been delivered. */
  readonly drained: Promise<void>;
  /** Whether the server has what 3.6 added: `multiRead`, `addWatch` and `getEphemerals`. */
  isModern = false;
  /** Whether the client has dropped the connection, as opposed to the server or the network. */
  wasAbandoned = false;
  readonly #context: ConnectionContext;
  readonly #chroot: Chroot;
  readonly #transport: Transport<Pending>;
  readonly #inbox: Inbox<Pending | (() => void)>;
  readonly #reads: ReadBatch<Pending>;
  #ending: Ending | undefined;
  #inFlight = 0;
  #load = 0;
  #urgentLoad = 0;
  /**
   * The part of the load that is answered, and that the inbox holds back while the native driver reads
   * the socket. It delays no later request. Counting it would overstate the throughput, and the window
   * would then let a burst get ahead of the next heartbeat.
   */
  #heldBackLoad = 0;
  #beforeFlush: ((connection: Connection) => void) | undefined;
  #isFlushDue = false;
  #isFlushScheduled = false;
  /** The send time of all requests in the next flush. */
  #stamp: Instant | undefined;

  constructor(target: Target, context: ConnectionContext) {
    this.server = formatAddress(target.address);
    this.#context = context;
    this.#chroot = new Chroot(context.chroot);
    this.#reads = new ReadBatch(target.settings.maxReplyBytes, context.maxRequestBytes);
    this.#inbox = new Inbox(
      (item) => (typeof item === 'function' ? item() : this.#settle(item)),
      () => this.#scheduleFlush(),
      () => this.#transport.hasUnreportedReplies === true,
    );
    let announceEnd: (ending: Ending) => void;
    let announceDrained: () => void;
    this.ended = new Promise((resolve) => (announceEnd = resolve));
    this.drained = new Promise((resolve) => (announceDrained = resolve));
    this.#transport = context.driver.dial<Pending>(target, {
      reply: (pending, code, result, bytes) => this.#onReply(pending, code, result, bytes),
      event: ({ type, path }) => {
        const event = { type, path: this.#chroot.pathFromServer(path) };
        this.#inbox.push(() => context.listener.event(event));
      },
      receive: (decode) => this.#receive(decode),
      ended: (ending, unanswered) => {
        announceEnd((this.#ending = ending));
        this.#failAll(ending, [...unanswered, ...this.#reads.take()]);
        this.#inbox.push(announceDrained);
      },
    });
  }

  get isOpen(): boolean {
    return this.#ending === undefined;
  }

  /** The result of the handshake. It is known once a request has been answered. */
  get negotiated(): NegotiatedSession | undefined {
    return this.#transport.negotiated;
  }

  get isReadOnly(): boolean {
    return this.negotiated?.isReadOnly === true;
  }

  get sessionId(): bigint {
    return this.negotiated?.id ?? 0n;
  }

  /** The highest zxid seen. Any later request of ours gets a higher one. */
  get lastZxid(): bigint {
    return this.#transport.lastZxid;
  }

  get lastHeardAt(): number {
    return this.#transport.lastHeardAt;
  }

  get localAddress(): string | undefined {
    return this.#transport.localAddress;
  }

  /** The number of requests whose answers have not yet been delivered to their callers. */
  get inFlight(): number {
    return this.#inFlight;
  }

  /**
   * The requests in flight, in the units of the flow control's window. Heartbeats do not count: on a
   * slow server they overlap, and would keep a small window full for ever.
   */
  get load(): number {
    return this.#load - this.#urgentLoad;
  }

  /**
   * Sends a request. Consecutive reads of data or child names that set no watch share one `multiRead`.
   */
  request<O extends Operation>(operation: O): Promise<ResultOf<O>> {
    return this.#request(operation);
  }

  /**
   * Calls `callback` once, just before the next flush, when all requests of this turn of the event loop
   * have been made. Requests that the callback makes go out in the same flush.
   */
  beforeFlush(callback: (connection: Connection) => void): void {
    this.#beforeFlush = callback;
    this.#requireFlush();
  }

  /**
   * Sends a request, such as a heartbeat, without waiting for the next flush. Its answer bypasses the
   * inbox.
   */
  requestUrgently<O extends Operation>(operation: O): Promise<ResultOf<O>> {
    const answer = this.#request(operation, { isUrgent: true });
    this.#flush();
    return answer;
  }

  exists(path: string, watch = false): Promise<Stat | undefined> {
    return this.request({ type: 'exists', path, watch });
  }

  get(path: string, watch = false): Promise<ZNode | undefined> {
    return this.request({ type: 'getData', path, watch });
  }

  list(path: string, watch = false): Promise<Listing | undefined> {
    return this.request({ type: 'getChildren', path, watch });
  }

  /**
   * Like `list`, but the read may join a `multiRead`, which gives no `Stat`. The result may leave out
   * names that end in a sequence number above `lastSequence`.
   */
  listNames(path: string, lastSequence?: number): Promise<Names | undefined> {
    return this.request({
      type: 'getChildren',
      path,
      watch: false,
      mayOmitStat: true,
      lastSequence,
    });
  }

  /** Drops the connection and leaves the session alive. */
  abandon(reason: Error): void {
    this.wasAbandoned ||= this.isOpen;
    this.#transport.abandon(reason);
  }

  endSession(): void {
    this.#transport.endSession();
  }

  #request<O extends Operation>(asked: O, { isUrgent = false } = {}): Promise<ResultOf<O>> {
    return new Promise((resolve, reject) => {
      if (this.#ending) return reject(lossOf(this.#ending, { perhapsApplied: false }));
      const units = unitsOf(asked);
      const pending: Pending = {
        operation: this.#chroot.toServer(asked),
        asked,
        sent: (this.#stamp ??= now()),
        units,
        load: (this.#load += units) - this.#heldBackLoad,
        isUrgent,
        isHeldBack: false,
        parts: undefined,
        resolve,
        reject,
        result: undefined,
        failure: undefined,
      };
      this.#inFlight++;
      if (pending.isUrgent) this.#urgentLoad += units;
      this.#requireFlush();
      this.#send(pending);
    });
  }

  #send(pending: Pending): void {
    const { operation } = pending;
    pending.sent = this.#stamp ??= now();
    if (this.isModern && isBatchedRead(operation) && this.#reads.accepts(operation.path)) {
      if (this.#reads.add(pending)) this.#sendReads();
    } else {
      this.#sendReads();
      this.#transport.send(pending);
    }
  }

  #sendReads(): void {
    if (this.#reads.isEmpty) return;
    const parts = this.#reads.take();
    if (parts.length === 1) return this.#transport.send(parts[0] as Pending);
    const reads = parts.map((part) => part.operation as BatchedRead);
    this.#transport.send(batchOf(parts, { type: 'multiRead', path: '/', reads }));
  }

  #requireFlush(): void {
    this.#isFlushDue = true;
    if (!this.#inbox.isDelivering) this.#scheduleFlush();
  }

  /** Flushes after the pending microtasks, so that the requests which they make share one write. */
  #scheduleFlush(): void {
    if (this.#isFlushScheduled) return;
    this.#isFlushScheduled = true;
    afterMicrotasks(this.#flushIfDue);
  }

  readonly #flushIfDue = (): void => {
    // `#isFlushScheduled` stays true during the callbacks, so that their requests schedule no second
    // flush.
    for (let callback; (callback = this.#beforeFlush);) {
      this.#beforeFlush = undefined;
      callback(this);
    }
    this.#isFlushScheduled = false;
    if (this.#isFlushDue) this.#flush();
  };

  #flush(): void {
    this.#isFlushDue = false;
    this.#sendReads();
    this.#stamp = undefined;
    this.#transport.flush();
  }

  /**
   * Decodes a chunk from the socket, and delivers its first reply at once, which saves a
   * `setImmediate`. Delivering at once would break the order while microtasks are pending, so it is
   * skipped when a flush is scheduled or the connection has just ended.
   */
  #receive(decode: () => void): void {
    this.#inbox.fillAndDeliver(() => {
      decode();
      return this.isOpen && !this.#isFlushScheduled;
    });
  }

  #onReply(pending: Pending, code: number, result: unknown, bytes: number): void {
    const fatal = code === Code.OK ? undefined : fatalErrorFor(code, this.server);
    if (fatal) {
      this.abandon(fatal);
      return this.#failAll(fatal, [pending]);
    }
    const { flow, listener } = this.#context;
    const { operation, sent, units, load, parts } = pending;
    const elapsedMs = performance.now() - sent.monotonic;
    if (load === 1 && bytes < UNIT_BYTES) flow.recordRoundTrip(elapsedMs);
    flow.recordAnswer(units, load, elapsedMs);
    if (operation.type === 'getData' || isBatchedRead(operation)) this.#reads.recordReply(1, bytes);
    if (operation.type === 'multiRead' && code === Code.OK) {
      this.#reads.recordReply(operation.reads.length, bytes);
    }
    if (code !== Code.THROTTLED) {
      listener.answered(sent, isWrite(operation) && QUORUM_OUTCOMES.has(code));
    }
    if (!parts) return this.#recordOutcome(pending, code, result);
    if (code === Code.BAD_ARGUMENTS) return this.#readInSmallerBatches(parts);
    parts.forEach((part, index) => {
      const partResult = code === Code.OK ? (result as Results['multiRead'])[index] : code;
      this.#recordOutcome(part, typeof partResult === 'number' ? partResult : Code.OK, partResult);
    });
  }

  /** From 3.9.7, a server refuses a whole `multiRead` that has too many reads or too large a reply. */
  #readInSmallerBatches(reads: Pending[]): void {
    this.#reads.recordRefusal(reads.length);
    // The reads that have gathered meanwhile were counted against the old limit, so they are batched
    // anew.
    const gathered = this.#reads.take();
    if (this.#ending) return this.#failAll(this.#ending, reads);
    for (const read of [...reads, ...gathered]) this.#send(read);
    this.#requireFlush();
  }

  #recordOutcome(pending: Pending, code: number, result: unknown): void {
    const { asked } = pending;
    if (code === Code.OK) {
      pending.result = this.#chroot.resultFromServer(asked, result);
    } else if (asked.type === 'multi' && typeof result === 'number') {
      pending.failure = { reason: refusalFor(code, asked.steps[result] ?? asked, result) };
    } else if (code !== Code.NO_NODE || (isWrite(asked) && !pending.isUrgent)) {
      pending.failure = { reason: refusalFor(code, asked) };
    }
    if (pending.isUrgent) return this.#settle(pending);
    pending.isHeldBack = this.#transport.hasUnreportedReplies === true;
    if (pending.isHeldBack) this.#heldBackLoad += pending.units;
    this.#inbox.push(pending);
  }

  /**
   * Rejects the unanswered requests. A read whose own reply was too large would end the next connection
   * too, so it gets a `ProtocolError`, which is not retried.
   */
  #failAll(ending: Ending, unanswered: Pending[]): void {
    const losses = [
      lossOf(ending, { perhapsApplied: false }),
      lossOf(ending, { perhapsApplied: true }),
    ];
    for (const request of unanswered) {
      const { operation } = request;
      const isTooLarge = ending instanceof ProtocolError && ending.path === operation.path;
      for (const pending of request.parts ?? [request]) {
        const reason =
          isTooLarge && operation.type !== 'multiRead' && !isWrite(operation)
            ? new ProtocolError(ending.message, { path: pending.asked.path })
            : losses[Number(isWrite(operation))];
        pending.failure = { reason };
        this.#inbox.push(pending);
      }
    }
  }

  #settle(pending: Pending): void {
    this.#inFlight--;
    this.#load -= pending.units;
    if (pending.isUrgent) this.#urgentLoad -= pending.units;
    if (pending.isHeldBack) this.#heldBackLoad -= pending.units;
    if (pending.failure) pending.reject(pending.failure.reason);
    else pending.resolve(pending.result as never);
    this.#context.flow.admitWaiters();
  }
}

/**
 * Combines reads into one pending request. It takes the time and load of the last read, which has the
 * latest time and a load that includes the other reads.
 */
function batchOf(parts: Pending[], operation: Operation): Pending {
  const units = parts.reduce((sum, part) => sum + part.units, 0);
  return { ...(parts.at(-1) as Pending), operation, asked: operation, units, parts };
}

/** How much of the flow control's window an operation takes. */
function unitsOf(operation: Operation): number {
  if (operation.type === 'multiRead') return operation.reads.length;
  // Each write of a transaction costs the server about as much as a write that is sent by itself.
  const writes = operation.type === 'multi' ? operation.steps.filter(isWrite).length : 1;
  return (
    Math.max(writes, 1) + Math.floor((operation.path.length + payloadBytes(operation)) / UNIT_BYTES)
  );
}

function lossOf(ending: Ending, { perhapsApplied }: { perhapsApplied: boolean }): ConnectionLoss {
  if (ending === 'expired') return new ConnectionLoss(perhapsApplied, 'lost its session');
  return new ConnectionLoss(
    perhapsApplied,
    `kept losing its connection (${ending.message})`,
    ending,
  );
}
