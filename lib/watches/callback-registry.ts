import { randomUUID } from 'node:crypto';
import type { Client } from '../client.js';
import type { Connection } from '../driver/connection.js';
import { hasSameChildren } from '../protocol/child-counter.js';
import type { Listing, NodeEvent, Stat } from '../protocol/node.js';
import { callSafely } from '../support/error-stream.js';
import { HIDDEN, orHidden, type ExistsResult } from '../driver/lookup.js';

/**
 * A callback for one-shot watches, which {@link ClusterState.register} takes. If it throws or
 * rejects, the error goes to `errors$`.
 *
 * @category Watches and caches
 */
export type NodeCallback = (event: NodeEvent) => unknown;

type Aspect = 'data' | 'children';

const AFFECTED: Record<NodeEvent['type'], Aspect[]> = {
  created: ['data', 'children'],
  deleted: ['data', 'children'],
  changed: ['data'],
  child: ['children'],
};

/** A one-shot watch that has not fired yet, with the node's state when the watch was set. */
interface Armed {
  readonly observed: ExistsResult;
  readonly stopListening: () => void;
}

/**
 * Sets a one-shot watch for the callbacks, from what a read has found. Call it before any later event
 * is delivered.
 */
export type Arm = (path: string, aspect: Aspect, stat: ExistsResult) => void;

/**
 * The callbacks of `register`, and their one-shot watches, in the manner of Storm: a read sets a watch,
 * and every callback is called when it fires. All watches are removed with the last callback, because a
 * watch on a node that never changes would otherwise stay for ever.
 */
export class CallbackRegistry {
  readonly #client: Client;
  readonly #callbacks = new Map<string, NodeCallback>();
  readonly #armed = { data: new Map<string, Armed>(), children: new Map<string, Armed>() };
  /** How often the last callback has been unregistered. */
  #timesEmptied = 0;

  constructor(client: Client) {
    this.#client = client;
  }

  register(callback: NodeCallback): string {
    const id = randomUUID();
    this.#callbacks.set(id, callback);
    return id;
  }

  unregister(id: string): void {
    if (!this.#callbacks.delete(id) || this.#callbacks.size > 0) return;
    this.#timesEmptied++;
    for (const armed of Object.values(this.#armed)) {
      for (const { stopListening } of armed.values()) stopListening();
      armed.clear();
    }
  }

  /**
   * Returns the `Arm` for a read. Call it when the read is requested: the `Arm` does nothing if all
   * callbacks have been unregistered since then.
   */
  prepare(): Arm {
    const timesEmptied = this.#timesEmptied;
    return (path, aspect, stat) => {
      const isUnwanted = this.#timesEmptied > timesEmptied && this.#callbacks.size === 0;
      if (!isUnwanted) this.#arm(path, aspect, stat);
    };
  }

  #arm(path: string, aspect: Aspect, stat: ExistsResult): void {
    // The read may have overtaken the check for a change that was missed while disconnected.
    this.#compare(path, aspect, stat);
    const stopListening =
      this.#armed[aspect].get(path)?.stopListening ??
      this.#client.watches.listen(path, aspect, (notice) => {
        if (notice === 'rearm' || notice === 'recheck') this.#readAgain(path, aspect, notice);
        else if (AFFECTED[notice].includes(aspect)) this.#fire({ type: notice, path });
      });
    this.#armed[aspect].set(path, { observed: stat, stopListening });
  }

  /** Reads the node again, and fires the watch if the node has changed without an event. */
  #readAgain(path: string, aspect: Aspect, notice: 'rearm' | 'recheck'): void {
    const { watches, link } = this.#client;
    const read = async (connection: Connection): Promise<Stat | undefined> => {
      if (notice === 'recheck') return connection.exists(path);
      if (aspect === 'data') return watches.exists(connection, path);
      const list = (): Promise<Listing | undefined> => watches.list(connection, path);
      return (await watches.orAwaitCreation(connection, path, list))?.stat;
    };
    const reread = this.#client.callThroughOutages(notice, path, { allowsReadOnly: true }, (call) =>
      call.read(read),
    );
    void link.inBackground(
      reread.catch(orHidden).then((observed) => this.#compare(path, aspect, observed)),
    );
  }

  #compare(path: string, aspect: Aspect, stat: ExistsResult): void {
    const armed = this.#armed[aspect].get(path);
    const type = armed && difference(aspect, armed.observed, stat);
    if (type) this.#fire({ type, path });
  }

  /**
   * Calls the callbacks, if the event uses up one of their watches. An event that only an observable's
   * watch asked for calls none.
   */
  #fire(event: NodeEvent): void {
    const { link, report } = this.#client;
    const disarm = (aspect: Aspect): boolean => {
      this.#armed[aspect].get(event.path)?.stopListening();
      return this.#armed[aspect].delete(event.path);
    };
    if (AFFECTED[event.type].filter(disarm).length === 0 || link.lifetime.isOver) return;
    for (const [id, callback] of [...this.#callbacks]) {
      if (this.#callbacks.has(id)) callSafely(() => callback({ ...event }), report);
    }
  }
}

/**
 * The first event that the server would have sent between two states of a node. It also counts as a
 * change if an ACL has hidden the node, or has stopped hiding it.
 */
function difference(
  aspect: Aspect,
  before: ExistsResult,
  after: ExistsResult,
): NodeEvent['type'] | undefined {
  const change = aspect === 'data' ? 'changed' : 'child';
  if (!before) return after && 'created';
  if (!after) return 'deleted';
  if (before === HIDDEN || after === HIDDEN) return before === after ? undefined : change;
  if (before.czxid !== after.czxid) return 'deleted';
  const isSame = aspect === 'data' ? before.mzxid === after.mzxid : hasSameChildren(before, after);
  return isSame ? undefined : change;
}
