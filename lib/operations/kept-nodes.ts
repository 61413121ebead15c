import type { Acl } from '../acl.js';
import type { Call } from '../call.js';
import type { Client } from '../client.js';
import { warn } from '../diagnostics.js';
import {
  BadVersionError,
  ignoring,
  NoAuthError,
  NodeExistsError,
  NoNodeError,
  NotEmptyError,
} from '../errors.js';
import { ANY_VERSION, type Stat } from '../node.js';
import { isWithin } from '../paths.js';
import { retryUntilAborted } from '../background-retry.js';
import { Notifier, onAbort } from '../waiting.js';
import { createNode } from './create.js';
import { ignoreRace } from './versioned.js';
import { overwrite } from './write.js';

export interface KeptValue {
  readonly data: Buffer;
  readonly acl: Acl | undefined;
  readonly neverEmpty: boolean;
  readonly untilDeleted: boolean;
  readonly containerParents: number;
}

interface Kept {
  /** The last value that was written successfully, and the session that wrote it. */
  written?: { value: KeptValue; turn: number; sessionId: bigint };
  turns: number;
  settersWaiting: number;
  isRestoring: boolean;
  readonly changed: Notifier;
  readonly dropped: AbortController;
}

/** Ephemeral nodes that come back, with their latest data, after an expiry or a deletion. */
export class KeptNodes {
  readonly #client: Client;
  readonly #nodes = new Map<string, Kept>();

  constructor(client: Client) {
    this.#client = client;
  }

  get size(): number {
    return this.#nodes.size;
  }

  async set(call: Call, value: KeptValue): Promise<void> {
    const { path } = call;
    const kept = this.#nodes.get(path) ?? this.#add(path);
    const turn = ++kept.turns;
    kept.settersWaiting++;
    try {
      // The wait for another session's node is outside the path's turn, so a delete can end it.
      while (!(await this.#client.order.inTurn(path, () => this.#put(call, kept, value, turn)))) {
        call.overdue = () => new NodeExistsError(`Another session still owns ${path}`, { path });
        await kept.changed.wait(call.signal);
      }
    } finally {
      if (--kept.settersWaiting === 0 && !kept.written) kept.dropped.abort(null);
    }
    if (!kept.isRestoring) void this.#client.link.inBackground(this.#keepRestoring(path, kept));
  }

  /**
   * Stops keeping what `remove` is about to delete. If the server refuses, what is left is kept
   * again. If the call is cut short, the nodes are released, so that none stays behind unkept.
   */
  async whileDeleting(
    path: string,
    recursive: boolean,
    remove: () => Promise<void>,
  ): Promise<void> {
    const paths = (recursive ? [...this.#nodes.keys()] : [path]).filter((p) => isWithin(p, path));
    const dropped = paths.flatMap((each) => {
      const kept = this.#nodes.get(each);
      kept?.dropped.abort(null);
      return kept ? [{ path: each, kept }] : [];
    });
    try {
      await remove();
    } catch (error) {
      const isRefusal = [BadVersionError, NoAuthError, NotEmptyError].some(
        (e) => error instanceof e,
      );
      for (const { path, kept: before } of dropped) {
        if (this.#nodes.has(path) || !before.written) continue;
        const written = { ...before.written, turn: 0 };
        void this.#client.link.inBackground(
          isRefusal
            ? this.#keepRestoring(path, Object.assign(this.#add(path), { written }))
            : this.release(path),
        );
      }
      throw error;
    }
  }

  /** Stops keeping the node and deletes it if it is ours, however long an outage delays that. */
  release(path: string): Promise<void> {
    this.#nodes.get(path)?.dropped.abort(null);
    return this.#client.persist('releaseEphemeralNode', path, {}, (call) =>
      this.#client.order.inTurn(path, () =>
        call.write(async (connection) => {
          const stat = await connection.exists(path);
          if (stat?.ephemeralOwner !== connection.sessionId) return;
          await connection.delete(path, ANY_VERSION).catch(ignoring(NoNodeError));
        }),
      ),
    );
  }

  #add(path: string): Kept {
    const changed = new Notifier();
    const dropped = new AbortController();
    const kept = { turns: 0, settersWaiting: 0, isRestoring: false, changed, dropped };
    const stopListening = this.#client.events.listen(path, () => changed.notify());
    this.#nodes.set(path, kept);
    onAbort([dropped.signal], () => {
      stopListening();
      this.#nodes.delete(path);
      changed.notify();
    });
    return kept;
  }

  /** False if another session owns the node, which is then watched. */
  async #put(call: Call, kept: Kept, value: KeptValue, turn: number): Promise<boolean> {
    const { path } = call;
    const { link, settings } = this.#client;
    for (;;) {
      const stat = await watchStat(call);
      if (kept.dropped.signal.aborted || (kept.written?.turn ?? 0) > turn) return true;
      if (stat?.ephemeralOwner === 0n) {
        throw new NodeExistsError(`${path} exists and is not ephemeral`, { path });
      }
      if (stat && stat.ephemeralOwner !== link.session.id) return false;
      const node = { ...value, path, acl: value.acl ?? settings.acl, mode: 'ephemeral' } as const;
      // Versioned, so that no retry lands in a node that another session has made since.
      const done = await (
        stat
          ? overwrite(this.#client, call, value.data, stat.version, value.acl)
          : createNode(this.#client, call, node)
      ).catch(ignoreRace);
      if (!done) continue;
      kept.written = { value, turn, sessionId: link.session.id };
      return true;
    }
  }

  async #keepRestoring(path: string, kept: Kept): Promise<void> {
    kept.isRestoring = true;
    const { link, order } = this.#client;
    const restore = (): Promise<void> =>
      this.#client.persist('restore', path, {}, (call) =>
        order.inTurn(path, () => this.#restore(call, kept)),
      );
    while (!kept.dropped.signal.aborted) {
      await retryUntilAborted(restore, warn, link.closed);
      if (!kept.dropped.signal.aborted) await kept.changed.wait(link.closed);
    }
  }

  /** Always ends on a read that leaves a watch, so the next change is heard. */
  async #restore(call: Call, kept: Kept): Promise<void> {
    while (!kept.dropped.signal.aborted && !(await watchStat(call)) && kept.written) {
      const { value, turn, sessionId } = kept.written;
      if (value.untilDeleted && sessionId === this.#client.link.session.id)
        kept.dropped.abort(null);
      else await this.#put(call, kept, value, turn);
    }
  }
}

function watchStat(call: Call): Promise<Stat | undefined> {
  return call.read((connection) => connection.exists(call.path, true));
}
