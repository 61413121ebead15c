import { isWrite, type Operation, type Step } from '../protocol/operations.js';
import { parentPath } from '../protocol/paths.js';

/** A request, as batching sees it. */
export interface Batchable {
  /** With the caller's paths. */
  readonly asked: Operation;
  /** Its one write, if it may travel in a batch. Its other steps are then the checks of a fence. */
  readonly write: Step | undefined;
}

/** The nodes that some writes change, no two of them the same one. */
export class Footprint {
  readonly #paths = new Set<string>();
  /** How many of each node's children they create or delete. */
  readonly #parents = new Map<string, number>();

  add(write: Step): void {
    this.#paths.add(write.path);
    this.#countChild(write, 1);
  }

  delete(write: Step): void {
    this.#paths.delete(write.path);
    this.#countChild(write, -1);
  }

  /**
   * Whether a later request must not overtake these writes. That goes for any write that travels
   * alone: it may release a lock, or be a `sync`.
   */
  precedes({ asked, write }: Batchable): boolean {
    if (this.#paths.size === 0) return false;
    if (asked.type === 'multiRead') return asked.paths.some((path) => this.#changes(path));
    if (!write) return isWrite(asked) || this.#changes(asked.path);
    if (this.#changes(write.path)) return true;
    return write.type !== 'setData' && this.#paths.has(parentPath(write.path));
  }

  #changes(path: string): boolean {
    return this.#paths.has(path) || this.#parents.has(path);
  }

  #countChild({ type, path }: Step, change: number): void {
    if (type === 'setData') return;
    const parent = parentPath(path);
    const count = (this.#parents.get(parent) ?? 0) + change;
    if (count > 0) this.#parents.set(parent, count);
    else this.#parents.delete(parent);
  }
}
