import { type Observable, takeUntil } from 'rxjs';
import { type ClusterState, type Data, internalsOf, ofValues } from '../../lib/index.js';
import {
  checkOptions,
  normalizePath,
  Resource,
  toBytes,
  type WaitOptions,
} from '../../lib/support/index.js';
import { watchRecords } from '../collections/watch-records.js';
import { localAddress } from '../support/local-address.js';
import { literalChild } from '../support/names.js';

export interface GroupMemberOptions {
  /** The node's name, which no other member may have. */
  id: string;
  /** By default the IP address by which this host reaches the ensemble. */
  payload?: Data;
}

/** Curator's `GroupMember`: an ephemeral node in a group, which returns after an expiry. */
export class GroupMember extends Resource {
  readonly id: string;
  readonly #state: ClusterState;
  readonly #group: string;
  readonly #path: string;
  #payload: Buffer;
  #isStarted = false;

  constructor(state: ClusterState, path: string, options: GroupMemberOptions) {
    super(internalsOf(state), `The member of ${path}`, path);
    const { id, payload = localAddress(state) } = checkOptions(options, ['id', 'payload']);
    this.id = id;
    this.#state = state;
    this.#group = normalizePath(path);
    this.#path = literalChild(this.#group, id, 'id');
    this.#payload = toBytes(payload);
  }

  /** Each member's payload by its id. It needs no `start`. */
  get members$(): Observable<ReadonlyMap<string, Buffer>> {
    const format = { key: (name: string) => name, decode: (data: Buffer) => data };
    return ofValues(
      watchRecords(this.#state, this.#group, format, this.report).pipe(
        takeUntil(this.lifetime.ended$),
      ),
    );
  }

  /**
   * Joins the group. It waits for a crashed predecessor with the same id to expire, and rejects
   * with `NodeExistsError` if the id stays taken, or is taken by a member of this client.
   */
  start(options?: WaitOptions): Promise<void> {
    this.#isStarted = true;
    return this.setPayload(this.#payload, options);
  }

  async setPayload(payload: Data, options: WaitOptions = {}): Promise<void> {
    checkOptions(options, ['signal']);
    this.lifetime.throwIfOver();
    this.#payload = toBytes(payload);
    if (!this.#isStarted) return;
    const extras = { until: this.lifetime, keep: { owner: this } };
    await internalsOf(this.#state).writes.setData(this.#path, this.#payload, options, extras);
  }

  protected override async shutDown(): Promise<void> {
    if (this.#isStarted) await internalsOf(this.#state).releaseKept(this, this.#path);
  }
}
