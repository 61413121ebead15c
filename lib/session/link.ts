import { BehaviorSubject, type Observable } from 'rxjs';
import { type ConnectionState, logger, sessionChannel, warn } from '../diagnostics.js';
import type { Connection } from '../driver/connection.js';
import { ClosedError, SessionLostError } from '../errors.js';
import type { NodeEvent } from '../node.js';
import type { Settings } from '../settings.js';
import { abortable, Notifier, sleep } from '../waiting.js';
import { type Dialled, Dialer } from './dialer.js';
import { HEARTBEAT_SHARE } from './lease.js';
import { Session } from './session.js';

const log = logger('session');

/** How long a tidy ending waits for a link that may be silent. */
export const GRACE_MS = 1000;
const REFUSED_PAUSE_MS = 5000;

export interface LinkListener {
  event(event: NodeEvent): void;
  /** All watches died with the previous connection. */
  reconnected(): void;
}

/** Keeps a session open, and on a connection, until it is closed. */
export class Link {
  readonly #settings: Settings;
  readonly #listener: LinkListener;
  readonly #dialer: Dialer;
  readonly #state = new BehaviorSubject<ConnectionState>('connected');
  readonly #changed = new Notifier();
  readonly #closed = new AbortController();
  #session: Session | undefined;
  #connection: Connection | undefined;
  #heartbeat: NodeJS.Timeout | undefined;
  #running: Promise<void> | undefined;

  constructor(settings: Settings, listener: LinkListener) {
    this.#settings = settings;
    this.#listener = listener;
    this.#dialer = new Dialer(settings, {
      event: (event) => listener.event(event),
      answered: (sent, byQuorum) => this.#session?.recordAnswer(sent, byQuorum),
    });
  }

  get state(): ConnectionState {
    return this.#state.value;
  }

  get state$(): Observable<ConnectionState> {
    return this.#state.asObservable();
  }

  /** The session of `connection`; during an outage, the latest one. */
  get session(): Session {
    return this.#session as Session;
  }

  get connection(): Connection | undefined {
    return this.#connection;
  }

  get isOpen(): boolean {
    return this.#running !== undefined;
  }

  get closed(): AbortSignal {
    return this.#closed.signal;
  }

  describeFailures(): string {
    return this.#dialer.describeFailures();
  }

  async open(signal: AbortSignal): Promise<void> {
    const { sessionTimeoutMs } = this.#settings;
    const first = await this.#openSession(() =>
      this.#dialer.dial(undefined, sessionTimeoutMs, signal),
    );
    this.#adopt(first, 'connected');
    this.#running = this.#run(first);
  }

  /** Resolves at the next change of state. */
  changed(signal: AbortSignal): Promise<void> {
    return this.#changed.wait(signal, this.closed);
  }

  /**
   * Waits for a clean-up while the server answers, and else leaves it running: nobody should
   * hang on an outage in order to let go of something.
   */
  async linger(cleanUp: Promise<unknown>): Promise<void> {
    const done = cleanUp.catch((error: unknown) => {
      if (!this.#makesMoot(error)) throw error;
    });
    if (this.#connection) await this.#whileAnswering(done);
    done.catch(warn);
  }

  /** For work whose failure has no caller to go to. The result never rejects. */
  async inBackground(work: Promise<unknown>): Promise<void> {
    await work.catch((error: unknown) => this.#makesMoot(error) || warn(error));
  }

  #makesMoot(error: unknown): boolean {
    return this.closed.aborted || error instanceof SessionLostError;
  }

  async close(): Promise<void> {
    const reason = new ClosedError('The ClusterState is closed');
    this.#closed.abort(reason);
    this.session.end(reason);
    await this.#running;
    // A session may have opened in the same turn.
    this.session.end(reason);
    this.#announce('closed');
    this.#state.complete();
  }

  async #run(first: Connection): Promise<void> {
    let connection = first;
    try {
      for (;;) {
        await abortable(connection.ended, this.closed);
        this.#suspend();
        this.#announce('suspended');
        const next = await this.#reconnect();
        next.newestZxid = connection.newestZxid;
        connection = next;
        this.#adopt(connection, 'reconnected');
      }
    } catch (error) {
      if (!this.closed.aborted) throw error;
      this.#suspend();
      await this.#endSession(connection);
    }
  }

  async #reconnect(): Promise<Connection> {
    const previous = this.session;
    const timer = setTimeout(
      () => this.#lose('no server answered within the session timeout'),
      Math.max(0, previous.timeoutMs - previous.silenceMs),
    );
    const resumed = await this.#resume(previous).finally(() => clearTimeout(timer));
    if (resumed) return resumed;
    this.#lose('the ensemble expired it');
    return this.#openSession(() => this.#dial(undefined));
  }

  /** `undefined` once a server has said that the session is gone. */
  async #resume(session: Session): Promise<Connection | undefined> {
    for (;;) {
      const dialled = await this.#dial(session);
      if (dialled === 'expired') return undefined;
      const { connection } = dialled;
      if (!session.signal.aborted) {
        session.resumeOn(connection);
        return connection;
      }
      // We gave it up, but the ensemble kept it. Ending it removes its nodes at once, and stops a
      // delayed write of it from landing after the next session's.
      await this.#endSession(connection);
    }
  }

  async #openSession(dial: () => Promise<Dialled>): Promise<Connection> {
    let dialled: Dialled;
    do dialled = await dial();
    while (dialled === 'expired');
    this.#session = new Session(dialled.connection, dialled.opened, () => this.#probe());
    return dialled.connection;
  }

  /** Credentials that once worked may work again, so a refusal is reported and tried again. */
  async #dial(resuming: Session | undefined): Promise<Dialled> {
    for (;;) {
      try {
        return await this.#dialer.dial(resuming?.key, this.session.timeoutMs, this.closed);
      } catch (error) {
        this.closed.throwIfAborted();
        warn(error);
        await sleep(REFUSED_PAUSE_MS, this.closed);
      }
    }
  }

  #adopt(connection: Connection, state: 'connected' | 'reconnected'): void {
    this.#connection = connection;
    this.#heartbeat = setInterval(() => this.#beat(), HEARTBEAT_SHARE * this.session.timeoutMs);
    if (state === 'reconnected') this.#listener.reconnected();
    this.#announce(state);
  }

  #suspend(): void {
    this.#connection = undefined;
    clearInterval(this.#heartbeat);
  }

  #lose(cause: string): void {
    const { session } = this;
    if (session.signal.aborted) return;
    session.end(new SessionLostError(`Session 0x${session.id.toString(16)} is lost: ${cause}`));
    this.#announce('lost');
  }

  /** A failed heartbeat needs no handling: the connection's end is reported by itself. */
  #beat(): void {
    this.session.lease.check();
    if (this.session.lease.isWanted) this.#probe();
    else this.#connection?.exists('/').catch(() => {});
  }

  #probe(): void {
    this.#connection?.probeQuorum(true).catch(() => {});
  }

  /** Requests that were already made are answered first. */
  async #endSession(connection: Connection): Promise<void> {
    let drained = false;
    const drain = connection.probeQuorum(false).then(
      () => (drained = true),
      () => {},
    );
    await this.#whileAnswering(drain);
    if (drained) {
      connection.endSession();
      await this.#whileAnswering(connection.ended);
    }
    connection.abandon();
    // The requests that this has failed settle before `close` does.
    await new Promise(setImmediate);
  }

  /** Waits for `work`, but not beyond a period of grace in which no request was answered. */
  async #whileAnswering(work: Promise<unknown>): Promise<void> {
    let timer: NodeJS.Timeout | undefined;
    const silent = new Promise<void>((resolve) => {
      // Two immediates let a reply in that arrived while the event loop was blocked.
      const check = (): unknown => this.session.silenceMs >= GRACE_MS && resolve();
      timer = setInterval(() => setImmediate(() => setImmediate(check)), GRACE_MS);
    });
    await Promise.race([work, silent]).finally(() => clearInterval(timer));
  }

  #announce(state: ConnectionState): void {
    const { id } = this.session;
    const server = this.#connection?.server;
    log('0x%s %s %s', id.toString(16), state, server ?? '');
    if (sessionChannel.hasSubscribers) {
      sessionChannel.publish({ connection: state, sessionId: id, server });
    }
    this.#changed.notify();
    this.#state.next(state);
  }
}
