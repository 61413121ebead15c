import { InvalidDataError, NoNodeError } from '../../../lib/index.js';
import { abortable, MAX_INT32, type Report } from '../../../lib/support/index.js';
import { afterLostReplies } from '../../support/outages.js';
import type { Namespace } from '../namespace.js';

/**
 * CosId's count of the machine ids that it has handed out, which is also the next one. CosId recycles
 * only ids that are in its own nodes, so a number that we count off stays ours for good.
 */
export class CosIdCounter {
  constructor(
    private readonly namespace: Namespace,
    private readonly path: string,
    private readonly report: Report,
  ) {}

  /** A counter that was deleted or set back would give our ids to JVMs again. */
  async check(signal: AbortSignal): Promise<void> {
    const { namespace, path } = this;
    const highest = (await namespace.ids('slots', signal)).at(-1) ?? -1;
    const count = this.#decode(await namespace.state.getData(path, { signal }));
    if (count > highest) return;
    const message = `CosId's counter ${path} has gone back to ${count}, after giving out ${highest}`;
    throw new InvalidDataError(message, { path });
  }

  /**
   * Counts off an id, unless all `total` are gone, and adds an unclaimed slot for it. After a lost
   * reply the number may be a JVM's, so it is left unused and the next is taken.
   */
  async addSlot(total: number, signal: AbortSignal): Promise<number | undefined> {
    const { namespace, path } = this;
    const limit = Math.min(total, MAX_INT32);
    let id = limit;
    let wasMissing = false;
    const increment = (old?: Buffer): Buffer | undefined => {
      [id, wasMissing] = [this.#decode(old), !old];
      if (id >= limit) return undefined;
      const next = Buffer.alloc(4);
      next.writeInt32BE(id + 1);
      return next;
    };
    await namespace.update(path, increment, signal);
    if (id >= limit) return undefined;
    if (wasMissing) {
      const message =
        `CosId had no counter at ${path}, so it was created. If JVMs already use the namespace, ` +
        'they count elsewhere and ids can collide: correct the chroot or cosid.root';
      this.report(new NoNodeError(message, { path }));
    }
    // The slot is stored at once. Otherwise a claimant that fails at every start would use up the counter.
    await abortable(
      afterLostReplies(() => namespace.state.mkdirs(namespace.slotPath(id))),
      signal,
    );
    return id;
  }

  /** As for CosId, no node and an empty one are 0. */
  #decode(data: Buffer | undefined): number {
    const { path } = this;
    if (!data?.length) return 0;
    if (data.length === 4 && data.readInt32BE() >= 0) return data.readInt32BE();
    throw new InvalidDataError(`${path} is not CosId's counter, a count in four bytes`, { path });
  }
}
