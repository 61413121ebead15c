import type { Client } from '../client.js';
import { BadVersionError, ContentionError, NodeExistsError, NoNodeError } from '../errors.js';
import type { KeepOptions } from '../kept/kept-node.js';
import type { KeptNodes } from '../kept/kept-nodes.js';
import type { Ownership } from '../kept/own-node.js';
import type { Acl } from '../protocol/acl.js';
import type { Data, ZNode } from '../protocol/node.js';
import type { Call } from '../session/call.js';
import { ignoring } from '../support/catching.js';
import { abortable, isPromiseLike } from '../support/waiting.js';
import { createNode } from './create.js';
import { HIDDEN } from './lookup.js';
import { overwrite } from './write.js';

/** Returns the new data, or `undefined` to write nothing. */
export type Updater<Result extends Data | undefined = Data> = (
  old: Buffer | undefined,
) => Result | Promise<Result>;

/**
 * As an updater, but later writes to the path wait for it even if it returns a promise. It must call
 * `unblock` before it awaits anything that might itself write to the path.
 */
export type Rewriter = (
  old: Buffer | undefined,
  unblock: () => void,
) => Data | undefined | PromiseLike<Data | undefined>;

export interface UpdatePlan {
  readonly rewrite: Rewriter;
  /** Checks the new data, and copies it. */
  readonly toBytes: (data: Data) => Buffer;
  readonly acl: Acl | undefined;
  readonly keep: KeepOptions | undefined;
}

interface Snapshot {
  readonly data: Buffer | undefined;
  readonly node: ZNode | undefined;
  /** Of the kept node, if the path is kept. */
  readonly revision: symbol | undefined;
}

const CONFLICT = Symbol('conflict');

/** Reads, computes and writes against what was read, until no other write comes between. */
export class Update {
  #conflicts = 0;
  #blocksLaterWrites = true;

  constructor(
    private readonly client: Client,
    private readonly kept: KeptNodes,
    private readonly call: Call,
    private readonly plan: UpdatePlan,
  ) {}

  /** Resolves with what it wrote, or with what it read if it was told to write nothing. */
  async run(): Promise<Buffer | undefined> {
    const { order } = this.client;
    const { path } = this.call;
    if (order.isBusy(path)) this.#expectContention();
    let outcome = await order.enqueue(path, async (release) => {
      const unblock = (): void => {
        this.#blocksLaterWrites = false;
        release();
      };
      let result;
      do result = await this.#attempt(unblock);
      while (result === CONFLICT && this.#blocksLaterWrites);
      return result;
    });
    if (outcome !== CONFLICT) return outcome;
    // Updates that ran side by side retry one at a time, or n of them would need n² tries.
    return order.enqueue(`starting over ${path}`, async () => {
      while (outcome === CONFLICT) outcome = await this.#attempt(() => {});
      return outcome;
    });
  }

  async #attempt(unblock: () => void): Promise<Buffer | undefined | typeof CONFLICT> {
    const { client, call, plan } = this;
    const old = await this.#read();
    const result = plan.rewrite(old.data && Buffer.from(old.data), unblock);
    const next = isPromiseLike(result) ? await abortable(result, call) : result;
    if (next === undefined) return old.data && Buffer.from(old.data);
    const data = plan.toBytes(next);
    const write = (): Promise<unknown> => this.#write(old, data);
    if (await (this.#blocksLaterWrites ? write() : client.order.enqueue(call.path, write))) {
      return Buffer.from(data);
    }
    this.#conflicts++;
    this.#expectContention();
    return CONFLICT;
  }

  /** While a kept node waits to be restored, its data is what this client remembers. */
  async #read(): Promise<Snapshot> {
    const { call } = this;
    this.kept.refuseFence(call, call.path);
    const revision = this.kept.get(call.path)?.revision;
    return call.read(async (connection) => {
      const node = await connection.get(call.path);
      const kept = this.kept.get(call.path);
      if (!kept || node?.stat.ephemeralOwner === connection.sessionId) {
        return { data: node?.data, node, revision };
      }
      const isGoneForGood = !node && kept.wasDeletedOn(connection.sessionId);
      return { data: isGoneForGood ? undefined : kept.data, node: undefined, revision };
    });
  }

  /** Resolves with something falsy after a conflict. */
  async #write({ node, revision }: Snapshot, data: Buffer): Promise<unknown> {
    const { client, call, kept } = this;
    const { acl, keep } = this.plan;
    const { path } = call;
    if (kept.get(path)?.revision !== revision) return false;
    if (keep ?? kept.get(path)) {
      const isCurrent = ({ seen, isOurs }: Ownership): boolean =>
        !isOurs || !node || seen === HIDDEN || seen?.mzxid === node.stat.mzxid;
      return kept.put(call, { data, acl, keep, isCurrent });
    }
    if (!node) client.ephemerals.refuseIfLost(path);
    const writing = node
      ? overwrite(call, data, node.stat.version, acl)
      : createNode(client, call, {
          path,
          data,
          mode: 'persistent',
          acl: acl ?? client.settings.acl,
          readsParent: true,
        });
    return writing.catch(ignoring(BadVersionError, NoNodeError, NodeExistsError));
  }

  #expectContention(): void {
    const { path, timeoutMs } = this.call.plan;
    this.call.overdue = () =>
      new ContentionError(
        `update ${path} met too much contention: for ${timeoutMs} ms other writes came first, ` +
          `and it started over ${this.#conflicts} times`,
        { path },
      );
  }
}
