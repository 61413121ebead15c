import { randomUUID } from 'node:crypto';
import { type Acl, hidesData } from '../acl.js';
import type { Call, LostWrite } from '../call.js';
import type { Client } from '../client.js';
import type { Connection, NodeKind } from '../driver/connection.js';
import { ConnectionLoss } from '../driver/result-codes.js';
import {
  BadVersionError,
  ignoring,
  NoAuthError,
  NodeExistsError,
  NoNodeError,
  NotEmptyError,
  OutcomeUnknownError,
} from '../errors.js';
import { ANY_VERSION, NO_DATA } from '../node.js';
import { baseName, childPath, parentPath } from '../paths.js';
import { setIfVersion } from './versioned.js';

export interface NewNode extends NodeKind {
  /** For a sequential node, the prefix. */
  readonly path: string;
  readonly data: Buffer;
  readonly acl: Acl | undefined;
  /** The name is one that nobody else uses, so finding it proves that the create was applied. */
  readonly isUnique?: boolean;
  /** Created with its data even under an ACL that hides it, for readers that an empty node breaks. */
  readonly neverEmpty?: boolean;
  /** How many of the nearest parents, if missing, become containers. The others are persistent. */
  readonly containerParents?: number;
  /** Sends requests right behind each create, to share its round trip. */
  readonly onSent?: (connection: Connection) => void;
}

/** Curator's protected name. */
export function protectedName(name: string): string {
  return `_c_${randomUUID()}-${name}`;
}

/** Creates a node and its missing parents. If it fails, it leaves no node that it knows of. */
export async function createNode(client: Client, call: Call, node: NewNode): Promise<string> {
  const staged = hidesData(node.acl) && !node.neverEmpty && node.data.length > 0;
  const path = await new Creation(client, call, node, staged ? NO_DATA : node.data).run();
  const owner = client.link.session;
  let version = 0;
  try {
    if (node.acl) await protect(call, path, node.acl, staged);
    if (staged) ({ version } = await setIfVersion(call, path, node.data, 0));
    // The caller has given up, so nobody else would ever remove it.
    if (call.isAbandoned && (node.mode === 'ephemeral' || node.isUnique)) throw call.signal.reason;
    return path;
  } catch (error) {
    const session = node.mode === 'ephemeral' ? owner : undefined;
    const removal = client.persist('undo create', path, { session }, (undo) =>
      undo.write((connection) => connection.delete(path, version)),
    );
    const gone = ignoring(NoNodeError, BadVersionError, NotEmptyError);
    await client.link.linger(removal.catch(gone)).catch(ignoring(NoAuthError));
    if (!(error instanceof BadVersionError)) throw error;
    throw new NodeExistsError(`Another client took over the new node ${path}`, { path });
  }
}

/** The binding cannot create with an ACL, so every node starts open and gets its ACL here. */
function protect(call: Call, path: string, acl: Acl, beforeSecret: boolean): Promise<void> {
  return call.write(async (connection, lost) => {
    if (!lost) return connection.setAcl(path, acl, 0);
    // Our own ACL may deny us a second go, but so may a stranger's: not one to write a secret under.
    const repeated = connection.setAcl(path, acl, ANY_VERSION);
    return beforeSecret ? repeated : repeated.catch(ignoring(NoAuthError));
  });
}

/** Creates `path` and its missing ancestors, with the connection's default ACL. */
export async function ensurePath(
  client: Client,
  call: Call,
  path: string,
  containers = 0,
): Promise<void> {
  const mode = containers > 0 ? 'container' : 'persistent';
  const { acl, chroot } = client.settings;
  for (;;) {
    try {
      await call.write(async (connection, lost) => {
        const creation =
          path === '/'
            ? createChroot(connection, chroot)
            : connection.create(path, NO_DATA, { mode });
        // If it was ours, it still needs its ACL.
        await (lost ? creation.catch(ignoring(NodeExistsError)) : creation);
      });
      if (acl) await protect(call, path, acl, false).catch(ignoring(BadVersionError));
      return;
    } catch (error) {
      if (error instanceof NodeExistsError) return;
      // The server checks the parent's ACL before it looks for the node.
      if (error instanceof NoAuthError && (await isPresent(call, path))) return;
      if (!(error instanceof NoNodeError) || path === '/') throw error;
      await ensurePath(client, call, parentPath(path), containers - 1);
    }
  }
}

/** Recent servers refuse `exists` on a node that may not be read, which shows that it is there. */
export function isPresent(call: Call, path: string): Promise<boolean> {
  return call
    .read((connection) => connection.exists(path))
    .then(Boolean, (error: unknown) => error instanceof NoAuthError || Promise.reject(error));
}

/** What lies above the chroot belongs to others too, so it stays open. */
async function createChroot(connection: Connection, chroot: string): Promise<void> {
  try {
    await connection.createOutsideChroot(chroot);
  } catch (error) {
    if (!(error instanceof NoNodeError)) throw error;
    await createChroot(connection, parentPath(chroot)).catch(ignoring(NodeExistsError));
    await connection.createOutsideChroot(chroot);
  }
}

/** The create request itself: sent at most once with effect, whatever replies are lost. */
class Creation {
  #lost: LostWrite | undefined;

  constructor(
    private readonly client: Client,
    private readonly call: Call,
    private readonly node: NewNode,
    private readonly data: Buffer,
  ) {}

  async run(): Promise<string> {
    const { client, call, node } = this;
    // The owner proves a create only if this session did not have the node already.
    if (node.mode === 'ephemeral' && !node.sequential && !node.isUnique) {
      if (await call.read((connection) => connection.exists(node.path))) throw this.#taken();
    }
    for (;;) {
      try {
        return await call.write((connection, lost) => this.#attempt(connection, lost));
      } catch (error) {
        if (error instanceof NoNodeError) {
          await ensurePath(client, call, parentPath(node.path), node.containerParents);
          continue;
        }
        if (!(error instanceof NodeExistsError)) await this.#removeOrphan(error);
        throw error;
      }
    }
  }

  async #attempt(connection: Connection, lost: LostWrite | undefined): Promise<string> {
    const found = lost && (await this.#find(connection, lost));
    if (found) return found;
    const { sessionId, newestZxid } = connection;
    const created = connection.create(this.node.path, this.data, this.node);
    this.node.onSent?.(connection);
    return created.catch((error: unknown) => {
      if (error instanceof ConnectionLoss) this.#lost = { sessionId, newestZxid };
      throw error;
    });
  }

  /** The node that a lost create made, or `undefined` if it made none that is still there. */
  async #find(connection: Connection, lost: LostWrite): Promise<string | undefined> {
    const { path, mode, sequential, isUnique } = this.node;
    const isEphemeral = mode === 'ephemeral';
    if (isEphemeral && lost.sessionId !== connection.sessionId) return undefined;
    if (sequential && !isUnique) throw this.#unknown();
    for (const candidate of sequential ? await this.#withPrefix(connection) : [path]) {
      const stat = await connection.exists(candidate);
      if (!stat) continue;
      if (isEphemeral ? stat.ephemeralOwner === connection.sessionId : isUnique) return candidate;
      if (isUnique) continue;
      throw isEphemeral || stat.czxid <= lost.newestZxid ? this.#taken() : this.#unknown();
    }
    return undefined;
  }

  async #withPrefix(connection: Connection): Promise<string[]> {
    const parent = parentPath(this.node.path);
    const prefix = baseName(this.node.path);
    const names = (await connection.list(parent))?.names ?? [];
    return names.filter((name) => name.startsWith(prefix)).map((name) => childPath(parent, name));
  }

  /**
   * The call was given up during an outage. Once that ends, any node that it made goes. The caller
   * is answered first, while the body's wait keeps later writes to the path behind the removal.
   */
  async #removeOrphan(reason: unknown): Promise<void> {
    const { client, node } = this;
    const lost = this.#lost;
    if (!lost || !(node.isUnique || (node.mode === 'ephemeral' && !node.sequential))) return;
    this.call.abandon(reason);
    const removal = client.persist('undo create', node.path, {}, (undo) =>
      undo.write(async (connection) => {
        const orphan = await this.#find(connection, lost);
        if (orphan) await connection.delete(orphan, 0);
      }),
    );
    await client.link.inBackground(
      removal.catch(ignoring(NoNodeError, NodeExistsError, BadVersionError)),
    );
  }

  #taken(): NodeExistsError {
    const { path } = this.node;
    return new NodeExistsError(`The node already exists: ${path}`, { path });
  }

  #unknown(): OutcomeUnknownError {
    const { path } = this.node;
    return new OutcomeUnknownError(
      `The reply to creating ${path} was lost, and nothing shows whether it was applied`,
      { path },
    );
  }
}
