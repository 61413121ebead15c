import { type Observable, takeUntil } from 'rxjs';
import { checkOptions } from '../../lib/checks.js';
import { Closeable } from '../../lib/closeable.js';
import { clientOf, type ClusterState } from '../../lib/cluster-state.js';
import { warn } from '../../lib/diagnostics.js';
import { type Data, toBytes } from '../../lib/node.js';
import { normalizePath } from '../../lib/paths.js';
import { type WaitOptions, withScope } from '../../lib/waiting.js';
import { Lifetime } from '../support/lifetime.js';
import { localAddress } from '../support/local-address.js';
import { literalChild } from '../support/names.js';
import { watchRecords } from '../support/watch-records.js';

export interface GroupMemberOptions {
  /** The node's name, which no other member may have. */
  id: string;
  /** By default this host's IP address, as in Curator. */
  payload?: Data;
}

/** Curator's `GroupMember`: an ephemeral node in a group, which returns after an expiry. */
export class GroupMember extends Closeable {
  readonly id: string;
  readonly #state: ClusterState;
  readonly #group: string;
  readonly #path: string;
  readonly #lifetime: Lifetime;
  #payload: Buffer;
  #isStarted = false;

  constructor(state: ClusterState, path: string, options: GroupMemberOptions) {
    super();
    const { id, payload = localAddress() } = checkOptions(options, ['id', 'payload']);
    this.id = id;
    this.#state = state;
    this.#group = normalizePath(path);
    this.#path = literalChild(this.#group, id, 'id');
    this.#payload = toBytes(payload);
    this.#lifetime = new Lifetime(clientOf(state).link.closed);
  }

  /** Each member's payload by its id. It needs no `start`. */
  get members$(): Observable<ReadonlyMap<string, Buffer>> {
    const format = { key: (name: string) => name, decode: (data: Buffer) => data };
    return watchRecords(this.#state, this.#group, format, warn).pipe(
      takeUntil(this.#lifetime.ended$),
    );
  }

  /** Joins the group. It waits for a crashed predecessor with the same id to expire. */
  start(options?: WaitOptions): Promise<void> {
    this.#isStarted = true;
    return this.setPayload(this.#payload, options);
  }

  async setPayload(payload: Data, options: WaitOptions = {}): Promise<void> {
    const signals = [checkOptions(options, ['signal']).signal, this.#lifetime.signal];
    this.#payload = toBytes(payload);
    if (!this.#isStarted) return;
    await withScope(signals, ({ signal }) =>
      this.#state.setEphemeralNode(this.#path, this.#payload, { signal, containerParent: true }),
    );
  }

  protected async shutDown(): Promise<void> {
    this.#lifetime.end(`The member ${this.#path}`, this.#path);
    if (this.#isStarted) await this.#state.releaseEphemeralNode(this.#path);
  }
}
