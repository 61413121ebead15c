import type { Client } from '../../lib/client.js';
import type { Stat } from '../../lib/node.js';
import type { Session } from '../../lib/session/session.js';

export interface GuardListener {
  seen(stat: Stat): void;
  gone(): void;
  failed(error: unknown): void;
}

/**
 * Watches a node that never comes back. It uses `get`, which leaves no watch on a missing node: the
 * server would keep such a watch for as long as the connection lasts.
 */
export class NodeGuard {
  readonly #stopListening: () => void;
  readonly #firstRead: NodeJS.Immediate;
  #isActive = true;
  /** False while the node may have gone unnoticed, from a reconnection until it is read again. */
  isCurrent = true;

  constructor(client: Client, session: Session, path: string, listener: GuardListener) {
    const end = (tell: () => void): void => {
      if (!this.#isActive) return;
      this.stop();
      tell();
    };
    const read = (): void => {
      client
        .persist('watch ticket', path, { session }, (call) => call.read((c) => c.get(path, true)))
        .then(
          (node) => {
            this.isCurrent = true;
            if (!node) end(() => listener.gone());
            else if (this.#isActive) listener.seen(node.stat);
          },
          (error: unknown) => end(() => listener.failed(error)),
        );
    };
    this.#stopListening = client.events.listen(path, (type) => {
      if (type === 'deleted') return end(() => listener.gone());
      if (type === 'rearm') this.isCurrent = false;
      read();
    });
    // A lock that is released in the turn of its grant then costs neither a read nor an event.
    this.#firstRead = setImmediate(read);
  }

  stop(): void {
    this.#isActive = false;
    clearImmediate(this.#firstRead);
    this.#stopListening();
  }
}
