import {
  abortable,
  baseName,
  childPath,
  ClosedError,
  type Ender,
  type Internals,
  Lifetime,
  MAX_INT32,
  NoNodeError,
  Notifier,
  type Session,
  SessionLostError,
  throwIfEnded,
  type TicketNode,
} from '../../lib/index.js';
import type { Contender, Member } from './contender.js';
import { ResignationRequestedError, SequenceOverflowError } from './errors.js';
import { type Line, REVOKE, sequenceOf } from './line.js';
import { watchForRequest } from './resignation-request.js';
import { Roster } from './roster.js';
import { Term } from './term.js';

/**
 * A place in a line: an ephemeral sequential node of one session. It ends when it leaves, is
 * deleted, is asked to resign, loses its session, or cannot follow the line. Only `leave` deletes
 * its node.
 */
export class Ticket extends Lifetime {
  readonly path: string;
  readonly #internals: Internals;
  readonly #line: Line;
  readonly #session: Session;
  readonly #roster: Roster;
  readonly #member: Member;
  readonly #own: Contender;
  readonly #changed = new Notifier();
  readonly #left = new Lifetime();
  #followed: Contender[] = [];
  #hasTurn = false;
  /** Reading `reason` instead would make an error at each routine ending. */
  #mustResign = false;
  #token: bigint | undefined;
  #leaving: Promise<void> | undefined;

  private constructor(internals: Internals, line: Line, { session, path, stat }: TicketNode) {
    super([session.lifetime]);
    this.#internals = internals;
    this.#line = line;
    this.#session = session;
    this.path = path;
    this.#token = stat?.czxid;
    this.#roster = Roster.open(internals, session, line);
    this.#member = {
      lookAhead: line.standsBy ? 2 : (line.permits ?? 1),
      changed: this.#changed,
      deleted: () => this.endLazily(() => new NoNodeError(`Somebody deleted ${path}`, { path })),
      rewritten: (data) => this.#resignIfRevoked(data),
      failed: (error) => {
        // A holder needs only to hear of its own node.
        if (!this.#hasTurn || !this.#own.guard || this.#own.isHidden) this.end(error);
      },
    };
    this.#own = this.#roster.enrol(baseName(path), this.#member, stat?.czxid);
    this.onEnd(() => {
      this.#follow([]);
      this.#roster.close();
      session.lease.unwant(this);
    });
    // After a lost reply, another ticket of this session may have been watching the node already.
    if (this.#own.rewrittenTo) this.#resignIfRevoked(this.#own.rewrittenTo);
  }

  /** Unless it `outlastsOutages`, it gives up at `operationTimeoutMs`. */
  static async join(
    internals: Internals,
    line: Line,
    until: Ender,
    outlastsOutages = false,
  ): Promise<Ticket> {
    const { path, data, containerParents } = line;
    const roster = Roster.open(internals, internals.session, line);
    // The first of a crowd lists in the round trip of its create. The others share later listings.
    const lists = !roster.isShared;
    let ticket: Ticket | undefined;
    try {
      const node = await internals.createTicket({
        prefix: childPath(path, line.newName()),
        data,
        containerParents,
        until: until instanceof Lifetime ? until : undefined,
        signal: until instanceof Lifetime ? undefined : until,
        outlastsOutages,
        lists,
      });
      ticket = new Ticket(internals, line, node);
      await ticket.#arrive(node, until);
      if (!ticket.isOver) ticket.#roster.guard(ticket.#own);
      return ticket;
    } catch (error) {
      await ticket?.leave();
      throw error;
    } finally {
      roster.close();
    }
  }

  /** Whether it ended against its owner's will, so that queueing again makes sense. */
  get wasLost(): boolean {
    const { reason } = this;
    return reason instanceof NoNodeError || reason instanceof SessionLostError || this.mustResign;
  }

  get mustResign(): boolean {
    return this.#mustResign;
  }

  get hasLeft(): boolean {
    return this.#leaving !== undefined;
  }

  async waitForTurn(...enders: Ender[]): Promise<void> {
    await this.tryForTurn(undefined, ...enders);
  }

  /** Resolves false once `timeUp` has ended and the server has shown that others are still ahead. */
  async tryForTurn(timeUp: Lifetime | undefined, ...enders: Ender[]): Promise<boolean> {
    const stopListening = timeUp?.onEnd(() => this.#changed.notify());
    try {
      for (;;) {
        throwIfEnded(...enders, this);
        const standing = this.#hasTurn ? 'turn' : this.#assess();
        if (standing === 'turn') return true;
        if (standing === 'blocked' && timeUp?.isOver) return false;
        await this.#changed.wait(this, ...enders);
      }
    } finally {
      stopListening?.();
    }
  }

  /** For a ticket whose turn it is: waits until node and lease are both known to be good. */
  async nextTerm(...enders: Ender[]): Promise<Term> {
    const { lease } = this.#session;
    throwIfEnded(...enders, this);
    lease.want(this);
    for (let isRenewed = false; ;) {
      this.#token ??= this.#own.czxid;
      if (this.#token === undefined && this.#own.isHidden) {
        const { path } = this;
        const message = `The reply to creating ${path} was lost, and an ACL hides its token`;
        this.end(new NoNodeError(message, { path }));
      }
      throwIfEnded(...enders, this);
      if (this.#token === undefined || !this.#own.guard?.isCurrent) {
        await this.#changed.wait(this, ...enders);
      } else if (lease.isComfortable || (isRenewed && lease.remainingMs > 0)) {
        return new Term(this.#session, this, this.#token);
      } else {
        isRenewed = await lease.nextRenewal(this, ...enders);
      }
    }
  }

  /** Ends any term at once, and only then deletes the node. In an outage, that happens later. */
  leave(): Promise<void> {
    const { path } = this.#line;
    this.endLazily(() => new ClosedError(`Released ${path}`, { path }));
    this.#leaving ??= this.#internals.linger(
      this.#session.deleteNode(this.path).then(() => this.#roster.remove(this.#own)),
    );
    this.#left.end(null);
    return this.#leaving;
  }

  onLeave(listener: () => void): void {
    this.#left.onEnd(listener);
  }

  /** For a latch whose turn it is. A lock is asked by `REVOKE`. */
  resignOnRequest(): void {
    this.onEnd(watchForRequest(this.#internals, this.#session, this.path, () => this.#resign()));
  }

  /** The request is the node's state, so a cut cannot lose it, and it goes with the node. */
  #resignIfRevoked(data: Buffer): void {
    if (this.#line.isRevocable && data.equals(REVOKE)) this.#resign();
  }

  #resign(): void {
    if (this.isOver) return;
    const { path } = this.#line;
    this.#mustResign = true;
    this.end(new ResignationRequestedError(`Was asked to give up ${path}`, { path }));
  }

  async #arrive({ listing: pipelined }: TicketNode, until: Ender): Promise<void> {
    const { name } = this.#own;
    if (sequenceOf(name) === MAX_INT32) {
      const { path } = this.#line;
      const message = `${path} has run out of sequence numbers: let it become empty, and delete it`;
      throw new SequenceOverflowError(message, { path });
    }
    const listing = await (pipelined && until ? abortable(pipelined, until) : pipelined);
    if (!listing?.names.includes(name)) return;
    // Alone in line, the last change of children is no older than our node, and older than any that
    // comes after us. Where the create's reply had no Stat, that saves a round trip.
    if (listing.names.length === 1) this.#token ??= listing.stat.pzxid;
    this.#roster.learn(listing);
  }

  /** Tells where the ticket stands, and sends whatever reads will bring news of that. */
  #assess(): 'turn' | 'blocked' | 'unknown' {
    const [roster, own] = [this.#roster, this.#own];
    const { permits = 1, standsBy } = this.#line;
    const ahead = own.predecessors(this.#member.lookAhead);
    const knowsAll = roster.knowsAllAhead(own);
    this.#follow(ahead.length < permits ? [] : ahead);
    if (ahead.length < this.#member.lookAhead && !knowsAll) roster.list();
    if (ahead.length < permits) {
      if (!knowsAll) return 'unknown';
      if (!own.isHidden) roster.unwatchChildren(own);
      this.#hasTurn = true;
      return 'turn';
    }
    if (standsBy && knowsAll && ahead.length === 1) this.#session.lease.want(this);
    // Any holder's release frees a permit, and one watch on the directory covers them all.
    const watched = permits > 1 ? ahead.filter(({ name }) => !name.startsWith('_c_')) : ahead;
    const isCurrent = permits === 1 || roster.watchChildren(own);
    for (const predecessor of watched) roster.watch(own, predecessor);
    return isCurrent && watched.every(({ isConfirmed }) => isConfirmed) ? 'blocked' : 'unknown';
  }

  #follow(predecessors: Contender[]): void {
    for (const { followers } of this.#followed) followers?.delete(this.#member);
    for (const each of predecessors) (each.followers ??= new Set()).add(this.#member);
    this.#followed = predecessors;
  }
}

/** Runs `use` with a ticket, and with a new one if that is lost. A failure leaves none behind. */
export async function withTicket<T>(
  internals: Internals,
  line: Line,
  until: Ender,
  use: (ticket: Ticket) => Promise<T>,
  outlastsOutages = false,
): Promise<T> {
  for (;;) {
    const ticket = await Ticket.join(internals, line, until, outlastsOutages);
    try {
      return await use(ticket);
    } catch (error) {
      const { wasLost } = ticket;
      await ticket.leave();
      if (!wasLost) throw error;
    }
  }
}
