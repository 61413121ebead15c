import type { DataTree } from '../../../testing/embedded/data-tree.js';
import type { Transaction } from '../../../testing/embedded/transaction.js';

/** All that a quorum has committed. Each replica has applied some first part of it. */
export class Log {
  readonly entries: { readonly at: number; readonly transaction: Transaction }[] = [];
  readonly #deleted = new Set<string>();

  append(at: number, transaction: Transaction): void {
    this.entries.push({ at, transaction });
    for (const change of transaction.changes) {
      if (change.type === 'delete') this.#deleted.add(change.path);
    }
  }

  /** When each session was closed by a leader, and not by its client. */
  expiries(): Record<string, number> {
    return Object.fromEntries(
      this.entries.flatMap(
        ({
          at,
          transaction: {
            changes: [change],
            submission,
          },
        }) =>
          change?.type === 'closeSession' && !submission
            ? [[`0x${change.sessionId.toString(16)}`, at]]
            : [],
      ),
    );
  }

  /**
   * ZooKeeper 3.8.5, 3.9.4 and later can lose a child from the listing of a directory that was deleted
   * and made again, when they replay that over a snapshot which already has the child. This assumes
   * the worst: that the snapshot took as long as the whole run. Returns the paths that it has hidden.
   */
  loseListings(tree: DataTree, isLost: (directory: string) => boolean): string[] {
    return [...this.#deleted].flatMap((directory) => {
      const children = tree.nodes.get(directory)?.children ?? new Set();
      const lost = [...children].filter(() => isLost(directory));
      for (const name of lost) children.delete(name);
      return lost.map((name) => `${directory}/${name}`);
    });
  }
}
