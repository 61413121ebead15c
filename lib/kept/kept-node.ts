import { performance } from 'node:perf_hooks';
import type { Client } from '../client.js';
import { NoAuthError, NodeExistsError } from '../errors.js';
import type { Acl } from '../protocol/acl.js';
import type { Stat } from '../protocol/node.js';
import type { Check } from '../protocol/operations.js';
import type { Call } from '../session/call.js';
import type { BulkLimit } from '../support/bulk.js';
import { ignoreRace, ignoring } from '../support/catching.js';
import { Lifetime } from '../support/lifetime.js';
import type { Owner } from '../support/resource.js';
import { retryUntilEnded } from '../support/retry.js';
import { unpooled } from '../support/unpooled.js';
import { Notifier, sleep } from '../support/waiting.js';
import { HIDDEN } from '../writes/lookup.js';
import { deleteNode } from '../writes/versioned.js';
import {
  isPersistent,
  onSessionOf,
  type Ownership,
  readOwnership,
  versionOf,
  writeOwn,
} from './own-node.js';

const FIRST_BACKOFF_MS = 100;
const LONGEST_BACKOFF_MS = 5000;

export interface KeepOptions {
  /** Hears of failures to restore the node. No other owner may keep the path meanwhile. */
  readonly owner?: Owner;
  /** Creates a missing parent as a container. */
  readonly containerParent?: boolean;
  /** Restores the node after an expiry, but not after another client has deleted it. */
  readonly untilDeleted?: boolean;
  /**
   * For a leader's node. While the term lasts, another session's node is replaced and another's
   * write is undone. At its end the node is no longer kept, but stays.
   */
  readonly term?: Lifetime;
  /** The fence of every write during the term. */
  readonly checks?: readonly Check[];
}

/** The latest value of one kept node, and the loop that puts it back. */
export class KeptNode extends Lifetime {
  readonly path: string;
  options: KeepOptions;
  data: Buffer;
  acl: Acl | undefined;
  /** New for each change of `data`. */
  revision = Symbol();
  /** Set once its release has been asked for, so that it does not come back only to be deleted. */
  isBeingReleased = false;
  readonly #client: Client;
  readonly #restorations: BulkLimit;
  readonly #changed = new Notifier();
  #isCheckDue = true;
  /** The session and transaction that wrote `data`, where known. */
  #sessionId: bigint | undefined;
  #mzxid: bigint | undefined;
  /** The `czxid` of the last persistent node that was reported to be in the way. */
  #reportedCzxid: bigint | undefined;

  constructor(
    client: Client,
    restorations: BulkLimit,
    path: string,
    options: KeepOptions,
    data: Buffer,
  ) {
    super([client.link.lifetime, options.term]);
    this.#client = client;
    this.#restorations = restorations;
    this.path = path;
    this.options = options;
    this.data = unpooled(data);
    this.onEnd(client.watches.listen(path, 'data', () => this.#checkSoon()));
    this.#keepRestoring().catch((error: unknown) => this.isOver || this.#report(error));
  }

  /** `written` is absent if the data is yet to be put in place. */
  remember(data: Buffer, written: { stat?: Stat } | undefined): void {
    this.data = unpooled(data);
    this.revision = Symbol();
    this.#mzxid = written?.stat?.mzxid;
    this.#sessionId = written && (written.stat?.ephemeralOwner ?? this.#client.link.session.id);
  }

  /** Whether a node that is missing on this session was deleted, and is to stay so. */
  wasDeletedOn(sessionId: bigint): boolean {
    return this.options.untilDeleted === true && sessionId === this.#sessionId;
  }

  #checkSoon(): void {
    this.#isCheckDue = true;
    this.#changed.notify();
  }

  /** Writes the remembered data over what was found. It ends instead, if that was deleted for good. */
  async putBack(call: Call, found: Ownership): Promise<void> {
    if (!found.seen && this.wasDeletedOn(found.sessionId)) return this.end(null);
    const value = { data: this.data, acl: this.acl, containerParent: this.options.containerParent };
    const written = await writeOwn(this.#client, call, this.path, found, value, false);
    if (!written) return;
    this.#mzxid = written.stat?.mzxid;
    this.#sessionId = found.sessionId;
  }

  readonly #report = (error: unknown): void => (this.options.owner ?? this.#client).report(error);

  async #keepRestoring(): Promise<void> {
    const { path } = this;
    let backoffMs = 0;
    let evictedAt = -Infinity;
    for (;;) {
      while (!this.#isCheckDue) await this.#changed.wait(this);
      this.#isCheckDue = false;
      if (await this.#check(false)) continue;
      // Two leaders of different elections would otherwise replace each other's node without pause.
      const isRivalry = performance.now() - evictedAt < 2 * LONGEST_BACKOFF_MS;
      backoffMs = isRivalry ? Math.min(2 * backoffMs || FIRST_BACKOFF_MS, LONGEST_BACKOFF_MS) : 0;
      if (backoffMs === FIRST_BACKOFF_MS) {
        this.#report(new NodeExistsError(`Another leader keeps replacing ${path}`, { path }));
      }
      await sleep(backoffMs, this);
      if (!(await this.#check(true))) this.#isCheckDue = true;
      evictedAt = performance.now();
    }
  }

  /** A reconnection has all kept nodes checked at once, so only a bounded number make their calls. */
  #check(mayEvict: boolean): Promise<boolean> {
    const { path } = this;
    const client = this.#client;
    const restore = (): Promise<boolean> =>
      client.callThroughOutages(
        'restore',
        path,
        { until: this, checks: this.options.checks },
        (call) => client.reservations.enqueue(path, () => this.#restore(call, mayEvict)),
      );
    const attempt = async (): Promise<boolean> => {
      // An earlier write may wait for another session, and must not hold up the other nodes.
      if (client.reservations.isBusy(path))
        await client.reservations.enqueue(path, () => Promise.resolve());
      return this.#restorations.run(() => (this.isOver ? Promise.resolve(true) : restore()));
    };
    return attempt().catch(() => retryUntilEnded(attempt, this.#report, this));
  }

  /**
   * Always ends on a read that leaves a watch, so the next change is heard. Resolves false if a
   * leader's path is still taken by another session.
   */
  async #restore(call: Call, mayEvict: boolean): Promise<boolean> {
    for (;;) {
      const found = await readOwnership(this.#client, call, this.path);
      if (this.isOver || this.isBeingReleased) return true;
      if (!found.seen) {
        await this.putBack(call, found);
      } else if (found.isOurs) {
        if (await this.#agreeWith(call, found)) return true;
      } else if (mayEvict) {
        mayEvict = false;
        await evict(this.#client, call, this.path, found);
      } else if (this.options.term) {
        return false;
      } else {
        this.#reportIfPersistent(found);
        return true;
      }
    }
  }

  /** Another session's node goes by itself in the end, but a persistent one needs somebody to act. */
  #reportIfPersistent({ seen }: Ownership): void {
    if (!isPersistent(seen) || seen.czxid === this.#reportedCzxid) return;
    this.#reportedCzxid = seen.czxid;
    const { path } = this;
    const message = `The kept node ${path} cannot return until the persistent node that replaced it is deleted`;
    this.#report(new NodeExistsError(message, { path }));
  }

  /** Deals with a write that was not recorded: another client's, or ours whose reply was lost. */
  async #agreeWith(call: Call, found: Ownership): Promise<boolean> {
    const { seen, sessionId } = found;
    if (!seen || seen === HIDDEN || seen.mzxid === this.#mzxid) return true;
    const read = call.read((connection) => connection.get(this.path));
    const node = await read.catch(ignoring(NoAuthError));
    if (node?.stat.ephemeralOwner !== sessionId) return true;
    if (node.data.equals(this.data)) {
      this.#mzxid = node.stat.mzxid;
      this.#sessionId = sessionId;
    } else if (this.options.term) {
      await this.putBack(call, found);
      return false;
    } else this.remember(node.data, node);
    return true;
  }
}

/** Deletes the node of another session that was found at the path. */
export async function evict(
  client: Client,
  call: Call,
  path: string,
  found: Ownership,
): Promise<void> {
  await onSessionOf(found, call, () =>
    deleteNode(client, call, path, { version: versionOf(found.seen) }).catch(ignoreRace),
  );
}
