import type { Auth } from '../acl.js';
import type { Host } from '../connect-string.js';
import { MAX_INT32, type NodeEvent } from '../node.js';
import { type Completion, createNative, type Native } from './binding.js';
import { Code, SESSION_ELSEWHERE, SOCKET_CLOSED } from './result-codes.js';
import { openPrivateSocket, type RawSocket } from './socket.js';

const CONNECTED = 3;
/** The request to close a session, under the id of a ping, whose reply the C client ignores. */
const CLOSE_SESSION = Buffer.from('00000008fffffffefffffff5', 'hex');
const NODE_EVENTS: ReadonlySet<string> = new Set(['created', 'deleted', 'changed', 'child']);

export interface SessionKey {
  readonly id: string;
  readonly password: string;
}

export interface Target {
  /** An IP literal. Given a name, the C client would block on a lookup after every reply. */
  readonly address: Host;
  readonly sessionTimeoutMs: number;
  readonly auth: readonly Auth[];
  /** The session to resume. Without it the server opens a new one. */
  readonly session: SessionKey | undefined;
}

export type Ending = 'disconnected' | 'expired' | 'auth-failed';

export interface HandleListener {
  event(event: NodeEvent): void;
  ended(ending: Ending): void;
}

/**
 * One native handle, for one socket to one server.
 *
 * It must never reconnect. The C client closes its socket without telling libuv, whose stale poll
 * handle then aborts the process or deafens the next socket to get that descriptor. So the handle
 * is closed in the same turn as its socket, which leaves the session alive for the next handle.
 *
 * Nothing leaves a native callback except through `setImmediate`: an `await` continuation run in
 * there could open a socket in that same gap. One immediate each also keeps replies and events in
 * the server's order, with all continuations of one run before the next is seen.
 */
export class Handle {
  readonly #native = createNative();
  readonly #listener: HandleListener;
  #socket: RawSocket | undefined;
  #open = true;

  constructor(listener: HandleListener) {
    this.#listener = listener;
    this.#native.emit = (event, _source, detail) => this.#onNativeEvent(event, detail);
  }

  /** A failed attempt has no event: only a request queued after this call reveals it. */
  dial({ address, sessionTimeoutMs, auth, session }: Target): void {
    this.#socket = openPrivateSocket(() => {
      this.#native.init({
        connect: `${address.name}:${address.port}`,
        timeout: sessionTimeoutMs,
        client_id: session?.id,
        client_password: session?.password,
        debug_level: 0,
        // Otherwise it reads /dev/urandom after every reply, to shuffle our one address.
        host_order_deterministic: true,
        // By default, a reply that takes over ten reads is treated as an expiry.
        response_counter_limit: MAX_INT32,
      });
    });
    // `init` failed, or `connect()` did at once. The C client would never try again.
    if (this.#native.state === 0) return this.#end('disconnected');
    for (const { scheme, credentials } of auth)
      this.#native.add_auth(scheme, credentials, () => {});
  }

  get isOpen(): boolean {
    return this.#open;
  }

  get session(): SessionKey & { timeoutMs: number } {
    const { client_id: id, client_password: password, timeout: timeoutMs } = this.#native;
    return { id, password, timeoutMs };
  }

  submit<A, B>(
    send: (native: Native, done: Completion<A, B>) => number,
    reply: (code: number, a: A, b: B) => void,
  ): void {
    const deliver = reply as (code: number, a?: A, b?: B) => void;
    if (!this.#open) return void setImmediate(deliver, Code.INVALID_STATE);
    const wasConnected = this.#native.state === CONNECTED;
    const refusal = send(this.#native, (code, _text, a, b) => {
      if (SOCKET_CLOSED.has(code)) this.#end('disconnected');
      else if (SESSION_ELSEWHERE.has(code)) setImmediate(() => this.abandon());
      setImmediate(deliver, code, a, b);
    });
    // A write to a reset connection closes the socket with no event at all.
    if (wasConnected && this.#native.state !== CONNECTED) this.#end('disconnected');
    if (refusal !== Code.OK) setImmediate(deliver, refusal);
  }

  /** Never call this from a native callback. */
  cork(isCorked: boolean): void {
    this.#liveSocket?.cork(isCorked);
  }

  /**
   * Drops the connection and leaves the session alive. On a live socket the C client would end the
   * session, and block for 1.5 s if the link is silent. Never call this from a native callback,
   * where `state` can outlive the socket.
   */
  abandon(): void {
    this.#liveSocket?.break();
    this.#end('disconnected');
  }

  /**
   * Asks the server to end the session, after which it hangs up. No request may be in flight.
   *
   * The C client's own way blocks the event loop until the socket is readable, and then closes it.
   * A watch event can make that happen first, and the server then drops the request.
   */
  endSession(): void {
    const socket = this.#liveSocket;
    if (!socket) return this.#end('disconnected');
    socket.cork(false);
    try {
      socket.write(CLOSE_SESSION);
    } catch {
      this.abandon();
    }
  }

  get #liveSocket(): RawSocket | undefined {
    return this.#open && this.#native.state === CONNECTED ? this.#socket : undefined;
  }

  #onNativeEvent(event: string, detail: unknown): void {
    if (NODE_EVENTS.has(event)) {
      setImmediate(() => this.#listener.event({ type: event, path: detail } as NodeEvent));
    } else if (event === 'connecting') {
      this.#end('disconnected');
    } else if (event === 'close') {
      this.#end(detail === Code.AUTH_FAILED_STATE ? 'auth-failed' : 'expired');
    }
  }

  #end(ending: Ending): void {
    if (!this.#open) return;
    this.#open = false;
    // Queued first, so that the requests which `close` fails already find the connection gone.
    setImmediate(() => this.#listener.ended(ending));
    this.#native.close();
  }
}
