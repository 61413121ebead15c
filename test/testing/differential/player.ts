import assert from 'node:assert/strict';
import type { Socket } from 'node:net';
import { Reader, Writer } from '../../../dist/testing/embedded/jute.js';
import { Refused } from '../../../dist/testing/embedded/protocol.js';
import { type Address, dial } from '../../../dist/testing/host/ports.js';
import { onFrames } from '../../../dist/testing/host/wire.js';
import { range } from '../../support/waiting.js';
import { OPEN_ACL, SESSIONS } from './actions.js';
import { decode, encode, type Translation } from './records.js';

const [EVENT_XID, PING_XID] = [-1, -2];
const FATAL_CODES = [Refused.unimplemented.code, Refused.authFailed.code];
const PLAIN_HANDSHAKE = { timeoutMs: 400_000, flaw: 'none' };

/** A socket whose frames are taken one at a time. */
class Link {
  readonly socket: Socket;
  readonly #frames: Reader[] = [];
  #wake = () => {};

  constructor(address: Address) {
    this.socket = dial(address).setNoDelay();
    this.socket.on('error', () => {}).on('close', () => this.#wake());
    onFrames(this.socket, (frame) => {
      this.#frames.push(new Reader(frame.subarray(4)));
      this.#wake();
    });
  }

  /** `undefined` once the server has closed it. */
  async next() {
    while (this.#frames.length === 0 && !this.socket.closed) {
      await new Promise<void>((resolve) => (this.#wake = resolve));
    }
    return this.#frames.shift();
  }
}

interface Session {
  link?: Link;
  id: bigint;
  password: Buffer;
}

/** Plays actions on one server, under a directory of its own, and tells all that came back. */
export class Player implements Translation {
  readonly root: string;
  lastZxid = 0;
  readonly #address: Address;
  readonly #sessions: Session[] = range(SESSIONS).map(() => ({
    id: 0n,
    password: Buffer.alloc(16),
  }));
  readonly #ids = [0n];
  #firstZxid = Infinity;

  constructor(address: Address, root: string) {
    this.#address = address;
    this.root = root;
  }

  /** Counted from the start of the run, so that each transaction must take exactly one. */
  zxid(zxid: number) {
    return zxid < this.#firstZxid ? Math.min(zxid, 0) : `+${zxid - this.#firstZxid}`;
  }

  session(id: bigint) {
    return this.#ids.indexOf(id);
  }

  async begin() {
    await this.#settle();
    this.#firstZxid = this.lastZxid;
    await this.play({
      session: 0,
      send: [{ op: 'create', path: '~', data: '', acl: OPEN_ACL, flags: 0 }],
    });
  }

  /** What the acting session received, and then what each session had received besides. */
  async play({
    session,
    send,
    reconnect,
  }: {
    session: number;
    send?: object[];
    reconnect?: object;
  }) {
    const actor = this.#sessions[session];
    const answers = send ? await this.#send(actor, send) : [await this.#connect(actor, reconnect)];
    const all = [answers, ...(await this.#settle())];
    const isClose = answers.some(({ op }) => op === 'closeSession');
    return isClose ? all.map(withEventsSorted) : all;
  }

  /** Forgets the connections, and resumes the sessions. */
  resume() {
    for (const { link } of this.#sessions) link.socket.destroy();
    return this.#settle();
  }

  async end() {
    for (const session of this.#sessions) {
      await this.#send(session, [{ op: 'closeSession' }]);
      session.link.socket.destroy();
    }
  }

  /** A ping's reply follows every event that is due. A session that was dropped comes back. */
  async #settle() {
    const heard = [];
    for (const session of this.#sessions) {
      const frames = [];
      while (frames.at(-1)?.op !== 'ping') {
        if (session.link?.socket.closed ?? true) frames.push(await this.#connect(session));
        assert.ok(!frames.at(-1)?.isRefused, `port ${this.#address.port} refuses a good handshake`);
        frames.push(...(await this.#send(session, [{ op: 'ping' }])));
      }
      // Whether a close is noticed before the ping or by it is a matter of timing.
      heard.push(frames.filter(({ op }) => op !== 'closed'));
    }
    return heard;
  }

  async #connect(session: Session, { timeoutMs, flaw }: typeof PLAIN_HANDSHAKE = PLAIN_HANDSHAKE) {
    const link = new Link(this.#address);
    const hello = new Writer().int(0).long(this.lastZxid + (flaw === 'zxid' ? 1 : 0));
    hello.int(timeoutMs).sessionId(session.id);
    hello.buffer(flaw === 'password' ? Buffer.alloc(16, 7) : session.password);
    link.socket.write((flaw === 'old client' ? hello : hello.boolean(false)).frame());
    const reply = await link.next();
    if (!reply) return { op: 'handshake', isRefused: true };
    const [protocol, granted, id, password] = [
      reply.int(),
      reply.int(),
      reply.sessionId(),
      reply.buffer(),
    ];
    if (!this.#ids.includes(id)) this.#ids.push(id);
    if (flaw !== 'password') {
      // The server must drop the older connection by itself.
      assert.equal(await session.link?.next(), undefined);
      Object.assign(session, { link, id, password });
    }
    const isReadOnly = reply.hasMore ? reply.boolean() : undefined;
    return { op: 'handshake', protocol, granted, session: this.session(id), isReadOnly };
  }

  /** Sends the requests in one piece, and reads until all are answered or the link is closed. */
  async #send({ link }: Session, requests) {
    const xidOf = (index: number) => (requests[index].op === 'ping' ? PING_XID : index + 1);
    link.socket.write(
      Buffer.concat(requests.map((each, index) => encode(xidOf(index), each, this))),
    );
    const frames = [];
    for (let answered = 0; answered < requests.length;) {
      const reader = await link.next();
      if (!reader) return [...frames, { op: 'closed' }];
      const [xid, zxid, code] = [reader.int(), reader.long(), reader.int()];
      const op = xid === EVENT_XID ? 'event' : requests[answered++].op;
      const body = code === 0 ? decode(op, reader, this) : undefined;
      this.lastZxid = Math.max(this.lastZxid, zxid);
      assert.ok(code !== 0 || !reader.hasMore, `the reply to ${op} has more fields`);
      frames.push({ op, xid, zxid: this.zxid(zxid), code, body });
      // A real server could still answer a ping that came between such a reply and its close.
      if (op === 'closeSession' || FATAL_CODES.includes(code))
        assert.equal(await link.next(), undefined);
    }
    return frames;
  }
}

/** A session's ephemeral nodes go in no particular order. */
function withEventsSorted(frames) {
  const events = frames.filter(({ op }) => op === 'event');
  events.sort((one, other) => JSON.stringify(one).localeCompare(JSON.stringify(other)));
  return frames.map((frame) => (frame.op === 'event' ? events.shift() : frame));
}
