import { Fifo } from '../fifo.js';
import type { Completion, Native } from './binding.js';
import type { Handle } from './handle.js';
import { Code, ConnectionLoss, errorFor, QUORUM_OUTCOMES } from './result-codes.js';

/** A heartbeat waits behind what is in flight, so a burst of calls queues here instead. */
const MAX_REQUESTS_IN_FLIGHT = 256;
const MAX_BYTES_IN_FLIGHT = 1 << 20;
/** With this many requests at the server, it loses nothing by getting the next ones in a batch. */
const BUSY_SERVER_REQUESTS = 32;
/** No usual socket buffer is smaller than this. */
const LARGE_REQUEST_BYTES = 4096;

/** A moment on both clocks: the monotonic one stops during suspend, and the other can be set. */
export interface Instant {
  readonly monotonic: number;
  readonly wall: number;
}

export function now(): Instant {
  return { monotonic: performance.now(), wall: Date.now() };
}

export interface Request<T, A = unknown, B = unknown> {
  readonly path: string;
  readonly isWrite: boolean;
  readonly dataBytes?: number;
  /** Goes ahead of the queue. */
  readonly urgent?: boolean;
  /** Makes "no node" an answer, `undefined`, and not an error. */
  readonly optional?: boolean;
  send(this: void, native: Native, done: Completion<A, B>): number;
  decode(a: A, b: B): T;
}

export type AnswerListener = (sent: Instant, byQuorum: boolean) => void;

/** Sends requests in order, a bounded number at a time, and turns replies into promises. */
export class Pipeline {
  readonly #handle: Handle;
  readonly #onAnswer: AnswerListener;
  readonly #waiting = new Fifo<() => void>();
  #inFlight = 0;
  #bytesInFlight = 0;
  /** The requests in flight that the corked socket may still be holding. */
  #corked = 0;
  #isFlushDue = false;

  constructor(handle: Handle, onAnswer: AnswerListener) {
    this.#handle = handle;
    this.#onAnswer = onAnswer;
  }

  get inFlight(): number {
    return this.#inFlight;
  }

  get queued(): number {
    return this.#waiting.size;
  }

  request<T, A, B>(request: Request<T, A, B>): Promise<T> {
    return new Promise((resolve, reject) => {
      const start = (): void => this.#send(request, resolve, reject);
      if (request.urgent || (this.#hasRoom && this.#waiting.size === 0)) start();
      else this.#waiting.push(start);
    });
  }

  get #hasRoom(): boolean {
    return this.#inFlight < MAX_REQUESTS_IN_FLIGHT && this.#bytesInFlight < MAX_BYTES_IN_FLIGHT;
  }

  #send<T, A, B>(
    request: Request<T, A, B>,
    resolve: (value: T) => void,
    reject: (error: Error) => void,
  ): void {
    const bytes = request.path.length + (request.dataBytes ?? 0);
    if (this.#corked++ === 0) this.#handle.cork(true);
    this.#flushSoon();
    if (bytes > LARGE_REQUEST_BYTES) this.#provokeReply();
    const sent = now();
    this.#inFlight++;
    this.#bytesInFlight += bytes;
    this.#handle.submit<A, B>(request.send, (code, a, b) => {
      this.#inFlight--;
      this.#bytesInFlight -= bytes;
      if (this.#corked > 0) this.#flushSoon();
      const found = code === Code.OK;
      const absent = code === Code.NO_NODE && request.optional;
      const error = found || absent ? undefined : errorFor(code, request.path, request.isWrite);
      if (!(error instanceof ConnectionLoss)) {
        this.#onAnswer(sent, request.isWrite && QUORUM_OUTCOMES.has(code));
      }
      if (error) reject(error);
      else resolve((found ? request.decode(a, b) : undefined) as T);
      while (this.#hasRoom && this.#waiting.size > 0) this.#waiting.shift()?.();
    });
  }

  /**
   * The C client sends each request as two packets, and each wakes the server. So a turn's requests
   * leave together at its end, and in larger batches while the server has others to answer.
   */
  #flushSoon(): void {
    if (this.#isFlushDue) return;
    this.#isFlushDue = true;
    process.nextTick(this.#flush);
  }

  readonly #flush = (): void => {
    this.#isFlushDue = false;
    const atServer = this.#inFlight - this.#corked;
    if (atServer >= BUSY_SERVER_REQUESTS && this.#corked < BUSY_SERVER_REQUESTS) return;
    this.#corked = 0;
    this.#handle.cork(false);
  };

  /**
   * The binding asks to hear that its socket is writable only after a reply or a timer. Without a
   * reply on its way, a request larger than the socket buffer stalls for a third of the timeout.
   */
  #provokeReply(): void {
    this.#handle.submit(
      (native, done) => native.a_exists('/', false, done),
      () => {},
    );
  }
}
