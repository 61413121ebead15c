import type { Client } from '../client.js';
import type { Connection } from '../driver/connection.js';
import { NoVerdict } from '../driver/refusals.js';
import { BadVersionError, NodeExistsError, NoNodeError, NotEmptyError } from '../errors.js';
import { isOverflowedNumber, sequenceOverflow } from '../protocol/child-counter.js';
import { ANY_VERSION, type Stat } from '../protocol/node.js';
import type { Create, Created } from '../protocol/operations.js';
import { parentPath } from '../protocol/paths.js';
import type { Call, CallOptions, LostWrite } from '../session/call.js';
import { ignoring } from '../support/catching.js';
import { checkTransactionSize, commit, writeWithinBudget } from './commit.js';
import { HIDDEN, lookUp } from './lookup.js';
import { findCreated, type IdentifiableCreate, settleLostWrite } from './lost-write.js';
import {
  directory,
  ensureParent,
  findMissing,
  isPresent,
  learningZxid,
  type ParentOptions,
} from './parents.js';
import { explainRefusal } from './sequence-overflow.js';

export interface NewNode extends Omit<IdentifiableCreate, 'type'>, ParentOptions {
  /** The caller has just seen that there is no such node. */
  readonly isKnownAbsent?: boolean;
  /** Reads the parent first, so that after a lost reply it can show that it has lost no child. */
  readonly readsParent?: boolean;
  /** The caller wants the reply's `Stat`, which some servers leave out of a batch. */
  readonly needsStat?: boolean;
  /** Sends requests right behind each create, to share its round trip. */
  readonly onSent?: (connection: Connection) => void;
}

/**
 * Creates a node, with its ACL, and its missing parents. It takes effect at most once, whatever
 * replies are lost. If it fails, it leaves no node that it can recognize.
 */
export function createNode(client: Client, call: Call, node: NewNode): Promise<Created> {
  return new Creation(client, call, node).run();
}

/**
 * The `Stat` that a node had when it was created, where the reply did not bring it. All but its
 * zxid and time are known. `undefined` if the node has gone.
 */
export async function statAtBirth(
  call: Call,
  path: string,
  dataLength: number,
): Promise<Stat | undefined> {
  const stat = await call.read((connection) => lookUp(connection, path));
  if (!stat || stat === HIDDEN) return undefined;
  const { czxid, ctime } = stat;
  const untouched = { version: 0, cversion: 0, aversion: 0, numChildren: 0 };
  return { ...stat, ...untouched, mzxid: czxid, pzxid: czxid, mtime: ctime, dataLength };
}

/** A protected node's zxid can become a token, and a rollback could reorder sequence numbers. */
function mayJoinBatch({ mode, ttlMs, sequential, isUnique, needsStat }: NewNode): boolean {
  return mode === 'persistent' && ttlMs === undefined && !sequential && !isUnique && !needsStat;
}

class Creation {
  readonly #operation: IdentifiableCreate;
  #lost: LostWrite | undefined;
  /** Under a fence, the missing parents travel with the create. */
  #parents: Create[] = [];

  constructor(
    private readonly client: Client,
    private readonly call: Call,
    private readonly node: NewNode,
  ) {
    const { path, data, acl, mode, sequential, ttlMs, isUnique } = node;
    this.#operation = { type: 'create', path, data, acl, mode, sequential, ttlMs, isUnique };
  }

  async run(): Promise<Created> {
    const { call, node } = this;
    // Check first: after a lost reply, an older node of ours would look like success.
    const mustLook = node.mode === 'ephemeral' && !node.sequential && !node.isUnique;
    if (mustLook && !node.isKnownAbsent && (await isPresent(call, node.path))) {
      throw new NodeExistsError(`The node already exists: ${node.path}`, { path: node.path });
    }
    try {
      const created = await this.#createWithParents();
      const mayUndo = node.mode === 'ephemeral' || node.isUnique;
      const hasOverflowed =
        node.sequential && isOverflowedNumber(created.path.slice(node.path.length));
      if (mayUndo && (call.isAbandoned || hasOverflowed)) {
        await this.#undo(created.path);
        throw call.isAbandoned ? call.reason : sequenceOverflow(parentPath(node.path));
      }
      return created;
    } catch (error) {
      if (!(error instanceof NodeExistsError)) await this.#removeOrphan(error);
      throw await explainRefusal(call, this.#operation, error);
    }
  }

  async #createWithParents(): Promise<Created> {
    const { client, call, node } = this;
    for (;;) {
      if (node.readsParent) await this.#readParent();
      try {
        return await writeWithinBudget(call, (connection, lost) => this.#attempt(connection, lost));
      } catch (error) {
        const isParentThere = error instanceof NodeExistsError && error.path !== node.path;
        if (!(error instanceof NoNodeError || isParentThere)) throw error;
        if (call.plan.checks) await this.#planParents();
        else await ensureParent(client, call, parentPath(node.path), node);
      }
    }
  }

  async #readParent(): Promise<void> {
    const parent = parentPath(this.node.path);
    const seen = await this.call.read((connection) => lookUp(connection, parent));
    if (seen && seen !== HIDDEN) this.client.childLosses.note(parent, seen);
  }

  async #planParents(): Promise<void> {
    const { client, call, node } = this;
    const missing = [...(await findMissing(client, call, [parentPath(node.path)]))];
    this.#parents = missing
      .map((path, distance) => directory(client, path, distance < (node.containerParents ?? 0)))
      .reverse();
    const steps = [...(call.plan.checks ?? []), ...this.#parents, this.#operation];
    checkTransactionSize(client, steps, node.path);
  }

  async #attempt(connection: Connection, lost: LostWrite | undefined): Promise<Created> {
    const results = lost && (await settleLostWrite(this.call, connection, [this.#operation], lost));
    if (results) return results[0] as Created;
    const { sessionId, lastZxid } = connection;
    const options = { before: this.#parents, travelsAlone: !mayJoinBatch(this.node) };
    const created = commit(this.call, connection, this.#operation, options);
    this.node.onSent?.(connection);
    try {
      const { mode, path } = this.node;
      return await (mode === 'ephemeral'
        ? created
        : learningZxid(this.client, connection, path, created));
    } catch (error) {
      if (error instanceof NoVerdict) this.#lost = { sessionId, lastZxid };
      throw error;
    }
  }

  /** The caller will not learn of the node, so nobody else would ever remove the node. */
  async #undo(path: string): Promise<void> {
    const until = this.node.mode === 'ephemeral' ? this.client.link.session : undefined;
    await this.#remove({ until }, () => Promise.resolve(path));
    this.#lost = undefined;
  }

  /**
   * The call was given up during an outage. Once that ends, any node that it made goes. The caller
   * is answered first, while the body's wait keeps later writes to the path behind the removal.
   */
  async #removeOrphan(reason: unknown): Promise<void> {
    const { node } = this;
    const lost = this.#lost;
    if (!lost || !(node.isUnique || (node.mode === 'ephemeral' && !node.sequential))) return;
    if (!this.call.isOver && !(reason instanceof NoVerdict)) return;
    this.call.abandon(reason);
    await this.#remove({}, (connection) => findCreated(connection, this.#operation, lost));
    this.client.ephemerals.settle([this.#operation], undefined);
  }

  #remove(
    options: CallOptions,
    find: (connection: Connection) => Promise<string | undefined>,
  ): Promise<void> {
    const { client, node } = this;
    // A ticket stays ours after a request to resign has been written to it. Any other node that
    // somebody has written to is in use.
    const version = node.isUnique && node.mode === 'ephemeral' ? ANY_VERSION : 0;
    const removal = client.callThroughOutages('undo create', node.path, options, (undo) =>
      undo.write(async (connection) => {
        const path = await find(connection);
        if (path) await commit(undo, connection, { type: 'delete', path, version });
      }),
    );
    const notOurs = ignoring(NoNodeError, BadVersionError, NotEmptyError);
    return client.link.inBackground(removal.catch(notOurs));
  }
}
