import type { Client } from '../../lib/client.js';
import type { Listing } from '../../lib/driver/connection.js';
import {
  ClosedError,
  NoNodeError,
  OutcomeUnknownError,
  SessionLostError,
} from '../../lib/errors.js';
import { ANY_VERSION } from '../../lib/node.js';
import { createNode } from '../../lib/operations/create.js';
import { deleteIfVersion } from '../../lib/operations/versioned.js';
import { baseName, childPath } from '../../lib/paths.js';
import type { Session } from '../../lib/session/session.js';
import { abortable, Notifier, onAbort, type Signals } from '../../lib/waiting.js';
import { Blockers } from './blockers.js';
import { Ending } from './ending.js';
import { checkLine, type Line } from './line.js';
import { NodeGuard } from './node-guard.js';
import { Term } from './term.js';

/**
 * A place in a line: an ephemeral sequential node of one session. It ends when it leaves, is
 * deleted, loses its session, or cannot follow the line.
 */
export class Ticket extends Ending {
  readonly path: string;
  readonly #client: Client;
  readonly #line: Line;
  readonly #session: Session;
  readonly #changed = new Notifier();
  #self: NodeGuard | undefined;
  #token: bigint | undefined;
  readonly #blockers: Blockers;
  #leaving: Promise<void> | undefined;

  private constructor(client: Client, line: Line, session: Session, path: string) {
    super();
    this.#client = client;
    this.#line = line;
    this.#session = session;
    this.path = path;
    this.#blockers = new Blockers(client, session, line, baseName(path), {
      changed: () => this.#changed.notify(),
      failed: (error) => this.end(error),
    });
    const stopListening = onAbort([session.signal], (reason) => this.end(reason));
    this.onEnd(() => {
      stopListening();
      this.#self?.stop();
      this.#blockers.stop();
      session.lease.unwant(this);
    });
  }

  /** `'persist'` waits out any outage, where `'call'` gives up at `operationTimeoutMs`. */
  static async join(
    client: Client,
    line: Line,
    signal: AbortSignal | undefined,
    patience: 'call' | 'persist' = 'call',
  ): Promise<Ticket> {
    let session = client.link.session;
    let listing: Promise<Listing | undefined> | undefined;
    const prefix = childPath(line.path, line.newName());
    client.checkSize(prefix, line.data.length);
    const path = await client[patience]('join', line.path, { signal }, (call) =>
      createNode(client, call, {
        ...{ path: prefix, data: line.data, acl: client.settings.acl },
        ...{ mode: 'ephemeral', sequential: true, isUnique: true, neverEmpty: true },
        containerParents: line.containerParents ?? 1,
        onSent: (connection) => {
          session = client.link.session;
          listing = connection.list(line.path).catch(() => undefined);
        },
      }),
    ).catch((error: unknown) => {
      // The node went, with its session, before it could be given its ACL.
      if (error instanceof NoNodeError) return undefined;
      // Whatever was made is being removed, so the outcome is known after all.
      throw error instanceof OutcomeUnknownError && error.cause ? error.cause : error;
    });
    if (path === undefined) return Ticket.join(client, line, signal, patience);
    const ticket = new Ticket(client, line, session, path);
    await ticket.#survey(listing, signal).catch(async (error: unknown) => {
      if (ticket.wasLost && !signal?.aborted) return;
      await ticket.leave();
      throw error;
    });
    return ticket;
  }

  /** Whether it ended against its owner's will, so that queueing again makes sense. */
  get wasLost(): boolean {
    return [NoNodeError, SessionLostError].some((kind) => this.reason instanceof kind);
  }

  get isBlocked(): boolean {
    return this.#blockers.exist;
  }

  async waitForTurn(...signals: Signals): Promise<void> {
    for (;;) {
      this.#throwIfOver(signals);
      if (!this.isBlocked) return;
      if (this.#blockers.needsListing) {
        this.#blockers.learn((await this.#list(signals)).names);
      } else {
        this.#blockers.watch();
        if (this.#line.standsBy && this.#blockers.isOnlyOne) this.#session.lease.want(this);
        await this.#changed.wait(this.signal, ...signals);
      }
    }
  }

  /** For a ticket whose turn it is: waits until node and lease are both known to be good. */
  async nextTerm(...signals: Signals): Promise<Term> {
    const { lease } = this.#session;
    this.#throwIfOver(signals);
    lease.want(this);
    for (let isRenewed = false; ;) {
      this.#throwIfOver(signals);
      if (this.#token === undefined || !this.#self?.isCurrent) {
        await this.#changed.wait(this.signal, ...signals);
      } else if (lease.isComfortable || (isRenewed && lease.remainingMs > 0)) {
        return new Term(this.#session, this.#line.path, this.#token, this);
      } else {
        isRenewed = await lease.nextRenewal(this.signal, ...signals);
      }
    }
  }

  /** Ends any term at once, and only then deletes the node. In an outage, that happens later. */
  leave(): Promise<void> {
    const { path } = this;
    this.end(new ClosedError(`Released ${this.#line.path}`, { path: this.#line.path }));
    return (this.#leaving ??= this.#client.link.linger(
      this.#client.persist('leave', path, { session: this.#session }, (call) =>
        deleteIfVersion(call, path, ANY_VERSION),
      ),
    ));
  }

  async #survey(
    early: Promise<Listing | undefined> | undefined,
    signal?: AbortSignal,
  ): Promise<void> {
    const name = baseName(this.path);
    const first = await (early && signal ? abortable(early, signal) : early);
    const listing = first?.names.includes(name) ? first : await this.#list([signal]);
    checkLine(this.#line, name, listing.names);
    this.#throwIfOver([signal]);
    this.#self = new NodeGuard(this.#client, this.#session, this.path, {
      seen: ({ czxid }) => {
        this.#token ??= czxid;
        this.#changed.notify();
      },
      gone: () => this.#endAsDeleted(),
      failed: (error) => this.end(error),
    });
    // Alone in line, the last change of children is no older than our node, and older than any that
    // comes after us. That makes it a token, one round trip before our own node has been read.
    if (listing.names.length === 1) this.#token ??= listing.stat.pzxid;
    this.#blockers.learn(listing.names);
  }

  async #list(signals: Signals): Promise<Listing> {
    const { path } = this.#line;
    const listing = await abortable(
      this.#client.persist('list line', path, { session: this.#session }, (call) =>
        call.read((connection) => connection.list(path)),
      ),
      this.signal,
      ...signals,
    );
    if (listing?.names.includes(baseName(this.path))) return listing;
    this.#endAsDeleted();
    throw this.reason;
  }

  #endAsDeleted(): void {
    const { path } = this;
    this.end(new NoNodeError(`Somebody deleted ${path}`, { path }));
  }

  #throwIfOver(signals: Signals): void {
    for (const signal of signals) signal?.throwIfAborted();
    this.throwIfOver();
  }
}

/** Runs `use` with a ticket, and with a new one if that is lost. A failure leaves none behind. */
export async function withTicket<T>(
  client: Client,
  line: Line,
  signal: AbortSignal | undefined,
  use: (ticket: Ticket) => Promise<T>,
): Promise<T> {
  for (;;) {
    const ticket = await Ticket.join(client, line, signal);
    try {
      return await use(ticket);
    } catch (error) {
      const { wasLost } = ticket;
      await ticket.leave();
      if (!wasLost) throw error;
    }
  }
}
