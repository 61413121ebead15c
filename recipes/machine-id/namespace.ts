import { checkNonEmpty } from '../../lib/checks.js';
import type { ClusterState } from '../../lib/cluster-state.js';
import { InvalidOptionError } from '../../lib/errors.js';
import type { ZNode } from '../../lib/node.js';
import { ignoreRace } from '../../lib/operations/versioned.js';
import { childPath } from '../../lib/paths.js';
import { encodeName } from '../support/names.js';
import { LayoutMismatchError } from './errors.js';
import type { Instance } from './instance.js';
import { describeLayout, type SnowflakeLayout } from './layout.js';
import type { Slot } from './slot.js';
import { layoutFormat, ownerFormat, slotFormat } from './stored-format.js';

/** A slot as read. `version` is absent if there is no node, and `slot` if nobody has claimed it. */
export interface SlotNode {
  readonly id: number;
  readonly slot?: Slot;
  readonly version?: number;
}

/**
 * The nodes of one namespace. Only `slots` decides anything. `owners` and `free` are hints that
 * spare a search, and each is checked against the slot that it names.
 */
export class Namespace {
  readonly path: string;

  constructor(
    readonly state: ClusterState,
    root: string,
    readonly name: string,
  ) {
    this.path = childPath(root, `@machine-ids/${encodeName(checkNonEmpty('namespace', name))}`);
  }

  get clockPath(): string {
    return `${this.path}/clock`;
  }

  slotPath(id: number): string {
    return `${this.path}/slots/${id}`;
  }

  instancePath(instance: Instance, folder: 'instances' | 'owners' = 'instances'): string {
    const kind = instance.stable ? 'stable' : 'unstable';
    return `${this.path}/${folder}/${kind}-${encodeName(instance.instanceId)}`;
  }

  /** The first claimant stores its layout, and all others must have the same. */
  async agreeOn(layout: SnowflakeLayout, signal?: AbortSignal): Promise<void> {
    const { path, state } = this;
    const now = Date.now();
    const end = layout.epoch + 2 ** layout.timestampBits * layout.tickMs;
    if (now < layout.epoch || now >= end) {
      throw new InvalidOptionError(
        `The present time does not fit the layout (${describeLayout(layout)})`,
      );
    }
    let node: ZNode | undefined;
    while (!(node = await state.getNode(path, { signal }))?.data.length) {
      await this.#writeOver(path, layoutFormat.encode(layout), node?.stat.version, signal);
    }
    const stored = describeLayout(layoutFormat.decode(node.data, path));
    if (stored === describeLayout(layout)) return;
    throw new LayoutMismatchError(`${path} uses ${stored}; not ${describeLayout(layout)}`, {
      path,
    });
  }

  async ids(folder: 'slots' | 'free', signal?: AbortSignal): Promise<number[]> {
    const names = await this.state.getChildren(`${this.path}/${folder}`, { signal });
    return names.filter((name) => /^(?:0|[1-9]\d{0,9})$/.test(name)).map(Number);
  }

  async read(id: number, signal?: AbortSignal): Promise<SlotNode> {
    return this.decode(id, await this.state.getNode(this.slotPath(id), { signal }));
  }

  decode(id: number, node: ZNode | undefined): SlotNode {
    // Under an ACL that hides data, a node is created empty. One emptied later has lost its floor.
    if (!node || (node.data.length === 0 && node.stat.version === 0)) {
      return { id, version: node?.stat.version };
    }
    return {
      id,
      version: node.stat.version,
      slot: slotFormat.decode(node.data, this.slotPath(id)),
    };
  }

  /** Replaces what was read, and returns the slot as it then is. Its incarnation shows who won. */
  async replace(old: SlotNode, slot: Slot, signal?: AbortSignal): Promise<SlotNode> {
    const { id } = old;
    const version = await this.#writeOver(
      this.slotPath(id),
      slotFormat.encode(slot),
      old.version,
      signal,
    );
    return version === undefined ? this.read(id, signal) : { id, slot, version };
  }

  async readOwner(instance: Instance, signal?: AbortSignal): Promise<number | undefined> {
    const path = this.instancePath(instance, 'owners');
    const data = await this.state.getData(path, { signal });
    return data?.length ? ownerFormat.decode(data, path).machineId : undefined;
  }

  async setOwner(instance: Instance, machineId: number, signal?: AbortSignal): Promise<void> {
    const path = this.instancePath(instance, 'owners');
    await this.state.setData(path, ownerFormat.encode({ machineId }), { signal });
  }

  /** Leaves the hint alone if the instance has meanwhile pointed it elsewhere. */
  async clearOwner(instance: Instance, machineId: number): Promise<void> {
    const path = this.instancePath(instance, 'owners');
    const node = await this.state.getNode(path);
    if (node?.data.toString() !== ownerFormat.encode({ machineId })) return;
    await this.state.deleteNode(path, { version: node.stat.version }).catch(ignoreRace);
  }

  async markFree(id: number, isFree: boolean): Promise<void> {
    const path = `${this.path}/free/${id}`;
    await (isFree ? this.state.setData(path, '') : this.state.deleteNode(path));
  }

  /** The new version, if it is certain that this write made it. */
  async #writeOver(
    path: string,
    data: string,
    version: number | undefined,
    signal?: AbortSignal,
  ): Promise<number | undefined> {
    const { state } = this;
    if (version === undefined)
      return void (await state.create(path, data, { signal }).catch(ignoreRace));
    return (await state.setData(path, data, { version, signal }).catch(ignoreRace))?.version;
  }
}
