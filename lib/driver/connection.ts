import type { Acl } from '../acl.js';
import { formatHost } from '../connect-string.js';
import { MAX_INT32, NO_DATA, type NodeEvent, type Stat, type ZNode } from '../node.js';
import type { NativeStat } from './binding.js';
import { type Ending, Handle, type SessionKey, type Target } from './handle.js';
import { type AnswerListener, Pipeline, type Request } from './pipeline.js';

/** Never created. Even if it were, the heartbeat's version would not match. */
const HEARTBEAT_PATH = '/zk-cluster-state-heartbeat';

/** The server's flags for each mode, plain and sequential. */
const FLAGS = { persistent: [0, 2], ephemeral: [1, 3], container: [4, 4], ttl: [5, 6] } as const;

export type CreateMode = 'persistent' | 'ephemeral' | 'container';

export interface NodeKind {
  readonly mode: CreateMode;
  readonly sequential?: boolean;
  readonly ttlMs?: number;
}

export interface Listing {
  readonly names: string[];
  readonly stat: Stat;
}

export interface ConnectionListener {
  event(event: NodeEvent): void;
  answered: AnswerListener;
}

/**
 * ZooKeeper's requests on one socket: all that the rest of the package sees of the binding.
 * Requests are answered in order, and reject with `ConnectionLoss` or a typed refusal. Watches die
 * with the connection. The chroot is applied here, as the C client cannot create a missing one.
 */
export class Connection {
  readonly server: string;
  readonly ended: Promise<Ending>;
  /** Whatever a transaction up to this one did had happened before any request sent from now on. */
  newestZxid = 0;
  readonly #handle: Handle;
  readonly #pipeline: Pipeline;
  readonly #prefix: string;
  #sessionId: bigint | undefined;

  constructor(target: Target, chroot: string, listener: ConnectionListener) {
    this.server = formatHost(target.address);
    this.#prefix = chroot === '/' ? '' : chroot;
    let ended: (ending: Ending) => void;
    this.ended = new Promise((resolve) => (ended = resolve));
    this.#handle = new Handle({
      event: ({ type, path }) => listener.event({ type, path: this.#fromServer(path) }),
      ended: (ending) => ended(ending),
    });
    this.#pipeline = new Pipeline(this.#handle, listener.answered);
    try {
      this.#handle.dial(target);
    } catch (error) {
      this.#handle.abandon();
      throw error;
    }
  }

  /** Known once a request has been answered. The timeout is right only while `isOpen`. */
  get session(): SessionKey & { timeoutMs: number } {
    return this.#handle.session;
  }

  get sessionId(): bigint {
    return (this.#sessionId ??= BigInt(`0x${this.session.id}`));
  }

  get isOpen(): boolean {
    return this.#handle.isOpen;
  }

  get load(): { readonly inFlight: number; readonly queued: number } {
    return this.#pipeline;
  }

  /** The only read that leaves a watch on a missing node. */
  exists(path: string, watch = false): Promise<Stat | undefined> {
    return this.#read<Stat, NativeStat, unknown>(
      path,
      (native, done) => native.a_exists(this.#toServer(path), watch, done),
      (stat) => this.#decodeStat(stat),
    );
  }

  get(path: string, watch = false): Promise<ZNode | undefined> {
    return this.#read<ZNode, NativeStat, Buffer | null>(
      path,
      (native, done) => native.a_get(this.#toServer(path), watch, done),
      (stat, data) => ({ data: data ?? NO_DATA, stat: this.#decodeStat(stat) }),
    );
  }

  list(path: string, watch = false): Promise<Listing | undefined> {
    return this.#read<Listing, string[], NativeStat>(
      path,
      (native, done) => native.a_get_children2(this.#toServer(path), watch, done),
      (names, stat) => ({ names, stat: this.#decodeStat(stat) }),
    );
  }

  create(path: string, data: Buffer, { mode, sequential, ttlMs }: NodeKind): Promise<string> {
    const flags = FLAGS[ttlMs === undefined ? mode : 'ttl'][sequential ? 1 : 0];
    const target = sequential ? this.#prefix + path : this.#toServer(path);
    return this.#pipeline.request<string, string, unknown>({
      path,
      isWrite: true,
      dataBytes: data.length,
      send: (native, done) =>
        ttlMs === undefined
          ? native.a_create(target, data, flags, done)
          : native.a_create_ttl(target, data, flags, ttlMs, done),
      decode: (created) => this.#fromServer(created),
    });
  }

  /** Creates the chroot or one of its ancestors, and returns nothing that is relative to it. */
  createOutsideChroot(path: string): Promise<void> {
    return this.#write(path, (native, done) => native.a_create(path, NO_DATA, 0, done));
  }

  set(path: string, data: Buffer, version: number): Promise<Stat> {
    return this.#pipeline.request<Stat, NativeStat, unknown>({
      path,
      isWrite: true,
      dataBytes: data.length,
      send: (native, done) => native.a_set(this.#toServer(path), data, version, done),
      decode: (stat) => this.#decodeStat(stat),
    });
  }

  delete(path: string, version: number): Promise<void> {
    return this.#write(path, (native, done) =>
      native.a_delete_(this.#toServer(path), version, done),
    );
  }

  setAcl(path: string, acl: Acl, version: number): Promise<void> {
    const entries = acl.map(({ scheme, id, perms }) => ({ scheme, auth: id, perm: perms }));
    return this.#write(path, (native, done) =>
      native.a_set_acl(this.#toServer(path), version, entries, done),
    );
  }

  /**
   * A write that fails: it changes nothing and fires no watch, yet is answered only once a quorum
   * has committed it and this server has applied all before it. `sync` proves less, because a
   * deposed quorum leader answers that by itself.
   */
  probeQuorum(urgent: boolean): Promise<void> {
    const path = this.#toServer(HEARTBEAT_PATH);
    return this.#pipeline.request<void, NativeStat, unknown>({
      path: HEARTBEAT_PATH,
      isWrite: true,
      urgent,
      optional: true,
      send: (native, done) => native.a_set(path, NO_DATA, MAX_INT32, done),
      decode: () => {},
    });
  }

  abandon(): void {
    this.#handle.abandon();
  }

  endSession(): void {
    this.#handle.endSession();
  }

  #read<T, A, B>(
    path: string,
    send: Request<T, A, B>['send'],
    decode: (a: A, b: B) => T,
  ): Promise<T | undefined> {
    return this.#pipeline.request({ path, isWrite: false, optional: true, send, decode });
  }

  #write(path: string, send: Request<void>['send']): Promise<void> {
    return this.#pipeline.request({ path, isWrite: true, send, decode: () => {} });
  }

  #toServer(path: string): string {
    return path === '/' ? this.#prefix || path : this.#prefix + path;
  }

  #fromServer(path: string): string {
    return path.slice(this.#prefix.length) || '/';
  }

  #decodeStat(stat: NativeStat): Stat {
    this.newestZxid = Math.max(this.newestZxid, stat.mzxid, stat.pzxid);
    return {
      czxid: BigInt(stat.czxid),
      mzxid: BigInt(stat.mzxid),
      pzxid: BigInt(stat.pzxid),
      ctime: stat.ctime.getTime(),
      mtime: stat.mtime.getTime(),
      version: stat.version,
      cversion: stat.cversion,
      aversion: stat.aversion,
      ephemeralOwner: stat.ephemeralOwner === '0' ? 0n : BigInt(`0x${stat.ephemeralOwner}`),
      dataLength: stat.dataLength,
      numChildren: stat.numChildren,
    };
  }
}
