import { randomUUID } from 'node:crypto';
import type { Client } from '../client.js';
import { shield } from '../diagnostics.js';
import type { Connection } from '../driver/connection.js';
import type { NodeEvent, Stat } from '../node.js';
import { listAndWatch } from './watched-reads.js';

export type NodeCallback = (event: NodeEvent) => unknown;

type Aspect = 'data' | 'children';

const AFFECTED: Record<NodeEvent['type'], Aspect[]> = {
  created: ['data', 'children'],
  deleted: ['data', 'children'],
  changed: ['data'],
  child: ['children'],
};

/** For each aspect of one path that is armed: the node as the read saw it. */
interface Armed {
  readonly seen: Map<Aspect, Stat | undefined>;
  readonly stopListening: () => void;
}

/** One-shot watches in the manner of Storm: a read arms one, and every callback hears it fire. */
export class CallbackRegistry {
  readonly #client: Client;
  readonly #callbacks = new Map<string, NodeCallback>();
  readonly #armed = new Map<string, Armed>();

  constructor(client: Client) {
    this.#client = client;
  }

  register(callback: NodeCallback): string {
    const id = randomUUID();
    this.#callbacks.set(id, callback);
    return id;
  }

  unregister(id: string): void {
    this.#callbacks.delete(id);
  }

  /** Call it in the turn of the read's reply, before any later event can be delivered. */
  arm(path: string, aspect: Aspect, stat: Stat | undefined): void {
    // The read may have overtaken the check for a change that was missed while disconnected.
    this.#compare(path, aspect, stat);
    const armed = this.#armed.get(path) ?? {
      seen: new Map<Aspect, Stat | undefined>(),
      stopListening: this.#client.events.listen(path, (type) =>
        type === 'rearm' ? this.#rearm(path) : this.#fire({ type, path }),
      ),
    };
    armed.seen.set(aspect, stat);
    this.#armed.set(path, armed);
  }

  #rearm(path: string): void {
    for (const aspect of this.#armed.get(path)?.seen.keys() ?? []) {
      const read = async (connection: Connection): Promise<Stat | undefined> =>
        aspect === 'data'
          ? connection.exists(path, true)
          : (await listAndWatch(connection, path))?.stat;
      const reread = this.#client.persist('rearm', path, {}, (call) => call.read(read));
      void this.#client.link.inBackground(reread.then((stat) => this.#compare(path, aspect, stat)));
    }
  }

  #compare(path: string, aspect: Aspect, stat: Stat | undefined): void {
    const seen = this.#armed.get(path)?.seen;
    const type = seen?.has(aspect) && difference(aspect, seen.get(aspect), stat);
    if (type) this.#fire({ type, path });
  }

  /** An event that only an observable's watch asked for fires nothing. */
  #fire(event: NodeEvent): void {
    const armed = this.#armed.get(event.path);
    if (!armed || this.#client.link.closed.aborted) return;
    if (AFFECTED[event.type].filter((aspect) => armed.seen.delete(aspect)).length === 0) return;
    if (armed.seen.size === 0) {
      armed.stopListening();
      this.#armed.delete(event.path);
    }
    for (const [id, callback] of [...this.#callbacks]) {
      if (this.#callbacks.has(id)) shield(() => callback({ ...event }));
    }
  }
}

/** The event that the server would have sent first. */
function difference(aspect: Aspect, before?: Stat, after?: Stat): NodeEvent['type'] | undefined {
  if (!before) return after && 'created';
  if (before.czxid !== after?.czxid) return 'deleted';
  if (aspect === 'data') return before.mzxid === after.mzxid ? undefined : 'changed';
  return before.pzxid === after.pzxid ? undefined : 'child';
}
