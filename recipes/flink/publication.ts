import type { Subscription } from 'rxjs';
import { retryUntilAborted } from '../../lib/background-retry.js';
import type { Call } from '../../lib/call.js';
import type { Client } from '../../lib/client.js';
import { clientOf, type ClusterState } from '../../lib/cluster-state.js';
import { createNode } from '../../lib/operations/create.js';
import { deleteIfVersion, ignoreRace, setIfVersion } from '../../lib/operations/versioned.js';
import { onAbort } from '../../lib/waiting.js';
import type { Term } from '../tickets/term.js';
import { decodeConnectionInfo } from './connection-info.js';

/**
 * Keeps a leader's address in `connection_info` for one term. Every request is pinned to the term's
 * session and sent only while the term lasts, so a deposed leader cannot touch its successor's node.
 */
export class Publication {
  readonly #client: Client;
  readonly #path: string;
  readonly #term: Term;
  readonly #report: (error: unknown) => void;
  readonly #ended = new AbortController();
  readonly #watch: Subscription;
  #data: Buffer;
  #isRepairing = false;

  constructor(
    state: ClusterState,
    path: string,
    term: Term,
    data: Buffer,
    report: (error: unknown) => void,
  ) {
    this.#client = clientOf(state);
    this.#path = path;
    this.#term = term;
    this.#data = data;
    this.#report = report;
    this.#watch = state.watchNode(path).subscribe({
      next: (node) => {
        if (node?.stat.ephemeralOwner === term.session.id && node.data.equals(this.#data)) return;
        try {
          if (node) decodeConnectionInfo(node.data, path);
        } catch (error) {
          report(error);
        }
        this.#repair();
      },
      error: report,
    });
    const stopListening = term.onEnd((reason) => this.#ended.abort(reason));
    onAbort([this.#ended.signal], () => {
      stopListening();
      this.#watch.unsubscribe();
    });
  }

  /** Resolves once the data is there, the term is over, or a first try has failed. */
  async publish(data: Buffer): Promise<void> {
    this.#data = data;
    await this.#write().catch(() => this.#repair());
  }

  /** Deletes the node if it is still this term's. */
  withdraw(): Promise<void> {
    const { session } = this.#term;
    const path = this.#path;
    this.#ended.abort(null);
    const withdrawal = this.#client.persist('withdraw leader', path, { session }, (call) =>
      this.#client.order.inTurn(path, async () => {
        const node = await call.read((connection) => connection.get(path));
        // The UUID ends the data, and stays the same when the address is confirmed anew.
        const isOurs = node?.data.subarray(-16).equals(this.#data.subarray(-16));
        if (isOurs && node) await deleteIfVersion(call, path, node.stat.version).catch(ignoreRace);
      }),
    );
    return this.#client.link.linger(withdrawal);
  }

  #repair(): void {
    if (this.#isRepairing) return;
    this.#isRepairing = true;
    retryUntilAborted(() => this.#write(), this.#report, this.#ended.signal)
      .catch(() => {})
      .finally(() => (this.#isRepairing = false));
  }

  #write(): Promise<void> {
    const options = { session: this.#term.session, signal: this.#ended.signal };
    return this.#client.persist('publish leader', this.#path, options, (call) =>
      this.#client.order.inTurn(this.#path, () => this.#converge(call)),
    );
  }

  /** Ends only on a read that shows the right data, so no change during a repair is missed. */
  async #converge(call: Call): Promise<void> {
    const path = this.#path;
    for (;;) {
      const node = await call.read((connection) => connection.get(path));
      if (this.#term.isOver) return;
      const data = this.#data;
      if (!node) {
        const { acl } = this.#client.settings;
        const created = { path, data, acl, mode: 'ephemeral', containerParents: 1 } as const;
        await createNode(this.#client, call, created).catch(ignoreRace);
      } else if (node.stat.ephemeralOwner !== this.#term.session.id) {
        await deleteIfVersion(call, path, node.stat.version).catch(ignoreRace);
      } else if (node.data.equals(data)) {
        return;
      } else {
        await setIfVersion(call, path, data, node.stat.version).catch(ignoreRace);
      }
    }
  }
}
