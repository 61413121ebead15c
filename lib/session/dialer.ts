import pRetry, { AbortError } from 'p-retry';
import { formatHost, type Host } from '../connect-string.js';
import { logger } from '../diagnostics.js';
import { Connection, type ConnectionListener } from '../driver/connection.js';
import type { SessionKey } from '../driver/handle.js';
import { type Instant, now } from '../driver/pipeline.js';
import { asError, BindingError, NoAuthError } from '../errors.js';
import type { Settings } from '../settings.js';
import { abortable, withScope } from '../waiting.js';
import { AddressBook } from './address-book.js';

const log = logger('dialer');

export type Dialled = { connection: Connection; opened: Instant } | 'expired';

/** Tries the servers in turn, one handle and one address at a time, until one of them serves. */
export class Dialer {
  readonly #settings: Settings;
  readonly #listener: ConnectionListener;
  readonly #addresses: AddressBook;
  readonly #failures = new Map<Host, string>();

  constructor(settings: Settings, listener: ConnectionListener) {
    this.#settings = settings;
    this.#listener = listener;
    this.#addresses = new AddressBook(settings.hosts);
  }

  /** Each host, and what went wrong with it last. */
  describeFailures(): string {
    return this.#settings.hosts
      .map((host) => `${formatHost(host)} (${this.#failures.get(host) ?? 'no answer'})`)
      .join(', ');
  }

  /** Rejects only for the signal, refused credentials or a missing binding. */
  async dial(
    session: SessionKey | undefined,
    timeoutMs: number,
    signal: AbortSignal,
  ): Promise<Dialled> {
    const { hosts, connectTimeoutMs } = this.#settings;
    const share = Math.min(timeoutMs, connectTimeoutMs) / Math.max(hosts.length, 3);
    let dialled: Dialled | undefined;
    const round = async (number: number): Promise<Dialled> => {
      // A silent host must leave time for the others, yet a slow link must succeed in the end.
      const patienceMs = Math.min(share * number, timeoutMs);
      for (const host of this.#addresses.round()) {
        dialled = await this.#tryHost(host, session, patienceMs, signal);
        if (dialled) return dialled;
      }
      throw new Error('No server answered');
    };
    // Pauses stay far below the lease, so that a short cut costs no term.
    const maxTimeout = Math.min(timeoutMs / 20, 1000);
    const pacing = { retries: Infinity, minTimeout: 10, maxTimeout, randomize: true, signal };
    return pRetry(round, pacing).catch((error: unknown) => {
      // p-retry drops a result that arrives together with the abort.
      if (typeof dialled === 'object') dialled.connection.abandon();
      throw error;
    });
  }

  async #tryHost(
    host: Host,
    session: SessionKey | undefined,
    patienceMs: number,
    signal: AbortSignal,
  ): Promise<Dialled | undefined> {
    const attempt = <T>(start: () => Promise<T>): Promise<T | undefined> =>
      within(patienceMs, signal, start).catch((thrown: unknown) => {
        signal.throwIfAborted();
        const error = asError(thrown);
        if (error instanceof NoAuthError || error instanceof BindingError) {
          throw new AbortError(error);
        }
        log('%s: %s', formatHost(host), error.message);
        this.#failures.set(host, error.message);
        return undefined;
      });
    for (const address of (await attempt(() => this.#addresses.addressesOf(host))) ?? []) {
      let connection: Connection | undefined;
      let dialled: Dialled | undefined;
      try {
        dialled = await attempt(() => {
          const { sessionTimeoutMs, auth, chroot } = this.#settings;
          const target = { address, session, sessionTimeoutMs, auth };
          const opened = now();
          connection = new Connection(target, chroot, this.#listener);
          return handshake(connection, opened);
        });
      } finally {
        if (!dialled) connection?.abandon();
      }
      if (dialled) return dialled;
    }
    return undefined;
  }
}

/**
 * A new handle does not tell the server what we have seen, so a lagging or deposed one would accept
 * it. A quorum write shows that this server is current, and that any write lost with the previous
 * connection has by now been applied or never will be.
 */
async function handshake(connection: Connection, opened: Instant): Promise<Dialled> {
  await connection.probeQuorum(true).catch(() => connection.abandon());
  if (connection.isOpen) return { connection, opened };
  const ending = await connection.ended;
  if (ending === 'expired') return ending;
  if (ending === 'disconnected') throw new Error('refused or dropped the connection');
  throw new NoAuthError(`${connection.server} refused the scheme or credentials given in \`auth\``);
}

function within<T>(timeoutMs: number, signal: AbortSignal, start: () => Promise<T>): Promise<T> {
  return withScope([signal], (scope) => {
    signal.throwIfAborted();
    const pending = start();
    const timer = setTimeout(() => scope.abort(new Error('no answer')), timeoutMs);
    return abortable(pending, scope.signal).finally(() => clearTimeout(timer));
  });
}
