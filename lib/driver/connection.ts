import { performance } from 'node:perf_hooks';
import { ProtocolError } from '../errors.js';
import { formatAddress } from '../protocol/connect-string.js';
import type { Listing, NodeEvent, Stat, ZNode } from '../protocol/node.js';
import {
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
import { Code, fatalErrorFor, NoVerdict, QUORUM_OUTCOMES, refusalFor } from './refusals.js';
import type { Driver, Ending, Grant, Target, Transport } from './transport.js';

/** A moment on both clocks: the monotonic one stops during suspend, and the other can be set. */
export interface Instant {
  readonly monotonic: number;
  readonly wall: number;
}

export function now(): Instant {
  return { monotonic: performance.now(), wall: wallTime() };
}

export interface ConnectionListener {
  event(event: NodeEvent): void;
  /** Called when an answer arrives, which can be well before its caller hears of it. */
  answered(sent: Instant, byQuorum: boolean): void;
}

export interface ConnectionContext {
  readonly driver: Driver;
  readonly chroot: string;
  readonly maxRequestBytes: number;
  readonly flow: FlowControl<Connection>;
  readonly listener: ConnectionListener;
}

/** A request on its way. */
interface Pending {
  /** With the server's paths, which include the chroot. */
  readonly operation: Operation;
  /** With the caller's paths. */
  readonly asked: Operation;
  readonly sent: Instant;
  readonly units: number;
  /** The flow control's units in flight when it was sent, its own included. */
  readonly load: number;
  readonly isUrgent: boolean;
  /** The reads that this `multiRead` carries for their callers. */
  readonly parts: Pending[] | undefined;
  readonly resolve: (result: never) => void;
  readonly reject: (error: Error) => void;
  result: unknown;
  error: Error | undefined;
}

/**
 * Requests on one socket, the same on every driver. The layers above rely on these rules:
 *
 * 1. Requests leave in order. Heartbeats overtake only calls that the flow control has queued.
 * 2. Each reply and event is delivered in its own macrotask, in the server's order.
 * 3. The end of the connection is announced before the rejections that it causes.
 * 4. A request's time is stamped before it is written, and the lease hears of its answer before
 *    the caller does.
 *
 * A request rejects with a typed error if the server refused it, and otherwise with `NoVerdict`.
 * Watches die with the connection.
 */
export class Connection {
  readonly server: string;
  readonly ended: Promise<Ending>;
  /** Resolves after the end, once every reply, event and rejection has been delivered. */
  readonly drained: Promise<void>;
  /** Whether the server has what 3.6 added: `multiRead`, `addWatch` and `getEphemerals`. */
  isModern = false;
  readonly #context: ConnectionContext;
  readonly #chroot: Chroot;
  readonly #transport: Transport<Pending>;
  readonly #inbox: Inbox<Pending | (() => void)>;
  readonly #batch: ReadBatch<Pending>;
  #ending: Ending | undefined;
  #inFlight = 0;
  #load = 0;
  #isFlushDue = false;
  #isFlushScheduled = false;
  /** The send time of all requests in the next flush. */
  #stamp: Instant | undefined;

  constructor(target: Target, context: ConnectionContext) {
    this.server = formatAddress(target.address);
    this.#context = context;
    this.#chroot = new Chroot(context.chroot);
    this.#batch = new ReadBatch(target.settings.maxReplyBytes, context.maxRequestBytes);
    this.#inbox = new Inbox(
      (item) => (typeof item === 'function' ? item() : this.#settle(item)),
      () => this.#scheduleFlush(),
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
        this.#failAll(ending, [...unanswered, ...this.#batch.take()]);
        this.#inbox.push(announceDrained);
      },
    });
  }

  get isOpen(): boolean {
    return this.#ending === undefined;
  }

  /** Known once a request has been answered. */
  get grant(): Grant | undefined {
    return this.#transport.grant;
  }

  get sessionId(): bigint {
    return this.grant?.id ?? 0n;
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

  /** Requests whose callers have not heard the answer yet. */
  get inFlight(): number {
    return this.#inFlight;
  }

  /** Those requests, in the units of the flow control's window. */
  get load(): number {
    return this.#load;
  }

  /** Unwatched reads of data that follow each other travel in one `multiRead`. */
  request<O extends Operation>(operation: O): Promise<ResultOf<O>> {
    return this.#request(operation, false);
  }

  /** For heartbeats: it is written at once, and its answer bypasses the inbox. */
  requestUrgently<O extends Operation>(operation: O): Promise<ResultOf<O>> {
    const answer = this.#request(operation, true);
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

  /** Drops the connection and leaves the session alive. */
  abandon(reason: Error): void {
    this.#transport.abandon(reason);
  }

  endSession(): void {
    this.#transport.endSession();
  }

  #request<O extends Operation>(asked: O, isUrgent: boolean): Promise<ResultOf<O>> {
    return new Promise((resolve, reject) => {
      if (this.#ending) return reject(lossOf(this.#ending, false));
      const units = unitsOf(asked);
      const pending: Pending = {
        operation: this.#chroot.toServer(asked),
        asked,
        sent: (this.#stamp ??= now()),
        units,
        load: (this.#load += units),
        isUrgent,
        parts: undefined,
        resolve,
        reject,
        result: undefined,
        error: undefined,
      };
      this.#inFlight++;
      this.#isFlushDue = true;
      if (!this.#inbox.isDelivering) this.#scheduleFlush();
      const mayJoinBatch = asked.type === 'getData' && !asked.watch && this.isModern;
      if (mayJoinBatch && this.#batch.accepts(pending.operation.path)) {
        if (this.#batch.add(pending)) this.#sendBatch();
      } else {
        this.#sendBatch();
        this.#transport.send(pending);
      }
    });
  }

  #sendBatch(): void {
    if (this.#batch.isEmpty) return;
    const parts = this.#batch.take();
    const last = parts.at(-1) as Pending;
    if (parts.length === 1) return this.#transport.send(last);
    const paths = parts.map((part) => part.operation.path);
    const operation = { type: 'multiRead', path: '/', paths } as const;
    this.#transport.send({ ...last, operation, asked: operation, units: parts.length, parts });
  }

  /** Flushes after the pending microtasks, so that the requests which they make share one write. */
  #scheduleFlush(): void {
    if (this.#isFlushScheduled) return;
    this.#isFlushScheduled = true;
    afterMicrotasks(this.#flushIfDue);
  }

  readonly #flushIfDue = (): void => {
    this.#isFlushScheduled = false;
    if (this.#isFlushDue) this.#flush();
  };

  #flush(): void {
    this.#isFlushDue = false;
    this.#stamp = undefined;
    this.#sendBatch();
    this.#transport.flush();
  }

  /**
   * Delivers the first reply of a chunk at once, which saves an immediate. That would break the
   * order if microtasks are pending: when a flush is scheduled, or the connection has just ended.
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
    if (operation.type === 'getData') this.#batch.recordReply(1, bytes);
    if (operation.type === 'multiRead') this.#batch.recordReply(operation.paths.length, bytes);
    if (code !== Code.THROTTLED) {
      listener.answered(sent, isWrite(operation) && QUORUM_OUTCOMES.has(code));
    }
    if (!parts) return this.#conclude(pending, code, result);
    parts.forEach((part, index) => {
      const own = code === Code.OK ? (result as Results['multiRead'])[index] : code;
      this.#conclude(part, typeof own === 'number' ? own : Code.OK, own);
    });
  }

  #conclude(pending: Pending, code: number, result: unknown): void {
    const { asked } = pending;
    if (code === Code.OK) {
      pending.result = this.#chroot.resultFromServer(asked, result);
    } else if (asked.type === 'multi' && typeof result === 'number') {
      pending.error = refusalFor(code, asked.steps[result] ?? asked, result);
    } else if (code !== Code.NO_NODE || (isWrite(asked) && !pending.isUrgent)) {
      pending.error = refusalFor(code, asked);
    }
    if (pending.isUrgent) this.#settle(pending);
    else this.#inbox.push(pending);
  }

  /** A read whose own reply was too large would end the next connection too, so it fails for good. */
  #failAll(ending: Ending, unanswered: Pending[]): void {
    const losses = [lossOf(ending, false), lossOf(ending, true)];
    for (const request of unanswered) {
      const { operation } = request;
      const isTooLarge = ending instanceof ProtocolError && ending.path === operation.path;
      for (const pending of request.parts ?? [request]) {
        pending.error =
          isTooLarge && operation.type !== 'multiRead' && !isWrite(operation)
            ? new ProtocolError(ending.message, { path: pending.asked.path })
            : losses[Number(isWrite(operation))];
        this.#inbox.push(pending);
      }
    }
  }

  #settle(pending: Pending): void {
    this.#inFlight--;
    this.#load -= pending.units;
    if (pending.error) pending.reject(pending.error);
    else pending.resolve(pending.result as never);
    this.#context.flow.admitWaiters();
  }
}

function unitsOf(operation: Operation): number {
  if (operation.type === 'multiRead') return operation.paths.length;
  return 1 + Math.floor((operation.path.length + payloadBytes(operation)) / UNIT_BYTES);
}

function lossOf(ending: Ending, perhapsApplied: boolean): NoVerdict {
  if (ending === 'expired') return new NoVerdict(perhapsApplied, 'lost its session');
  return new NoVerdict(perhapsApplied, `kept losing its connection (${ending.message})`, ending);
}
